"""Picking rows so that every row has a similar one among the picks or the labelled.

Shapes: N candidates, L labelled rows, D features.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances, pairwise_distances_argmin_min

from .._rows import count_rows
from ._features import Features
from ._query import Query

GROUP = 4096  # rows compared at once: their similarities take 64 MiB
_BLOCK = 256
_WIDTH = 0.3  # of the Gaussian similarity, as a share of the mean squared distance


def cover_rows(
    query: Query,
    positions: np.ndarray,
    weights: np.ndarray,
    X_labeled: Any,
    progress: bool = False,
) -> np.ndarray:
    """Return ``query.n_instances`` of the positions, to cover them all by weight."""
    features = Features(query)
    known = _labeled_features(query, features, X_labeled)
    order = query.rng.permutation(len(positions))  # this breaks the ties
    groups = np.array_split(order, math.ceil(len(order) / GROUP))
    shares = np.array_split(np.arange(query.n_instances), len(groups))
    picks = []
    for group, share in zip(groups, shares, strict=True):
        if len(share):
            rows = features.at(query, positions[group], progress)
            chosen = greedy_cover(rows, weights[group], known, len(share))
            picks.append(positions[group[chosen]])
            known.append(rows[chosen])
    return np.concatenate(picks)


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
    labeled = Query(query.learner, X_labeled, 1, None, None, None, 0)
    try:
        return [features.at(labeled, np.arange(n_rows))]
    except ValueError as error:
        error.add_note("This concerns the labelled rows, not the pool.")
        raise


def greedy_cover(
    rows: Any, weights: np.ndarray, known: list[Any], k: int
) -> np.ndarray:
    """Pick k of the (N, D) rows, each adding most to the weighted coverage.

    A row's coverage is its greatest similarity to a pick or to a ``known`` row.
    """
    n_rows = rows.shape[0]
    similarity = np.empty((n_rows, n_rows), np.float32)
    for start in range(0, n_rows, _BLOCK):
        block = slice(start, start + _BLOCK)
        similarity[block] = euclidean_distances(rows[block], rows, squared=True)
    np.fill_diagonal(similarity, 0)
    width = _WIDTH * float(similarity.mean(dtype=np.float64)) or 1.0
    np.exp(np.divide(similarity, -width, out=similarity), out=similarity)

    covered = np.zeros(n_rows, np.float32)
    for others in known:
        if others.shape[1] != rows.shape[1]:
            raise ValueError(
                f"The labelled rows have {others.shape[1]} features, and the pool's "
                f"have {rows.shape[1]}."
            )
        distances = pairwise_distances_argmin_min(rows, others)[1]
        covered = np.maximum(covered, np.exp(-(distances**2) / width), dtype=np.float32)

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
