"""What sentinels, heavy tails and useless columns cost, at 100 random labels.

    python benchmarks/dirty_tables.py --data DIR [--seeds 2]

Each table is encoded as the commands encode it, and its numeric columns, those with
over two values, are then spoilt. The models get the arrays with no step before them.

rows       one training row in fifty is -999 in every column
cells      one numeric cell in fifty is -999 or 99999, in training and test rows alike
tails      each numeric column z, of deviation 1, becomes exp(2 z)
units      each numeric column gets a unit from 0.001 to 1,000 and an offset of 1.7e9
noise      5,000 columns of Gaussian noise are added

Scores are added to results/dirty_tables/scores.csv as they come, and those that are
there are not computed again. `_tables` names the data's sources.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _tables import HELD_OUT, NAMES, load_table
from calibration import build, scores
from sklearn.utils import Bunch

from skbayes_al._utils import write_atomically

KEYS = ["data", "seed", "model", "fault"]
FAULTS = ("clean", "rows", "cells", "tails", "units", "noise")
MODELS = ("process", "net", "forest")
N_LABELS = 100


def spoil(data: Bunch, fault: str, seed: int) -> Bunch:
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
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--table", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument("--fault", nargs="+", choices=FAULTS, default=FAULTS)
    default = Path(__file__).with_name("results") / "dirty_tables"
    parser.add_argument("--out", type=Path, default=default)
    args = parser.parse_args()
    args.out.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    path = args.out / "scores.csv"
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    done = {tuple(row[key] for key in KEYS) for row in rows}
    for seed, table, name, fault in itertools.product(
        range(args.seeds), args.table, args.model, args.fault
    ):
        if (key := (table, seed, name, fault)) not in done:
            data = spoil(load_table(table, args.data, seed), fault, seed)
            model = build(name, data, seed).fit(data.X_train, data.y_train[:N_LABELS])
            found = scores(model, data, data.X_train)
            rows.append(dict(zip(KEYS, key, strict=True)) | found)
            write_atomically(path, pd.DataFrame(rows).round(4).to_csv(index=False))
    write_atomically(args.out / "report.txt", text := report(pd.DataFrame(rows)))
    print(text)


if __name__ == "__main__":
    main()
