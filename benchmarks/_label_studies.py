"""The studies of label_efficiency.py: data, model, rounds and arms.

`_common` and `_features` name the sources of MNIST, CIFAR-10, cats and dogs and
Banking77. The digits come with scikit-learn (Alpaydin and Kaynak). Fashion-MNIST (Xiao,
Rasul and Vollgraf; MIT) is not downloaded: save the four .gz files from
https://github.com/zalandoresearch/fashion-mnist in fashion-mnist/ under --data.
"""

import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _common import load_images
from _features import load_features
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Bunch

from skbayes_al import BBVILogisticRegression, BNNClassifier


@dataclass(frozen=True)
class Study:
    title: str
    source: Callable[[Path | None], Bunch]
    model: Any
    rounds: Sequence[int]  # labels after each round
    scored: Sequence[int]
    arms: Sequence[str] = ("auto", "random")
    subsample: int | None = None
    pool: Callable[[np.ndarray, np.ndarray], tuple] | None = None

    def load(self, folder: Path | None, held_out: bool) -> Bunch:
        data = self.source(folder)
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


def a_few(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take 2,500 rows: with 77 classes, the peer's BADGE needs 240 kB for each."""
    kept = np.random.default_rng(0).permutation(len(y))[:2500]
    return X[kept], y[kept]


def _on_features(name: str, title: str, rounds: range, scored: list[int]) -> dict:
    study = partial(Study, title, partial(load_features, name))
    peers = [f"skactiveml_{peer}" for peer in ("Badge", "TypiClust", "DropQuery")]
    return {
        name: study(BBVILogisticRegression(), rounds, scored),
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
    return Study(title, source, BNNClassifier(), rounds, scored, **settings)


_mnist = partial(load_images, "mnist")
STUDIES = {
    "mnist": Study(
        "MNIST, from pixels",
        _mnist,
        BNNClassifier(augment="affine"),
        [*range(10, 61, 10), 80, 100, 125, 150, 175, 200, 250, 300, 350, 400],
        [30, 60, 100, 200, 400],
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
        BBVILogisticRegression(),
        range(20, 101, 20),
        [60, 100],
        [
            *("auto", "random", "coverage", "margin", "bald"),
            *("power_bald", "batchbald", "epig", "badge"),
        ],
        subsample=3000,
    ),
}
