"""Data and timing for the benchmarks.

Without ``--data``, a set is downloaded from its public source:

- MNIST: https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz
- CIFAR-10: https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz
- cats and dogs: Microsoft's download "Kaggle Cats and Dogs Dataset"
"""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar

import torch
from sklearn.utils import Bunch

from skbayes_al import datasets

Key = TypeVar("Key", bound=Hashable)

POSTERIORS = (
    *("map", "dropout", "concrete", "mean_field", "mnf"),
    *("laplace", "sgmcmc", "hmc", "ensemble"),
)
_SETS = {
    "mnist": (datasets.fetch_mnist, "mnist.npz"),
    "cats-dogs": (datasets.fetch_cats_dogs, "*cats*dogs*.zip"),
    "cifar10": (datasets.fetch_cifar10, "cifar-10-binary.tar.gz"),
}


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    patterns = ", ".join(pattern for _, pattern in _SETS.values())
    parser.add_argument(
        "--data", type=Path, help=f"a folder with the archives in use: {patterns}"
    )


def load_images(name: str, folder: Path | None) -> Bunch:
    fetch, pattern = _SETS[name]
    if folder is None:
        return fetch()
    source = next(folder.glob(pattern), None)
    if source is None:
        raise SystemExit(f"{folder} holds no {pattern}.")
    return fetch(source=source)


def machine() -> str:
    return (
        f"{platform.machine()}, {os.cpu_count()} cores, torch {torch.__version__} "
        f"with {torch.get_num_threads()} threads"
    )


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def median_times(runs: dict[Key, Callable], repeats: int) -> dict[Key, float]:
    """Take turns, so that a drift in the machine's speed hits all runs alike."""
    rounds = [[seconds(run) for run in runs.values()] for _ in range(repeats)]
    return dict(
        zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True)
    )
