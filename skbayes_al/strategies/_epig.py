"""EPIG. Shapes: S draws, N rows, M targets, C classes."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from .._models import predict_proba_samples
from .._random import RandomStateLike
from .._rows import count_rows, take_rows
from .._validation import NonFiniteRowError
from ..uncertainty import bald
from ._query import Query
from ._scoring import draws_at, score_candidates, warn_of_equal_draws
from ._selection import select_best

_POOL_TARGETS = 100
_MAX_TARGETS = 1000
_BLOCK = 2**18  # joint probabilities computed at once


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
    """Pick the rows whose labels would tell most about the predictions that matter.

    The score is the mutual information between a row's label and a target row's,
    averaged over the targets (Bickford Smith et al. 2023). Unlike BALD, it passes over
    outliers. Its time grows with the square of the number of classes.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba_samples``, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    X_target : array-like of shape (n_targets, ...), default=None
        Unlabelled rows like those to be predicted; a random 1,000 if there are more.
        By default, 100 random candidates from the pool.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    score = partial(epig, targets=_target_draws(query, X_target))
    chunks = score_candidates(query, score, needs_draws=True, progress=progress)
    positions, scores = select_best(chunks, query.n_instances, query.rng)
    if scores[0] == 0:
        warn_of_equal_draws()
    return positions


def _target_draws(query: Query, X_target: Any) -> np.ndarray:
    def some(n_rows: int, most: int) -> np.ndarray:
        return np.sort(query.rng.choice(n_rows, min(n_rows, most), replace=False))

    if X_target is None:
        return draws_at(query, query.positions(some(query.n_candidates, _POOL_TARGETS)))
    rows = some(count_rows(X_target, "X_target"), _MAX_TARGETS)
    if not len(rows):
        raise ValueError("X_target is empty. Leave it out to aim at the pool itself.")
    try:
        X_target = take_rows(X_target, rows)
        return predict_proba_samples(query.learner, X_target, query.n_samples)
    except NonFiniteRowError as error:
        raise ValueError(
            f"Row {rows[error.row]} of X_target (counting from 0) contains NaN or "
            "infinity."
        ) from error


def epig(draws: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Score (S, N, C) draws against the same draws on the targets, (S, M, C)."""
    # A row tells no more about a target than about the draw, so this caps round-off.
    ceiling = bald(draws)
    n_draws, n_rows, n_classes = draws.shape
    targets = _normalized(targets)
    flat = targets.reshape(n_draws, -1) / n_draws
    of_targets = entr(targets.mean(0)).sum(1).mean()
    scores = np.empty(n_rows)
    step = max(1, _BLOCK // (n_classes * flat.shape[1]))
    for start in range(0, n_rows, step):
        block = _normalized(draws[:, start : start + step])
        joint = (block.reshape(n_draws, -1).T @ flat).reshape(block.shape[1], -1)
        of_pairs = -np.vecdot(joint, np.log(np.maximum(joint, 1e-300)))
        of_rows = entr(block.mean(0)).sum(1)
        scores[start : start + step] = (
            of_rows + of_targets - of_pairs / targets.shape[1]
        )
    return np.minimum(np.where(scores > 1e-12, scores, 0), ceiling)


def _normalized(draws: np.ndarray) -> np.ndarray:
    """In float32 a sum is off by more than a small score."""
    return draws / draws.sum(2, keepdims=True, dtype=np.float64)
