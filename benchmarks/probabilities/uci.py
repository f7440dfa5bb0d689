"""Does one BNNRegressor recipe match published log-likelihoods on the UCI benchmark?

    python -m benchmarks.probabilities.uci --data DATA [--set NAME]...

Each set has the twenty standard 90/10 splits. The recipe is an ensemble of five nets
with one hidden layer of 50, as in the papers. It has heteroscedastic noise,
length_scale=3, and 2,500 Adam steps of 256 rows with a cosine schedule from 0.05. It
was chosen on the first three splits with ``--tune``, which scores a tenth of the
training rows in place of the test rows and saves nothing.

Data: the UCI sets concrete, energy, power and yacht. For the makers and the address,
see shared/regression_tables.py.
"""

import ast
import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import LRScheduler
from torch import nn

from benchmarks.shared.arguments import data_file, make_parser
from benchmarks.shared.results import Results, saved_output
from skbayes_al import BNNRegressor

# Test log-likelihoods: MC dropout (Gal and Ghahramani 2016), deep ensembles
# (Lakshminarayanan et al. 2017), and MC dropout with a grid search (2018).
PUBLISHED = pd.DataFrame(
    {
        "concrete": [-3.04, -3.06, -2.93],
        "energy": [-1.99, -1.38, -1.21],
        "power": [-2.80, -2.79, -2.80],
        "yacht": [-1.55, -1.18, -1.25],
    },
    index=["2016", "2017", "2018"],
).T


def net(n_features: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_features, 50), nn.ReLU(), nn.Linear(50, n_outputs))


def recipe(
    shape: tuple[int, int],
    steps: int = 2500,
    lr: float = 0.05,
    length_scale: float = 3.0,
    noise: str = "heteroscedastic",
    **params: object,
) -> BNNRegressor:
    n_rows, n_features = shape
    epochs = math.ceil(steps / math.ceil(0.8 * n_rows / 256))
    return BNNRegressor(
        net,
        module__n_features=n_features,
        module__n_outputs=1 + (noise == "heteroscedastic"),
        posterior="ensemble",
        posterior__length_scale=length_scale,
        noise=noise,
        lr=lr,
        batch_size=256,
        max_epochs=epochs,
        callbacks=[LRScheduler("CosineAnnealingLR", T_max=epochs)],
        random_state=0,
    ).set_params(**params)


def splits(n_rows: int, n_splits: int, tune: bool) -> Iterator[list[np.ndarray]]:
    rng = np.random.RandomState(1)
    for _ in range(n_splits):
        parts = np.split(rng.permutation(n_rows), [round(0.9 * n_rows)])
        yield np.split(parts[0], [round(0.9 * len(parts[0]))]) if tune else parts


def score(table: np.ndarray, train: np.ndarray, test: np.ndarray, params: dict) -> dict:
    X = StandardScaler().fit(table[train, :-1]).transform(table[:, :-1])
    y = table[:, -1]
    model = recipe(X[train].shape, **params).fit(X[train], y[train])
    mean, std = model.predict(X[test], return_std=True)
    return {
        "rmse": np.sqrt(np.mean((y[test] - mean) ** 2)),
        "log_likelihood": model.predict_log_density(X[test], y[test]).mean(),
        "coverage": np.mean(abs(y[test] - mean) < 1.96 * std),
    }


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--set", choices=PUBLISHED.index, action="append")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument(
        "--params", type=ast.literal_eval, default={}, help="a dict for the recipe"
    )
    args = parser.parse_args()
    if args.params and not args.tune:
        parser.error("--params needs --tune, so that test rows choose no setting.")
    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        out = Path(scratch) if args.tune else args.out
        results = Results(out / "splits.csv", ["set", "split"], digits=5)
        for name in args.set or PUBLISHED.index:
            table = np.loadtxt(data_file(args.data, f"uci/{name}.txt"))
            for split, parts in enumerate(splits(len(table), args.splits, args.tune)):
                if (name, split) not in results:
                    results.add((name, split), score(table, *parts, args.params))
        by_set = results.frame.drop(columns="split").groupby("set")
        errors = by_set.sem().log_likelihood.rename("standard_error")
        with saved_output(out / "report.txt"):
            print(by_set.mean().join(errors).join(PUBLISHED).round(3).to_string())


if __name__ == "__main__":
    main()
