"""The recommended strategy."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from modAL.models.base import BaseCommittee
from sklearn.base import BaseEstimator, is_regressor

from .._draws import reduce_draws
from .._models import unwrap
from .._random import RandomStateLike
from .._validation import from_tensor
from ._cover import cover_rows
from ._coverage import cover_evenly
from ._features import NoDistancesError, is_fitted
from ._query import Query
from ._scoring import score_candidates
from ._selection import perturbed, select_best

_ENTRY = np.dtype([("position", np.intp), ("doubt", float)])
_SHORTLIST = 2048
_PER_PICK = 8
# A sample, unlike the very top, stays as varied in a huge pool as in a small one.
_POWER = 4.0
_LEAST_DOUBT = 1e-12  # so that a model with no doubts still covers the pool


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

    A row's doubt is one minus the gap between its two likeliest classes. About 2,000
    doubtful rows are shortlisted, and picked from as by `coverage_sampling`, each
    counting by its doubt (compare Bae et al. 2025). Until the model is fitted to two
    classes, this is `coverage_sampling`. If the model takes rows that are not numbers,
    such as raw text, it warns and picks by doubt alone, or at first at random.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        Any classifier with ``predict_proba``, however it is wrapped, fitted or not.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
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
    if not _tells_classes_apart(learner):
        try:
            return cover_evenly(query, X_labeled, progress)
        except NoDistancesError as error:
            warnings.warn(f"The picks are random. {error}", stacklevel=2)
        picks = query.rng.choice(query.n_candidates, query.n_instances, replace=False)
        return query.positions(picks)
    noise, ties = query.rng.spawn(2)
    size = max(_SHORTLIST, _PER_PICK * query.n_instances)

    def entries() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        chunks = score_candidates(query, _doubt, needs_draws=False, progress=progress)
        for positions, doubt in chunks:
            rows = np.rec.fromarrays([positions, doubt], dtype=_ENTRY)
            yield rows, perturbed(doubt, _POWER, noise)

    shortlist, _ = select_best(entries(), size, ties)
    try:
        return cover_rows(query, shortlist["position"], shortlist["doubt"], X_labeled)
    except NoDistancesError as error:
        warnings.warn(f"The picks go by doubt alone. {error}", stacklevel=2)
    return shortlist["position"][: query.n_instances].copy()


def _tells_classes_apart(learner: Any) -> bool:
    if not is_fitted(learner):
        return False
    if isinstance(learner, BaseCommittee):
        return any(map(_tells_classes_apart, learner))
    estimator = unwrap(learner)[1]
    if isinstance(estimator, BaseEstimator) and is_regressor(estimator):
        return False
    # With classes=, a model lists classes that it has yet to see.
    labels = getattr(learner, "y_training", None)
    if labels is None:
        labels = getattr(estimator, "classes_", None)
    return labels is None or len(np.unique(from_tensor(labels))) > 1


def _doubt(draws: np.ndarray) -> np.ndarray:
    def score(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        top = np.sort(mean, axis=1)[:, -2:]
        return np.maximum(1 + top[:, 0] - top[:, -1], _LEAST_DOUBT)

    return reduce_draws(draws, score)
