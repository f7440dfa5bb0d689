"""Strategies that score each row on its own and pick the highest scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import uncertainty
from .._utils import RandomStateLike
from ..uncertainty import reduce_draws
from ._prescreen import best_rows
from ._query import Query
from ._scoring import draws_at, score_candidates, uses_draws, warn_of_equal_draws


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
    prescreen: bool = False,
) -> np.ndarray:
    """Pick the rows whose labels are most informative about the model.

    This is Bayesian active learning by disagreement (BALD). The score is
    `skbayes_al.uncertainty.bald`, the mutual information between label and weights. If
    all draws are equal, this warns and picks at random.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model that `skbayes_al.predict_proba_samples` takes, however it is
        wrapped.
    X_pool : array-like of shape (n_rows, ...)
        The rows to choose from, in any container that the model takes. Rare rows of a
        table that hold sentinels, such as -999, are skipped while others are left.
    n_instances : int, default=1
        The number of rows to pick. A smaller pool is returned whole.
    exclude : array-like of int or bool, default=None
        Positions in ``X_pool`` not to pick, or a mask that is True at them. Those rows
        are never read.
    subsample : int, default=None
        Consider only this many rows, drawn afresh each round. At least ``n_instances``.
    n_samples : int, default=None
        The number of posterior draws. By default, the estimator's. Giving it for a
        model without draws is an error.
    random_state : int or numpy generator, default=None
        Seeds the subsample and the tie-breaks. By default, the estimator's. The draws
        stay those that ``fit`` fixed.
    progress : bool, default=False
        Show a progress bar.
    prescreen : bool, default=False
        Rank the pool roughly, and spend all draws only on its best rows. That is faster
        where draws are costly, and may miss some of the exact picks. On a CPU, the
        rough ranking leaves out a net's early dropout where it can. Otherwise it is
        successive halving, from 8 draws. It has no effect where it would not save a
        quarter of the draws.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.

    References
    ----------
    Houlsby et al. (2011), "Bayesian active learning for classification and preference
    learning".

    Examples
    --------
    No label says anything about the second feature, so the last row scores highest.

    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1]
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> bald_sampling(model, [[3, 0], [0, 0], [0, 5]])
    array([2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return _top_k(
        query, uncertainty.bald, "bald", progress, prescreen, needs_draws=True
    )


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
    prescreen: bool = False,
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
    prescreen : bool, default=False
        As in `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.

    References
    ----------
    Gal, Islam and Ghahramani (2017), "Deep Bayesian active learning with image data".

    Examples
    --------
    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1]
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> mean_std_sampling(model, [[3, 0], [0, 0], [0, 5]])
    array([2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return _top_k(
        query, uncertainty.mean_std, "mean_std", progress, prescreen, needs_draws=True
    )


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
    prescreen: bool = False,
) -> np.ndarray:
    """Pick the rows whose mean prediction has the highest entropy.

    The score is `skbayes_al.uncertainty.predictive_entropy`.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba``, however it is wrapped.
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
    Gal, Islam and Ghahramani (2017), "Deep Bayesian active learning with image data".

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> entropy_sampling(model, [[-3], [0.1], [1]], n_instances=2)
    array([1, 2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return _top_k(
        query,
        uncertainty.predictive_entropy,
        "predictive_entropy",
        progress,
        prescreen,
        needs_draws=False,
    )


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
    prescreen: bool = False,
) -> np.ndarray:
    """Pick the rows whose likeliest class has the lowest probability.

    The score is `skbayes_al.uncertainty.variation_ratios`. On mean probabilities, this
    is least-confidence sampling.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba``, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    votes : bool, default=False
        Count the draws' votes in place of the mean probability. This needs
        ``predict_proba_samples``, and warns if every vote is unanimous.
    prescreen : bool, default=False
        As in `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.

    References
    ----------
    Gal, Islam and Ghahramani (2017), "Deep Bayesian active learning with image data".

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> variation_ratios_sampling(model, [[-3], [0.1], [1]])
    array([1])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    score = partial(uncertainty.variation_ratios, votes=votes)
    dense = "vote_ratios" if votes else "variation_ratios"
    return _top_k(query, score, dense, progress, prescreen, needs_draws=votes)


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
    prescreen: bool = False,
) -> np.ndarray:
    """Pick the rows whose two likeliest classes are closest in mean probability.

    With tags, a row's margin is that of its tag whose probability is nearest a half.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba``, however it is wrapped.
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
    Scheffer, Decomain and Wrobel (2001), "Active hidden Markov models for information
    extraction".

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> margin_sampling(model, [[-3], [0.1], [1]], exclude=[1])
    array([2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return _top_k(
        query,
        _negative_margin,
        "margin_uncertainty",
        progress,
        prescreen,
        needs_draws=False,
    )


def _negative_margin(draws: np.ndarray, multilabel: bool) -> np.ndarray:
    def score(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if multilabel:
            return -abs(2 * mean - 1).min(axis=1)
        top = np.sort(mean, axis=1)[:, -2:]  # one column if there is one class
        return top[:, 0] - top[:, -1]

    return reduce_draws(draws, score, multilabel)


def _top_k(
    query: Query,
    score: Callable[..., np.ndarray],
    dense: str,
    progress: bool,
    prescreen: bool,
    *,
    needs_draws: bool,
) -> np.ndarray:
    def count_draws() -> int:
        sampled = uses_draws(query, needs_draws)
        return len(draws_at(query, query.spaced(1))) if sampled else 1

    scored = partial(
        score_candidates,
        score=score,
        needs_draws=needs_draws,
        progress=progress,
        dense=dense,
    )
    positions, scores = best_rows(query, scored, prescreen, count_draws)
    # A score that needs draws measures their disagreement.
    if needs_draws and scores[0] == 0:
        warn_of_equal_draws(stacklevel=4)
    return positions
