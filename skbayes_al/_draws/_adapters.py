"""Adapters, which add draws and features to another library's estimator."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._containers import is_instance

#: Takes transformed rows, the number of draws and a seed; either may be None.
Sampler = Callable[[Any, int | None, int | None], np.ndarray]


class ModelAdapter(BaseEstimator):
    """What `unwrap` returns in place of such an estimator."""

    #: Gives a few rows that it takes, for what only running it can tell.
    example: Callable[[], Any] | None = None

    def measure(self) -> None:
        """Learn the form of its outputs from ``example``, if it is able to run."""
        raise NotImplementedError

    def sampler(self, method: str) -> Sampler:
        """Return a stand-in for ``predict_proba_samples`` or ``predict_samples``."""
        raise NotImplementedError


def adapted(estimator: Any, example: Callable[[], Any] | None) -> Any:
    """Wrap the estimator in its adapter, if it has one and no draws of its own."""
    methods = ("predict_proba_samples", "predict_samples")
    if not is_instance(estimator, "skorch", "NeuralNet") or any(
        hasattr(estimator, method) for method in methods
    ):
        return estimator
    # By name, as this layer must not need torch. Whoever has such a net has loaded it.
    adapter = import_module("...neural_network", __name__).StockNet(estimator)
    adapter.example = example
    return adapter
