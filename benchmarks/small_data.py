"""Check each posterior's default error bars on small, noisy regression sets.

    python benchmarks/small_data.py --data DIR [--posterior NAME]... [--tune]

Each set has 250 training rows. The aims: the 95% band covers at least 88% of the test
rows, the log density is at most 0.2 below Bayesian linear regression's, and epistemic
variance more than doubles on inputs scaled by 5. `--tune` scores other rows than the
test rows, for choosing defaults.

Data: diabetes (Efron et al. 2004), bundled with scikit-learn; two simulated sets; and
DIR/uci/power.txt (Tufekci and Kaya, https://archive.ics.uci.edu/dataset/294).
"""

import argparse
import ast
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from _common import POSTERIORS
from scipy.stats import norm
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.linear_model import BayesianRidge
from sklearn.preprocessing import StandardScaler

from skbayes_al import BNNRegressor

N_TRAIN, N_TEST = 250, 1000


def splits(folder: Path, tune: bool) -> Iterator[tuple]:
    """Yield each set's name, training rows and targets, and those to score."""
    rng, n_rows = np.random.default_rng(0), N_TRAIN + 2 * N_TEST
    X = rng.normal(size=(n_rows, 10))
    power = rng.permutation(np.loadtxt(folder / "uci" / "power.txt"))
    sets = {
        "diabetes": load_diabetes(return_X_y=True),
        "linear": (X, X @ rng.normal(size=10) / 3 + rng.normal(size=n_rows)),
        "friedman": make_friedman1(n_rows, noise=3, random_state=0),
        "power": (power[:, :-1], power[:, -1]),
    }
    for name, (X, y) in sets.items():
        train, test, spare = np.split(
            rng.permutation(len(y))[:n_rows], [N_TRAIN, N_TRAIN + N_TEST]
        )
        if tune:
            train, test = (train, spare) if len(spare) else np.split(train, [170])
        X = StandardScaler().fit(X[train]).transform(X)
        yield name, X[train], y[train], X[test], y[test]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--posterior", choices=POSTERIORS, action="append")
    parser.add_argument("--noise", default="homoscedastic")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument(
        "--params", type=ast.literal_eval, default={}, help="a dict for the regressor"
    )
    args = parser.parse_args()
    rows = []
    for posterior in args.posterior or POSTERIORS:
        for name, X, y, X_test, y_test in splits(args.data, args.tune):
            linear = BayesianRidge().fit(X, y).predict(X_test, return_std=True)
            model = BNNRegressor(posterior=posterior, noise=args.noise, random_state=0)
            model.set_params(**args.params).fit(X, y)
            mean, std = model.predict(X_test, return_std=True)
            near, far = (model.predict_variance(k * X_test)[0].mean() for k in (1, 5))
            density = model.predict_log_density(X_test, y_test).mean()
            rows.append(
                {
                    "posterior": posterior,
                    "set": name,
                    "coverage": np.mean(abs(y_test - mean) < norm.ppf(0.975) * std),
                    "log_density": density,
                    "above_linear": density - norm.logpdf(y_test, *linear).mean(),
                    "epistemic_growth": far / near if near else np.nan,
                }
            )
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
