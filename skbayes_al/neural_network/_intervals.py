"""A regressor's prediction intervals.

The fit estimates the variance of a new row's error. Its residuals then choose a Box-Cox
transform (the warp) that stabilises that variance, and give the errors' distribution.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import softmax, stdtrit

from .._base import HeldOutErrors, Warp
from ._residuals import Predictions, Residuals, effective_count

# Chosen on the tuning tables of benchmarks/shared/regression_tables.py. The grids are
# priors.
_POWERS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_FLARES = (0.0, 0.1, 0.3, 0.6, 1.0)
_OVERLAPS = (0.0, 0.5, 1.0)
_SKEW_ROWS = 30.0  # the most rows that the labels' own skew counts for
_FITTED_SHARE = 0.5  # the largest weight of a training error; a held-out one has 1
_HELD_SHARE = 0.2  # of the labels, which a pilot net holds out
# Degrees of freedom for each held-out error. A predicted noise has errors of its own,
# and the pilot for a known one is not compared with the final net.
_FREEDOM, _ROUGH_FREEDOM = 0.8, 0.5
# A few labels cannot show that errors are small. This many times their variance is
# added to the error's, and each label multiplies it by the second.
_PRIOR_VARIANCE, _PRIOR_DECAY = 6.0, 0.6
_SURE = 4.0  # typical errors, by which a mean must cross zero to be believed
# A warp is linear within this many errors of zero, but for at most this share of the
# labels' mean. Chosen on simulated log-normal targets.
_BLUR, _MAX_BLUR = 2.0, 1 / 3
_TINY = 1e-30


class PilotErrors(HeldOutErrors):
    """Errors whose ``n_rows`` are their degrees of freedom, as set here."""

    @property
    def _dof(self) -> float:
        return max(self.n_rows, 2)


@dataclass(frozen=True)
class ErrorModel:
    """How the size of an error depends on the prediction.

    Warped errors have a constant variance, except that it grows by ``flare`` times the
    squared distance from the labels' centre. ``overlap`` is the share of the warp's
    effect on the variance that a predicted noise already accounts for.
    """

    warp: Warp
    centre: float
    spread: float
    flare: float
    overlap: float

    def slope(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.warp.log_slope(y))

    def distance(self, mean: np.ndarray) -> np.ndarray:
        return (mean - self.centre) / self.spread

    def variance(self, mean: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        """Return the variance of warped errors, up to a common factor."""
        steepness = (self.spread * self.slope(mean)) ** (2 * self.overlap)
        return noise * steepness * (1 + self.flare * self.distance(mean) ** 2)

    def errors(self, rows: Predictions) -> np.ndarray:
        misses = self.warp(rows.y) - self.warp(rows.mean)
        return misses / np.sqrt(self.variance(rows.mean, rows.noise))

    def log_likelihood(self, rows: Predictions) -> float:
        """Return the rows' Gaussian log-likelihood, at the best common factor."""
        logs = np.log(self.variance(rows.mean, rows.noise))
        logs += np.log(rows.average(self.errors(rows) ** 2) + _TINY)
        return rows.size * rows.average(self.warp.log_slope(rows.y) - logs / 2)


def interval(
    residuals: Residuals,
    moments: np.ndarray,
    confidence_level: float,
    known_noise: float,
) -> np.ndarray:
    """Return the bounds (N, 2) of one target's new observations.

    ``moments`` are the rows' means, epistemic variances and `Predictions.noise`.
    ``known_noise`` is the part of `Residuals.noise` that the user gave, or 0.
    """
    mean, epistemic, noise = moments
    model, n_labels = _choose_model(residuals), effective_count(residuals.labels[1])
    freedom = n_labels  # as for a chain, which holds out none
    if n_held := residuals.held_out.size:
        is_rough = known_noise or residuals.fitted.noise_varies
        n_labels /= residuals.copies
        freedom = max(n_held / residuals.copies, _HELD_SHARE * n_labels)
        freedom *= _ROUGH_FREEDOM if is_rough else _FREEDOM
    errors = replace(_pooled_errors(model, residuals), n_rows=freedom)
    quantiles = errors.interval(confidence_level)

    error = np.sqrt(residuals.noise * residuals.fitted.average(residuals.fitted.noise))
    bounded = model.warp.bounded(residuals.labels[0], error)
    # A mean that strays past zero is wrong, unless it is too far to be an error.
    is_bound = (bounded.side != 0) & (bounded.side * mean > -_SURE * error)
    nearest = bounded.side * np.maximum(bounded.side * mean, bounded.edge)
    mean = np.where(is_bound, nearest, mean)

    total = max(residuals.noise, residuals.fitted.squared_error)
    factor = _factor(model, residuals) * max(1 - known_noise / total, 0)
    variance = factor * model.variance(mean, noise)
    if not known_noise:
        variance += (
            _PRIOR_VARIANCE * _PRIOR_DECAY**n_labels * (1 + model.distance(mean) ** 2)
        )
    warp, centre = model.warp, mean[:, None]
    skewed = warp.inverse(warp(centre) + np.outer(np.sqrt(variance), quantiles))
    # The draws' spread and a known noise are symmetric in the target's own units.
    even = np.outer(np.sqrt(epistemic + known_noise), quantiles)
    steps = warp.sign * np.sign(quantiles) * np.hypot(skewed - centre, even)
    bounds = np.sort(centre + steps, axis=1)
    return np.where(is_bound[:, None], bounded.inverse(bounded(bounds)), bounds)


def symmetric_interval(
    mean: np.ndarray, std: np.ndarray, confidence_level: float, n_labels: float
) -> np.ndarray:
    """Return Student's bounds on axis 1, for a model that has no residuals."""
    freedom = max(_FREEDOM * _HELD_SHARE * n_labels, 2)
    half = -stdtrit(freedom, (1 - confidence_level) / 2) * std
    return np.stack([mean - half, mean + half], axis=1)


def _training_error_share(residuals: Residuals) -> float:
    """Return the share of a new row's squared error that the training rows show."""
    return min(residuals.fitted.squared_error / residuals.noise, 1)


def _straight_warp(residuals: Residuals) -> Warp:
    """Return the labels' warp, made linear near zero, where errors exceed labels.

    Labels may span many more decades than a net resolves. On their own log scale its
    small misses near zero would be huge, and would set the width of every interval.
    """
    warp = Warp.spanning(*residuals.labels)
    if warp.origin:  # it keeps its distance from the labels
        return warp
    rows = Predictions(*np.hstack([residuals.fitted, residuals.held_out]))
    size = warp.sign * rows.y
    small = Predictions(*np.array(rows)[:, size <= np.quantile(size, 0.25)])
    blur = _BLUR * np.sqrt(small.average((small.y - small.mean) ** 2)) / warp.unit
    return replace(warp, low=max(warp.low, min(blur, _MAX_BLUR)))


def _choose_model(residuals: Residuals) -> ErrorModel:
    """Return the posterior mean of the settings, over their grid."""
    (y, weight), fitted = residuals.labels, residuals.fitted
    straight, centre = _straight_warp(residuals), np.average(y, weights=weight)
    spread = np.exp(-straight.log_slope(centre))
    warps = {power: straight.with_power(power, y, weight) for power in _POWERS}
    n_skew = min(_SKEW_ROWS, effective_count(weight))
    share = _FITTED_SHARE * _training_error_share(residuals)

    def score(power: float, flare: float, overlap: float) -> float:
        model = ErrorModel(warps[power], centre, spread, flare, overlap)
        return (
            n_skew * np.average(model.warp.log_slope(y), weights=weight)
            + model.log_likelihood(residuals.held_out)
            + share * model.log_likelihood(fitted)
        )

    overlaps = _OVERLAPS if fitted.noise_varies else (0.0,)
    grid = list(product(_POWERS, _FLARES, overlaps))
    power, *rest = softmax([score(*settings) for settings in grid]) @ np.array(grid)
    return ErrorModel(straight.with_power(power, y, weight), centre, spread, *rest)


def _factor(model: ErrorModel, residuals: Residuals) -> float:
    """Return the factor on `ErrorModel.variance` that matches the fit's noise.

    That noise is the training error plus its optimism. The first is measured again on
    the warped scale. The second is carried there as the held-out errors are.
    """
    fitted, held_out = residuals.fitted, residuals.held_out
    if held_out.squared_error:
        rate = held_out.average(model.errors(held_out) ** 2) / held_out.squared_error
    else:
        unwarped = model.variance(fitted.mean, 1.0) / model.slope(fitted.mean) ** 2
        rate = 1 / fitted.average(unwarped)
    optimism = residuals.noise * (1 - _training_error_share(residuals))
    return fitted.average(model.errors(fitted) ** 2) + rate * optimism


def _pooled_errors(model: ErrorModel, residuals: Residuals) -> HeldOutErrors:
    """Return the shape of the errors. Training errors show it too, once scaled up."""
    errors, weights = [], []
    for rows in residuals.fitted, residuals.held_out:
        found = model.errors(rows)
        errors.append(found / np.sqrt(rows.average(found**2) + _TINY))
        weights.append(rows.weight)
    weight = np.concatenate(weights)
    return PilotErrors.of(np.concatenate(errors), weight / weight.mean())
