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

    #: Returns a few valid input rows, on which the estimator can be probed.
    example: Callable[[], Any] | None = None

    def measure(self) -> None:
        """Find the shape of its outputs by running it on ``example``, if possible."""
        raise NotImplementedError

    def sampler(self, method: str) -> Sampler:
        """Return its version of ``predict_proba_samples`` or ``predict_samples``."""
        raise NotImplementedError


def adapted(estimator: Any, example: Callable[[], Any] | None) -> Any:
    """Wrap the estimator in its adapter, if it has one and no draws of its own."""
    methods = ("predict_proba_samples", "predict_samples")
    if not is_instance(estimator, "skorch", "NeuralNet") or any(
        hasattr(estimator, method) for method in methods
    ):
        return estimator
    # Imported by name, as this layer must not depend on torch.
    adapter = import_module("...neural_network", __name__).StockNet(estimator)
    adapter.example = example
    return adapter
