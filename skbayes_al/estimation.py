"""Means with confidence intervals, from a random sample."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

__all__: list[str] = []

# The least that covers 93% for 30 log-normal values with a sigma of 1.5.
_TAIL_FACTOR = 1.3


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
