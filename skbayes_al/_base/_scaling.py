"""Robust scaling: clipping outliers such as -999, and compressing long tails.

It looks only at distinct values, so a sentinel counts once however many rows hold it.
Ordinary values pass unchanged, and so do embeddings, pixels and sparse text.

Shapes: N rows, D columns.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._containers import to_dense
from ._matrices import extremes

#: Larger values are errors, not sentinels, and are left for the caller to refuse.
TOO_LARGE = np.float64(1e100)
_MAX_VALUES = 2**20  # on which the limits are fitted, from at least 256 rows
# Distances in spreads, which are median absolute deviations. These and the skew were
# checked on the tuning tables of benchmarks/shared/tables.py, where they matter little.
_LINEAR = 7  # beyond this, values grow as logarithms
_OUTLIER = 20  # beyond this, an isolated value is an outlier
_OUTLIER_GAP = 5  # an isolated value is this many times as far out as the next
_SKEWED = 2.5  # one outer decile's distance from the median, over the other's
_FEW_VALUES = 8  # distinct values, at which the distances above are doubled
_FEW_ROWS = 10  # below this, the distances above grow too
_COMMON = 0.06  # of the rows, above which missing values may be informative
_MAX_LOG = 12.0
_MIN_ALIKE = 48  # columns of like spread that make an embedding or an image
_MAX_COUNT = 20  # of a rare word in one text
_MIN_WORDS = 16  # mostly empty columns that make a text


def is_code(x: Any, xp: Any = np) -> Any:
    """Mark the usual missing-value codes: 9, 99, 999 and so on, of either sign."""
    digits = xp.log10(abs(x) + 1)
    return (abs(digits - xp.round(digits)) < 1e-6) & (digits > 0.5)


class Limits(NamedTuple):
    """Each column's map, as arrays or tensors of shape (D,)."""

    floor: Any  # a value below this or above the ceiling is an outlier,
    ceiling: Any
    bottom: Any  # and is clipped to just outside the inliers
    top: Any
    known: Any  # 1 if the training rows had outliers; -1 to replace only codes
    fill: Any  # what a code such as -999 becomes; infinite where codes are common
    low: Any  # from low to high, values stay as they are
    high: Any
    width: Any  # a further distance d becomes gain * log(1 + d / width)
    gain: Any

    def is_outlier(self, x: Any) -> Any:
        """Mark the cells that lie far outside their columns."""
        return (x < self.floor) | (x > self.ceiling)

    def apply(self, x: Any, xp: Any, n_columns: int) -> Any:
        """Map (N, D) rows with ``xp``, which is numpy or torch.

        A row that is far off in half of the table's ``n_columns`` may be of a new kind,
        so it is not clipped, and a model stays uncertain about it.
        """
        outliers = self.is_outlier(x)
        lone = (outliers.sum(1) < n_columns / 2)[:, None]
        moved = (lone & (self.known == 0)) | (self.known > 0)
        missing = outliers & is_code(x, xp) & xp.isfinite(self.fill)
        x = xp.where(outliers & moved, xp.clip(x, self.bottom, self.top), x)
        x = xp.where(missing, self.fill, x)
        core = xp.clip(x, self.low, self.high)
        growth = xp.clip(xp.log1p(abs(x - core) / self.width), None, _MAX_LOG)
        return core + xp.sign(x - core) * self.gain * growth


@dataclass(frozen=True)
class Scaling:
    """The `Limits` of some of a table's columns."""

    columns: np.ndarray
    limits: Limits
    #: For all columns, whether they are of an embedding, an image or a text.
    alike: np.ndarray

    @classmethod
    def side_by_side(cls, parts: "list[Scaling]") -> "Scaling":
        """Return the scaling of tables that are joined from left to right."""
        starts = np.cumsum([0, *(len(part.alike) for part in parts)])
        return cls(
            np.hstack([p.columns + at for p, at in zip(parts, starts, strict=False)]),
            Limits(*map(np.hstack, zip(*(p.limits for p in parts), strict=True))),
            np.hstack([part.alike for part in parts]),
        )

    def __call__(self, X: Any, *, lone: bool = True) -> Any:
        """Return the rows, sparse if they were, and ``X`` itself if nothing changes.

        Unless ``lone``, an outlier is clipped only in a column that had some at fit.
        """
        x = X if len(self.columns) == X.shape[1] else X[:, self.columns]
        x = to_dense(x)
        limits = self.limits
        low, high = np.maximum(limits.low, limits.floor), limits.high
        outside = (x < low) | (x > np.minimum(high, limits.ceiling))
        if not len(some := np.flatnonzero(outside.any(axis=0))):
            return X
        x, columns = x[:, some].astype(np.float64), self.columns[some]
        limits = Limits(*(limit[some] for limit in limits))
        with np.errstate(over="ignore", invalid="ignore"):
            mapped = limits.apply(x, np, X.shape[1] * lone)
        mapped = np.where(abs(x) < TOO_LARGE, mapped, x)
        if not sp.issparse(X):
            X = np.array(X, dtype=np.float64)
            X[:, columns] = mapped
            return X
        X = sp.csr_array(X, dtype=np.float64, copy=True)
        X.data[np.isin(X.indices, columns)] = 0
        places = sp.eye_array(X.shape[1], format="csr")[columns]
        return X + sp.csr_array(mapped) @ places


def fit_scaling(X: Any) -> Scaling:
    """Find the limits of an array's or a CSR array's columns. NaN is ignored."""
    columns, alike = np.arange(X.shape[1]), find_words(X)
    if sp.issparse(X):  # only its few columns of measurements are made dense
        columns = np.flatnonzero(~alike & _is_measurement(*extremes(X)))
    n_rows = min(X.shape[0], max(256, _MAX_VALUES // max(len(columns), 1)))
    X = X[np.linspace(0, X.shape[0] - 1, n_rows).round().astype(int)][:, columns]
    X = np.asarray(to_dense(X), dtype=np.float64)
    X = np.where(abs(X) < TOO_LARGE, X, np.nan)
    X[0, np.isnan(X).all(axis=0)] = 0
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        limits, alike[columns] = _fit_limits(X, alike[columns])
    return Scaling(columns, limits, alike)


def most_rare(n_rows: int) -> float:
    """Return the most rows with a missing value that still count as rare."""
    return max(_COMMON * n_rows, 2)


def _fit_limits(X: np.ndarray, words: np.ndarray) -> tuple[Limits, np.ndarray]:
    """Return the limits, and which columns are alike."""
    centre, spread, leeway, offsets, known = _inlier_statistics(X)
    below, above = -offsets[0], _quantile(offsets, 1)
    varies = above > -below
    skew = np.log(_quantile(offsets, 0.9) / -_quantile(offsets, 0.1))
    range_skew = np.log(above / below)
    is_skewed = np.minimum(abs(skew), np.sign(skew) * range_skew) > np.log(
        _SKEWED * leeway
    )
    is_skewed &= (
        abs(range_skew) < 4 * _MAX_LOG
    )  # both sides have values beyond round-off
    is_skewed &= len(X) >= _FEW_ROWS

    measured = _is_measurement(centre - below, centre + above)
    common = _common_spread(spread[measured], is_skewed[measured])
    within = np.fmax.reduce(abs(X - centre)) < _OUTLIER * common
    alike = words | within
    is_skewed, known = is_skewed & ~alike, known & ~alike
    far = np.maximum(
        _OUTLIER * spread * leeway, _OUTLIER_GAP * _OUTLIER * common * within
    )
    far[words] = np.inf
    linear = np.where(alike, np.inf, _LINEAR * spread * leeway)

    # A skewed column gets the shifted logarithm under which its least, median and
    # greatest values are evenly spaced (Stedinger 1980), and keeps its deviation.
    short, long = np.minimum(below, above), np.maximum(below, above)
    end = np.where(range_skew > 0, -below, above)
    width = np.where(np.isfinite(spread), spread, 1)
    gain = width.copy()
    width[is_skewed] = (short**2 / (long - short))[is_skewed]
    width = np.maximum(width, np.finfo(float).tiny)
    logs = np.log1p(abs(offsets - end)[:, is_skewed] / width[is_skewed])
    gain[is_skewed] = np.nanstd(offsets[:, is_skewed], axis=0) / np.nanstd(logs, axis=0)
    step = varies * width / 2
    floor = centre - np.maximum(far, _OUTLIER_GAP * below)
    ceiling = centre + np.maximum(far, _OUTLIER_GAP * above)
    is_informative = ((floor > X) | (ceiling < X)).sum(axis=0) > most_rare(len(X))
    limits = Limits(
        floor=floor,
        ceiling=ceiling,
        fill=np.where(is_informative, np.inf, centre),
        bottom=centre - below - step,
        top=centre + above + step,
        known=known.astype(float),
        low=centre + np.where(is_skewed, end, -linear),
        high=centre + np.where(is_skewed, end, linear),
        width=width,
        gain=gain,
    )
    return limits, alike


def _inlier_statistics(X: np.ndarray) -> tuple[np.ndarray, ...]:
    """Measure the columns' distinct values, and drop the sentinels among them.

    Return the centres, the spreads, the factors that allow for few values, the others'
    sorted offsets from the centres, and whether each column had a sentinel.
    """
    ordered = np.sort(X, axis=0)
    values = ordered.copy("F")
    values[1:][ordered[1:] == ordered[:-1]] = np.nan
    values.sort(axis=0)
    n_values = np.isfinite(values).sum(axis=0)
    few, leeway = n_values < _FEW_VALUES, 1 + _FEW_VALUES / n_values
    # Among a few rows, two often lie so close that the others look like outliers.
    leeway = leeway * max(1, _FEW_ROWS / len(X)) ** 2
    centre = np.where(few, _quantile(ordered, 0.5), _quantile(values, 0.5))
    offsets = values - centre
    distances = np.sort(np.where(offsets == 0, np.nan, abs(offsets)), axis=0)
    # Of a few values, half may be sentinels.
    spread = _quantile(distances, np.where(few, 0.25, 0.5))

    far, outliers = _OUTLIER * spread * leeway, np.zeros_like(offsets, dtype=bool)
    some = np.fmax.reduce(distances) > far  # few columns reach so far
    x, far = offsets[:, some], far[some]
    outliers[:, some] = (x < -_last_inlier(-x[::-1], far)) | (x > _last_inlier(x, far))
    # In a column of two values, a sentinel is recognised only from the other columns.
    codes = np.setdiff1d(values[outliers], [0, 1])
    coded = (n_values == 2) & (offsets != 0) & np.isin(values, codes)
    # A column that is constant so far may turn out as wide as the widest.
    varies = (n_values > 1) & ~coded.any(axis=0)
    widest = spread.max(initial=0, where=varies) or np.inf
    spread = np.where(varies, spread, np.fmin(widest, spread / (2 * _OUTLIER * leeway)))
    outliers |= coded
    offsets[outliers] = np.nan
    known = np.asarray(outliers.any(axis=0))
    offsets[:, known] = np.sort(offsets[:, known], axis=0)
    return centre, spread, leeway, offsets, known


def _quantile(ordered: np.ndarray, share: Any) -> np.ndarray:
    """Return a quantile of each sorted column, whose NaNs come last."""
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    return ordered[np.rint(share * last).astype(int), np.arange(ordered.shape[1])]


def _last_inlier(offsets: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Return each column's last sorted offset before a jump to outliers."""
    reached = np.fmax.accumulate(np.fmax(offsets, 0), axis=0)
    jumps = reached[1:] > np.maximum(far, _OUTLIER_GAP * reached[:-1])
    return np.vstack([np.where(jumps, reached[:-1], np.inf), reached[-1:]]).min(axis=0)


def _common_spread(spreads: np.ndarray, skewed: np.ndarray) -> float:
    """Return the spread that an embedding's or an image's columns share, or 0."""
    if len(spreads) < _MIN_ALIKE or skewed.mean() > 0.5:
        return 0.0
    middle, upper = np.quantile(spreads, [0.5, 0.75])
    return float(middle) if upper <= 2 * middle else 0.0


def _is_measurement(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Mark the columns that vary, and not just from 0 to 1 as indicators do."""
    return (high > low) & ((low != 0) | (high != 1))


def find_words(X: Any) -> np.ndarray:
    """Mark the columns of counts or TF-IDF weights, if the rows are mostly that."""
    low, high = extremes(X)
    measured, size = _is_measurement(low, high), np.maximum(-low, high)
    rare = measured & (np.ravel((X != 0).sum(axis=0)) <= X.shape[0] / 4)
    rare &= size <= _MAX_COUNT  # or they are indicators with sentinels
    if rare.sum() < max(_MIN_WORDS, measured.sum() / 2):
        return np.zeros(X.shape[1], dtype=bool)
    return size <= _OUTLIER * np.median(size[rare])
