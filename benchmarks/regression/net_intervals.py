"""How often do BNNRegressor's 95% intervals cover, beside mean ± 1.96 std?

    python -m benchmarks.regression.net_intervals --data DATA

Each run fits 30, 100 or 300 random labels of one of eight tables, with eight seeds, and
is scored on up to 1,000 test rows. ``top`` is the coverage in the tenth with the
highest predictions. Widths and RMSE are in standard deviations of the target. The
intervals' settings were chosen on the tuning tables, with seeds from 100.

A model is a posterior's name, "heteroscedastic", or "known": a noise that is given as a
tenth of the labels' standard deviation, which is less than the net's error. The
committed results also have ensemble, laplace, sgmcmc and those two, on the held-out
tables with ``--labels 100 --seeds 2``.

Data: seven UCI tables and Ames (De Cock). For the makers and addresses, see
shared/regression_tables.py.
"""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.classifiers import POSTERIORS
from benchmarks.shared.regression_tables import HELD_OUT, NAMES, load_regression
from benchmarks.shared.results import Results
from skbayes_al import BNNRegressor

KEYS = ["model", "table", "labels", "seed"]
N_TEST = 1000


def run(model: str, table: str, labels: int, seed: int, data: Path) -> list[dict]:
    rows = load_regression(table, data, seed)
    X, y = rows.X_train[:labels], rows.y_train[:labels]
    X_test, truth = rows.X_test[:N_TEST], rows.y_test[:N_TEST]
    settings = {
        "heteroscedastic": {"noise": model},
        "known": {"noise": y.std() / 10},
    }.get(model, {"posterior": model})
    with warnings.catch_warnings(action="ignore"):
        net = BNNRegressor(random_state=seed, **settings).fit(X, y)
    mean, std = net.predict(X_test, return_std=True)
    top = mean >= np.quantile(mean, 0.9)
    methods = {
        "predict_interval": net.predict_interval(X_test).T,
        "1.96 std": (mean - 1.96 * std, mean + 1.96 * std),
    }
    return [
        {
            "method": method,
            "coverage": 100 * np.mean(inside := (low <= truth) & (truth <= high)),
            "top": 100 * np.mean(inside[top]),
            "negative": 100 * np.mean(low < 0),
            "width": np.mean(high - low) / truth.std(),
            "rmse": np.sqrt(np.mean((mean - truth) ** 2)) / truth.std(),
        }
        for method, (low, high) in methods.items()
    ]


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Average each table's seeds, then give the tables' means and their worst."""
    half = np.where(results.table.isin(HELD_OUT), "held out", "tuning")
    groups = ["model", "half", "labels", "method"]
    tables = results.assign(half=half).groupby([*groups, "table"]).mean()
    return tables.groupby(groups).agg(
        coverage=("coverage", "mean"),
        worst=("coverage", "min"),
        top=("top", "mean"),
        worst_top=("top", "min"),
        most_negative=("negative", "max"),
        width=("width", "mean"),
        rmse=("rmse", "mean"),
    )


def main() -> None:
    parser = make_parser(__doc__, __file__)
    models = [*POSTERIORS, "heteroscedastic", "known"]
    parser.add_argument("--models", nargs="+", choices=models, default=["dropout"])
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--labels", nargs="+", type=int, default=[30, 100, 300])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    results = Results(args.out / "fits.csv", KEYS, digits=3)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for seed, *rest in product(seeds, args.models, args.tables, args.labels):
        if (key := (*rest, seed)) not in results:
            results.add(key, *run(*key, args.data))
    print(summary(results.frame).round(2).to_string())


if __name__ == "__main__":
    main()
