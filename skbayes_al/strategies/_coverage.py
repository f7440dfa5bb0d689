"""Typical rows from the parts of the pool that have no label nearby."""

from typing import Any

import numpy as np

from .._random import RandomStateLike
from ._cover import GROUP, cover_rows
from ._query import Query


def coverage_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    X_labeled: Any = None,
) -> np.ndarray:
    """Pick typical rows that are unlike each other and unlike the labelled ones.

    Each pick adds most to the pool's mean similarity to its nearest labelled row
    (Bae et al. 2024). Predictions play no part, so it can pick the first rows.

    Rows are compared by the model's ``embed``, else by what its transformers give,
    else as they are. A random 4,096 candidates are considered, or four for each pick.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        It may be unfitted. Copies of a Pipeline's steps are then fitted on the pool.
    X_pool, n_instances, exclude, subsample, random_state, progress
        As in `bald_sampling`.
    n_samples : int, default=None
        Has no effect; it is here so that strategies can be swapped.
    X_labeled : array-like, default=None
        The rows labelled so far. By default, the ``ActiveLearner``'s.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return cover_evenly(query, X_labeled, progress)


def cover_evenly(query: Query, X_labeled: Any, progress: bool) -> np.ndarray:
    """Cover a random share of the candidates, all counting alike."""
    query.limit(max(GROUP, 4 * query.n_instances))
    positions = query.positions(np.arange(query.n_candidates))
    return cover_rows(query, positions, np.ones(len(positions)), X_labeled, progress)
