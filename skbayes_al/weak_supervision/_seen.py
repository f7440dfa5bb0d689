"""Recognising the rows that a model was fitted to, so that it can leave them out."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._containers import count_rows, fingerprint, from_tensor, is_dict, take_rows

_SKETCH = 8
# In deviations of a typical column. Float32 embeddings made in other batches differ by
# about a tenth of this.
_TOLERANCE = 1e-4


class SeenRows:
    """Finds rows among those given, despite rounding. It keeps no row's content.

    ``first`` holds, for each given row, the position of the one that stands for its
    copies. ``keys`` holds a number that depends on the row's content alone.
    """

    def __init__(self, X: Any) -> None:
        self._directions: np.ndarray | None = None
        if (matrix := _as_matrix(X)) is not None:
            if sp.issparse(matrix):
                variance = mean_variance_axis(sp.csr_matrix(matrix), axis=0)[1]
            else:
                variance = matrix.var(axis=0)
            scale = np.sqrt(np.where(variance > 0, variance, 1) * len(variance))
            normal = np.random.default_rng(0).standard_normal((len(scale), _SKETCH))
            self._directions = (normal / scale[:, None]).astype(np.float32)
        self._points, firsts = np.unique(self._sketch(X), axis=0, return_index=True)
        tree = KDTree(self._points)
        near = tree.query_ball_point(self._points, _TOLERANCE, p=np.inf)
        self._firsts = np.array([firsts[some].min() for some in near])
        self.first = self.find(X)
        self.keys = _keys(X, matrix)

    def _sketch(self, X: Any) -> np.ndarray:
        if self._directions is not None and (matrix := _as_matrix(X)) is not None:
            return np.asarray(matrix @ self._directions.astype(float))
        return _digests(X)

    def find(self, X: Any) -> np.ndarray:
        """Return each row's position among those given, or -1."""
        distances, nearest = KDTree(self._points).query(
            self._sketch(X), p=np.inf, distance_upper_bound=_TOLERANCE
        )
        return np.append(self._firsts, -1)[np.where(distances < np.inf, nearest, -1)]


def _keys(X: Any, matrix: Any) -> np.ndarray:
    matrix = _digests(X) if matrix is None else matrix
    direction = np.random.default_rng(0).standard_normal(matrix.shape[1])
    return (matrix * direction).sum(axis=1)  # a product's rounding depends on the order


def _digests(X: Any) -> np.ndarray:
    digests = [fingerprint(take_rows(X, row)) for row in range(count_rows(X))]
    letters = np.frombuffer("".join(digests).encode(), np.uint8)
    return letters.reshape(len(digests), -1).astype(float)


def _as_matrix(X: Any) -> Any:
    """Return rows of numbers as a float64 matrix, and None for others."""
    if sp.issparse(X):
        return sp.csr_array(X, dtype=np.float64)
    if is_dict(X):
        return None
    try:
        array = np.asarray(from_tensor(X), dtype=np.float64)
    except (TypeError, ValueError):
        return None
    # Any value would do for NaN, if real cells are unlikely to hold it.
    return np.nan_to_num(array.reshape(len(array), -1), nan=-np.e, posinf=0, neginf=0)
