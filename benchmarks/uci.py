"""Score one regression recipe on the standard UCI splits, beside published results.

    python benchmarks/uci.py --data DIR [--out FILE] [--set NAME]... [--tune]

There are twenty 90/10 splits of each set. The net has one hidden layer of 50, as in
the papers. `--tune` scores a tenth of each split's training rows instead of its test
rows, for choosing the recipe. `--out` keeps each split's scores, and a run resumes
from it.

Data: DIR/uci/{concrete,energy,power,yacht}.txt, with the target last, from
https://github.com/yaringal/DropoutUncertaintyExps. They are the UCI Machine Learning
Repository's sets 165 (Yeh), 242 (Tsanas and Xifara), 294 (Tufekci and Kaya) and 243
(Gerritsma, Onnink and Versluis).
"""

import argparse
import ast
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import LRScheduler
from torch import nn

from skbayes_al import BNNRegressor
from skbayes_al._utils import write_atomically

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
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--set", choices=PUBLISHED.index, action="append")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument(
        "--params", type=ast.literal_eval, default={}, help="a dict for the recipe"
    )
    args = parser.parse_args()
    if args.out and (args.tune or args.params):
        parser.error("--out keeps only the recipe's own test scores.")
    torch.set_num_threads(1)
    resuming = args.out and args.out.exists()
    rows = pd.read_csv(args.out).to_dict("records") if resuming else []
    done = {(row["set"], row["split"]) for row in rows}
    for name in args.set or PUBLISHED.index:
        table = np.loadtxt(args.data / "uci" / f"{name}.txt")
        for split, parts in enumerate(splits(len(table), args.splits, args.tune)):
            if (name, split) not in done:
                scores = score(table, *parts, args.params)
                rows.append({"set": name, "split": split} | scores)
                if args.out:
                    text = pd.DataFrame(rows).round(5).to_csv(index=False)
                    write_atomically(args.out, text.encode())
    by_set = pd.DataFrame(rows).drop(columns="split").groupby("set")
    errors = by_set.sem().log_likelihood.rename("standard_error")
    print(by_set.mean().join(errors).join(PUBLISHED).round(3).to_string())


if __name__ == "__main__":
    main()
