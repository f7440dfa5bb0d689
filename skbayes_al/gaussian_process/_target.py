"""The posterior for one numeric target, and its predictions in the target's units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from .._base import HeldOutErrors
from .._draws import CachesDraws
from ._regression import Regression
from ._settings import Settings
from ._sum_kernel import Points

_PAIRS = 50  # mirrored pairs of draws in a group
_MAX_KEPT = 10  # groups kept for the next call


def _gauss_hermite(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = hermegauss(n_nodes)
    return nodes, weights / weights.sum()


_NOISE, _NOISE_SHARES = _gauss_hermite(5)
_LATENT, _LATENT_SHARES = _gauss_hermite(15)


@dataclass(frozen=True)
class Target(CachesDraws):
    """A regression on warped labels, whose deviations ``errors.scale`` corrects.

    A function's value is the mean of the observations that it would give, so that in
    the target's own units the noise has a mean of zero.
    """

    settings: Settings
    regression: Regression
    errors: HeldOutErrors

    @property
    def _noise(self) -> float:
        settings = self.settings
        variance = settings.noise + settings.shared + settings.kernel.jitter
        return self.errors.scale * np.sqrt(variance)

    def _chunks(self, X: Any) -> Iterator[tuple[slice, Points, np.ndarray, np.ndarray]]:
        """Yield each chunk's place, points, kernel and warped means."""
        for start, rows in self.settings.metric.chunks(X):
            points = self.settings.points(rows)
            similarities = self.regression.similarities(points)
            mean = similarities @ self.regression.coefficients[:, 0]
            yield slice(start, start + len(mean)), points, similarities, mean

    def _observed(self, z: np.ndarray) -> np.ndarray:
        """Return observations of warped values, along a last axis of noise nodes."""
        return self.settings.warp.unbounded_inverse(z[..., None] + self._noise * _NOISE)

    def _bounded(self, values: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        """Shift pairs whose mean crosses a bound. Cutting each value would bias it."""
        middle = (values + mirrored) / 2
        return values + (self.settings.warp.within_bound(middle) - middle)

    def draws(
        self, X: Any, seed: int, n_draws: int
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield some draws and some rows, with their values (S, N)."""
        for first in range(0, n_draws, 2 * _PAIRS):
            rng = np.random.default_rng([seed, first])
            draw = partial(self.regression.draw, _PAIRS, rng)
            functions = self._cache.get(seed, first, draw, _MAX_KEPT)
            n = min(2 * _PAIRS, n_draws - first)
            for at, points, similarities, mean in self._chunks(X):
                values = self.errors.scale * functions(points, similarities)
                values = values[: (n + 1) // 2]
                pairs = (
                    self._observed(mean + np.stack([values, -values])) @ _NOISE_SHARES
                )
                pairs = self._bounded(*pairs), self._bounded(*pairs[::-1])
                values = np.stack(pairs, axis=1).reshape(-1, len(mean))
                yield slice(first, first + n), at, values[:n]

    def mean(self, X: Any, seed: int, n_draws: int) -> np.ndarray:
        """Return the mean of `draws` without holding them all."""
        total, side = np.zeros(X.shape[0]), self.settings.warp.side
        for _, rows, values in self.draws(X, seed, n_draws):
            total[rows] += values.sum(axis=0)
        return np.where(side * total < 0, 0, total / n_draws)  # round-off may cross

    def latent(self, X: Any) -> np.ndarray:
        """Return the warped function's means and standard deviations, as (2, N)."""
        found = np.empty((2, X.shape[0]))
        for at, points, similarities, mean in self._chunks(X):
            variance = self.regression.variance(points, similarities)
            found[:, at] = mean, self.errors.scale * np.sqrt(variance)
        return found

    def moments(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Turn `latent` into means, epistemic and aleatoric variances, as (3, N)."""
        found = np.empty((3, len(mean)))
        for start in range(0, len(mean), 1024):
            at = slice(start, start + 1024)
            observed = self._observed(mean[at, None] + deviation[at, None] * _LATENT)
            values = observed @ _NOISE_SHARES
            noise = (observed - values[..., None]) ** 2 @ _NOISE_SHARES
            values = self._bounded(values, values[:, ::-1])
            centre = values @ _LATENT_SHARES
            epistemic = (values - centre[:, None]) ** 2
            found[:, at] = centre, epistemic @ _LATENT_SHARES, noise @ _LATENT_SHARES
        return found

    def interval(
        self, mean: np.ndarray, deviation: np.ndarray, confidence_level: float
    ) -> np.ndarray:
        """Turn `latent` into the bounds (N, 2) for new observations."""
        bounds = self.errors.interval(confidence_level)
        z = mean[:, None] + np.hypot(deviation, self._noise)[:, None] * bounds
        return np.sort(self.settings.warp.inverse(z), axis=1)

    def log_density(
        self, y: np.ndarray, mean: np.ndarray, deviation: np.ndarray
    ) -> np.ndarray:
        """Turn `latent` into the log density of the observations ``y``."""
        warp, spread = self.settings.warp, np.hypot(deviation, self._noise)
        logs = self.errors.log_density((warp(y) - mean) / spread)
        return logs - np.log(spread) + warp.log_slope(y)

    def summary(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Turn `latent` into (N, 4) means, deviations, and bounds of 95% intervals."""
        centre, epistemic, noise = self.moments(mean, deviation)
        return np.c_[
            centre, np.sqrt(epistemic + noise), self.interval(mean, deviation, 0.95)
        ]
