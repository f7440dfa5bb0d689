"""Maximum variance, the row-by-row strategy for regression."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from .._containers import check_finite
from .._draws import chunk_sampler
from .._utils import RandomStateLike
from ._prescreen import best_rows
from ._query import Query
from ._scoring import map_chunks, warn_of_equal_draws

_ROWS_FOR_SCALE = 256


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
    prescreen: bool = False,
) -> np.ndarray:
    """Pick the rows on which a regressor's draws disagree most.

    The score is the epistemic variance [1]_, so noise alone attracts no picks. If all
    draws are equal, this warns and picks at random. With several targets, each one's
    variance is divided by that of its draws over the pool, so units do not matter.

    The best rows are often alike, so for a batch use `auto_sampling`.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model that `skbayes_al.predict_samples` takes.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    prescreen : bool, default=False
        As in `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.

    References
    ----------
    .. [1] MacKay (1992), "Information-based objective functions for active data
       selection".

    Examples
    --------
    >>> from sklearn.linear_model import BayesianRidge
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.8, 2.2, 2.9])
    >>> variance_sampling(model, [[1.5], [20], [5]], 2)
    array([1, 2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    predict = chunk_sampler(learner, "predict_samples", query.n_samples)
    some = query.spaced(_ROWS_FOR_SCALE)
    weights = cache(lambda: _output_weights(query.at(some), predict))

    def score(draws: np.ndarray) -> np.ndarray:
        variance = _variance(draws)
        return variance if variance.ndim == 1 else (variance * weights()).sum(axis=1)

    def scored(part: Query) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        sample = chunk_sampler(learner, "predict_samples", part.n_samples)
        return map_chunks(part, sample, score, None, progress)

    def count_draws() -> int:
        return next(map_chunks(query.at(some[:1]), predict, len, None, False))[1]

    positions, scores = best_rows(query, scored, prescreen, count_draws)
    if scores[0] == 0:
        warn_of_equal_draws()
    return positions


def _variance(draws: np.ndarray) -> np.ndarray:
    check_finite(draws.swapaxes(0, 1))
    # Subtracting the first draw makes the variance of equal draws exactly 0.
    return (draws.astype(np.float64) - draws[0]).var(axis=0)


def _output_weights(query: Query, predict: Callable[[Any], np.ndarray]) -> np.ndarray:
    """Return 1 over each output's variance, across the draws and the candidates."""
    chunks = map_chunks(query, predict, lambda draws: draws, None, False)
    draws = np.concatenate([chunk for _, chunk in chunks], axis=1)
    spread = np.nanvar(draws.astype(np.float64) - draws[0, 0], axis=(0, 1))
    return 1 / np.where(spread > 0, spread, np.inf)
