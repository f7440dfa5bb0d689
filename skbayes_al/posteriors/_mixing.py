"""How well a chain has mixed (Vehtari et al., 2021)."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

_PARTS = 4
MIN_DRAWS = 4 * _PARTS
_COMPONENTS = 10


def mixing(trace: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the split R-hat and the effective sample size of each column of (S, N).

    Both are of ranks, with the chain cut in four. Constant columns are left out.
    """
    length = len(trace) // _PARTS
    trace = trace[-length * _PARTS :]
    trace = trace[:, np.ptp(trace, axis=0) > 0]
    scores = ndtri((rankdata(trace, axis=0) - 3 / 8) / (len(trace) + 1 / 4))
    parts = scores.reshape(_PARTS, length, trace.shape[1])
    means = parts.mean(1, keepdims=True)
    power = abs(np.fft.rfft(parts - means, 2 * length, axis=1)) ** 2
    covariances = np.fft.irfft(power, axis=1)[:, :length].mean(0) / length  # by lag
    within = covariances[0] * length / (length - 1)
    total = covariances[0] + means[:, 0].var(0, ddof=1)

    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    # Sums of neighbouring lags are positive and falling; the rest is noise.
    pairs = correlations[: length - 1 : 2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0)).sum(0) - 1
    # Short parts can hide a random walk. No reversible chain mixes faster than an
    # autoregression with its first correlation, which the jumps measure well.
    jumps = np.mean(np.diff(scores, axis=0) ** 2, axis=0) / scores.var(0)
    time = np.maximum(time, 4 / jumps - 1)
    r_hat = np.sqrt(total / np.maximum(within, 1e-12))
    return r_hat, len(trace) / np.maximum(time, 1)


def typical_mixing(trace: np.ndarray) -> tuple[float, float]:
    """Return the medians of `mixing`: over columns, or main components if worse.

    A direction in which the chain hardly moves is lost in each column, beside those in
    which it moves freely. Among the principal components it counts as much as they do,
    and the slowest of those caps the sample size.
    """
    trace = trace.astype(np.float64)
    if not np.ptp(trace, axis=0).any():
        return np.inf, 1.0
    components, sizes, _ = np.linalg.svd(trace - trace.mean(0), full_matrices=False)
    rounding = 1e-6 * np.linalg.norm(trace)
    count = np.clip(np.sum(sizes > rounding), 1, _COMPONENTS)
    columns, main = mixing(trace), mixing(components[:, :count])
    r_hat = max(np.median(columns[0]), np.median(main[0]))
    return float(r_hat), float(min(np.median(columns[1]), main[1].min()))
