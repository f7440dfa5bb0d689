"""The best row of a ``BayesianOptimizer``, found by position in any container."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from modAL.acquisition import max_EI
from modAL.models import BayesianOptimizer

from .._containers import count_rows, from_tensor, take_rows


def init(
    self: Any,
    estimator: Any,
    query_strategy: Callable[..., Any] = max_EI,
    X_training: Any = None,
    y_training: Any = None,
    bootstrap_init: bool = False,
    on_transformed: bool = False,
    **fit_kwargs: Any,
) -> None:
    """Replace modAL's, which indexes a Series by label instead of by position."""
    super(BayesianOptimizer, self).__init__(
        estimator,
        query_strategy,
        X_training,
        y_training,
        bootstrap_init,
        on_transformed,
        **fit_kwargs,
    )
    reset_max(self)


def reset_max(self: Any) -> None:
    """Find the best row of a training set that has just been given or replaced."""
    self.X_max, self.y_max = None, -np.inf
    if self.y_training is not None:
        self._set_max(self.X_training, self.y_training)


def set_max(self: Any, X: Any, y: Any) -> None:
    """Keep the best of these rows, if it beats the best so far."""
    values = np.asarray(from_tensor(y))
    if values.size != count_rows(X):
        raise ValueError(
            "A BayesianOptimizer looks for the highest value of one target; got y of "
            f"shape {values.shape}. Pass one of them, or a score that combines them."
        )
    best = int(values.argmax())
    if values[best] > self.y_max:
        self.X_max = take_rows(X, [best] if sp.issparse(X) else best)
        self.y_max = values[best]
