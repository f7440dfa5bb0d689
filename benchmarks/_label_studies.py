"""The studies of label_efficiency.py: data, model, rounds and arms.

`_common` and `_features` name the sources of MNIST, CIFAR-10, cats and dogs and
Banking77, and `_tables` and `_regression_sets` those of the tables. The digits come
with scikit-learn (Alpaydin and Kaynak). Fashion-MNIST (Xiao, Rasul and Vollgraf; MIT)
is not downloaded: save the four .gz files from
https://github.com/zalandoresearch/fashion-mnist in fashion-mnist/ under --data.
"""

import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import _regression_sets
import _tables
import numpy as np
from _common import load_images
from _features import load_features
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Bunch

from skbayes_al import (
    BBVILogisticRegression,
    BNNClassifier,
    BNNRegressor,
    GPClassifier,
    GPRegressor,
)


@dataclass(frozen=True)
class Study:
    title: str
    source: Callable[..., Bunch]
    model: Any
    rounds: Sequence[int]  # labels after each round
    scored: Sequence[int]  # only random picks go on past the last round
    arms: Sequence[str] = ("auto", "random")
    subsample: int | None = None
    pool: Callable[[np.ndarray, np.ndarray], tuple] | None = None
    seeds: int = 3
    first: str = "auto"  # picks the first batch for the strategies that need a model
    part: str = ""  # of the results, each with a file and measures of its own
    split_by_seed: bool = False
    tuned_on: bool = False  # among the tables, which are also reported without these

    def load(self, folder: Path | None, held_out: bool, seed: int) -> Bunch:
        data = self.source(folder, seed) if self.split_by_seed else self.source(folder)
        if held_out:
            order = np.random.default_rng(0).permutation(len(data.y_train))
            test, train = np.split(order, [min(2000, len(order) // 3)])
            data.X_test, data.y_test = data.X_train[test], data.y_train[test]
            data.X_train, data.y_train = data.X_train[train], data.y_train[train]
        if self.pool:
            data.X_train, data.y_train = self.pool(data.X_train, data.y_train)
        return data


def fashion(folder: Path | None) -> Bunch:
    if folder is None:
        raise SystemExit("Pass --data, a folder that holds fashion-mnist/.")

    def read(name: str, header: int) -> np.ndarray:
        packed = (folder / "fashion-mnist" / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    data = Bunch()
    for split, prefix in (("train", "train"), ("test", "t10k")):
        data[f"X_{split}"] = read(f"{prefix}-images-idx3", 16).reshape(-1, 28, 28)
        data[f"y_{split}"] = read(f"{prefix}-labels-idx1", 8)
    return data


def digits(_: Path | None) -> Bunch:
    found = load_digits()
    X, y = found.images / 16, found.target
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [600])
    return Bunch(X_train=X[train], y_train=y[train], X_test=X[test], y_test=y[test])


def repeated(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take 1,000 images five times each, with a little noise."""
    copies = X[:1000].repeat(5, axis=0)
    noise = np.random.default_rng(0).normal(0, 10, copies.shape)
    return (copies + noise).clip(0, 255).astype(np.uint8), y[:1000].repeat(5)


def rare(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of 10,000 images, keep a twentieth of those that show 5 to 9."""
    X, y = X[:10_000], y[:10_000]
    kept = (y < 5) | (np.random.default_rng(0).random(len(y)) < 0.05)
    return X[kept], y[kept]


def rare_third(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep a twentieth of the rows of every third class."""
    kept = (y % 3 > 0) | (np.random.default_rng(0).random(len(y)) < 0.05)
    return X[kept], y[kept]


def a_few(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take 2,500 rows: with 77 classes, the peer's BADGE needs 240 kB for each."""
    kept = np.random.default_rng(0).permutation(len(y))[:2500]
    return X[kept], y[kept]


def _on_features(name: str, title: str, rounds: range, scored: list[int]) -> dict:
    study = partial(Study, title, partial(load_features, name))
    peers = [f"skactiveml_{peer}" for peer in ("Badge", "TypiClust", "DropQuery")]
    return {
        name: study(BBVILogisticRegression(prior_scale=1.0), rounds, scored),
        f"{name}-peers": study(
            LogisticRegression(max_iter=1000),
            rounds,
            scored,
            ["auto", "random", *peers],
            pool=a_few if name == "banking77" else None,
        ),
    }


def _on_pixels(title: str, source: Callable, **settings: Any) -> Study:
    rounds, scored = range(50, 301, 50), [100, 200, 300]
    model = BNNClassifier(calibration=None)
    return Study(title, source, model, rounds, scored, **settings)


def _arms(*models: str) -> list[str]:
    return [model + picks for model in models for picks in ("auto", "random")]


def _with_the_pool() -> dict[str, Study]:
    study = partial(Study, model=GPClassifier(), seeds=5, part="pool")
    photos = partial(study, "CIFAR-10, pretrained", partial(load_features, "cifar10"))
    text = partial(study, "Banking77, pretrained", partial(load_features, "banking77"))
    tens, fifties = [*range(10, 61, 10), 80, 100], range(50, 301, 50)
    peers = ["smoothed+uherding", "smoothed+bait"]
    named = "smoothed+names+"
    return {
        "pool/cifar10": photos(
            rounds=tens,
            scored=[10, 20, 40, 100, 2000],
            arms=[*_arms("", "smoothed+"), *peers],
        ),
        "pool/cifar10-rare": photos(
            rounds=range(20, 101, 20),
            scored=[100, 1000],
            arms=_arms("", "smoothed+"),
            pool=rare_third,
        ),
        "pool/banking77": text(
            rounds=fifties,
            scored=[0, 100, 200, 300, 2000],
            arms=[*_arms("", "smoothed+", named), "smoothed+codes+random"],
        ),
        "pool/banking77-rare": text(
            rounds=[],
            scored=[300, 2000],
            arms=["random", "smoothed+random", f"{named}random"],
            pool=rare_third,
        ),
        "pool/banking77-peers": text(
            rounds=fifties,
            scored=[100, 300],
            arms=[*_arms("smoothed+"), *peers],
            pool=a_few,
        ),
    }


def _on_tables() -> dict[str, Study]:
    study = partial(Study, seeds=5, split_by_seed=True)
    studies = {}
    for name in _tables.NAMES:
        studies[f"tables/{name}"] = study(
            name,
            partial(_tables.load_table, name),
            GPClassifier(),
            range(30, 151, 30),
            [150],
            ["auto", "random", "forest+margin", "forest+random"],
            part="tables",
            tuned_on=name in _tables.TUNING,
        )
    for name in _regression_sets.NAMES:
        for part, model, rounds, seeds in [
            ("regression", GPRegressor(), range(20, 121, 20), 10),
            ("regression-net", BNNRegressor(), [30, 60, 120], 5),
        ]:
            studies[f"{part}/{name}"] = study(
                name,
                partial(_regression_sets.load_regression, name),
                model,
                rounds,
                [60, 120],
                ["auto", "random", "lcmd"],
                seeds=seeds,
                part=part,
                tuned_on=name in _regression_sets.TUNING,
            )
    return studies


_mnist = partial(load_images, "mnist")
STUDIES = {
    "mnist": Study(
        "MNIST, from pixels",
        _mnist,
        BNNClassifier(augment="affine", calibration=None),
        [*range(10, 61, 10), 80, 100, 125, 150, 175, 200, 250, 300, 350, 400],
        [30, 60, 100, 200, 400],
        subsample=10_000,
    ),
    "mnist-calibrated": Study(
        "MNIST, from pixels, calibrated",
        _mnist,
        BNNClassifier(augment="affine"),
        [*range(10, 61, 10), 80, 100],
        [30, 60, 100],
        arms=["auto"],
        subsample=10_000,
    ),
    **_on_features(
        "cifar10", "CIFAR-10, pretrained", range(10, 101, 10), [20, 40, 60, 100]
    ),
    **_on_features(
        "cats-dogs", "Cats and dogs, pretrained", range(10, 41, 5), [10, 20, 40]
    ),
    **_on_features(
        "banking77", "Banking77, pretrained", range(50, 501, 50), [100, 250, 450, 500]
    ),
    "mnist-repeated": _on_pixels("MNIST, repeated", _mnist, pool=repeated),
    "mnist-rare": _on_pixels("MNIST, rare classes", _mnist, pool=rare),
    "fashion": _on_pixels("Fashion-MNIST", fashion, subsample=10_000),
    "digits": _on_pixels("Digits", digits),
    "cifar10-pixels": _on_pixels(
        "CIFAR-10, from pixels", partial(load_images, "cifar10"), subsample=10_000
    ),
    "strategies": Study(
        "CIFAR-10, pretrained",
        partial(load_features, "cifar10"),
        BBVILogisticRegression(prior_scale=1.0),
        range(20, 101, 20),
        [60, 100],
        [
            *("auto", "random", "coverage", "margin", "bald"),
            *("power_bald", "batchbald", "epig", "badge"),
        ],
        subsample=3000,
    ),
    **_with_the_pool(),
    **_on_tables(),
}
