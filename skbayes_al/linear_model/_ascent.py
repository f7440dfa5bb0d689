"""Natural-gradient ascent of the reparameterised ELBO.

The noise is held fixed. That makes the ELBO an ordinary function, with a line search
and a real test of convergence. But a fit can overfit its own noise, so it is validated
on fresh noise.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from ._gaussians import Covariance, Diagonal, PerClass
from ._lbfgs import maximize
from ._likelihood import log_likelihood
from ._problem import Fit, TrainingSet, curvature_at, row_width
from ._reparameterization import Objective, Sample, draw_sample

MAX_ITER = 200
_MAX_MEAN_STEPS = 50  # for each covariance
_MAX_PAIRS = 512

# Distances, in posterior standard deviations.
_ROUGH = 0.1  # tolerance of the stages that only prepare the last
_FINE = 0.01  # tolerance of the last
# Monte Carlo errors to aim for, and the most random numbers that each is worth.
_NOISE_BUDGETS = {0.02: 2**19, 0.2: 2**23}


class _Point:
    """A covariance, with the mean that `optimize_mean` found best for it.

    A point holds three arrays as large as a covariance, so it moves in place, and a
    fit never holds more than the five that the check on memory counts.
    """

    elbo: float
    step: np.ndarray  # the natural gradient, as a change of precision
    slope: float  # of the ELBO along that step
    error: float  # distance left, in standard deviations an effective weight

    def __init__(
        self, family: type[Covariance], mean: np.ndarray, curvature: np.ndarray
    ) -> None:
        self.family = family
        self.mean = mean
        self.curvature = curvature  # the precision, less the prior's

    @cached_property
    def covariance(self) -> Covariance:
        return self.family.from_curvature(self.curvature)

    def optimize_mean(self, sample: Sample, tol: float) -> None:
        """Find the best mean, and the natural gradient there."""
        objective = Objective(self.covariance, sample)
        n_effective = max(self.covariance.n_effective(), 1)
        guess = _preconditioner(self.covariance, self.mean, objective.curvature)
        self.mean, self.elbo, distance = maximize(
            objective, self.mean, guess, n_effective * (tol / 3) ** 2, _MAX_MEAN_STEPS
        )
        self.step = objective.curvature(self.mean, self.family)
        self.step -= self.curvature
        self.slope = self.covariance.squared_size(self.step) / 2
        self.error = np.sqrt((distance + self.slope / 2) / n_effective)

    def try_step(self, size: float, sample: Sample, tol: float) -> float:
        """Take a share of the step if that raises the ELBO, and return the gain."""
        vars(self).pop("covariance", None)  # made again if the step fails
        trial = _Point(self.family, self.mean, self.curvature + size * self.step)
        try:
            trial.optimize_mean(sample, tol)
        except np.linalg.LinAlgError:  # the step left the positive definite matrices
            return -np.inf
        if (gain := trial.elbo - self.elbo) > 0:
            vars(self).update(vars(trial))
        return gain


def _preconditioner(
    guide: Covariance,
    mean: np.ndarray,
    curvature: Callable[[np.ndarray, type[Covariance]], np.ndarray],
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the best guess at the inverse Hessian in the mean that is cheap."""
    if isinstance(guide, Diagonal) and not _is_large(mean):
        # A diagonal alone converges slowly on correlated columns.
        with suppress(np.linalg.LinAlgError):
            guide = PerClass.from_curvature(curvature(mean, PerClass))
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
) -> None:
    """Take natural-gradient steps, adding the ELBO after each to ``trace``."""
    # A whole step overshoots unless the posterior is nearly Gaussian.
    size = rate if point.error < _ROUGH else rate / 2
    gains: list[float] = []
    while point.error > tol and len(trace) < max_iter and size > 1e-6 * rate:
        # When a few draws hold all the curvature, only more draws can help.
        if len(gains) >= 5 and sum(gains[-5:]) < rate * point.slope / 20:
            break
        promised = size * point.slope
        gain = point.try_step(size, sample, max(tol, min(point.error, 1) / 3))
        if gain > 0:
            gains.append(gain)
            # Next, try the top of the parabola through what this step found.
            change = promised / max(2 * (promised - gain), promised / 2)
            size = min(size * change, rate)
        else:
            size /= 2
        trace.append(point.elbo)


def _validate(point: _Point, other: Sample) -> tuple[float, float]:
    """Return the ELBO under other noise, and how far that would move the mean."""
    elbo, gradient = Objective(point.covariance, other)(point.mean)
    distance = max(float(np.vdot(gradient, point.covariance.times(gradient))), 0)
    return elbo, (distance / max(point.covariance.n_effective(), 1)) ** 0.5


def _affordable(n_pairs: float, budget: int, n_logits: int) -> int:
    """Cap a number of pairs of draws, for ``n_logits`` logits over all rows."""
    return int(min(n_pairs, np.clip(budget // n_logits, 4, _MAX_PAIRS)))


def fit_reparameterization(
    rows: TrainingSet,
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
        wanted = max(2**13 * n_logits // n_rows, 2)
        n_pairs = _affordable(wanted, min(_NOISE_BUDGETS.values()), n_rows * n_logits)
    else:
        n_pairs = n_draws // 2
    trace: list[float] = []

    def stage(rows: TrainingSet, limit: int) -> Sample:
        sample = draw_sample(rows, family, n_logits, n_pairs, rng)
        point.optimize_mean(sample, _ROUGH)
        trace.append(point.elbo)
        _ascend(point, sample, rate, max(tol or 0, _ROUGH), trace, limit)
        return sample

    size = min(batch_size or n_rows, n_rows)
    point = _Point(family, *_start(mean, rows.take(slice(size)), family, n_pairs, rng))
    while size < n_rows:
        stage(rows.take(slice(size)), min(len(trace) + 3, max_iter))
        if len(trace) == max_iter:
            return Fit(point.mean, point.covariance, trace, converged=False)
        larger = min(8 * size, n_rows)
        point = _Point(family, point.mean, point.curvature * (larger / size))
        size = larger

    sample = stage(rows, max_iter)
    other = draw_sample(rows, family, n_logits, n_pairs, rng)
    elbo, noise = _validate(point, other)
    wanted = max(
        _affordable(n_pairs * noise / aim, budget, n_rows * n_logits)
        for aim, budget in _NOISE_BUDGETS.items()
    )
    if n_draws is None and wanted >= 2 * n_pairs and len(trace) < max_iter:
        n_pairs = wanted
        sample = stage(rows, max_iter)
        other = draw_sample(rows, family, n_logits, n_pairs, rng)
        elbo, noise = _validate(point, other)
    # Nothing is gained by solving far more exactly than the draws allow.
    tol = tol or float(np.clip(noise / 2, _FINE, _ROUGH))
    before = point.elbo
    _ascend(point, sample, rate, tol, trace, max_iter)
    if point.elbo > before:
        elbo, noise = _validate(point, other)
    trace[-1] = elbo
    return Fit(point.mean, point.covariance, trace, point.error <= tol, noise)


def _start(
    mean: np.ndarray,
    rows: TrainingSet,
    family: type[Covariance],
    n_pairs: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a first mean and curvature, found by cheaper means than the fit's."""
    if family is not PerClass or not _is_large(mean):
        return _towards_mode(mean, rows, family)
    point = _Point(Diagonal, *_towards_mode(mean, rows, Diagonal))
    sample = draw_sample(rows, family, len(mean), n_pairs, rng)
    point.optimize_mean(sample, _ROUGH)
    _ascend(point, sample, 1, _ROUGH, [], 4)
    return point.mean, Objective(point.covariance, sample).curvature(point.mean, family)


def _is_large(mean: np.ndarray) -> bool:
    """Return whether a covariance for each class costs more than the draws do."""
    return mean.size * mean.shape[1] > 2**18


def _towards_mode(
    mean: np.ndarray, rows: TrainingSet, family: type[Covariance]
) -> tuple[np.ndarray, np.ndarray]:
    """Step towards the posterior's mode; return the point and the curvature there."""
    covariance = family.from_curvature(curvature_at(mean, rows, family))
    chunks = list(rows.chunks(row_width(family, rows, len(mean))))

    def log_posterior(mean: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = -np.vdot(mean, mean) / 2, -mean
        for X, y, weight in chunks:
            value, slope = log_likelihood((mean @ X.T)[None], y)
            total += value[0] @ weight
            gradient += (slope[0] * weight) @ X
        return float(total), gradient

    guess = _preconditioner(covariance, mean, lambda m, f: curvature_at(m, rows, f))
    tolerance = max(covariance.n_effective(), 1) * _ROUGH**2
    mean = maximize(log_posterior, mean, guess, tolerance, _MAX_MEAN_STEPS)[0]
    return mean, curvature_at(mean, rows, family)
