"""From the regression's latent functions to probabilities, calibrated on held-out rows.

A latent value f gives the logit ``slope * arcsinh(f / knee) + offset``. A latent is
roughly a probability less its base rate, so the bend is like a logarithm's. A draw adds
its deviation from the mean function, times ``spread``. A softmax over the classes
follows, or a sigmoid for each tag and for the second of two classes.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri

from ._regression import HeldOut

BLOCK = 2**16  # probabilities computed at once, so that they stay in the cache
# The calibration takes this many held-out logits, within these numbers of rows.
_LOGITS, _ROWS = 2**15, (400, 3000)
_N_QUANTILES = 16
# All that follows was chosen on the tuning tables of benchmarks/shared/tables.py and on
# rows held out of Banking77.
_PSEUDO_ROWS = 2.0  # shared among the classes, so that an absent one stays possible
_SPREAD = 0.8  # the share of the held-out errors' size that is epistemic
# The prior for the calibration: the logarithms of factors on the usual rise and knee,
# the power of the base rates, and the bonus of an absent class.
_MEANS = np.array([0.0, 0.0, 0.8, 0.0])
_DEVIATIONS = np.array([0.5, 0.7, 0.3, 1.5])
_RISE_AT = 0.3  # the latent value at which the rise of a logit is measured


@dataclass(frozen=True)
class Link:
    """The terms of the formula above, each of shape (K,)."""

    softmax: bool
    knee: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    spread: np.ndarray

    def logits(self, latent: np.ndarray) -> np.ndarray:
        """Return the logits of latent means (N, K)."""
        return self.slope * np.arcsinh(latent / self.knee) + self.offset

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Turn logits (..., K) into probabilities of the same shape."""
        if not self.softmax:
            return expit(logits)
        odds = logits - logits.max(axis=-1, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=-1, keepdims=True)
        return odds

    def drawn(
        self, logits: np.ndarray, values: np.ndarray, picks: np.ndarray
    ) -> np.ndarray:
        """Return the probabilities (N, S, K) of logits moved by picks of ``values``."""
        if not self.softmax:
            return expit(logits[:, None] + self.spread * values.take(picks, axis=1))
        odds = self._factors(values, picks)
        odds *= self.probabilities(logits)[:, None]
        odds *= 1 / (odds @ np.ones(odds.shape[2]))[..., None]
        return odds

    def summed(
        self, logits: np.ndarray, values: np.ndarray, picks: np.ndarray
    ) -> np.ndarray:
        """Return the sum of `drawn` over the draws, (N, K), in fewer passes."""
        if not self.softmax:
            return self.drawn(logits, values, picks).sum(axis=1)
        factors, odds = self._factors(values, picks), self.probabilities(logits)
        shares = 1 / (factors @ odds[..., None])  # (N, S, 1)
        return odds * (shares.swapaxes(1, 2) @ factors)[:, 0]

    def _factors(self, values: np.ndarray, picks: np.ndarray) -> np.ndarray:
        # The classes share a spread, so the S K exponentials are products of a few.
        return np.exp(np.clip(self.spread[0] * values, -300, 300)).take(picks, axis=1)

    def expected(self, logits: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Approximate the draws' mean (N, K), given each row's latent variance."""
        if not self.softmax:  # MacKay's probit approximation
            squares = variance[:, None] * self.spread**2
            return expit(logits / np.sqrt(1 + np.pi / 8 * squares))
        quantiles, takes = _latin_hypercube(len(self.slope))
        mean, step = self.probabilities(logits), BLOCK // _N_QUANTILES**2
        for start in range(0, len(mean), step):
            odds = mean[start : start + step]
            sizes = self.spread[0] * np.sqrt(variance[start : start + step, None])
            factors = np.exp(np.clip(sizes * quantiles, -300, 300))  # (N, Q)
            by_quantile = (odds @ takes).reshape(len(odds), -1, len(quantiles))
            sums = by_quantile @ factors[..., None]  # (N, S, 1)
            shares = (1 / (_N_QUANTILES * sums)) * factors[:, None]  # (N, S, Q)
            odds *= shares.reshape(len(odds), -1) @ takes.T
        return mean


@lru_cache(maxsize=1)
def _latin_hypercube(n_latent: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Q normal quantiles, and which of them each logit takes in Q draws.

    The second is 0/1 of shape (K, S Q), so that sums over draws are matrix products.
    """
    quantiles = ndtri((np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES)
    places = np.random.default_rng(0).random((n_latent, _N_QUANTILES)).argsort()
    takes = np.eye(_N_QUANTILES)[places].reshape(n_latent, -1)
    return quantiles / quantiles.std(), takes


def base_rates(totals: np.ndarray, n_rows: float, softmax: bool) -> np.ndarray:
    """Return the smoothed frequency of each class or tag, so that none is 0."""
    n_outcomes = totals.shape[-1] if softmax else 2
    each = _PSEUDO_ROWS / n_outcomes
    return (totals + each) / (n_rows + _PSEUDO_ROWS)


def fit_link(
    held_out: HeldOut,
    targets: np.ndarray,
    left_out: np.ndarray,
    n_effective: np.ndarray,
    totals: np.ndarray,
    n_rows: float,
    softmax: bool,
) -> Link:
    """Fit the link to the held-out predictions, by maximum a posteriori.

    Each row counts as ``n_effective`` rows; with few, the prior decides. The offsets
    are a power of the base rates, so with uninformative features the link gives those.
    ``left_out`` (N, K) is the part of the ``totals`` that each prediction lacked.
    """
    n_latent = len(totals)
    log_odds: np.ufunc = np.log if softmax else logit
    rates = base_rates(totals, n_rows, softmax)
    amplitude = _SPREAD * held_out.amplitude
    if softmax:
        amplitude[:] = np.sqrt(np.sum(amplitude**2) / (n_latent - 1))
        even = np.full(n_latent, 1 / n_latent)
        usual_rise, variances = 0.75 / np.sqrt(even), even * (1 - even)
    else:
        usual_rise = 2.1 + 0.4 * np.abs(logit(rates))
        variances = rates * (1 - rates)

    def link(theta: np.ndarray, base: np.ndarray, absent: np.ndarray) -> Link:
        log_rise, log_knee, power, bonus = _MEANS + _DEVIATIONS * theta
        knee = 2 * variances**0.75 * np.exp(log_knee)
        slope = usual_rise * np.exp(log_rise) / np.arcsinh(_RISE_AT / knee)
        spread = slope * np.arcsinh(amplitude / knee)
        return Link(softmax, knee, slope, power * base + bonus * absent, spread)

    used = np.flatnonzero(n_effective)[: np.clip(_LOGITS // n_latent, *_ROWS)]
    latent, variance = held_out.mean[used], held_out.variance[used]
    targets, weight = targets[used], n_effective[used]
    # Without its only row, a class is absent.
    absent = totals - left_out[used] <= 1e-12 * n_rows
    base = log_odds(base_rates(np.where(absent, 0, totals), n_rows, softmax))
    absent &= softmax

    def cost(theta: np.ndarray) -> float:
        trial = link(theta, base, absent)
        p = trial.expected(trial.logits(latent), variance).clip(1e-15, 1 - 1e-15)
        scores = targets * np.log(p) + (0 if softmax else (1 - targets) * np.log1p(-p))
        # The rise has a heavy lower tail, so that useless features are soon ignored.
        fall = min(theta[0], 0) ** 2
        return (theta @ theta - fall) / 2 + np.log1p(fall / 2) - (weight @ scores).sum()

    theta = np.zeros(4)
    if len(used):
        bounds = [(-12, 4), (-4, 4), (-_MEANS[2] / _DEVIATIONS[2], 4), (-4, 4)]
        options = {"eps": 1e-5, "ftol": 1e-5, "gtol": 0.05}
        theta = minimize(cost, theta, bounds=bounds, options=options).x
    return link(theta, log_odds(rates), softmax & (totals == 0))
