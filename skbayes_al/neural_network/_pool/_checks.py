"""Checks of the unlabelled rows against the labelled: duplicates and shift."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._inputs import scan

_N_DIRECTIONS = 8
_ROUNDING = 1e-4  # of the rows' spread
_N_COMPARED, _MIN_COMPARED = 256, 5
_FAR = 3  # times the radius of the other set


def near_copies(rows: np.ndarray, labeled: Any) -> np.ndarray:
    """Mark the rows that differ from a labelled one only by rounding.

    A step such as PCA rounds differently in ``fit_transform`` and in ``transform``.
    """
    axes = np.random.default_rng(0).normal(size=(rows[0].size, _N_DIRECTIONS))

    def projected(X: Any) -> np.ndarray:
        return np.vstack([part.reshape(len(part), -1) @ axes for _, part in scan(X)])

    points = projected(rows)
    spread = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    return KDTree(projected(labeled)).query(points)[0] <= _ROUNDING * spread


def are_far_apart(rows: np.ndarray, labeled: Any) -> bool:
    """Return whether nine tenths of either set lie far outside the other."""

    def some(X: Any) -> np.ndarray:
        part = X[:: -(-len(X) // _N_COMPARED)]
        return np.asarray(part, np.float32).reshape(len(part), -1)

    def outside(inner: np.ndarray, outer: np.ndarray) -> bool:
        near, far = (np.linalg.norm(x - inner.mean(0), axis=1) for x in (inner, outer))
        return len(inner) >= _MIN_COMPARED and np.quantile(far, 0.1) > _FAR * near.max()

    first, second = some(rows), some(labeled)
    return bool(outside(first, second) or outside(second, first))
