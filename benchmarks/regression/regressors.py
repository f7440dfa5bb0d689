"""How do GPRegressor's error and intervals compare with the usual regressors'?

    python -m benchmarks.regression.regressors --data DATA [--time]

Each model learns from 30, 100 and 300 random labels of eight tables, with ten seeds.
Auto MPG and Yacht have pools of only 266 and 206 rows, which stand in for 300. Errors
are geometric means of the test RMSE, in standard deviations of the target, and the 95%
intervals cover the seeds' variation.

The peers are scikit-learn's: extra trees, a ridge regression with a cross-validated
penalty, and a Gaussian process with a Matern 5/2 kernel and white noise. That process
is run with one length scale, and with one for each column except on Ames's 314. Its
interval is the mean and 1.96 standard deviations each way. ``top_covered`` is the
coverage in the tenth of the rows with the highest predictions. ``--time`` times our
fits instead.

Data: seven UCI tables and Ames (De Cock). For the makers, the addresses and the four
that were tuned on, see shared/regression_tables.py.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.regression_tables import (
    HELD_OUT,
    NAMES,
    SMALL,
    TUNING,
    load_regression,
)
from benchmarks.shared.results import Results, saved_output
from benchmarks.shared.timing import machine, median_times
from skbayes_al import GPRegressor

SIZES = (30, 100, 300)
KEYS = ["table", "n_labels", "seed", "model"]
MAX_SCALES = 20  # scikit-learn's gradient takes 8 N^2 bytes for each length scale


def process(n_columns: int, seed: int, each: bool) -> Any:
    """scikit-learn's process, with one length scale or one for ``each`` column."""
    scales = np.full(
        n_columns if each and n_columns <= MAX_SCALES else 1, n_columns**0.5
    )
    kernel = 1 * kernels.Matern(scales, nu=2.5) + kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed)
    return make_pipeline(StandardScaler(), model)


MODELS: dict[str, Callable[[int, int], Any]] = {
    "GPRegressor": lambda _, seed: GPRegressor(random_state=seed),
    "extra trees": lambda _, seed: ExtraTreesRegressor(random_state=seed),
    "ridge": lambda *_: make_pipeline(
        StandardScaler(), RidgeCV(np.logspace(-3, 4, 15))
    ),
    "process": partial(process, each=False),
    "process, a scale a column": partial(process, each=True),
}


def score(name: str, data: Bunch, n_labels: int, seed: int) -> dict[str, float]:
    X, y = data.X_test, data.y_test
    model = MODELS[name](X.shape[1], seed)
    mean = model.fit(data.X_train[:n_labels], data.y_train[:n_labels]).predict(X)
    found = {"rmse": root_mean_squared_error(y, mean) / y.std()}
    if name == "GPRegressor":
        low, high = model.predict_interval(X).T
    elif name.startswith("process"):
        low, high = stats.norm.interval(0.95, *model.predict(X, return_std=True))
    else:
        return found
    inside = (low <= y) & (y <= high)
    return found | {
        "covered": inside.mean(),
        "top_covered": inside[mean >= np.quantile(mean, 0.9)].mean(),
        "negative": np.mean(low < 0),
        "width": np.mean(high - low) / y.std(),
    }


def run(args: argparse.Namespace) -> pd.DataFrame:
    results = Results(args.out / "fits.csv", KEYS)
    for seed, table in product(range(args.seeds), NAMES):
        data = load_regression(table, args.data, seed)
        for n_labels, name in product(SIZES, MODELS):
            if (key := (table, n_labels, seed, name)) not in results:
                results.add(key, score(name, data, n_labels, seed))
    return results.frame


def report(fits: pd.DataFrame) -> None:
    logs = np.log(fits.pivot_table("rmse", KEYS[:3], "model"))
    print("RMSE, in deviations of the target; geometric means")
    print(np.exp(logs.groupby(KEYS[:2]).mean()).round(3).to_string())
    for title, tables in [("tuning", TUNING), ("held-out", HELD_OUT), ("all", NAMES)]:
        print(f"\n{title} tables, with 95% intervals over the seeds")
        for n_labels, some in logs.loc[list(tables)].groupby("n_labels"):
            ours, peers = some["GPRegressor"], some.drop(columns="GPRegressor")
            best = peers.mean().idxmin()
            gains = (ours - peers[best]).groupby("seed").mean()
            bounds = stats.t.interval(0.95, len(gains) - 1, gains.mean(), gains.sem())
            high, low = 1 - np.exp(bounds)
            each = ours.mean() - peers.groupby("table").mean().min(axis=1).mean()
            print(
                f"{n_labels}: {np.exp(some.mean()).round(3).to_dict()}\n    "
                f"{1 - np.exp(gains.mean()):.1%} ({low:.1%} to {high:.1%}) under "
                f"{best}; {1 - np.exp(each):.1%} under each table's best peer"
            )
        some = fits[fits["table"].isin(tables)].dropna().drop(columns=["seed", "rmse"])
        means = some.groupby(["model", "n_labels", "table"]).mean()
        means = means.groupby(["model", "n_labels"])
        worst = means[["covered", "top_covered"]].min().add_prefix("worst_")
        print(means.mean().join(worst).round(3).to_string())


def time_fits(folder: Path) -> None:
    print(f"Seconds for a fit, the median of 5; {machine()}")
    for table in NAMES:
        data = load_regression(table, folder)
        X, y = data.X_train, data.y_train
        sizes = [100] if table in SMALL else [100, 300, len(y)]
        runs = {n: partial(GPRegressor().fit, X[:n], y[:n]) for n in sizes}
        times = {n: round(s, 3) for n, s in median_times(runs, 5).items()}
        print(f"{table}, {X.shape[1]} columns: {times}")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 10))
    y = np.sin(X[:, 0]) * X[:, 1] + rng.normal(size=len(X))
    runs = {n: partial(GPRegressor().fit, X[:n], y[:n]) for n in (4000, 40_000)}
    print("made up:", {n: round(s, 1) for n, s in median_times(runs, 1).items()})


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--time", action="store_true", help="time fits instead")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with saved_output(args.out / ("times.txt" if args.time else "report.txt")):
        if args.time:
            time_fits(args.data)
        else:
            report(run(args))


if __name__ == "__main__":
    main()
