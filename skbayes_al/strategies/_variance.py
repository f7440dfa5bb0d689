"""The strategy for regression."""

import warnings
from typing import Any

import numpy as np

from .._models import call_estimator, check_method, unwrap
from .._random import RandomStateLike
from .._validation import check_finite
from ._chunks import map_chunks
from ._query import Query
from ._selection import select_best


def variance_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
) -> np.ndarray:
    """Pick the rows on which a regressor's draws disagree most.

    The score is the epistemic variance, so noise alone attracts no picks. If all
    draws are equal, this warns and picks at random.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_samples``, however it is wrapped.
    X_pool : array-like of shape (n_rows, ...)
        The rows to choose from.
    n_instances : int, default=1
        The number of rows to pick. A smaller pool is returned whole.
    exclude : array-like of int or bool, default=None
        Positions in ``X_pool`` not to pick, or a mask that is True at them.
    subsample : int, default=None
        Consider only this many rows, drawn afresh each round.
    n_samples : int, default=None
        The number of posterior draws. By default, the estimator's.
    random_state : int or numpy generator, default=None
        Seeds the subsample and the tie-breaks. By default, the estimator's.
    progress : bool, default=False
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    check_method(unwrap(learner)[1], "predict_samples")
    options = {} if n_samples is None else {"n_samples": query.n_samples}

    def predict(rows: Any) -> np.ndarray:
        return np.asarray(call_estimator(learner, "predict_samples", rows, **options))

    chunks = map_chunks(query, predict, _variance, None, progress)
    positions, scores = select_best(chunks, query.n_instances, query.rng)
    if scores[0] == 0:
        warnings.warn(
            "The draws are equal on every row, so the picks are random. Use more than "
            "one draw, a dropout rate above zero, and a posterior other than 'map'.",
            stacklevel=2,
        )
    return positions


def _variance(draws: np.ndarray) -> np.ndarray:
    check_finite(draws.T)
    # Measured from the first draw, equal draws have no variance at all.
    return (draws.astype(np.float64) - draws[0]).var(axis=0)
