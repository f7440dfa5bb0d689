"""Box-Cox transforms that stabilise the variance of a numeric target."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import boxcox

_MARGIN = 0.5  # the origin's distance from the labels, over the mean's from that end
_NEAR = 4.0  # labels within this many errors of zero suggest a bound there
_ABOVE_MINUS_1 = np.nextafter(-1, 0)


@dataclass(frozen=True)
class Warp:
    """A Box-Cox transform that compresses the labels' longer tail, then standardises.

    With t = (sign * y - origin) / unit, it is a power of t from t = ``low`` to
    ``high``. Beyond those it is linear, so that no prediction explodes.
    """

    sign: float
    origin: float
    unit: float
    low: float
    high: float
    power: float = 1.0
    mean: float = 0.0
    deviation: float = 1.0
    #: If no target crosses zero, the label nearest to it, and on which side they are.
    edge: float = 0.0
    side: float = 0.0

    @classmethod
    def spanning(cls, y: np.ndarray, weight: np.ndarray) -> "Warp":
        """Return the linear warp that standardises these labels."""
        if y.min() == y.max():  # only its size hints at how far others may be
            unit = abs(y[0]) or 1.0
            return cls(1.0, y[0] - unit, unit, 1.0, 1.0)
        centred = (y - np.average(y, weights=weight)) / np.ptp(y)
        sign = -1.0 if weight @ centred**3 < -1e-9 else 1.0
        x = sign * y
        least, gap = x.min(), np.average(x - x.min(), weights=weight)
        # Of targets that come close to zero, the logarithm is the natural scale.
        origin = 0.0 if 0 < least < _MARGIN * gap else least - _MARGIN * gap
        unit = least + gap - origin
        low, high = (least - origin) / unit, (x.max() - origin) / unit
        return cls(sign, origin, unit, low, high).with_power(1.0, y, weight)

    def with_power(self, power: float, y: np.ndarray, weight: np.ndarray) -> "Warp":
        """Return a copy with a power from 0, the logarithm, to 1, which is linear."""
        warp = replace(self, power=power, mean=0.0, deviation=1.0)
        share, z = weight / weight.sum(), warp(y)
        mean = share @ z
        deviation = np.sqrt(share @ (z - mean) ** 2) if np.ptp(z) else 1.0
        return replace(warp, mean=mean, deviation=deviation)

    def bounded(self, y: np.ndarray, error: float) -> "Warp":
        """Keep `inverse` on the labels' side of zero, if they come close to it.

        Labels that stay many times their typical ``error`` away show no such bound.
        """
        side = 1.0 if y.min() >= 0 else -1.0 if y.max() <= 0 else 0.0
        nearest = np.sort(side * y)[:2]
        reaches_zero = nearest[-1] < _NEAR * error or (
            self.origin == 0 and self.power < 0.9
        )
        if side and reaches_zero and y.any():
            return replace(self, edge=float(nearest[0]), side=side)
        return self

    def __call__(self, y: np.ndarray) -> np.ndarray:
        t = (self.sign * y - self.origin) / self.unit
        core = np.clip(t, self.low, self.high)
        z = boxcox(core, self.power) + (t - core) * core ** (self.power - 1)
        return (z - self.mean) / self.deviation

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        """Return the logarithm of the size of the warp's derivative."""
        core = np.clip((self.sign * y - self.origin) / self.unit, self.low, self.high)
        return (self.power - 1) * np.log(core) - np.log(self.unit * self.deviation)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """Return the targets of warped values."""
        return self.within_bound(self.unbounded_inverse(z))

    def unbounded_inverse(self, z: np.ndarray) -> np.ndarray:
        """As `inverse`, but free to cross zero, which keeps a mean unbiased."""
        z = self.mean + self.deviation * z
        if self.power == 1:
            t = z + 1
        else:
            inner = np.clip(z, *boxcox([self.low, self.high], self.power))
            # Several times as fast as scipy's inv_boxcox.
            power = max(self.power, 1e-20)
            core = np.exp(np.log1p(np.maximum(power * inner, _ABOVE_MINUS_1)) / power)
            t = core + (z - inner) * np.where(
                z < inner, self.low ** (1 - self.power), self.high ** (1 - self.power)
            )
        return self.sign * (self.origin + self.unit * t)

    def within_bound(self, y: np.ndarray) -> np.ndarray:
        """Bring targets to the side of zero that `bounded` found, if any."""
        if not self.side:
            return y
        size = self.side * y
        # From the last label on, values approach zero and never reach it.
        tail = np.exp(np.minimum(size / self.edge - 1, 0)) if self.edge else 0
        return self.side * np.where(size < self.edge, self.edge * tail, size)
