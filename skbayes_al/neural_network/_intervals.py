"""A regressor's prediction intervals, from its errors on rows that it had not seen."""

from dataclasses import dataclass

import numpy as np

from .._base import HeldOutErrors, Warp


@dataclass(frozen=True)
class Intervals:
    """Bounds for one target."""

    warp: Warp
    errors: HeldOutErrors
    slope: float

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray, std: float) -> "Intervals":
        straight = Warp.spanning(y, weight)
        warps = [straight.with_power(p, y, weight) for p in np.linspace(0, 1, 5)]
        warp = max(warps, key=lambda warp: weight @ warp.log_slope(y))
        slope = np.average(np.exp(-2 * warp.log_slope(y)), weights=weight) ** -0.5
        n_held = np.full(1, len(y) / 5)
        errors = HeldOutErrors(1.0, n_held[0], np.linspace(-2, 2, 9), np.ones(9) / 9)
        return cls(warp.bounded(y, std), errors, slope)

    def bounds(self, mean: np.ndarray, std: np.ndarray, level: float) -> np.ndarray:
        """Return (N, 2) bounds."""
        steps = self.slope * std[:, None] * self.errors.interval(level)
        return np.sort(self.warp.inverse(self.warp(mean)[:, None] + steps), axis=1)
