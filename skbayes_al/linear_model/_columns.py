"""The columns as the default prior sees them: without sentinels, units or offsets.

For all cells but outliers the map is linear, so coefficients keep the features' units.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base import ColumnStatistics, Scaling, fit_scaling, keeping_classes
from .._containers import to_dense
from ._problem import TrainingSet

_MAX_ROWS = 2000  # of a dense array, on which the columns are measured
_MAX_OUTLYING = 0.25  # of a class's weight; if more is outlying, it is signal


@dataclass(frozen=True)
class Columns:
    """Clips outliers, subtracts ``origin`` and multiplies by ``factors``."""

    scaling: Scaling | None
    origin: np.ndarray
    factors: np.ndarray

    @classmethod
    def as_given(cls, n_features: int) -> "Columns":
        return cls(None, np.zeros(n_features), np.ones(n_features))

    def __call__(self, X: Any) -> Any:
        """Return the rows, sparse if they were, and ``X`` itself if nothing changes."""
        if self.scaling is not None:
            # A far value in a clean column may be a new kind of row: extrapolate.
            X = self.scaling(X, lone=False)
        if not self.origin.any() and (self.factors == 1).all():
            return X
        if not sp.issparse(X):
            X = X - self.origin
            X *= self.factors
            return X
        shift = sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.origin[None])
        return sp.csr_array((sp.csr_array(X) - shift) * self.factors)

    def weights_out(self, weights: np.ndarray) -> np.ndarray:
        """Restate weights (K, D + 1), the intercept last, for the features as given."""
        coef = weights[:, :-1] * self.factors
        return np.column_stack([coef, weights[:, -1] - coef @ self.origin])

    def weights_in(self, weights: np.ndarray) -> np.ndarray:
        """Undo `weights_out`."""
        coef, intercept = weights[:, :-1], weights[:, -1]
        return np.column_stack([coef / self.factors, intercept + coef @ self.origin])


def fit_columns(rows: TrainingSet, intercept: bool) -> tuple[Columns, TrainingSet]:
    """Return the map, and the inlier rows after it. Standardised rows don't change.

    The rows given are distinct, and in a random order.
    """
    X, y, weight = _sample(rows)
    scaling = fit_scaling(X)
    # Long tails stay as they are: compressing them would change what a coefficient
    # means.
    everywhere = np.full(len(scaling.columns), np.inf)
    limits = scaling.limits._replace(low=-everywhere, high=everywhere)
    scaling = replace(scaling, limits=limits)
    if len(inliers := _inlier_rows(rows, scaling)) < len(rows.y):
        X, y, weight = _sample(rows := rows.take(inliers))
    scaling = keeping_classes(scaling, X, y)
    X, columns = scaling(X), Columns.as_given(X.shape[1])
    if intercept:
        columns = replace(columns, origin=_far_medians(X))
    factors = ColumnStatistics(columns(X), weight).even_units()
    columns = Columns(scaling, columns.origin, factors)
    return columns, rows._replace(X=columns(rows.X))


def _sample(rows: TrainingSet) -> TrainingSet:
    """Take the first rows, and those with each column's extremes."""
    if sp.issparse(rows.X) or len(rows.y) <= _MAX_ROWS:
        return rows
    ends = [end(column) for column in rows.X.T for end in (np.argmin, np.argmax)]
    return rows.take(np.union1d(np.arange(_MAX_ROWS), ends))


def _inlier_rows(rows: TrainingSet, scaling: Scaling) -> np.ndarray:
    """List all rows but the rare ones that have outliers in half of their cells.

    Even when clipped, such a row sits at a corner of the data, and tilts the fit.
    """
    n_columns = rows.X.shape[1]
    if len(scaling.columns) < n_columns / 2:
        return np.arange(len(rows.y))
    cells = (to_dense(X[:, scaling.columns]) for X, *_ in rows.chunks(8 * n_columns))
    n_outliers = np.concatenate(
        [scaling.limits.is_outlier(x).sum(axis=1) for x in cells]
    )
    far = n_outliers >= n_columns / 2
    is_rare = np.bincount(rows.y, rows.weight * (far - _MAX_OUTLYING)) <= 0
    return np.flatnonzero(~(far & is_rare[rows.y]))


def _far_medians(X: Any) -> np.ndarray:
    """Return the medians that are over a deviation from zero, and 0 for the others.

    A column that is mostly zero has a median of zero, so sparse rows stay sparse.
    """
    origin = np.zeros(X.shape[1])
    filled = np.flatnonzero(2 * (X != 0).sum(axis=0) > X.shape[0])
    values = to_dense(X[:, filled])
    medians = np.quantile(values, 0.5, axis=0, method="lower")
    origin[filled] = np.where(abs(medians) > values.std(axis=0), medians, 0)
    return origin
