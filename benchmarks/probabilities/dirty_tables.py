"""What do sentinels, heavy tails, odd units and useless columns cost?

    python -m benchmarks.probabilities.dirty_tables --data DATA [--fault NAME...]

Each of 15 tables is encoded as the commands encode it, and its numeric columns, those
with over two values, are then corrupted. The models learn from 100 random rows, with no
preprocessing, except that one logistic regression has a StandardScaler. There are two
splits of each table. Scores are those of calibration.py.

    rows    one training row in fifty is -999 in every column
    cells   one numeric cell in fifty is -999 or 99999, in training and test rows alike
    tails   each numeric column z, of deviation 1, becomes exp(2 z)
    units   each numeric column gets a unit from 0.001 to 1,000 and an offset of 1.7e9
    noise   5,000 columns of Gaussian noise are added

The committed results have one split for noise, and for the net under units. They leave
out the two logistic regressions under noise.

Data: UCI tables. For the makers and the address, see shared/tables.py, which also says
which were tuned on.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.classifiers import build, scores
from benchmarks.shared.results import Results, saved_output
from benchmarks.shared.tables import HELD_OUT, NAMES, load_table

KEYS = ["data", "seed", "model", "fault"]
FAULTS = ("clean", "rows", "cells", "tails", "units", "noise")
MODELS = ("process", "net", "bayesian logistic", "forest", "scaled logistic")
N_LABELS = 100


def corrupt(data: Bunch, fault: str, seed: int) -> Bunch:
    rng = np.random.default_rng(seed)
    X = np.vstack([data.X_train[:N_LABELS], data.X_test])
    numeric = np.array([len(np.unique(column)) > 2 for column in data.X_train.T])
    Z = X[:, numeric]
    if fault == "cells":
        codes = rng.choice([-999, 99999], Z.shape[1])
        X[:, numeric] = np.where(rng.random(Z.shape) < 0.02, codes, Z)
    elif fault == "tails":
        X[:, numeric] = np.exp(2 * Z)
    elif fault == "units":
        X[:, numeric] = Z * 10 ** rng.uniform(-3, 3, Z.shape[1]) + 1.7e9
    elif fault == "rows":
        X[rng.choice(N_LABELS, N_LABELS // 50, replace=False)] = -999
    elif fault == "noise":
        X = np.hstack([X, rng.normal(size=(len(X), 5000))])
    return Bunch(**data | {"X_train": X[:N_LABELS], "X_test": X[N_LABELS:]})


def report(found: pd.DataFrame) -> str:
    parts = []
    for title, tables in [("all", NAMES), ("held-out", HELD_OUT)]:
        rows = found[found.data.isin(tables)]
        for column, digits in [("accuracy", 1), ("log_loss", 3)] * bool(len(rows)):
            table = rows.pivot_table(column, KEYS[:3], "fault", sort=False)
            others = table.columns.drop("clean")
            table[others] = table[others].sub(table["clean"], axis=0)
            means = table.groupby("model").mean().round(digits).to_string()
            parts.append(f"{column}, {title} tables: clean, then the change\n{means}")
    return "\n\n".join(parts)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--table", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument("--fault", nargs="+", choices=FAULTS, default=FAULTS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    results = Results(args.out / "scores.csv", KEYS)
    for seed, table, name, fault in itertools.product(
        range(args.seeds), args.table, args.model, args.fault
    ):
        if (key := (table, seed, name, fault)) not in results:
            data = corrupt(load_table(table, args.data, seed), fault, seed)
            model = build(name, data, seed).fit(data.X_train, data.y_train[:N_LABELS])
            results.add(key, scores(model, data, N_LABELS))
    with saved_output(args.out / "report.txt"):
        print(report(results.frame))


if __name__ == "__main__":
    main()
