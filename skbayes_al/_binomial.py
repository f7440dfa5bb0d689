"""Binomial tests on every prefix of one sequence, with an exact overall level."""

from functools import lru_cache

import numpy as np
from scipy.stats import binom

# More prefixes than this add time and next to no power.
_MAX_PREFIXES = 300


@lru_cache(maxsize=32)
def passing_counts(n: int, rate: float, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the pass boundary: the most failures, and the fewest successes for each.

    This is a sequential test: each prefix of ``n`` trials gets a one-sided binomial
    test, all at one nominal level. That level is as high as possible, given that
    independent trials with the failure rate ``rate`` may pass any of the tests with a
    probability of at most ``level``. Both arrays increase.
    """
    sizes = np.linspace(1, n, min(n, _MAX_PREFIXES)).round().astype(int)

    def boundary(each: float) -> tuple[np.ndarray, np.ndarray]:
        allowed = binom.ppf(each, sizes, rate).astype(int) - 1
        failures, first = np.unique(allowed, return_index=True)
        return failures[failures >= 0], sizes[first][failures >= 0]

    low, high = 0.0, level
    if _chance_of_passing(*boundary(high), rate) <= level:
        low = high
    while high - low > 1e-3 * high:
        middle = (low + high) / 2
        if _chance_of_passing(*boundary(middle), rate) <= level:
            low = middle
        else:
            high = middle
    failures, trials = boundary(low)
    # A short sequence has few tests, which leave some of the level for the first.
    while len(trials) and n <= _MAX_PREFIXES:
        earlier = np.r_[trials[0] - 1, trials[1:]]
        if _chance_of_passing(failures, earlier, rate) > level:
            break
        trials = earlier
    return failures, trials - failures


def _chance_of_passing(failures: np.ndarray, trials: np.ndarray, rate: float) -> float:
    """Return the probability of at most ``failures[j]`` in ``trials[j]``, for any j."""
    chances, passed = np.ones(1), 0.0  # by failures so far, among those yet to pass
    for allowed, step in zip(failures, np.diff(trials, prepend=0), strict=True):
        added = binom.pmf(np.arange(step + 1), step, rate)
        chances = np.convolve(chances, added)[: failures[-1] + 1]
        passed += chances[: allowed + 1].sum()
        chances[: allowed + 1] = 0
    return passed
