"""EPIG. Shapes: S draws, N rows, M targets, C classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import entr

from .._containers import NonFiniteRowError, RowError, count_rows
from .._utils import RandomStateLike
from ..uncertainty import two_classes
from ._query import Query
from ._scoring import (
    bald_and_draws,
    draws_at,
    normalized,
    score_candidates,
    select_best,
    warn_of_equal_draws,
)

_POOL_TARGETS = 100
_MAX_TARGETS = 1000
_BLOCK = 2**18  # joint probabilities computed at once
_ZERO = 1e-12  # round-off in a difference of entropies


def epig_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    X_target: Any = None,
) -> np.ndarray:
    """Pick the rows whose labels are most informative about the target predictions.

    The score is the expected predictive information gain (EPIG): the mutual information
    between a row's label and a target row's, averaged over the targets (Bickford Smith
    et al. 2023). Unlike BALD, it avoids outliers. With ``p_s`` the probabilities under
    draw s, ``m`` their mean and ``H`` the entropy, row x scores::

        mean_t [H(m(x)) + H(m(t)) - H(mean_s outer(p_s(x), p_s(t)))]

    Its time grows with the square of the number of classes. With tags, the information
    is computed for each tag and added up.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba_samples``, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    X_target : array-like of shape (n_targets, ...), default=None
        Unlabelled rows like those to be predicted; a random 1,000 if there are more.
        By default, 100 random candidates from the pool, none of which counts as a
        target for itself.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.

    References
    ----------
    Bickford Smith et al. (2023), "Prediction-oriented Bayesian active learning".

    Examples
    --------
    The outlier that BALD would pick says nothing about the target.

    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1]
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> epig_sampling(model, [[1, 0], [0, 5]], X_target=[[1.5, 0]])
    array([0])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    own = np.empty(0, np.intp)
    if X_target is None:
        own = query.positions(_sample_rows(query, query.n_candidates, _POOL_TARGETS))
    kind = _TagTargets if query.multilabel else _Targets
    targets = kind(draws_at(query, own) if len(own) else _target_draws(query, X_target))

    def scored() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for positions, (ceiling, draws) in score_candidates(
            query, bald_and_draws, needs_draws=True, progress=progress
        ):
            scores = targets.information(draws)
            if len(own) > 1:
                # A row is most informative about itself, which would favour the
                # targets.
                for row in np.flatnonzero(np.isin(positions, own)):
                    alone = draws[:, row : row + 1]
                    itself = kind(alone).information(alone)[0]
                    scores[row] += (scores[row] - itself) / (len(own) - 1)
            # BALD is an upper bound on EPIG.
            scores = np.minimum(np.where(scores > _ZERO, scores, 0), ceiling)
            # A matrix product rounds by its shape, which must not break ties.
            yield positions, scores.round(12).astype(np.float32)

    positions, scores = select_best(scored(), query.n_instances, query.rng)
    if scores[0] == 0:
        warn_of_equal_draws()
    return positions


def _sample_rows(query: Query, n_rows: int, most: int) -> np.ndarray:
    return np.sort(query.rng.choice(n_rows, min(n_rows, most), replace=False))


def _target_draws(query: Query, X_target: Any) -> np.ndarray:
    """Return the draws on some of the caller's targets."""
    rows = _sample_rows(query, count_rows(X_target, "X_target"), _MAX_TARGETS)
    if not len(rows):
        raise ValueError("X_target is empty. Leave it out to use rows of the pool.")
    target_query = Query(
        query.learner, X_target, 1, None, None, query.n_samples, 0, keep_sentinels=True
    )
    try:
        return draws_at(target_query, rows)
    except NonFiniteRowError as error:
        raise ValueError(
            f"Row {error.row} of X_target (counting from 0) contains NaN or infinity, "
            "or the model's draws for it are not probabilities."
        ) from error
    except RowError as error:
        raise ValueError(str(error).replace(" of X ", " of X_target ", 1)) from error


class _Targets:
    """The (S, M, C) draws on the rows whose predictions matter."""

    def __init__(self, draws: np.ndarray) -> None:
        draws = normalized(draws, axis=2)
        self._count = draws.shape[1]
        self._entropy = entr(draws.mean(0)).sum() / self._count
        draws /= len(draws)
        self._flat = draws.reshape(len(draws), -1)  # (S, M * C)

    def information(self, draws: np.ndarray) -> np.ndarray:
        """Return each row's mean mutual information with the targets, as (N,)."""
        n_draws, n_rows, n_classes = draws.shape
        # With many classes, even one row's joint probabilities are too many.
        width = min(self._flat.shape[1], max(1, _BLOCK // n_classes))
        step = max(1, _BLOCK // (n_classes * max(width, n_draws)))
        scores = np.empty(n_rows)
        for start in range(0, n_rows, step):
            block = normalized(draws[:, start : start + step], axis=2)
            total = self._entropy + entr(block.mean(0)).sum(1)
            for first in range(0, self._flat.shape[1], width):
                joint = block.reshape(n_draws, -1).T @ self._flat[:, first:][:, :width]
                joint = joint.reshape(len(total), -1)
                joint += 1e-300
                total += np.vecdot(joint, np.log(joint)) / self._count
            scores[start : start + step] = total
        return scores


class _TagTargets:
    """Targets with tags: each tag's mutual information with the same tag, summed."""

    def __init__(self, draws: np.ndarray) -> None:
        self._tags = [_Targets(two_classes(tag)) for tag in np.moveaxis(draws, 2, 0)]

    def information(self, draws: np.ndarray) -> np.ndarray:
        pairs = zip(self._tags, np.moveaxis(draws, 2, 0), strict=True)
        return np.sum([tag.information(two_classes(p)) for tag, p in pairs], axis=0)
