"""The strategy for regression."""

from typing import Any

import numpy as np

from .._models import call_estimator, check_method, unwrap
from .._random import RandomStateLike
from .._validation import check_finite
from ._chunks import map_chunks
from ._query import Query
from ._scoring import warn_of_equal_draws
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
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.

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
        warn_of_equal_draws()
    return positions


def _variance(draws: np.ndarray) -> np.ndarray:
    check_finite(draws.T)
    # Measured from the first draw, equal draws have no variance at all.
    return (draws.astype(np.float64) - draws[0]).var(axis=0)
