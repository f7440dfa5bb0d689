"""The named experiments. All but ``demo`` pin every setting of their model.

A run's folder records these settings and the names of the functions and classes in
them. Changing or renaming one stops existing folders from resuming. A setting may be
added, if it pins a new parameter to a value that changes no result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.utils import Bunch
from skorch.callbacks import LRScheduler

from ..datasets import fetch_cats_dogs, fetch_cifar10, fetch_mnist
from ..nn import CatsDogsCNN, Cifar10CNN, MnistCNN
from ..strategies import variation_ratios_sampling
from ._arms import Strategy, resolve_arms

ARMS = (
    "bald",
    "variation_ratios",
    "entropy",
    "mean_std",
    "frequentist_variation_ratios",
    "frequentist_entropy",
    "random",
)


@dataclass(frozen=True)
class Protocol:
    """``model`` holds BNNClassifier's arguments, or None for ``GPClassifier()``."""

    title: str
    credit: str
    load: Callable[[Any], Bunch]
    model: dict[str, Any] | None
    n_initial: int
    n_instances: int
    n_steps: int
    subsample: int | None
    n_repeats: int = 3
    targets: tuple[float, ...] = ()
    arms: tuple[str, ...] = ARMS


def protocol_arms(names: list[str]) -> dict[str, Strategy]:
    """Look up strategies, with variation ratios by votes as in the thesis's code."""
    arms = resolve_arms(names, regression=False)
    if "variation_ratios" in arms:
        arms["variation_ratios"] = partial(variation_ratios_sampling, votes=True)
    return arms


def point_accuracy(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Score one pass with dropout off, as the thesis does in every arm."""
    return np.mean(model.classes_[model.predict_proba_point(X).argmax(axis=1)] == y)


def _inverse_time(step: int, decay: float) -> float:
    return 1 / (1 + decay * step)


def _keras_rmsprop(lr: float, decay: float = 1e-6) -> dict[str, Any]:
    schedule = LRScheduler(
        torch.optim.lr_scheduler.LambdaLR,
        lr_lambda=partial(_inverse_time, decay=decay),
        step_every="batch",
        event_name=None,
    )
    return {
        "optimizer": torch.optim.RMSprop,
        "lr": lr,
        "optimizer__alpha": 0.9,
        "optimizer__eps": 1e-7,
        "callbacks": [schedule],
    }


_KERAS_ADAM = {
    "optimizer": torch.optim.Adam,
    "lr": 1e-3,
    "optimizer__betas": (0.9, 0.999),
    "optimizer__eps": 1e-7,
    "optimizer__fused": True,
    "callbacks": None,
}
_COMMON = {
    "posterior": "dropout",
    "posterior__length_scale": None,
    "calibration": None,
    "precision": "float32",
    "n_samples": 100,
    "input_format": "image",
    "augment": None,
    "class_weight": None,
    "criterion": None,
    "batch_size": 128,
    "iterator_train__shuffle": True,
    "train_split": None,
    "optimizer__weight_decay": 0,
}


class DigitsMLP(torch.nn.Sequential):
    def __init__(self) -> None:
        super().__init__(
            torch.nn.Flatten(),
            torch.nn.Linear(64, 128),
            torch.nn.ReLU(),
            torch.nn.Dropout(0.5),
            torch.nn.Linear(128, 10),
        )


def _load_digits(source: Any) -> Bunch:
    if source is not None:
        raise ValueError(
            "This protocol uses scikit-learn's digits and takes no --source. For your "
            "own data, use skbayes_al.experiments.compare_strategies."
        )
    digits = load_digits()
    X, y = (digits.images / 16).astype(np.float32), digits.target.astype(np.int64)
    test, train = np.split(np.random.RandomState(0).permutation(len(y)), [600])
    return Bunch(
        X_train=X[train],
        y_train=y[train],
        X_test=X[test],
        y_test=y[test],
        class_names=[str(digit) for digit in range(10)],
    )


_DIGITS_CREDIT = "Alpaydin and Kaynak's optical digits, as bundled with scikit-learn"

PROTOCOLS = {
    "demo": Protocol(
        title="Digits, with the default GPClassifier",
        credit=_DIGITS_CREDIT,
        load=_load_digits,
        model=None,
        n_initial=20,
        n_instances=10,
        n_steps=18,
        subsample=None,
        n_repeats=20,
        targets=(0.9, 0.95),
        arms=("auto", "random"),
    ),
    "digits": Protocol(
        title="Digits",
        credit=_DIGITS_CREDIT,
        load=_load_digits,
        model=_COMMON
        | _KERAS_ADAM
        | {
            "module": DigitsMLP,
            "input_format": "raw",
            "lr": 1e-2,
            "max_epochs": 100,
            "batch_size": 256,
        },
        n_initial=20,
        n_instances=10,
        n_steps=14,
        subsample=None,
        targets=(0.9, 0.95),
    ),
    "mnist": Protocol(
        title="MNIST",
        credit="MNIST, by LeCun, Cortes and Burges",
        load=fetch_mnist,
        model=_COMMON
        | _KERAS_ADAM
        | {
            "module": MnistCNN,
            "max_epochs": 50,
            # l^2 / (2 N keep) is the thesis's 2.5 / N when keep is 0.75.
            "posterior__length_scale": {"dense.weight": math.sqrt(2 * 2.5 * 0.75)},
        },
        n_initial=20,
        n_instances=10,
        n_steps=100,
        subsample=5000,
        targets=(0.9, 0.95),
    ),
    "cats-dogs": Protocol(
        title="Cats and dogs",
        credit="Microsoft Research and Petfinder.com (Elson et al. 2007)",
        load=fetch_cats_dogs,
        model=_COMMON
        | _keras_rmsprop(1e-4)
        | {"module": CatsDogsCNN, "max_epochs": 200},
        n_initial=100,
        n_instances=50,
        n_steps=50,
        subsample=2000,
        targets=(0.65, 0.7),
    ),
    "cifar10": Protocol(
        title="CIFAR-10",
        credit="CIFAR-10, by Krizhevsky, Nair and Hinton",
        load=fetch_cifar10,
        model=_COMMON
        | _keras_rmsprop(5e-4)
        | {"module": Cifar10CNN, "max_epochs": 100},
        n_initial=100,
        n_instances=1000,
        n_steps=40,
        subsample=5000,
        targets=(0.6, 0.7),
    ),
}
