"""Outliers, given the targets: which are signal, and which mark a missing value.

Shapes: N rows, D columns, K classes or targets.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._containers import to_dense
from ._scaling import TOO_LARGE, Scaling, fit_scaling, most_rare

_MIN_LIKELIHOOD_RATIO = 10  # twice a log likelihood ratio, which chance seldom reaches
_ENRICHED = 1.5  # a class's share of far values, over the other rows'
_MIN_ROWS = 10  # with fewer, a target of 999 may be the first of many large ones


class FarTargetError(ValueError):
    """A target, ``value``, may be real or a missing-value code such as 9999."""

    def __init__(self, message: str, value: float) -> None:
        super().__init__(message, value)
        self.value = value

    def __str__(self) -> str:
        return self.args[0]


def keeping_classes(scaling: Scaling, X: Any, labels: np.ndarray) -> Scaling:
    """Keep outliers distinct and in order, where they are most of a class or a tag.

    ``labels`` holds (N,) labels or (N, K) shares.
    """
    x, old = to_dense(X[:, scaling.columns]), scaling.limits
    if not (outliers := old.is_outlier(x)).any():
        return scaling
    members = _members(labels)
    sizes = members.sum(axis=0)[:, None]
    counts = members.T @ outliers  # (K, D)
    most = (counts > sizes / 2) | ((counts == sizes / 2) & (counts > 1))
    elsewhere = (outliers.sum(axis=0) - counts) / np.maximum(len(x) - sizes, 1)
    is_signal = (most & (counts > _ENRICHED * elsewhere * sizes)).any(axis=0)
    under, over = (
        is_signal & (x < old.floor).any(0),
        is_signal & (x > old.ceiling).any(0),
    )
    distances = abs(x - np.clip(x, old.bottom, old.top))
    span = old.top - old.bottom
    # The nearest outlier lands about one range of the inliers beyond them.
    nearest = distances.min(axis=0, initial=np.inf, where=outliers)
    limits = old._replace(
        floor=np.where(under, -np.inf, old.floor),
        ceiling=np.where(over, np.inf, old.ceiling),
        low=np.where(is_signal, old.bottom, old.low),
        high=np.where(is_signal, old.top, old.high),
        width=np.where(is_signal, nearest, old.width),
        gain=np.where(is_signal, np.where(span > 0, span, old.gain), old.gain),
    )
    return replace(scaling, limits=limits)


def keeping_trends(scaling: Scaling, X: np.ndarray, y: np.ndarray) -> Scaling:
    """Let a regressor extrapolate, in columns where the targets follow a line.

    Of such a column only a code such as -999 is changed, and only if ``X`` has none.
    """
    old, y = scaling.limits, y.reshape(len(y), -1)

    def linear_in(columns: np.ndarray) -> Scaling:
        low, high = np.where(columns, [[-np.inf], [np.inf]], [old.low, old.high])
        return replace(scaling, limits=old._replace(low=low, high=high))

    straight = _fits_better(linear_in(np.ones(X.shape[1], bool))(X), scaling(X), y)
    plain = _fits_better(X, linear_in(straight)(X), y)
    limits = linear_in(straight | plain).limits._replace(
        known=np.where(plain, -1.0, old.known),
        fill=np.where(plain & old.is_outlier(X).any(axis=0), np.inf, old.fill),
    )
    return replace(scaling, limits=limits)


def _fits_better(X: np.ndarray, scaled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark the columns in which a linear fit clearly prefers ``X`` to ``scaled``.

    Where the two are equal, mark those that explain most of what the others leave.
    """
    equal, better = (scaled == X).all(axis=0), np.zeros(X.shape[1], dtype=bool)
    X, design, y = _standardised(X), _standardised(scaled), _standardised(y)
    n_rows, width = X.shape
    for _ in range(3):  # one column's misfit may hide another's
        if width <= n_rows:
            coef = np.linalg.solve(design.T @ design + np.eye(width), design.T @ y)
        else:
            coef = design.T @ np.linalg.solve(design @ design.T + np.eye(n_rows), y)
        residuals, before = y - design @ coef, better.sum()
        for j in np.flatnonzero(~better):
            partial = residuals + np.outer(design[:, j], coef[j])
            left = [
                partial - np.outer(x, x @ partial) / n_rows
                for x in (X[:, j], design[:, j])
            ]
            raw_error, scaled_error = ((r**2).sum(axis=0) + 1e-12 for r in left)
            strong = equal[j] and (raw_error < (partial**2).sum(axis=0) / 2).any()
            if (
                strong
                or n_rows * np.log(scaled_error / raw_error).sum()
                > _MIN_LIKELIHOOD_RATIO
            ):
                better[j], design[:, j], residuals = True, X[:, j], left[0]
        if better.sum() == before:
            break
    return better


def without_blank_rows(
    X: Any, weight: np.ndarray | None, labels: np.ndarray | None = None
) -> Any:
    """Give zero weight to rare training rows that hold nothing but one sentinel.

    Several that make up most of a class are what that class looks like, and stay.
    """
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.shape[1] < 2:
        return weight
    rows = np.flatnonzero((X[:, 0] == X[:, -1]) & (X[:, 0] != 0))
    rows = rows[(X[rows] == X[rows, :1]).all(axis=1) & (abs(X[rows, 0]) < TOO_LARGE)]
    if not len(rows):
        return weight
    rows = rows[fit_scaling(X).limits.is_outlier(X[rows]).mean(axis=1) >= 0.5]
    if labels is not None:
        members = _members(labels)
        counts = members[rows].sum(axis=0)
        is_signal = (counts > 1) & (counts > members.sum(axis=0) / 2)
        rows = rows[members[rows] @ is_signal == 0]
    kept = np.ones(len(X)) if weight is None else weight.copy()
    kept[rows] = 0
    return kept if 0 < len(rows) <= most_rare(len(X)) and kept.any() else weight


def without_coded_targets(
    y: np.ndarray, weight: np.ndarray | None, units: tuple[Any, Any] | None = None
) -> Any:
    """Give zero weight to rare rows whose target is a missing-value code, such as -999.

    Codes that may be real, being positive or common, are refused. ``units`` holds the
    mean and the deviation of the targets of an earlier fit.
    """
    kept = np.ones(len(y)) if weight is None else weight.copy()
    rows = np.flatnonzero(kept)
    for j, values in enumerate(y.reshape(len(y), -1)[rows].T):
        coded = np.isin(abs(values), 10.0 ** np.arange(2, 16) - 1)
        others = values[~coded]
        if units is not None:
            mean, deviation = (np.ravel(unit)[j] for unit in units)
            others = np.r_[others, mean + deviation * np.linspace(-2, 2, _MIN_ROWS)]
        if not coded.any() or len(others := np.unique(others)) < 2:
            continue
        far = fit_scaling(others[:, None]).limits.is_outlier(values)
        far |= (values < 0) & (others[0] >= 0) & (len(others) >= _MIN_ROWS)
        coded &= far & ((values < others[0]) | (values > others[-1]))
        if units is None and len(rows) < _MIN_ROWS:
            coded &= values < 0
        kept[rows[coded]] = 0
        common = coded.sum() > most_rare(len(rows)) or not kept.any()
        for at in np.flatnonzero(coded & (common | (values > 0)))[:1]:
            raise FarTargetError(
                f"Row {rows[at]} of y (counting from 0) is {values[at]:.0f}, far from "
                f"the other targets ({others[0]:.3g} to {others[-1]:.3g}). If that is "
                "a code for a missing target, leave such rows out. If it is real, give "
                "y in other units, such as y / 1000.",
                float(values[at]),
            )
    return weight if kept[rows].all() else kept


def _members(labels: np.ndarray) -> np.ndarray:
    """Return (N, K) shares, given those or (N,) labels."""
    if labels.shape[1:] == (1,):  # the second of two classes
        return np.hstack([1.0 - labels, labels])
    shares = labels if labels.ndim == 2 else labels[:, None] == np.unique(labels)
    return shares.astype(float)


def _standardised(x: np.ndarray) -> np.ndarray:
    deviations = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
