"""Fitting one numeric target: its hyperparameters, posterior and held-out errors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import brentq

from .._base import HeldOutErrors, Warp
from ._blocks import Blocks
from ._groups import fit_regression_by_groups, group_sums
from ._labels import Labels
from ._regression import MAX_CENTRES, MAX_SEARCHED, Regression, fit_regression
from ._settings import Columns, Settings, fit_settings
from ._sum_kernel import ROUND_OFF
from ._target import Target

_N_FOLDS = 3
_ENOUGH_ERRORS = 300
_OWN_SHARE = 0.05  # of a row's noise, where its group counts as one row
_MAX_SCALE = 1.25
_MIN_ROWS = 6  # to cross-validate the hyperparameters
# A label is an outlier if it is this many times the others' range beyond them, and its
# held-out error is this many times the median one.
_OUTLIER_RANGES, _OUTLIER_ERRORS = 2.0, 8.0


def fit_target(
    X: Any, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None, blocks: Blocks
) -> tuple[Target, np.ndarray]:
    """Return the posterior, and each row's leave-one-out `Target.summary`."""
    labels, places = Labels.merge(X, y, weight, groups)
    target, latent = _fit(labels, blocks)
    if (flagged := _flag_outliers(labels, target, latent[0])) is not None:
        target, latent = _fit(flagged, blocks)
    latent = latent[:, places]
    if len(unused := np.flatnonzero(places < 0)):
        latent[:, unused] = target.latent(X[unused])
    return target, target.summary(*latent)


def _fit(labels: Labels, blocks: Blocks) -> tuple[Target, np.ndarray]:
    """Return the posterior, and its `latent` at each row without that row."""
    inliers = np.flatnonzero(~labels.is_outlier)
    searched, sample = inliers[:MAX_SEARCHED], inliers[:MAX_CENTRES]
    warp = Warp.spanning(labels.y[inliers], labels.n_effective[inliers])
    learn = partial(_learn, columns=Columns.of(labels[sample], blocks), warp=warp)
    settings = learn(labels[searched])
    regression, mean, variance = _condition(settings, labels)

    # Leave-one-out errors are optimistic on the rows that chose the hyperparameters.
    out_of_fold, tested = mean.copy(), inliers[MAX_SEARCHED:]
    for out, found in _cross_validate(labels[searched], learn, len(tested)):
        out_of_fold[searched[out]] = settings.warp(found)
        tested = np.r_[tested, searched[out]]
    z, n_effective = settings.warp(labels.y), _independent_counts(settings, labels)
    expected = variance + settings.noise + settings.shared + settings.kernel.jitter
    # The folds' settings may also happen to be the better ones.
    rows, residuals = max(
        [
            (rows, (z - m)[rows])
            for rows, m in [(inliers, mean), (tested, out_of_fold)]
            if len(rows)
        ],
        key=lambda x: np.average(x[1] ** 2 / expected[x[0]], weights=n_effective[x[0]]),
    )
    calibration, more = _calibrate(residuals, expected[rows], n_effective[rows])

    residuals = (labels.y - settings.warp.inverse(mean))[inliers]
    error = np.sqrt(np.average(residuals**2, weights=n_effective[inliers]))
    warp = settings.warp.bounded(labels.y[inliers], error)
    settings = replace(settings, warp=warp, shared=settings.shared + more)
    latent = np.stack([mean, calibration.scale * np.sqrt(variance)])
    return Target(settings, regression, calibration), latent


def _independent_counts(settings: Settings, labels: Labels) -> np.ndarray:
    """Down-weight the rows of a unit, as far as their squared errors go together."""
    if labels.units is None:
        return labels.n_effective
    others = np.maximum(group_sums(labels.n_effective, labels.units) - 1, 0)
    share = settings.shared / (settings.shared + settings.noise)
    return labels.n_effective / (
        1 + others * (1 if labels.groups is None else share**2)
    )


def _calibrate(
    residuals: np.ndarray, expected: np.ndarray, n_effective: np.ndarray
) -> tuple[HeldOutErrors, float]:
    """Return the errors, and a variance to add so that their scale is moderate.

    A few confident errors would otherwise inflate every deviation. The scale is never
    below 1: small errors among clustered labels say nothing about distant rows.
    """

    def errors(more: float) -> HeldOutErrors:
        return HeldOutErrors.of(residuals / np.sqrt(expected + more), n_effective)

    if (found := errors(0)).scale < 1:
        return replace(found, scale=1.0, errors=found.errors * found.scale), 0.0
    more = 0.0
    if found.scale > _MAX_SCALE:
        more = brentq(lambda x: errors(x).scale - _MAX_SCALE, 0, max(residuals**2))
    return errors(more), more


def _learn(labels: Labels, columns: Columns, warp: Warp) -> Settings:
    """Return `fit_settings`, or with groups the better of two on new groups."""
    settings = fit_settings(labels, columns, warp)
    if labels.groups is None:
        return settings
    # Where the label is the group's, its rows' differences would rule out any slope.
    as_one = replace(labels, weight=labels.weight / labels.group_sizes)
    other = fit_settings(as_one, columns, warp)
    total = other.noise + other.shared
    other = replace(other, noise=_OWN_SHARE * total, shared=(1 - _OWN_SHARE) * total)

    def misfit(settings: Settings) -> float:
        medians = settings.warp.inverse(_condition(settings, labels)[1])
        return float(labels.n_effective @ (warp(medians) - warp(labels.y)) ** 2)

    return min(settings, other, key=misfit)


def _cross_validate(
    labels: Labels, learn: Callable[[Labels], Settings], n_tested: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each fold's rows, and their medians under settings learnt without them.

    It stops once there are enough of these, with the ``n_tested`` that there were.
    """
    units = np.arange(len(labels)) if labels.units is None else labels.units
    folds = np.unique(units, return_inverse=True)[1] % _N_FOLDS
    if len(labels) < _MIN_ROWS or not folds.any():
        return
    for fold in np.unique(folds):
        if n_tested >= _ENOUGH_ERRORS:
            return
        out = folds == fold
        # Of a measurement that was often repeated, one copy makes little difference.
        stays = (labels.repeats >= _N_FOLDS) & (labels.units is None)
        settings = learn(labels[~out | stays])
        medians = settings.warp.inverse(_condition(settings, labels)[1][out])
        yield out, medians.clip(*_widened(labels.y.min(), labels.y.max()))
        n_tested += out.sum()


def _condition(
    settings: Settings, labels: Labels
) -> tuple[Regression, np.ndarray, np.ndarray]:
    """Return the posterior, and its leave-one-out mean and variance at each row."""
    points, z = settings.points(settings.metric(labels.X)), settings.warp(labels.y)
    centres = np.arange(MAX_CENTRES) if len(z) > MAX_CENTRES else None
    # An outlier gets the labels' whole variance as noise, so it has little influence.
    noise = settings.noise / labels.weight + labels.is_outlier
    noise += ROUND_OFF * settings.kernel.variance(points)
    if (groups := labels.units) is None:
        fit, held_out = fit_regression(
            points, z[:, None], noise, settings.kernel, 1 / labels.repeats, centres
        )
    else:  # the mean of a group's labels is then as uncertain as it should be
        noise += settings.shared * labels.group_sizes
        fit, held_out = fit_regression_by_groups(
            points, z[:, None], 1 / noise, groups, settings.kernel, 1.0, centres
        )
    return fit, held_out.mean[:, 0], held_out.variance


def _flag_outliers(labels: Labels, target: Target, mean: np.ndarray) -> Labels | None:
    """Mark the few extreme labels that no other row explains, and clip them.

    They stay the extremes, so that a search still looks around them.
    """
    y, warp = labels.y, target.settings.warp
    values, n_far = np.sort(y), max(2, len(y) // 50)
    # Where most labels are zero, say, the few others are the signal.
    if len(y) < 2 * n_far + 4 or np.median(y) == (warp.sign * y).min() * warp.sign:
        return None
    low, high = values[n_far], values[-1 - n_far]
    if low == high:
        return None
    for value in values[-n_far:]:
        high = value if value - high <= _OUTLIER_RANGES * (high - low) else high
    for value in values[n_far - 1 :: -1]:
        low = value if low - value <= _OUTLIER_RANGES * (high - low) else low
    residuals, gaps = abs(warp(y) - mean), abs(warp(y) - warp(y.clip(low, high)))
    is_outlier = (gaps > 0) & (
        residuals > np.maximum(_OUTLIER_ERRORS * np.median(residuals), gaps / 2)
    )
    if not is_outlier.any():
        return None
    nearer = y.clip(*_widened(low, high))
    return replace(labels, y=np.where(is_outlier, nearer, y), is_outlier=is_outlier)


def _widened(low: float, high: float) -> tuple[float, float]:
    return 2 * low - high, 2 * high - low
