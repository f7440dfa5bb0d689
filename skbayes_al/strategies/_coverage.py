"""Typical rows from the parts of the pool that have no label nearby.

Shapes: N candidates, L labelled rows, D features.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances, pairwise_distances_argmin_min

from .._containers import count_rows
from .._utils import RandomStateLike
from ._distances import Features, NoDistancesError
from ._query import Query, labeled_rows

_GROUP = 4096  # rows compared at once: their similarities take 64 MiB
_BLOCK = 256
_WIDTH = 0.3  # of the Gaussian similarity, as a share of the mean squared distance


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

    This is greedy facility location with an RBF kernel, or MaxHerding [1]_: each pick
    maximises ``mean_x max_z exp(-d(x, z) / (0.3 * D))``, where x runs over the pool,
    and z over the labelled and picked rows. ``d`` is the squared distance, and ``D``
    its mean over the pool. Predictions play no part, so it can pick the first rows.

    Rows are compared by the model's ``embed``, else by what its transformers give, else
    by their scaled columns. Above 32 features they are compared by direction, and dense
    rows wider than 2,048 are randomly projected. Rows that are not numbers are refused.
    An unfitted built-in CNN with ``augment`` may first learn features from the pool:
    see :doc:`/guides/semi-supervised`. A random 4,096 candidates are considered, or
    four for each pick.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        It may be unfitted. Copies of a Pipeline's steps, up to the first that needs
        labels, are then fitted on the pool.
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

    References
    ----------
    .. [1] Bae, Noh and Sutherland (2024), "Generalized coverage for more robust
       low-budget active learning".

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X_pool = [[0], [1], [2], [20], [21], [22]]
    >>> coverage_sampling(LogisticRegression(), X_pool, X_labeled=[[0]])
    array([4])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return cover_evenly(query, X_labeled, progress)


def cover_evenly(
    query: Query, X_labeled: Any, progress: bool, **how: Any
) -> np.ndarray:
    """Cover a random share of the candidates, all counting alike."""
    query.limit(max(_GROUP, 4 * query.n_instances))
    positions = query.positions(np.arange(query.n_candidates))
    return cover_rows(
        query, positions, np.ones(len(positions)), X_labeled, progress, **how
    )


def random_instead(
    query: Query, error: NoDistancesError, stacklevel: int
) -> np.ndarray:
    """Pick at random from a pool that can't be covered, and say why."""
    warnings.warn(f"The picks are random. {error}", stacklevel=stacklevel)
    picks = query.rng.choice(query.n_candidates, query.n_instances, replace=False)
    return query.positions(picks)


def cover_rows(
    query: Query,
    positions: np.ndarray,
    weights: np.ndarray,
    X_labeled: Any,
    progress: bool = False,
    space: Any = None,
    pick: Callable[..., np.ndarray] | None = None,
) -> np.ndarray:
    """Return ``query.n_instances`` of the positions, to cover them all by weight.

    If given, ``space`` replaces `Features`, and ``pick`` replaces `greedy_cover`.
    """
    features = space or Features(query)
    known = _labeled_features(query, features, X_labeled)
    order = query.rng.permutation(len(positions))  # this breaks the ties
    groups = np.array_split(order, math.ceil(len(order) / _GROUP))
    shares = np.array_split(np.arange(query.n_instances), len(groups))
    picks: list[np.ndarray] = []
    for group, share in zip(groups, shares, strict=True):
        if len(share):
            rows = features.at(query, positions[group], progress)
            _check_widths(rows, known)
            scaled, *others = [rows, *known] if space else features.scaled(rows, known)
            chosen = (pick or greedy_cover)(scaled, weights[group], others, len(share))
            picks.append(positions[group[chosen]])
            known.append(rows[chosen])
    return np.concatenate(picks)


def _check_widths(rows: Any, known: list[Any]) -> None:
    for others in known:
        if others.shape[1] != rows.shape[1]:
            raise ValueError(
                f"The labelled rows have {others.shape[1]} features, and the pool's "
                f"have {rows.shape[1]}."
            )


def _labeled_features(query: Query, features: Features, X_labeled: Any) -> list[Any]:
    if X_labeled is None:
        X_labeled = getattr(query.learner, "X_training", None)
    if X_labeled is None or not (n_rows := count_rows(X_labeled, "X_labeled")):
        return []
    # Wide rows are projected only if dense, so both sides must be of one kind.
    if sp.issparse(query.X) and isinstance(X_labeled, np.ndarray):
        X_labeled = sp.csr_array(X_labeled)
    elif sp.issparse(X_labeled) and not sp.issparse(query.X):
        X_labeled = X_labeled.toarray()
    with labeled_rows(query.learner, X_labeled) as labeled:
        return [features.at(labeled, np.arange(n_rows))]


def greedy_cover(
    rows: Any, weights: np.ndarray, known: list[Any], k: int, gaussian: bool = True
) -> np.ndarray:
    """Pick k of the (N, D) rows, each adding most to the weighted coverage.

    A row's coverage is its greatest similarity to a pick or to a ``known`` row. Unless
    ``gaussian``, a similarity is minus the squared distance, as in k-medoids.
    """
    n_rows = rows.shape[0]
    similarity = np.empty((n_rows, n_rows), np.float32)
    for start in range(0, n_rows, _BLOCK):
        block = slice(start, start + _BLOCK)
        similarity[block] = euclidean_distances(rows[block], rows, squared=True)
    np.fill_diagonal(similarity, 0)
    width = _WIDTH * float(similarity.mean(dtype=np.float64)) or 1.0
    np.divide(similarity, -width, out=similarity)
    if gaussian:
        np.exp(similarity, out=similarity)

    # With no labelled rows, start from a coverage that every pick matches or beats.
    floor = 0 if gaussian else -np.inf if known else similarity.min()
    covered = np.full(n_rows, floor, np.float32)
    for others in known:
        distances = pairwise_distances_argmin_min(rows, others)[1]
        near = -(distances**2) / width
        covered = np.maximum(
            covered, np.exp(near) if gaussian else near, dtype=np.float32
        )

    def gains_from(some: np.ndarray) -> np.ndarray:
        total = np.zeros(n_rows)
        for start in range(0, len(some), _BLOCK):
            part = some[start : start + _BLOCK]
            total += weights[part] @ np.maximum(
                similarity[part] - covered[part, None], 0
            )
        return total

    gains = gains_from(np.arange(n_rows))
    picks = np.empty(k, np.intp)
    for i in range(k):
        picks[i] = gains.argmax()
        nearer = np.flatnonzero(similarity[:, picks[i]] > covered)
        gains -= gains_from(nearer)
        covered[nearer] = similarity[nearer, picks[i]]
        gains += gains_from(nearer)
        gains[picks[i]] = -np.inf
    return picks
