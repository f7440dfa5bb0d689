"""Learning a regressor's hyperparameters: its metric, kernel, noise and warp."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from .._base import (
    ColumnStatistics,
    Limits,
    Scaling,
    Warp,
    fit_scaling,
    keeping_trends,
)
from .._containers import to_dense
from ._blocks import Blocks
from ._evidence import Evidence
from ._kernel import Metric, unit_variance
from ._labels import Labels
from ._sum_kernel import Curves, Points, SumKernel

_MAX_OWN = 256  # columns with a length scale of their own
_MAX_CURVES = 48


@dataclass(frozen=True)
class Settings:
    """All that a Gaussian process needs besides its rows and labels."""

    metric: Metric
    curves: Curves
    kernel: SumKernel
    warp: Warp
    noise: float  # the variance of one measurement's own error, after the warp
    shared: float  # and of any more: a group's, or what held-out errors show

    def points(self, rows: Any) -> Points:
        """Add the curves' features to rows in the metric."""
        return Points(rows, self.curves(rows))


@dataclass(frozen=True)
class Columns:
    """The columns' limits, and each block's place, share and statistics.

    All folds share them, as a column may hardly vary in the rest of the rows.
    """

    scaling: Scaling
    blocks: list[tuple[slice, float, ColumnStatistics]]

    @classmethod
    def of(cls, labels: Labels, blocks: Blocks) -> "Columns":
        """Measure the columns of these rows."""
        scaling = _fit_limits(labels.X, labels.y, blocks)
        X, once = scaling(labels.X), np.minimum(labels.weight, 1)
        slices = _slices(blocks, X.shape[1])
        return cls(
            scaling, [(at, s, ColumnStatistics(X[:, at], once)) for at, s in slices]
        )


def _fit_limits(X: Any, y: np.ndarray, blocks: Blocks) -> Scaling:
    """Clip outliers and compress long tails, except where the labels follow a line."""
    parts = [fit_scaling(X[:, block]) for block, _ in _slices(blocks, X.shape[1])]
    scaling = Scaling.side_by_side(parts)
    some = np.flatnonzero(~scaling.alike[scaling.columns])
    x = to_dense(X[:, scaling.columns[some]])
    some, x = some[many := _has_many_values(x)], x[:, many]
    if not 0 < len(some) <= _MAX_OWN:
        return scaling
    limits = np.array(scaling.limits)
    part = Scaling(np.arange(len(some)), Limits(*limits[:, some]), many[many])
    limits[:, some] = keeping_trends(part, x, y).limits
    return replace(scaling, limits=Limits(*limits))


def fit_settings(labels: Labels, columns: Columns, warp: Warp) -> Settings:
    """Return the settings of highest posterior density, with a power for ``warp``."""
    scaling, once = columns.scaling, np.minimum(labels.weight, 1)
    X = scaling(labels.X)
    ranks = rankdata(warp.sign * labels.y)[:, None]  # robust to outlying labels
    mean, weights, spread = np.empty((3, X.shape[1]))
    for block, share, units in columns.blocks:
        here = ColumnStatistics(X[:, block], once)
        mean[block], relevance = here.mean, here.relevance_to_numbers(ranks)
        weights[block] = unit_variance(units, relevance) * np.sqrt(share)
        spread[block] = np.sqrt(units.variance * units.varies) * weights[block]
    metric = Metric(None if sp.issparse(X) else mean, weights)
    rows = metric(X)

    # An embedding's or a text's columns, and any that are too many, share a weight.
    own = np.flatnonzero((spread > 0) & ~scaling.alike)
    n_candidates = len(own)
    own = own[np.argsort(-spread[own].round(9), kind="stable")[:_MAX_OWN]]
    curved = np.flatnonzero(_has_many_values(to_dense(rows[:, own])))[:_MAX_CURVES]
    tied = [
        np.setdiff1d(np.arange(X.shape[1])[block], own) for block, *_ in columns.blocks
    ]
    tied = [some for some in tied if spread[some].any()]
    waves = Curves.of(rows, own[curved], spread[own[curved]])(rows)
    best = Evidence(
        labels, warp, rows, own, tied, curved, waves, n_candidates
    ).maximize()

    factors = np.ones(len(weights))
    for some, factor in zip([*own, *tied], best.factors, strict=True):
        factors[some] = factor
    metric = replace(metric, weights=weights * factors)
    sizes = np.sqrt(best.curves) * (spread * factors)[own[curved]]
    origin = mean * metric.weights * sp.issparse(X)
    return Settings(
        replace(metric, scaling=scaling),
        Curves.of(metric(X), own[curved], sizes),
        SumKernel(best.length_scale, best.amplitude, best.slope, origin),
        warp.with_power(best.power, labels.y, labels.n_effective),
        best.noise,
        best.shared * (labels.groups is not None),
    )


def _slices(blocks: Blocks, n_columns: int) -> list[tuple[slice, float]]:
    widths, shares = zip(*blocks or [(n_columns, 1.0)], strict=True)
    ends = np.cumsum(widths)
    return list(zip(map(slice, ends - widths, ends), shares, strict=True))


def _has_many_values(x: np.ndarray) -> np.ndarray:
    """Mark the columns with more than two values."""
    return ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0)
