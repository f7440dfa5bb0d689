"""Fitting one numeric target: its settings, its posterior and its held-out errors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._base import HeldOutErrors, Scaling, Warp
from ._blocks import Blocks
from ._groups import fit_regression_by_groups
from ._labels import Labels
from ._regression import MAX_CENTRES, MAX_SEARCHED, Regression, fit_regression
from ._settings import Settings, fit_limits, fit_settings
from ._target import Target

_N_FOLDS = 3
_ENOUGH_ERRORS = 300
_OWN_SHARE = 0.05  # of a row's noise, where its group counts as one row
_MIN_ROWS = 6  # to hold some out of the settings' search
# A label may be a slip if it is this many times the others' range beyond them, and its
# held-out error is this many times the median one.
_FAR, _SURPRISING = 2.0, 8.0


def fit_target(
    X: Any, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None, blocks: Blocks
) -> tuple[Target, np.ndarray]:
    """Also return `Target.summary` of each row, had its label been left out."""
    labels, places = Labels.merge(X, y, weight, groups)
    target, latent = _fit(labels, blocks)
    if (doubted := _doubt_far_labels(labels, target, latent[0])) is not None:
        target, latent = _fit(doubted, blocks)
    latent = latent[:, places]
    if len(unused := np.flatnonzero(places < 0)):
        latent[:, unused] = target.latent(X[unused])
    return target, target.summary(*latent)


def _fit(labels: Labels, blocks: Blocks) -> tuple[Target, np.ndarray]:
    """Return the posterior, and its `latent` at each row without that row."""
    sound = np.flatnonzero(~labels.suspect)
    searched, sample = sound[:MAX_SEARCHED], sound[:MAX_CENTRES]
    learn = partial(
        _learn,
        scaling=fit_limits(labels.X[sample], labels.y[sample], blocks),
        warp=Warp.spanning(labels.y[sound], labels.evidence[sound]),
        blocks=blocks,
    )
    settings = learn(labels[searched])
    regression, mean, variance = _condition(settings, labels)

    # Settings flatter the rows that chose them, even when those are left out in turn.
    honest, tested = mean.copy(), sound[MAX_SEARCHED:]
    for out, found in _cross_validate(labels[searched], learn, len(tested)):
        honest[searched[out]] = settings.warp(found)
        tested = np.r_[tested, searched[out]]
    noise = settings.noise / np.minimum(labels.weight, 1) + settings.kernel.jitter
    spread = np.sqrt(variance + noise + settings.shared)
    errors, own = (settings.warp(labels.y) - [honest, mean]) / spread
    evidence = labels.evidence
    if labels.groups is not None:  # the squared errors of a group go together
        together = settings.shared / (settings.shared + settings.noise)
        evidence = evidence / (1 + (labels.group_sizes - 1) * together**2)
    # The folds' settings may also happen to be the better ones.
    calibration = max(
        HeldOutErrors.of(errors[tested], evidence[tested]),
        HeldOutErrors.of(own[sound], evidence[sound]),
        key=lambda errors: errors.scale * bool(errors.n_rows),
    )

    misses = (labels.y - settings.warp.inverse(mean))[sound]
    error = np.sqrt(np.average(misses**2, weights=evidence[sound]))
    settings = replace(settings, warp=settings.warp.bounded(labels.y, error))
    latent = np.stack([mean, calibration.scale * np.sqrt(variance)])
    return Target(settings, regression, calibration), latent


def _learn(labels: Labels, scaling: Scaling, warp: Warp, blocks: Blocks) -> Settings:
    """Return `fit_settings`, or with groups the better of two on new groups."""
    settings = fit_settings(labels, scaling, warp, blocks)
    if labels.groups is None:
        return settings
    # Where the label is the group's, its rows' differences would rule out any slope.
    as_one = replace(labels, weight=labels.weight / labels.group_sizes)
    other = fit_settings(as_one, scaling, warp, blocks)
    total = other.noise + other.shared
    other = replace(other, noise=_OWN_SHARE * total, shared=(1 - _OWN_SHARE) * total)

    def misfit(settings: Settings) -> float:
        medians = settings.warp.inverse(_condition(settings, labels)[1])
        return float(labels.evidence @ (warp(medians) - warp(labels.y)) ** 2)

    return min(settings, other, key=misfit)


def _cross_validate(
    labels: Labels, learn: Callable[[Labels], Settings], n_tested: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each fold's rows, and their medians under settings learnt without them.

    It stops once there are enough of these, with the ``n_tested`` that there were.
    """
    units = np.arange(len(labels)) if labels.groups is None else labels.groups
    folds = np.unique(units, return_inverse=True)[1] % _N_FOLDS
    if len(labels) < _MIN_ROWS or not folds.any():
        return
    for fold in np.unique(folds):
        if n_tested >= _ENOUGH_ERRORS:
            return
        out = folds == fold
        # Of a measurement that was often repeated, one copy makes little difference.
        settings = learn(labels[~out | (labels.repeats >= _N_FOLDS)])
        yield out, settings.warp.inverse(_condition(settings, labels)[1][out])
        n_tested += out.sum()


def _condition(
    settings: Settings, labels: Labels
) -> tuple[Regression, np.ndarray, np.ndarray]:
    """Return the posterior, and its mean and variance at each row, left out."""
    points, z = settings.points(settings.metric(labels.X)), settings.warp(labels.y)
    centres = np.arange(MAX_CENTRES) if len(z) > MAX_CENTRES else None
    # A suspect label's noise is as wide as the labels, so it counts only far from them.
    noise = settings.noise / labels.weight + labels.suspect
    if (groups := labels.groups) is None:
        fit, held_out = fit_regression(
            points, z[:, None], noise, settings.kernel, 1 / labels.repeats, centres
        )
    else:  # the mean of a group's labels is then as uncertain as it should be
        noise += settings.shared * labels.group_sizes
        fit, held_out = fit_regression_by_groups(
            points, z[:, None], 1 / noise, groups, settings.kernel, 1.0, centres
        )
    return fit, held_out.mean[:, 0], held_out.variance


def _doubt_far_labels(
    labels: Labels, target: Target, mean: np.ndarray
) -> Labels | None:
    """Mark the few far labels that no other row explains, and bring them nearer.

    They stay the extremes, so that a search still looks around them.
    """
    y, warp = labels.y, target.settings.warp
    values, n_far = np.unique(y), max(2, len(y) // 50)
    if len(values) < 2 * n_far + 4:
        return None
    low, high = values[n_far], values[-1 - n_far]
    for value in values[-n_far:]:
        high = value if value - high <= _FAR * (high - low) else high
    for value in values[n_far - 1 :: -1]:
        low = value if low - value <= _FAR * (high - low) else low
    misses, gaps = abs(warp(y) - mean), abs(warp(y) - warp(y.clip(low, high)))
    suspect = (gaps > 0) & (
        misses > np.maximum(_SURPRISING * np.median(misses), gaps / 2)
    )
    if not suspect.any():
        return None
    nearer = y.clip(2 * low - high, 2 * high - low)
    return replace(labels, y=np.where(suspect, nearer, y), suspect=suspect)
