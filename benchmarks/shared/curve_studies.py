"""The studies of label_efficiency/learning_curves.py: data, model, rounds and arms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Bunch

from benchmarks.shared import tables
from benchmarks.shared.features import load_features
from benchmarks.shared.images import load_images
from skbayes_al import (
    BNNClassifier,
    GPClassifier,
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
    part: str = ""  # "pool" and "tables" have files and measures of their own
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


def _beside_peers(name: str, title: str, rounds: range, scored: list[int]) -> Study:
    peers = [f"skactiveml_{peer}" for peer in ("Badge", "TypiClust", "DropQuery")]
    return Study(
        title,
        partial(load_features, name),
        LogisticRegression(max_iter=1000),
        rounds,
        scored,
        ["auto", "random", *peers],
        pool=a_few if name == "banking77" else None,
    )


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
    }


def _on_table(name: str) -> Study:
    return Study(
        name,
        partial(tables.load_table, name),
        GPClassifier(),
        range(30, 151, 30),
        [150],
        ["auto", "random", "forest+margin", "forest+random"],
        seeds=5,
        part="tables",
        split_by_seed=True,
        tuned_on=name in tables.TUNING,
    )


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
        subsample=10_000,
    ),
    "cifar10-peers": _beside_peers(
        "cifar10", "CIFAR-10, pretrained", range(10, 101, 10), [20, 40, 60, 100]
    ),
    "cats-dogs-peers": _beside_peers(
        "cats-dogs", "Cats and dogs, pretrained", range(10, 41, 5), [10, 20, 40]
    ),
    "banking77-peers": _beside_peers(
        "banking77", "Banking77, pretrained", range(50, 501, 50), [100, 250, 450, 500]
    ),
    "mnist-repeated": _on_pixels("MNIST, repeated", _mnist, pool=repeated),
    "mnist-rare": _on_pixels("MNIST, rare classes", _mnist, pool=rare),
    "digits": _on_pixels("Digits", digits),
    "cifar10-pixels": _on_pixels(
        "CIFAR-10, from pixels", partial(load_images, "cifar10"), subsample=10_000
    ),
    **_with_the_pool(),
    **{f"tables/{name}": _on_table(name) for name in tables.NAMES},
}
