"""How often BNNRegressor's 95% intervals cover, beside mean ± 1.96 std.

`_regression_sets.py` names the sources of the data. Each run fits the first rows of a
shuffled pool, and is scored on up to 1,000 test rows. ``top`` is the coverage in the
tenth with the highest predictions. Widths and RMSE are in standard deviations of the
target. The intervals' settings were chosen on the tuning tables, with seeds from 100.

A model is a posterior's name, "heteroscedastic", or "known": a noise that is given as
a tenth of the labels' standard deviation, which is less than the net's error.

Runs that are in the results file are not repeated.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from _common import POSTERIORS
from _regression_sets import HELD_OUT, NAMES, load_regression

from skbayes_al import BNNRegressor

RESULTS = Path(__file__).with_name("results") / "posteriors" / "net_intervals.csv"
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
        dict(zip(KEYS, (model, table, labels, seed), strict=True))
        | {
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    models = [*POSTERIORS, "heteroscedastic", "known"]
    parser.add_argument("--models", nargs="+", choices=models, default=["dropout"])
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--labels", nargs="+", type=int, default=[30, 100, 300])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=RESULTS)
    args = parser.parse_args()
    done = set()
    if args.out.exists():
        done = set(pd.read_csv(args.out)[KEYS].itertuples(index=False, name=None))
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for seed, *rest in product(seeds, args.models, args.tables, args.labels):
        if (*rest, seed) not in done:
            found = pd.DataFrame(run(*rest, seed, args.data)).round(3)
            found.to_csv(args.out, mode="a", header=not args.out.exists(), index=False)
    print(summary(pd.read_csv(args.out)).round(2).to_string())


if __name__ == "__main__":
    main()
