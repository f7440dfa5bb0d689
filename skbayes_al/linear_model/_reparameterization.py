"""Reparameterised gradients of the ELBO, and natural-gradient ascent with them.

Noise is drawn for each row's logits rather than for the weights, so its error
averages out over rows. It is then held fixed. That makes the ELBO an ordinary
function, with a line search and a real test of convergence.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import ndtr, ndtri

from ._gaussians import Covariance, Diagonal, PerClass
from ._lbfgs import maximize
from ._likelihood import log_likelihood
from ._problem import Fit, Rows, curvature_at, row_width

MAX_ITER = 200
_MAX_MEAN_STEPS = 50  # for each covariance
_MAX_PAIRS = 512
_MAX_NOISE_SIZE = 2**19

# Distances, in posterior standard deviations.
_ROUGH = 0.1  # tolerance of the stages that only prepare the last
_FINE = 0.01  # tolerance of the last
_NOISE = 0.02  # Monte Carlo error to aim for


class Sample(NamedTuple):
    """Chunks of rows, and noise for their logits that is used with both signs."""

    chunks: list[Rows]
    noise: list[np.ndarray]  # (S / 2, K, N) for each chunk
    mass: np.ndarray  # (S / 2,), the probability that a draw stands for


def draw_sample(
    rows: Rows,
    family: type[Covariance],
    n_logits: int,
    n_pairs: int,
    rng: np.random.Generator,
) -> Sample:
    """Cut the normal distribution into bands, and draw one value from each."""
    edges = np.linspace(0, 0.5, n_pairs + 1)
    if n_logits == 1:
        # Narrow bands in the tail, where most of the error arises. Several logits
        # pair their bands at random, so those must be equally likely.
        edges = ndtr(np.sqrt(3) * ndtri(edges))
    mass = np.diff(edges)
    width = max(row_width(family, rows, n_logits), n_pairs * n_logits)
    sample = Sample(list(rows.chunks(width)), [], mass)
    for chunk in sample.chunks:
        shape = (n_pairs, n_logits - family.joint, len(chunk.y))
        within = np.tile(rng.uniform(1e-12, 1, shape[1:]), (n_pairs, 1, 1))
        within[1::2] = 1 - within[1::2]  # the errors of neighbouring bands cancel
        noise = ndtri(edges[:-1, None, None] + mass[:, None, None] * within)
        if n_logits > 1:
            noise = rng.permuted(noise, axis=0) * rng.choice([-1.0, 1.0], shape)
        sample.noise.append(noise)
    return sample


class Objective:
    """An unbiased estimate of the ELBO at one covariance, as the mean varies."""

    def __init__(self, covariance: Covariance, sample: Sample) -> None:
        self._sample = sample
        self._factors = [covariance.logit_factor(rows.X) for rows in sample.chunks]
        self._offsets = [
            _joint_offsets(factor, noise) if covariance.joint else factor * noise
            for factor, noise in zip(self._factors, sample.noise, strict=True)
        ]
        self._kl_at_zero = covariance.kl()

    def __call__(self, mean: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the ELBO and its gradient (K, D)."""
        chunks, _, mass = self._sample
        elbo, gradient = -self._kl_at_zero - np.vdot(mean, mean) / 2, -mean
        for (X, y, weight), offsets in zip(chunks, self._offsets, strict=True):
            logits = mean @ X.T  # (K, N)
            slopes = np.zeros(logits.size)
            # A few draws at a time stay in the processor's cache.
            step = max(2**15 // logits.size, 1)
            for start in range(0, len(offsets), step):
                some = slice(start, start + step)
                for side in (np.add, np.subtract):
                    value, slope = log_likelihood(side(logits, offsets[some]), y)
                    elbo += mass[some] @ (value @ weight)
                    slopes += np.dot(mass[some], slope.reshape(len(slope), -1))
            gradient += (slopes.reshape(logits.shape) * weight) @ X
        return float(elbo), gradient

    def curvature(self, mean: np.ndarray, family: type[Covariance]) -> np.ndarray:
        """Return -2 times the expected log-likelihood's gradient in the covariance.

        A natural-gradient step of size one makes this, plus the prior's, the precision.
        """
        chunks, noises, mass = self._sample
        total: Any = 0
        parts = zip(chunks, noises, self._factors, self._offsets, strict=True)
        for (X, y, weight), noise, factor, offsets in parts:
            logits = mean @ X.T
            fall = log_likelihood(logits - offsets, y)[1]
            fall -= log_likelihood(logits + offsets, y)[1]  # (S / 2, K, N)
            fall *= mass[:, None, None] * weight
            if family.joint:
                of_logits = _joint_curvature(factor, noise, fall)
            else:
                of_logits = np.einsum("skn,skn->kn", fall, noise) / factor
            total += family.curvature(X, of_logits)
        return total


def _joint_offsets(factors: np.ndarray, noise: np.ndarray) -> np.ndarray:
    contrasts = helmert(factors.shape[1] + 1)  # (J, K)
    return np.ascontiguousarray((contrasts.T @ factors @ noise.T.copy()).T)


def _joint_curvature(
    factors: np.ndarray, noise: np.ndarray, fall: np.ndarray
) -> np.ndarray:
    """Differentiate through each row's Cholesky factor, giving (N, K, K)."""
    contrasts = helmert(fall.shape[1])
    in_factor = contrasts @ (fall.T.copy() @ noise.T.copy().mT)  # (N, J, J)
    lower = np.tril(factors.mT @ in_factor)
    back = np.linalg.inv(factors) @ contrasts
    return back.mT @ (lower + np.tril(lower, -1).mT) @ back


class _Point(NamedTuple):
    """A covariance, with the mean that is best for it."""

    curvature: np.ndarray  # the precision, less the prior's
    covariance: Covariance
    mean: np.ndarray
    elbo: float
    step: np.ndarray  # the natural gradient, as a change of precision
    slope: float  # of the ELBO along that step
    error: float  # distance left, in standard deviations an effective weight


def _settle(
    curvature: np.ndarray,
    mean: np.ndarray,
    sample: Sample,
    family: type[Covariance],
    tol: float,
) -> _Point:
    covariance = family.from_curvature(curvature)
    objective = Objective(covariance, sample)
    n_effective = max(covariance.n_effective(), 1)
    guess = _preconditioner(covariance, mean, sample.chunks)
    tolerance = n_effective * (tol / 3) ** 2
    mean, elbo, distance = maximize(objective, mean, guess, tolerance, _MAX_MEAN_STEPS)
    step = objective.curvature(mean, family)
    step -= curvature
    slope = covariance.squared_size(step) / 2
    error = np.sqrt((distance + slope / 2) / n_effective)
    return _Point(curvature, covariance, mean, elbo, step, slope, error)


def _preconditioner(
    guide: Covariance, mean: np.ndarray, chunks: list[Rows]
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the best guess at the inverse Hessian in the mean that is cheap."""
    if isinstance(guide, Diagonal) and not _is_large(mean):
        # A diagonal alone crawls along correlated columns.
        total = sum(curvature_at(mean, rows, PerClass) for rows in chunks)
        with suppress(np.linalg.LinAlgError):
            guide = PerClass.from_curvature(np.asarray(total))
    if len(mean) == 1 or guide.joint:
        return guide.times

    # The best softmax weights sum to zero over classes; stay among those.
    def centred(gradient: np.ndarray) -> np.ndarray:
        direction = guide.times(gradient - gradient.mean(axis=0))
        return direction - direction.mean(axis=0)

    return centred


def _ascend(
    point: _Point,
    sample: Sample,
    rate: float,
    tol: float,
    trace: list[float],
    max_iter: int,
) -> _Point:
    """Take natural-gradient steps, adding the ELBO after each to ``trace``."""
    family = type(point.covariance)
    # A whole step overshoots unless the posterior is nearly Gaussian.
    size = rate if point.error < _ROUGH else rate / 2
    while point.error > tol and len(trace) < max_iter and size > 1e-6 * rate:
        curvature = point.curvature + size * point.step
        accuracy = max(tol, min(point.error, 1) / 3)
        try:
            trial = _settle(curvature, point.mean, sample, family, accuracy)
            gain = trial.elbo - point.elbo
        except np.linalg.LinAlgError:  # the step left the positive definite matrices
            gain = -np.inf
        if gain > 0:
            point, promised = trial, size * point.slope
            # Next, try the top of the parabola through what this step found.
            change = promised / max(2 * (promised - gain), promised / 2)
            size = min(size * change, rate)
        else:
            size /= 2
        trace.append(point.elbo)
    return point


def _noise_error(point: _Point, other: Sample) -> float:
    """Measure how far other noise would move the mean, in `_Point.error`'s units."""
    gradient = Objective(point.covariance, other)(point.mean)[1]
    distance = np.vdot(gradient, point.covariance.times(gradient))
    return float(np.sqrt(max(distance, 0) / max(point.covariance.n_effective(), 1)))


def fit_reparameterization(
    rows: Rows,
    family: type[Covariance],
    mean: np.ndarray,
    rng: np.random.Generator,
    *,
    n_draws: int | None = None,
    batch_size: int | None = None,
    rate: float = 1.0,
    tol: float | None = None,
    max_iter: int = MAX_ITER,
) -> Fit:
    """Maximise the ELBO from ``mean``, in stages that take more rows and draws."""
    n_rows, n_logits = len(rows.y), len(mean)
    if n_draws is None:
        most = int(np.clip(_MAX_NOISE_SIZE // (n_rows * n_logits), 4, _MAX_PAIRS))
        n_pairs = int(np.clip(2**13 * n_logits // n_rows, 2, most))
    else:
        most = n_pairs = n_draws // 2
    trace: list[float] = []

    def stage(rows: Rows, limit: int) -> tuple[_Point, Sample]:
        sample = draw_sample(rows, family, n_logits, n_pairs, rng)
        point = _settle(curvature, mean, sample, family, _ROUGH)
        trace.append(point.elbo)
        return _ascend(point, sample, rate, max(tol or 0, _ROUGH), trace, limit), sample

    size = min(batch_size or n_rows, n_rows)
    mean, curvature = _start(mean, rows.take(slice(size)), family, n_pairs, rng)
    while size < n_rows:
        point, _ = stage(rows.take(slice(size)), min(len(trace) + 3, max_iter))
        if len(trace) == max_iter:
            return Fit(point.mean, point.covariance, trace, converged=False)
        larger = min(8 * size, n_rows)
        mean, curvature, size = point.mean, point.curvature * (larger / size), larger

    point, sample = stage(rows, max_iter)
    noise = _noise_error(point, draw_sample(rows, family, n_logits, n_pairs, rng))
    if noise > 2 * _NOISE and 2 * n_pairs <= most and len(trace) < max_iter:
        n_pairs = int(min(n_pairs * noise / _NOISE, most))
        mean, curvature = point.mean, point.curvature
        point, sample = stage(rows, max_iter)
        noise = _noise_error(point, draw_sample(rows, family, n_logits, n_pairs, rng))
    # Nothing is gained by solving far more exactly than the draws allow.
    tol = tol or float(np.clip(noise / 2, _FINE, _ROUGH))
    point = _ascend(point, sample, rate, tol, trace, max_iter)
    return Fit(point.mean, point.covariance, trace, point.error <= tol)


def _start(
    mean: np.ndarray,
    rows: Rows,
    family: type[Covariance],
    n_pairs: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a first mean and curvature, found by cheaper means than the fit's."""
    if family is not PerClass or not _is_large(mean):
        return _towards_mode(mean, rows, family)
    mean, curvature = _towards_mode(mean, rows, Diagonal)
    sample = draw_sample(rows, family, len(mean), n_pairs, rng)
    point = _settle(curvature, mean, sample, Diagonal, _ROUGH)
    point = _ascend(point, sample, 1, _ROUGH, [], 4)
    return point.mean, Objective(point.covariance, sample).curvature(point.mean, family)


def _is_large(mean: np.ndarray) -> bool:
    """Tell whether a covariance for each class costs more than the draws do."""
    return mean.size * mean.shape[1] > 2**18


def _towards_mode(
    mean: np.ndarray, rows: Rows, family: type[Covariance]
) -> tuple[np.ndarray, np.ndarray]:
    """Climb the posterior, and return the point reached and the curvature there."""
    covariance = family.from_curvature(curvature_at(mean, rows, family))
    chunks = list(rows.chunks(row_width(family, rows, len(mean))))

    def log_posterior(mean: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = -np.vdot(mean, mean) / 2, -mean
        for X, y, weight in chunks:
            value, slope = log_likelihood((mean @ X.T)[None], y)
            total += value[0] @ weight
            gradient += (slope[0] * weight) @ X
        return float(total), gradient

    guess = _preconditioner(covariance, mean, chunks)
    tolerance = max(covariance.n_effective(), 1) * _ROUGH**2
    mean = maximize(log_posterior, mean, guess, tolerance, _MAX_MEAN_STEPS)[0]
    return mean, curvature_at(mean, rows, family)
