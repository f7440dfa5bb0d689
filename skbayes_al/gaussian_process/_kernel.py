"""The kernel, its weight for each column, and functions drawn from its prior.

Shapes throughout the package: S draws, N rows, M centres, C classes, D features, and
K latent functions: one for two classes or a number, and otherwise one for each class or
tag.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from .._base import (
    TOO_LARGE,
    ColumnStatistics,
    Scaling,
    count_sketch,
    extremes,
    fit_scaling,
    keeping_classes,
    packed,
)
from .._containers import NonFiniteRowError

_CHUNK = 2**19  # numbers in a working array
_MAX_FILLED = 0.05  # of the values; a sparse product takes five times as long for each
_MIN_SPARSE_ROWS = 16  # fewer rows do not repay a copy of the product's other side
_N_FREQUENCIES = 512
_MAX_WIDTH = 4096  # wider rows are hashed to this many columns before they are drawn


@dataclass(frozen=True)
class Metric:
    """Each column's limits, shift and weight, after which distances are Euclidean."""

    origin: np.ndarray | None  # None keeps sparse rows sparse
    weights: np.ndarray
    scaling: Scaling | None = None  # pickles from 0.1.0 have none

    def __call__(self, X: Any) -> Any:
        if self.scaling is not None:
            X = self.scaling(X)
        if self.origin is not None:
            X = (X.toarray() if sp.issparse(X) else X) - self.origin
        if not sp.issparse(X):
            return X * self.weights
        X = sp.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.data *= self.weights[X.indices]
        return X

    def chunks(self, X: Any) -> Iterator[tuple[int, Any]]:
        """Yield each chunk's start and its rows in the metric, which must be finite."""
        sparse = sp.issparse(X) and self.origin is None
        step = int(np.clip(_CHUNK // (1 if sparse else X.shape[1]), 16, 256))
        for start in range(0, X.shape[0], step):
            with np.errstate(over="ignore", invalid="ignore"):
                rows = self(X[start : start + step])
                usable = row_norms(rows, squared=True) < 1e60
            if not usable.all():
                raise NonFiniteRowError(start + int(usable.argmin()))
            yield start, rows


def check_sizes(X: Any) -> None:
    """Raise if a column's squares would overflow."""
    if not (size := np.abs(extremes(X)).max(axis=0)).max() < TOO_LARGE:
        raise ValueError(
            f"Column {size.argmax()} of X is too large to compute with: it reaches "
            f"{size.max():.3g}, and the limit is {TOO_LARGE:.0e}. Rescale it."
        )


def fit_metric(X: Any, targets: np.ndarray, weight: np.ndarray, tags: bool) -> Metric:
    """Standardise the columns, and up-weight those relevant to the targets (N, K).

    The variances of the weighted columns sum to 1.
    """
    check_sizes(X)
    scaling = keeping_classes(fit_scaling(X), X, targets)
    columns = ColumnStatistics(scaling(X), weight)
    weights = unit_variance(columns, columns.relevance(targets, not tags))
    # Centre only where cancellation threatens, so that one-hot columns stay sparse.
    origin = np.where(columns.mean**2 > columns.variance, columns.mean, 0)
    return Metric(None if sp.issparse(X) else origin, weights, scaling)


def unit_variance(columns: ColumnStatistics, relevance: np.ndarray) -> np.ndarray:
    """Return weights that follow ``relevance``, under which the variances sum to 1."""
    weights = columns.even_units() * relevance
    if (varies := columns.varies).any():
        return weights / np.sqrt(weights[varies] ** 2 @ columns.variance[varies])
    return weights / (np.linalg.norm(columns.mean) or 1)


def as_sparse_if_faster(rows: Any) -> Any:
    """Return an array that is nearly all zeros as a CSR array, for quicker products."""
    if sp.issparse(rows) or len(rows) < _MIN_SPARSE_ROWS or rows.size > 2**30:
        return rows
    sample = rows[:: 1 + len(rows) // 8]
    return packed(rows) if (sample != 0).sum() < _MAX_FILLED * sample.size else rows


def squared_distances(A: Any, B: Any) -> np.ndarray:
    """Return the squared distances between the rows of two arrays or CSR arrays."""
    A = as_sparse_if_faster(A)
    squares = safe_sparse_dot(A, B.T, dense_output=True)
    squares *= -2
    squares += row_norms(A, squared=True)[:, None]
    squares += row_norms(B, squared=True)
    return np.maximum(squares, 0, out=squares)


def kernel(
    squares: np.ndarray, length_scale: float, out: np.ndarray | None = None
) -> np.ndarray:
    """Turn squared distances into the rational quadratic 1 / (1 + d^2 / l^2)."""
    values = np.add(squares, length_scale**2, out=out)
    return np.divide(length_scale**2, values, out=values)


class Kernel(Protocol):
    """What a regression needs of its prior."""

    jitter: ClassVar[float]  # the least noise variance

    def __call__(self, A: Any, B: Any) -> np.ndarray:
        """Return the covariances between two sets of rows."""

    def variance(self, rows: Any) -> np.ndarray | float:
        """Return each row's variance."""

    def draw(
        self, centres: Any, n: int, rng: np.random.Generator
    ) -> Callable[[Any], np.ndarray]:
        """Draw n functions, which give values (n, N)."""


@dataclass(frozen=True)
class RationalQuadratic:
    """The classifier's `Kernel`."""

    length_scale: float
    jitter: ClassVar[float] = 1e-4

    def __call__(self, A: Any, B: Any) -> np.ndarray:
        squares = squared_distances(A, B)
        return kernel(squares, self.length_scale, out=squares)

    def variance(self, rows: Any) -> float:
        return 1.0

    def draw(self, centres: Any, n: int, rng: np.random.Generator) -> "PriorFunctions":
        return PriorFunctions(centres, self.length_scale, n, rng)


class PriorFunctions:
    """Functions drawn from the kernel's prior, by random Fourier features."""

    def __init__(
        self, centres: Any, length_scale: float, n: int, rng: np.random.Generator
    ) -> None:
        width = centres.shape[1]
        self._hash = (
            count_sketch(width, _MAX_WIDTH, rng) if width > _MAX_WIDTH else None
        )
        # The kernel is the mean of exp(-t d^2 / l^2) over an exponential t.
        bands = np.arange(_N_FREQUENCIES) + rng.random(_N_FREQUENCIES)
        t = -np.log1p(-bands / _N_FREQUENCIES)
        self._frequencies = rng.standard_normal((min(width, _MAX_WIDTH), len(t)))
        self._frequencies *= np.sqrt(2 * t) / length_scale
        self._weights = rng.standard_normal((n, 2 * len(t))) / np.sqrt(len(t))
        # Dense rows are centred and sparse ones are not; both get the same draws.
        self._origin = self._phases(centres[:1])

    def narrowed(self, rows: Any) -> Any:
        """Return the rows with few enough columns for a random weight on each."""
        return rows if self._hash is None else rows @ self._hash

    def mixed(self, shares: np.ndarray) -> Self:
        """Return the functions' linear combinations, by (m, n) ``shares``."""
        other = copy(self)
        other._weights = shares @ self._weights
        return other

    def in_float32(self) -> Self:
        """Return a copy that sums in float32, the precision of its sines."""
        other = copy(self)
        other._weights = self._weights.astype(np.float32)
        return other

    def _phases(self, rows: Any) -> np.ndarray:
        return self.narrowed(rows) @ self._frequencies

    def __call__(self, rows: Any) -> np.ndarray:
        """Return the functions' values, as (n, N)."""
        # numpy's sines are several times as fast in single precision.
        phases = np.empty((rows.shape[0], _N_FREQUENCIES), np.float32)
        np.subtract(self._phases(rows), self._origin, out=phases)
        waves = np.empty((len(phases), 2, _N_FREQUENCIES), self._weights.dtype)
        np.cos(phases, out=waves[:, 0])
        np.sin(phases, out=waves[:, 1])
        return self._weights @ waves.reshape(len(phases), -1).T
