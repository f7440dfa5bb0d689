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
from ._mending import mend_labels
from ._query import Query
from ._regression import cover_draws
from ._scoring import map_chunks, mean_proba, score_candidates, select_best

_ENTRY = np.dtype([("position", np.intp), ("doubt", float), ("noise", float)])
_SHORTLIST = 2048
_PER_PICK = 8
# The shortlist is sampled: in a huge pool, the top-scoring rows would all be alike.
_POWER = 4.0
_KEPT = 2  # the rows that prescreening keeps, in shortlists
# From this many labels, those rows held at least 93% of the true shortlist on five real
# sets. With 100 labels they held only 78% on MNIST.
_PRESCREEN_LABELS = 500
_ROWS_TO_WEIGH_TAGS = 1024
_LEAST_DOUBT = 1e-12  # so that a model with no doubts still covers the pool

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
    """Pick a varied batch of typical rows about which the model is unsure.

    This is the strategy to try first. Its method may change between releases.

    It is uncertainty-weighted coverage (compare [1]_). A row's doubt is one minus the
    margin between its two likeliest classes. About 2,000 doubtful rows are shortlisted,
    and `coverage_sampling`'s method picks among them, with each row weighted by its
    doubt. Until the model is fitted to two classes, this is `coverage_sampling`. If the
    model takes rows that are not numbers, such as raw text, it warns and picks by doubt
    alone, or at first at random.

    If a `GPClassifier` has 500 labels or more, and there are over about 12,000
    candidates, its mean function narrows them to about 4,000 before it draws.

    With tags, the doubt is the sum of ``p * (1 - p)`` over the tags, each divided by
    its total over the pool, so that rare tags count as much as common ones.

    While a `WeakLabelClassifier` finds its sources of use, the doubt is the chance that
    the row's label is wrong. At first the shortlist has six rows for each pick, and a
    seventh of the picks are sampled from the whole pool, in proportion to their doubt.
    As the classes gain labels, the picks narrow to the most doubtful rows.

    A regressor's first rows are chosen by kernel herding, to match the pool. Then, for
    `GPRegressor`, each pick most lowers the posterior's variance, summed over about
    4,000 candidates [2]_. If a learner has `BNNRegressor`'s built-in net on a table,
    such a process is fitted to its labels, and picks for it. For other regressors with
    draws, the picks are greedy k-medoids, where the squared distance between two rows
    is the posterior variance of the difference between their predictions (compare [3]_
    and [4]_). The rest get `coverage_sampling`.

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
    if not _tells_classes_apart(learner):
        try:
            return cover_draws(query, X_labeled, progress)
        except NoDistancesError as error:
            return random_instead(query, error, stacklevel=3)
    if getattr(unwrap(learner)[1], "_trusts_sources", False):
        return mend_labels(query, X_labeled, progress)
    shortlist = _shortlist(query, progress)
    try:
        return cover_rows(query, shortlist["position"], shortlist["doubt"], X_labeled)
    except NoDistancesError as error:
        warnings.warn(f"The picks go by doubt alone. {error}", stacklevel=2)
    return shortlist["position"][: query.n_instances].copy()


def _shortlist(query: Query, progress: bool) -> np.ndarray:
    """Sample rows in proportion to a power of their doubt, and return their entries."""
    noise, ties = query.rng.spawn(2)
    size = max(_SHORTLIST, _PER_PICK * query.n_instances)
    score = _doubt_score(query)
    doubts = partial(score_candidates, score=score, needs_draws=False)

    def fresh(positions: np.ndarray) -> np.ndarray:
        return noise.gumbel(size=len(positions))

    if not _can_prescreen(query, _KEPT * size):
        chunks = doubts(query, progress=progress, dense="margin_doubt")
        return select_best(_entries(chunks, fresh), size, ties)[0]

    def at_mean(rows: Any) -> np.ndarray:
        return call_estimator(query.learner, "predict_proba_point", rows)[None]

    # A row keeps its noise, so the second round finds nearly what one round would.
    chunks = map_chunks(
        query, at_mean, partial(score, multilabel=False), None, progress
    )
    kept = select_best(_entries(chunks, fresh), _KEPT * size, ties)[0]
    kept = kept[kept["position"].argsort()]
    chunks = doubts(query.at(rows := kept["position"]), progress=False)
    entries = _entries(chunks, lambda at: kept["noise"][rows.searchsorted(at)])
    return select_best(entries, size, ties)[0]


def _entries(chunks: _Chunks, noise_at: Callable[[np.ndarray], np.ndarray]) -> _Chunks:
    """Yield entries with keys whose highest are a sample, if the noise is Gumbel's."""
    for positions, doubt in chunks:
        doubt, noise = np.maximum(doubt, _LEAST_DOUBT), noise_at(positions)
        rows = np.rec.fromarrays([positions, doubt, noise], dtype=_ENTRY)
        yield rows, _POWER * np.log(doubt) + noise


def _can_prescreen(query: Query, n_kept: int) -> bool:
    """Tell whether a process's mean function is a good and much quicker first guide."""
    estimator = unwrap(query.learner)[1]
    return (
        type(estimator) is GPClassifier
        and not query.multilabel
        and estimator.n_samples_fit_ >= _PRESCREEN_LABELS
        and query.n_candidates >= 3 * n_kept
    )


def _tells_classes_apart(learner: Any) -> bool:
    if not is_fitted(learner):
        return False
    if isinstance(learner, BaseCommittee):
        return any(map(_tells_classes_apart, learner))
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


def _doubt_score(query: Query) -> Callable[..., np.ndarray]:
    """Return the function from draws to the rows' doubts."""
    weights = _tag_weights(query) if query.multilabel else None

    def doubt(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if weights is not None:
            return np.maximum((mean * (1 - mean) * weights).sum(axis=1), _LEAST_DOUBT)
        top = np.sort(mean, axis=1)[:, -2:]
        return np.maximum(1 + top[:, 0] - top[:, -1], _LEAST_DOUBT)

    return lambda draws, multilabel: reduce_draws(draws, doubt, multilabel)


def _tag_weights(query: Query) -> np.ndarray:
    """Weigh the tags so that each brings the same doubt to the pool, rare or common.

    On held-out rows of GoEmotions this beat the plain sum, and the least certain tag
    alone did worse than random picks.
    """
    some = query.at(query.spaced(_ROWS_TO_WEIGH_TAGS))
    chunks = score_candidates(some, mean_proba, needs_draws=False, progress=False)
    proba = np.concatenate([chunk for _, chunk in chunks])
    # One more row at a half bounds the weight of a tag that is never in doubt.
    return 1 / ((proba * (1 - proba)).sum(axis=0) + 0.25)
