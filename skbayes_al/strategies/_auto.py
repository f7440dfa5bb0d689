"""The recommended strategy."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from modAL.models.base import BaseCommittee
from sklearn.base import BaseEstimator, is_regressor

from .._containers import from_tensor
from .._draws import call_estimator, is_dense, is_multilabel, unwrap
from .._utils import RandomStateLike
from ..gaussian_process import GPClassifier
from ..uncertainty import reduce_draws
from ._coverage import cover_rows, random_instead
from ._distances import NoDistancesError, is_fitted
from ._query import Query
from ._regression import pick_for_regressor
from ._scoring import (
    MIN_UNCERTAINTY,
    map_chunks,
    mean_proba,
    perturbed,
    score_candidates,
    select_best,
)
from ._weak_labels import pick_likely_errors

_ENTRY = np.dtype([("position", np.intp), ("uncertainty", float), ("noise", float)])
_SHORTLIST = 2048
_PER_PICK = 8
# The shortlist is sampled: in a huge pool, the top-scoring rows would all be alike.
_POWER = 4.0
_PRESCREEN_SHORTLISTS = 2  # the rows that prescreening keeps, in shortlists
_PRESCREEN_LABELS = 500  # with fewer, it missed too much of the shortlist on MNIST
_ROWS_TO_WEIGH_TAGS = 1024

_Chunks = Iterator[tuple[np.ndarray, np.ndarray]]


def auto_sampling(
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
    """Pick a varied batch of typical rows about which the model is uncertain.

    This is the strategy to try first. Its method may change between releases.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        Any regressor, or classifier with ``predict_proba``, however it is wrapped,
        fitted or not.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    X_labeled : array-like, default=None
        The rows labelled so far. By default, the ``ActiveLearner``'s.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.

    Notes
    -----
    **Classifiers** get uncertainty-weighted coverage (compare [1]_). A row's
    uncertainty ``u`` is one minus the margin between its two likeliest classes. A
    shortlist of 2,048 rows, or eight for each pick, is sampled in proportion to
    ``u ** 4``. `coverage_sampling`'s method then picks among them, weighting each by
    ``u``. Until the model is fitted to two classes, this is `coverage_sampling`.

    - With tags, ``u`` is the sum of ``p * (1 - p)`` over the tags, each divided by its
      total over the pool, so that rare tags count as much as common ones.
    - While a `WeakLabelClassifier` finds its sources useful, ``u`` is the probability
      that the predicted label is wrong. At first the shortlist has about six rows for
      each pick, and a seventh of the picks are sampled from the whole pool in
      proportion to ``u``. As the labels grow, the picks narrow to the highest ``u``.
    - A `GPClassifier` with 500 labels or more prescreens a pool of over about 12,000
      candidates: its mean function keeps about 4,000, and only those get draws.
    - If the model takes rows that are not numbers, such as raw text, this warns and
      picks by uncertainty without diversity, or before the first fit at random.

    **Regressors** pick among a random 4,096 candidates, or four for each pick.

    - Before the first fit, kernel herding picks a sample that matches the pool.
    - With `GPRegressor`, each pick most lowers the posterior variance, summed over the
      candidates [2]_. That takes 400 draws, unless ``n_samples`` is given.
    - For a learner with `BNNRegressor`'s built-in net, on a table with up to four
      targets, a `GPRegressor` is fitted to at most 2,000 of its labels, and picks.
    - Other regressors with draws get greedy k-medoids. The squared distance between
      two rows is the posterior variance of the difference between their predictions
      (compare [3]_ and [4]_). Those without draws get `coverage_sampling`.

    References
    ----------
    .. [1] Bae, Oliveira and Sutherland (2025), "Uncertainty Herding: one active
       learning method for all label budgets".
    .. [2] Cohn, Ghahramani and Jordan (1996), "Active learning with statistical
       models".
    .. [3] Holzmueller, Zaverkin, Kaestner and Steinwart (2023), "A framework and
       benchmark for deep batch active learning for regression".
    .. [4] Kirsch (2023), "Black-box batch active learning for regression".

    Examples
    --------
    >>> from modAL.models import ActiveLearner
    >>> from sklearn.datasets import load_iris
    >>> from skbayes_al import GPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> learner, asked = ActiveLearner(GPClassifier(random_state=0), auto_sampling), []
    >>> for _ in range(3):
    ...     positions, rows = learner.query(X, n_instances=5, exclude=asked)
    ...     learner.teach(rows, y[positions])
    ...     asked.extend(positions)
    >>> learner.score(X, y) > 0.9
    True
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    if not _is_fitted_classifier(learner):
        try:  # this also covers the pool for a classifier that is not ready
            return pick_for_regressor(query, X_labeled, progress)
        except NoDistancesError as error:
            return random_instead(query, error, stacklevel=3)
    if getattr(unwrap(learner)[1], "_trusts_sources", False):
        return pick_likely_errors(query, X_labeled, progress)
    shortlist = _shortlist(query, progress)
    try:
        return cover_rows(
            query, shortlist["position"], shortlist["uncertainty"], X_labeled
        )
    except NoDistancesError as error:
        warnings.warn(
            f"Falling back to uncertainty sampling, without diversity. {error}",
            stacklevel=2,
        )
    return shortlist["position"][: query.n_instances].copy()


def _shortlist(query: Query, progress: bool) -> np.ndarray:
    """Sample rows in proportion to a power of their uncertainty, as `_ENTRY`s."""
    noise, ties = query.rng.spawn(2)
    size = max(_SHORTLIST, _PER_PICK * query.n_instances)
    score = _uncertainty_score(query)
    scored = partial(score_candidates, score=score, needs_draws=False)

    def fresh(positions: np.ndarray) -> np.ndarray:
        return noise.gumbel(size=len(positions))

    if not _can_prescreen(query, _PRESCREEN_SHORTLISTS * size):
        chunks = scored(query, progress=progress, dense="margin_uncertainty")
        return select_best(_entries(chunks, fresh), size, ties)[0]

    def at_mean(rows: Any) -> np.ndarray:
        return call_estimator(query.learner, "predict_proba_point", rows)[None]

    # A row keeps its noise, so the second round finds nearly what one round would.
    chunks = map_chunks(
        query, at_mean, partial(score, multilabel=False), None, progress
    )
    kept = select_best(_entries(chunks, fresh), _PRESCREEN_SHORTLISTS * size, ties)[0]
    kept = kept[kept["position"].argsort()]
    chunks = scored(query.at(rows := kept["position"]), progress=False)
    entries = _entries(chunks, lambda at: kept["noise"][rows.searchsorted(at)])
    return select_best(entries, size, ties)[0]


def _entries(chunks: _Chunks, noise_at: Callable[[np.ndarray], np.ndarray]) -> _Chunks:
    """Yield entries with their `perturbed` scores, given each row's Gumbel noise."""
    for positions, uncertainty in chunks:
        uncertainty = np.maximum(uncertainty, MIN_UNCERTAINTY)
        noise = noise_at(positions)
        rows = np.rec.fromarrays([positions, uncertainty, noise], dtype=_ENTRY)
        yield rows, perturbed(uncertainty, _POWER, noise)


def _can_prescreen(query: Query, n_kept: int) -> bool:
    """Return whether a GP's mean function ranks the pool well, and much faster."""
    estimator = unwrap(query.learner)[1]
    return (
        type(estimator) is GPClassifier
        and not query.multilabel
        and estimator.n_samples_fit_ >= _PRESCREEN_LABELS
        and query.n_candidates >= 3 * n_kept
    )


def _is_fitted_classifier(learner: Any) -> bool:
    """Return whether the model is a classifier that has seen two classes or more."""
    if not is_fitted(learner):
        return False
    if isinstance(learner, BaseCommittee):
        return any(map(_is_fitted_classifier, learner))
    estimator = unwrap(learner)[1]
    if isinstance(estimator, BaseEstimator) and is_regressor(estimator):
        return False
    if (
        is_multilabel(estimator)
        or is_dense(estimator)
        or hasattr(estimator, "weak_columns")
    ):
        return True
    # With classes=, a model lists classes that it has yet to see.
    labels = getattr(learner, "y_training", None)
    if labels is None:
        labels = getattr(estimator, "classes_", None)
    return labels is None or len(np.unique(from_tensor(labels))) > 1


def _uncertainty_score(query: Query) -> Callable[..., np.ndarray]:
    """Return the function from draws to the rows' uncertainties."""
    weights = _tag_weights(query) if query.multilabel else None

    def uncertainty(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if weights is not None:
            return (mean * (1 - mean) * weights).sum(axis=1)
        top = np.sort(mean, axis=1)[:, -2:]
        return 1 + top[:, 0] - top[:, -1]

    return lambda draws, multilabel: reduce_draws(draws, uncertainty, multilabel)


def _tag_weights(query: Query) -> np.ndarray:
    """Weigh the tags so that each has the same total uncertainty over the pool."""
    some = query.at(query.spaced(_ROWS_TO_WEIGH_TAGS))
    chunks = score_candidates(some, mean_proba, needs_draws=False, progress=False)
    proba = np.concatenate([chunk for _, chunk in chunks])
    # One more row at a half bounds the weight of a tag that is never uncertain.
    return 1 / ((proba * (1 - proba)).sum(axis=0) + 0.25)
