"""Strategies that score each row on its own and pick the highest scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import uncertainty
from .._draws import reduce_draws
from .._random import RandomStateLike
from ._query import Query
from ._scoring import score_candidates, warn_of_equal_draws
from ._selection import select_best


def bald_sampling(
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
    """Pick the rows whose labels would tell most about the model.

    The score is `skbayes_al.uncertainty.bald`. If all draws are equal, this warns
    and picks at random.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba_samples``, however it is wrapped.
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
    return _top_k(query, uncertainty.bald, progress, needs_draws=True)


def mean_std_sampling(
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
    """Pick the rows whose probabilities vary most between draws.

    The score is `skbayes_al.uncertainty.mean_std`. If all draws are equal, this
    warns and picks at random.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba_samples``, however it is wrapped.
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
    return _top_k(query, uncertainty.mean_std, progress, needs_draws=True)


def entropy_sampling(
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
    """Pick the rows whose mean prediction has the highest entropy.

    The score is `skbayes_al.uncertainty.predictive_entropy`.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba``, however it is wrapped.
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
    return _top_k(query, uncertainty.predictive_entropy, progress, needs_draws=False)


def variation_ratios_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    votes: bool = False,
) -> np.ndarray:
    """Pick the rows whose likeliest class has the least support.

    The score is `skbayes_al.uncertainty.variation_ratios`.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba``, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    votes : bool, default=False
        Count the draws' votes in place of the mean probability. This needs
        ``predict_proba_samples``, and warns if every vote is unanimous.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    score = partial(uncertainty.variation_ratios, votes=votes)
    return _top_k(query, score, progress, needs_draws=votes)


def margin_sampling(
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
    """Pick the rows whose two likeliest classes are closest in mean probability.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba``, however it is wrapped.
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
    return _top_k(query, _negative_margin, progress, needs_draws=False)


def _negative_margin(draws: np.ndarray) -> np.ndarray:
    def score(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        top = np.sort(mean, axis=1)[:, -2:]  # one column if there is one class
        return top[:, 0] - top[:, -1]

    return reduce_draws(draws, score)


def _top_k(
    query: Query,
    score: Callable[[np.ndarray], np.ndarray],
    progress: bool,
    *,
    needs_draws: bool,
) -> np.ndarray:
    chunks = score_candidates(query, score, needs_draws=needs_draws, progress=progress)
    positions, scores = select_best(chunks, query.n_instances, query.rng)
    # A score that needs draws measures their disagreement.
    if needs_draws and scores[0] == 0:
        warn_of_equal_draws(stacklevel=4)
    return positions
