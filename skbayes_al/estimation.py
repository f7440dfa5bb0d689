"""Means with confidence intervals, from a random sample and a model's predictions."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ._containers import is_frame, to_dense
from ._utils import check_share, count

__all__ = ["estimate_mean"]

# Jeffreys's interval adds half a row beyond each end, and covers too seldom for counts
# under about 8. Clopper and Pearson's adds a whole one. Chosen by exact enumeration.
_MORE_WHEN_RARE, _RARE = 0.35, 8
# The least that covers 93% for 30 log-normal values with a sigma of 1.5.
_TAIL_FACTOR = 1.3

Interval = tuple[np.ndarray, np.ndarray, np.ndarray]  # estimate, low, high; each (C,)


def estimate_mean(
    y: ArrayLike,
    y_pred: ArrayLike,
    y_pred_pool: ArrayLike,
    *,
    confidence_level: float = 0.95,
) -> tuple[Any, Any, Any]:
    """Estimate a pool's mean of ``y`` from a random sample of it, helped by a model.

    This is prediction-powered inference: the sample's errors correct the model's mean
    over the pool. A good model narrows the interval, and a bad one gets no weight. A
    column of ``y`` that holds only 0 and 1 is treated as a proportion, whose interval
    also holds when the sample has no 1 at all.

    Parameters
    ----------
    y : array-like of shape (n_sampled,) or (n_sampled, n_columns)
        The true values of rows drawn from the pool at random, without replacement. For
        the shares of classes, give a column of 0 and 1 for each.
    y_pred : array-like of the same shape
        Predictions for those rows, on any scale, from a model that did not learn from
        them. For a share, probabilities do better than predicted labels.
    y_pred_pool : array-like of shape (n_pool,) or (n_pool, n_columns)
        Predictions for every row of the pool, the sampled ones included.
    confidence_level : float, default=0.95
        The coverage of each column's interval, above 0 and below 1.

    Returns
    -------
    estimate, low, high : float, or ndarray of shape (n_columns,)
        Columns are estimated separately, so shares need not add up to exactly 1. Unless
        they are 0 or 1, values that are all equal give an infinite interval.

    Notes
    -----
    Let ``w`` be the least-squares slope of ``y`` on ``y_pred``, shrunk or set to 0
    where it may not help. Apart from clipping, the estimate is::

        mean(y) + w * (mean(y_pred_pool) - mean(y_pred))

    The interval comes from a Polya posterior over the unsampled rows' errors, so it
    allows for skew and for a finite pool. Its coverage is approximate.

    References
    ----------
    Angelopoulos, Duchi and Zrnic (2023), "PPI++: Efficient prediction-powered
    inference".

    Ghosh and Meeden (1997), "Bayesian Methods for Finite Population Sampling", on the
    Polya posterior.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes_al.estimation import estimate_mean
    >>> rng = np.random.default_rng(0)
    >>> proba = rng.beta(0.1, 0.3, size=5000)
    >>> y = rng.random(5000) < proba
    >>> float(y.mean().round(2))
    0.26
    >>> rows = rng.choice(5000, 200, replace=False)
    >>> np.round(estimate_mean(y[rows], proba[rows], proba), 2)
    array([0.26, 0.22, 0.29])
    """
    level = check_share(confidence_level, "confidence_level")
    _check_same_columns(y=y, y_pred=y_pred, y_pred_pool=y_pred_pool)
    Y, F = _as_numbers(y, "y"), _as_numbers(y_pred, "y_pred")
    pool = _as_numbers(y_pred_pool, "y_pred_pool")
    _check_shapes(Y, F, pool)
    is_flat = Y.ndim == 1
    Y, F, pool = (x.reshape(len(x), -1) for x in (Y, F, pool))
    found = np.empty((3, Y.shape[1]))
    shares = np.isin(Y, (0, 1)).all(axis=0)
    for columns, interval in [(shares, _share_interval), (~shares, _number_interval)]:
        if columns.any():
            found[:, columns] = interval(
                Y[:, columns], F[:, columns], pool[:, columns], level
            )
    estimate, low, high = found[:, 0].tolist() if is_flat else found
    return estimate, low, high


def _as_numbers(values: Any, name: str) -> np.ndarray:
    array = to_dense(values)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{name} must have shape (n_rows,) or (n_rows, n_columns), and not be "
            f"empty; got {array.shape}."
        )
    is_text = array.dtype.kind == "O" and any(isinstance(x, str) for x in array.flat)
    if is_text or array.dtype.kind not in "biufO":
        raise ValueError(
            f"{name} must hold numbers; got values such as {array.ravel()[:3]}. For "
            "classes, give a column for each: y[:, None] == model.classes_ for the "
            "labels, and predict_proba for the predictions."
        )
    array = np.where(pd.isna(array), np.nan, array).astype(float)
    if len(bad := np.nonzero(~np.isfinite(array))[0]):
        advice = " Leaving such rows out may bias the mean." if name == "y" else ""
        raise ValueError(
            f"{name} has a missing or infinite value in row {bad[0]}. Fill it in."
            f"{advice}"
        )
    return array


def _check_same_columns(**arrays: Any) -> None:
    names = {name: list(x.columns) for name, x in arrays.items() if is_frame(x)}
    for name, columns in names.items():
        first, wanted = next(iter(names.items()))
        if columns != wanted and set(columns) == set(wanted):
            raise ValueError(
                f"{name} has the columns of {first} in another order. Reorder them."
            )


def _check_shapes(y: np.ndarray, y_pred: np.ndarray, pool: np.ndarray) -> None:
    if len(y) != len(y_pred) or not y[0].size == y_pred[0].size == pool[0].size:
        raise ValueError(
            "y and y_pred must have the same shape, and y_pred_pool their columns; got "
            f"{y.shape}, {y_pred.shape} and {pool.shape}. For the share of one class, "
            "take its column of predict_proba."
        )
    if len(pool) < len(y):
        raise ValueError(
            f"y_pred_pool has {count(len(pool), 'row')}, and the sample {len(y):,}. "
            "Give predictions for the whole pool, the sampled rows included."
        )


class _SampleSizes(NamedTuple):
    """The rows in the sample and the pool, and 1 over the design effect."""

    sample: int
    pool: int
    worth: float


def _share_interval(
    y: np.ndarray,
    y_pred: np.ndarray,
    pool: np.ndarray,
    level: float = 0.95,
    design_effect: float = 1.0,
) -> Interval:
    """Estimate the pool's shares from 0/1 labels (n, C), with predictions for both."""
    n, n_pool = len(y), len(pool)
    if n >= n_pool:
        return y.mean(axis=0), y.mean(axis=0), y.mean(axis=0)
    # Add two worst-case pseudo-rows: the model may fail on rows that were not sampled.
    extremes = [f(x, axis=0) for f in (np.min, np.max) for x in (y_pred, pool)]
    worst = np.sort(extremes, axis=0)[[0, -1]]
    worst_y = np.broadcast_to([[1.0], [0.0]], worst.shape)
    weights = np.r_[np.ones(n), [design_effect / 2] * 2]
    slope = _slope(np.r_[y, worst_y], np.r_[y_pred, worst], weights)
    errors = y - slope * y_pred
    estimate = errors.mean(axis=0) + slope * pool.mean(axis=0)
    top, bottom = worst_y - slope * worst - errors.mean(axis=0)
    errors = errors - errors.mean(axis=0)
    sizes = _SampleSizes(n, n_pool, 1 / design_effect)
    n_errors = (errors**2).sum(axis=0) / design_effect
    outer = 0.5 + _MORE_WHEN_RARE / (1 + n_errors / _RARE)
    weights = np.stack([outer, 1 - outer])
    z = stats.norm.ppf((1 + level) / 2)
    low = estimate - _margin(-errors, -np.stack([bottom, top]), weights, sizes, z)
    high = estimate + _margin(errors, np.stack([top, bottom]), weights, sizes, z)
    # The truth is a whole number of rows, between those that the labels allow.
    least = y.sum(axis=0)
    low, high = (
        np.clip(np.round(end * n_pool), least, least + n_pool - n) / n_pool
        for end in (low, high)
    )
    return np.clip(estimate, low, high), low, high


def _number_interval(
    y: np.ndarray,
    y_pred: np.ndarray,
    pool: np.ndarray,
    level: float = 0.95,
    design_effect: float = 1.0,
) -> Interval:
    """Estimate the pool's means from values (n, C), with predictions for both."""
    n, n_pool, mean = len(y), len(pool), y.mean(axis=0)
    if n >= n_pool:
        return mean, mean, mean
    if n < 2 * design_effect:
        return mean, mean - np.inf, mean + np.inf
    slope = _slope(y, y_pred, np.ones(n))
    # A slope that is fitted to a few rows overfits them, so use leave-one-out errors.
    dy, dx = y - mean, y_pred - y_pred.mean(axis=0)
    errors = _left_out_errors(dy, dx)
    slope = np.where((errors**2).sum(0) < (dy**2).sum(0), slope, 0)
    errors = np.where(slope > 0, errors - errors.mean(axis=0), dy)
    # Predictions outside the sample's range are untested, so they widen the interval.
    tested = pool.clip(y_pred.min(axis=0), y_pred.max(axis=0))
    estimate = mean + slope * (tested.mean(axis=0) - y_pred.mean(axis=0))
    sizes = _SampleSizes(n, n_pool, 1 / design_effect)
    t = stats.t.ppf((1 + level) / 2, n / design_effect - 1)
    ends = []
    for sign in (-1, 1):
        beyond = slope * (sign * (pool - tested)).clip(0).mean(axis=0)
        tail = _unseen_error(sign * errors, dy.std(axis=0))
        margin = (
            _margin(sign * errors, tail[None], np.ones((1, len(tail))), sizes, t)
            + beyond
        )
        ends.append(estimate + sign * np.where(np.ptp(y, axis=0) > 0, margin, np.inf))
    return estimate, ends[0], ends[1]


def _slope(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the model's weight in each column: its least-squares slope, or 0."""
    dy, dx = (v - np.average(v, axis=0, weights=weights) for v in (y, x))
    varies = np.ptp(x, axis=0) > 1e-12 * np.abs(x).max(axis=0)
    return (weights @ (dx * dy)).clip(0) / np.where(varies, weights @ dx**2, np.inf)


def _left_out_errors(dy: np.ndarray, dx: np.ndarray) -> np.ndarray:
    """Return centred rows' errors, each under the slope that the others give."""
    scale = len(dy) / (len(dy) - 1)
    products, squares = (v.sum(axis=0) - scale * v for v in (dx * dy, dx**2))
    varies = squares > 1e-9 * (dx**2).sum(axis=0)
    return dy - dx * products.clip(0) / np.where(varies, squares, np.inf)


def _unseen_error(errors: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Guess how far above 0 an error lies that the sample has missed.

    It is at least the values' own ``spread``, as a model that is exact on most rows may
    still be far off on a few.
    """
    deviation = errors.std(axis=0)
    skew = ((errors / np.where(deviation > 0, deviation, 1)) ** 3).mean(axis=0)
    # Chosen so that ten log-normal values, with a sigma of 1, cover 93%.
    factor = 0.45 + 3 * (1 + skew).clip(0) / math.sqrt(len(errors))
    return np.maximum(factor * errors.max(axis=0), spread)


def _margin(
    errors: np.ndarray,
    extra: np.ndarray,
    weights: np.ndarray,
    sizes: _SampleSizes,
    z: float,
) -> np.ndarray:
    """Return how far the pool's mean error may lie above the sample's, which is 0.

    The unsampled rows are drawn from a Polya urn that holds the sample's errors, and
    ``extra`` ones with these weights. Their mean has three moments in closed form, and
    a gamma distribution with the same moments gives the quantile.
    """
    values = np.r_[errors, extra]
    weights = np.r_[np.full(errors.shape, sizes.worth), weights]
    a, m = weights.sum(axis=0), max((sizes.pool - sizes.sample) * sizes.worth, 1)
    mean = np.average(values, axis=0, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    scaled = (values - mean) / np.where(spread > 0, spread, 1)
    shrink = np.sqrt((a + m) / (m * (a + 1)))
    skew = np.average(scaled**3, axis=0, weights=weights)
    skew *= (a + 2 * m) / (m * (a + 2) * shrink)
    quantile = stats.pearson3.isf(stats.norm.sf(z), skew)
    return (mean + spread * shrink * quantile).clip(0) * (1 - sizes.sample / sizes.pool)


def _mean_interval(
    values: ArrayLike, n_effective: float | None = None
) -> tuple[float, float, float]:
    """Return the mean of non-negative, skewed values, and its 95% interval.

    Student's interval is too low when the sample lacks the rare large values. So it is
    taken on the logarithm of the mean, and the upper end allows for one more value: the
    largest so far, or a larger one if the values vary much. Values that are not
    independent count as ``n_effective``.
    """
    x = np.asarray(values, dtype=float)
    n = len(x) if n_effective is None else min(n_effective, len(x))
    mean = float(x.mean()) if len(x) else math.nan
    if n < 2 or not math.isfinite(mean):
        return mean, 0.0, math.inf
    if mean == 0:
        return 0.0, 0.0, 0.0
    x, t = x / mean, stats.t.ppf(0.975, n - 1)
    spread = x.std(ddof=1)
    low = math.exp(-t * spread / math.sqrt(n))
    excess = x.max() * max(1, _TAIL_FACTOR * spread) - 1
    center = 1 + excess / (n + 1)
    variance = x.var() + excess**2 / (n + 1)
    high = center * math.exp(t * math.sqrt(variance / (n + 1)) / center)
    return mean, mean * low, float(mean * high)
