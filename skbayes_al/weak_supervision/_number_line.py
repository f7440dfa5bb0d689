"""Bayesian linear regression of the true labels on the sources' weak labels.

Each source brings a few terms: its answer, the features' prediction of it, their
difference, a curve of each of the first two, and the answer times its confidence. A
term stays small until the marginal likelihood shows a use for it. The prior mean is the
sources' consensus, unless the labels contradict it.

Shapes: N rows, J sources, P columns, K imputations of missing answers, S draws.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ._number_sources import ScaledAnswers, Sources

_ORDERS = np.arange(1, 9)  # of a curve's cosines, which fall as a Brownian motion's
_WIDTHS = 1, 1, 1, len(_ORDERS), len(_ORDERS), 3  # of one source's terms
# Chosen on simulated sources over the tuning tables of
# benchmarks/shared/regression_tables.py, and on the even rows of sentiment in
# benchmarks/weak_labels/regression.py.
_SIZES = np.array([0.03, 0.1, 0.3, 1, 3, 10, 30])  # of a term, in noise deviations
_COST_OF_A_TERM = 2.5  # nats
_COST_OF_DISTRUST = 1.0
_USUAL = np.array([0.3, 0.1, 0.03, 0.3, 0.03, 0.1])  # a trusted source's least sizes
_NOISE, _NOISE_ROWS = 0.6, 2.0  # the prior's noise, in the consensus's deviations
_OUTLIER_ERRORS = 4.0  # typical errors, beyond which a label counts for less
_HUBER = 0.7  # mean errors, at which the loss turns from a square to a line
_CHUNK = 2048


@dataclass(frozen=True)
class Design:
    """The design matrix (N, P), averaged over the imputations of missing answers."""

    columns: np.ndarray
    filled: np.ndarray  # (N, J), the answers, with means for the missing ones
    gap_variance: np.ndarray  # (N,), of the prediction over the imputations


def design(
    sources: Sources, answers: ScaledAnswers, coefficients: np.ndarray | None = None
) -> Design:
    """Return the rows' columns: a constant, and then each source's terms."""
    given, expected, confidence = answers.given, answers.expected, answers.confidence
    columns = _columns(sources, given, expected, confidence)
    gaps, variance = np.flatnonzero(np.isnan(given).any(axis=1)), np.zeros(len(given))
    for start in range(0, len(gaps), _CHUNK):
        at = gaps[start : start + _CHUNK]
        imputations = sources.imputations(given[at], expected[at])
        each = np.stack(
            [
                _columns(sources, one, expected[at], confidence[at])
                for one in imputations
            ]
        )  # (K, N, P)
        columns[at] = each.mean(axis=0)
        if coefficients is not None:
            variance[at] = (each @ coefficients).var(axis=0)
    return Design(columns, columns[:, 1 :: sum(_WIDTHS)], variance)


def _columns(
    sources: Sources, given: np.ndarray, expected: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    parts = [np.ones(len(given))]
    for scale, z, g, c in zip(
        sources.scales, given.T, expected.T, confidence.T, strict=True
    ):
        curves = [np.cos(np.pi * np.outer(scale.rank(x), _ORDERS)) for x in (z, g)]
        parts += [z, g, z - g, *(curve / _ORDERS for curve in curves)]
        parts += [c, c * z, c * (z - g)]
    return np.column_stack(parts)


@dataclass(frozen=True)
class Line:
    """The posterior: coefficients (P,), a root of their covariance, and the noise."""

    coefficients: np.ndarray
    root: np.ndarray
    noise: float  # a variance

    def variance(self, columns: np.ndarray) -> np.ndarray:
        return ((columns @ self.root) ** 2).sum(axis=1)

    def deviations(self, columns: np.ndarray, n_draws: int, seed: int) -> np.ndarray:
        """Return (S, N) draws less their mean, in mirrored pairs."""
        shape = (n_draws + 1) // 2, len(self.root)
        normal = np.random.default_rng(seed).standard_normal(shape)
        pairs = np.stack([normal, -normal], axis=1).reshape(-1, len(self.root))
        return pairs[:n_draws] @ (columns @ self.root).T


@dataclass(frozen=True)
class Prior:
    """Coefficients' means, their deviations over the noise's, and the noise's."""

    mean: np.ndarray
    sizes: np.ndarray
    noise: float


def fit_line(
    sources: Sources,
    columns: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    units: np.ndarray,
) -> tuple[Line, np.ndarray, np.ndarray]:
    """Return the posterior, its held-out means and variances (2, N), and weights.

    Rows of one unit are held out together. An outlying label's weight is reduced.
    """
    kept = weight
    for _ in range(3):
        prior = _choose_prior(sources, columns, y, kept)
        line, held_out = condition(prior, columns, y, kept, units)
        if np.count_nonzero(weight) < 8:
            return line, held_out, kept
        residuals = abs(y - held_out[0])
        # A quantile above the median, as a source may be exactly right on most rows.
        limit = (
            _OUTLIER_ERRORS * np.quantile(residuals[weight > 0], 0.8)
            + 1e-3 * prior.noise
        )
        wanted = weight * (limit / np.maximum(residuals, limit)) ** 2
        if np.allclose(wanted, kept, rtol=0.2):
            break
        kept = wanted
    # Reweighting leads to the pseudo-Huber fit, between the mean and the median.
    noise = line.noise
    for _ in range(3):
        residuals = abs(y - columns @ line.coefficients)
        usual = np.average(residuals, weights=kept) + 1e-6 * prior.noise
        factors = 1 / np.hypot(residuals, _HUBER * usual)
        factors /= np.average(factors, weights=kept)
        line, held_out = condition(prior, columns, y, kept * factors, units)
    held_out[1] *= (ratio := noise / line.noise)  # those weights hide the noise
    return Line(line.coefficients, line.root * np.sqrt(ratio), noise), held_out, kept


def condition(
    prior: Prior,
    columns: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    units: np.ndarray,
) -> tuple[Line, np.ndarray]:
    """Return the posterior, and its mean and variance at each row without its unit."""
    X, rest = columns * prior.sizes, y - columns @ prior.mean
    precision = (X.T * weight) @ X + np.eye(X.shape[1])
    covariance = np.linalg.inv(precision)
    shift = covariance @ (X.T @ (weight * rest))
    residuals = rest - X @ shift
    squares = weight @ residuals**2 + shift @ shift + _NOISE_ROWS * prior.noise**2
    noise = squares / (weight.sum() + _NOISE_ROWS)

    reach, variance = X @ covariance, np.empty(len(y))
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units)[units[order]]
    for size in np.unique(sizes):
        at = order[sizes == size].reshape(-1, size)  # (units, size)
        if size <= X.shape[1]:
            fitted = reach[at] @ X[at].swapaxes(1, 2)
            undo = np.linalg.inv(np.eye(size) - fitted * weight[at][:, None])
            residuals[at] = (undo @ residuals[at][..., None])[..., 0]
            variance[at] = (undo @ fitted).diagonal(axis1=1, axis2=2)
            continue
        for rows in at:
            own = X[rows].T * weight[rows]
            without = np.linalg.inv(precision - own @ X[rows])
            residuals[rows] += X[rows] @ (without @ (own @ residuals[rows]))
            variance[rows] = ((X[rows] @ without) * X[rows]).sum(axis=1)

    root = prior.sizes[:, None] * np.linalg.cholesky(noise * covariance)
    line = Line(prior.mean + prior.sizes * shift, root, float(noise))
    return line, np.stack([y - residuals, noise * variance.clip(0)])


def _choose_prior(
    sources: Sources, columns: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> Prior:
    """Return the likelier of the best priors that do and don't trust the consensus."""
    answers = slice(1, None, sum(_WIDTHS))
    consensus = columns[:, answers] @ sources.shares
    level, slope, is_same = _label_scale(sources, consensus, y, weight)
    trusting = np.zeros(columns.shape[1])
    trusting[0], trusting[answers] = level, slope * sources.shares
    least = np.full(len(_WIDTHS) * len(sources.scales), _SIZES[0])
    trusted_least = np.tile(_USUAL, len(sources.scales))
    offset = 0.5 if is_same else 3.0
    cost, sizes = _search(
        trusting, offset, trusted_least, _NOISE * slope, columns, y, weight
    )
    best = Prior(trusting, sizes, _NOISE * slope)
    if np.count_nonzero(weight) < 3:
        return best
    flat = np.zeros(columns.shape[1])
    flat[0] = np.average(y, weights=weight)
    other, sizes = _search(flat, 3.0, least, _NOISE * slope, columns, y, weight)
    return Prior(flat, sizes, best.noise) if other + _COST_OF_DISTRUST < cost else best


def _label_scale(
    sources: Sources, consensus: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[float, float, bool]:
    """Return the labels' level and slope, and whether those are the sources' own."""
    if not (n_rows := np.count_nonzero(weight)):
        return sources.mean, sources.deviation, True
    centre, middle = (np.average(x, weights=weight) for x in (y, consensus))
    spread, own = (
        np.sqrt(np.average(x**2, weights=weight))
        for x in (y - centre, consensus - middle)
    )
    # The labelled rows may be alike in their answers, and differ by the source's error.
    slope = spread / max(own, _NOISE)
    predicted, slack = sources.mean + sources.deviation * middle, 1 + 4 / n_rows**2
    if not spread:  # only the labels' size hints at their scale
        slope = (
            sources.deviation * abs(centre / predicted) if centre and predicted else 0
        )
        slope = slope or sources.deviation
    is_near = abs(centre - predicted) < (0.8 + 0.8 / n_rows) * sources.deviation
    is_same = is_near and (
        not spread or abs(np.log(slope / sources.deviation)) < 0.9 * slack**2
    )
    if is_same:
        return sources.mean, sources.deviation, True
    return centre - slope * middle, slope, False


def _search(
    mean: np.ndarray,
    offset: float,
    least: np.ndarray,
    noise: float,
    columns: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the least cost, and the columns' sizes, by changing one term at a time."""
    rest = (y - columns @ mean) / noise
    gram, pull = (columns.T * weight) @ columns, columns.T @ (weight * rest)
    total, widths = weight @ rest**2, _WIDTHS * (len(least) // len(_WIDTHS))

    def expand(terms: np.ndarray) -> np.ndarray:
        return np.r_[offset, np.repeat(terms, widths)]

    def cost(terms: np.ndarray) -> float:
        """Return the negative log of the marginal likelihood times the terms' prior."""
        sizes = expand(terms)
        precision = gram * np.outer(sizes, sizes) + np.eye(len(sizes))
        factor = cho_factor(precision, check_finite=False)
        explained = (sizes * pull) @ cho_solve(factor, sizes * pull, check_finite=False)
        squares = max(total - explained, 0) + _NOISE_ROWS
        fit = (weight.sum() + _NOISE_ROWS) / 2 * np.log(squares)
        n_used = np.sum(terms > least)
        return fit + np.log(factor[0].diagonal()).sum() + _COST_OF_A_TERM * n_used

    terms, lowest = least, cost(least)
    for _ in range(4 * len(least)):
        moves = [
            np.where(np.arange(len(least)) == term, size, terms)
            for term, floor in enumerate(least)
            for size in [floor, *_SIZES[floor < _SIZES]]
        ]
        costs = [cost(move) for move in moves]
        if min(costs) > lowest - 0.05:
            break
        terms, lowest = moves[np.argmin(costs)], min(costs)
    return lowest, expand(terms)
