"""Gaussian process regression on K targets that share a kernel.

Row i has the noise variance ``noise / weight[i]``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular

from ._kernel import Kernel, RationalQuadratic, kernel, squared_distances

MAX_CENTRES = 2000
MAX_SEARCHED = 600  # rows that choose the length scale and the noise
_CHUNK = 1000  # rows
_JITTER = RationalQuadratic.jitter  # also that of all inducing points
# The medians of the length scale and the noise, and the deviations of their logarithms:
# a prior chosen on the tuning tables of benchmarks/shared/tables.py.
_MEDIANS = np.array([2.2, 0.15])
_DEVIATIONS = np.array([0.35, 0.7])
_FALL = 0.6  # how fast the noise's median falls with the number of classes
_STEPS = np.log([1.6, 2.5])


class HeldOut(NamedTuple):
    """The posterior at each training row, had that row been left out."""

    mean: np.ndarray  # (N, K)
    variance: np.ndarray  # (N,), under the kernel as it is
    amplitude: np.ndarray  # (K,), the prior deviation that fits the errors' size


@dataclass(frozen=True)
class Deviations:
    """Functions from the prior, less what the data explain of them."""

    prior: Any
    update: np.ndarray  # (M, n)

    def __call__(self, rows: Any, similarities: np.ndarray) -> np.ndarray:
        """Return the values (n, N) at rows with these `Regression.similarities`."""
        return self.prior(rows) - self.update.T @ similarities.T

    def mixed(self, shares: np.ndarray) -> "Deviations":
        """Return linear combinations of a classifier's functions, by (m, n) shares."""
        return Deviations(self.prior.mixed(shares), self.update @ shares.T)


@dataclass(frozen=True)
class Regression:
    """The posterior, which reaches the data through the kernel at the centres.

    If the centres are all the rows it is exact, and ``factor`` is the Cholesky factor
    of their kernel matrix plus ``noise``. Otherwise the centres are inducing points:
    ``factor`` is that of their kernel matrix, and ``precision`` that of the inverse
    covariance of ``coefficients``.
    """

    centres: Any  # (M, D)
    kernel: Kernel
    coefficients: np.ndarray  # (M, K)
    factor: np.ndarray
    noise: np.ndarray | None = None
    precision: np.ndarray | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "length_scale" in state:  # as 0.1.0 stored its kernel
            state["kernel"] = RationalQuadratic(state.pop("length_scale"))
        vars(self).update(state)

    def similarities(self, rows: Any) -> np.ndarray:
        """Return the kernel (N, M) between the rows and the centres."""
        return self.kernel(rows, self.centres)

    def variance(self, rows: Any, similarities: np.ndarray) -> np.ndarray:
        """Return the posterior's variance at the rows, given their `similarities`."""
        explained = _explained(self.factor, similarities)
        rest = np.maximum(self.kernel.variance(rows) - explained, 0)
        if self.precision is None:
            return rest
        return rest + _explained(self.precision, similarities)

    def draw(self, n: int, rng: np.random.Generator) -> Deviations:
        """Draw n deviations from the mean, by Matheron's rule (Wilson et al. 2020)."""
        prior = self.kernel.draw(self.centres, n, rng)
        seen = prior(self.centres).T  # (M, n)
        normal = rng.standard_normal(seen.shape)
        if self.noise is not None:
            seen += np.sqrt(self.noise)[:, None] * normal
        update = _solve(self.factor, seen)
        if self.precision is not None:
            update += solve_triangular(self.precision, normal, lower=True, trans="T")
        return Deviations(prior, update)


def choose_settings(
    rows: Any, targets: np.ndarray, weight: np.ndarray, tempering: float, n_classes: int
) -> tuple[float, float]:
    """Return the length scale and noise of highest posterior density, on a grid.

    The marginal likelihood is raised to the power ``tempering``, from 0 to 1: with one
    label a class it would treat every difference as noise.
    """
    rows, targets, weight = (a[:MAX_SEARCHED] for a in (rows, targets, weight))
    squares = squared_distances(rows, rows)

    def cost(length_scale: float, noise: float) -> float:
        return tempering * misfit(squares, targets, length_scale, noise, weight)

    return search_settings(cost, n_classes)


def misfit(
    squares: np.ndarray,
    targets: np.ndarray,
    length_scale: float,
    noise: float,
    weight: np.ndarray,
) -> float:
    """Return the negative log marginal likelihood, given the squared distances."""
    factor = _factor(kernel(squares, length_scale), noise / weight + _JITTER)
    white = solve_triangular(factor, targets, lower=True, check_finite=False)
    # The amplitude is profiled out. One row's K targets are far from independent, so
    # they count as one observation.
    size = len(weight) * np.log(np.sum(white**2) + 1e-12) / 2
    return size + np.log(factor.diagonal()).sum()


def prior_medians(n_classes: int) -> np.ndarray:
    """Return the likeliest length scale and noise, before any data."""
    return _MEDIANS * [1, (2 / n_classes) ** _FALL]


def search_settings(
    misfit: Callable[[float, float], float], n_classes: int
) -> tuple[float, float]:
    """Return the length scale and noise of least misfit plus negative log prior."""
    medians = prior_medians(n_classes)

    @cache
    def cost(*steps: int) -> float:
        prior = np.sum((_STEPS * steps / _DEVIATIONS) ** 2) / 2
        return misfit(*medians * np.exp(_STEPS * steps)) + prior

    # Longer scales go with less noise, so the search also moves along that ridge.
    moves = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, -1), (-1, 1)])
    here = moves[0]
    while (move := min(moves, key=lambda move: cost(*(here + move)))).any():
        here = here + move
    length_scale, noise = medians * np.exp(_STEPS * here)
    return float(length_scale), float(noise)


def fit_regression(
    rows: Any,
    targets: np.ndarray,
    noise: np.ndarray,
    prior: Kernel,
    left_out: np.ndarray,
    centres: np.ndarray | None = None,
) -> tuple[Regression, HeldOut]:
    """Condition on the rows: exactly, or through those at the positions ``centres``.

    The held-out predictions each lack the share ``left_out`` of their own row. A row
    that is left out whole is no centre either.
    """
    noise = noise + prior.jitter
    if centres is None:
        fit, fitted, leverage, rest = _exact(rows, targets, noise, prior)
    else:
        fit = _inducing(rows, targets, noise, prior, rows[centres])
        # A centre that stayed without its row would be free to overfit the others.
        gone = np.full(len(noise), -1)
        gone[centres] = np.where(left_out[centres] == 1, np.arange(len(centres)), -1)
        fitted, explained, rest = _without_own_centres(fit, rows, gone)
        leverage = explained / noise
    own = left_out * leverage
    mean = (fitted - own[:, None] * targets) / (1 - own[:, None])
    variance = rest + leverage * noise / (1 - own)
    precision = 1 / (variance + noise / left_out)
    # The last term keeps some uncertainty about a target that has never varied.
    squares = precision @ (targets - mean) ** 2 + 1 / (len(noise) + 2)
    return fit, HeldOut(mean, variance, np.sqrt(squares / len(noise)))


# The fit, its means (N, K) at the rows, their leverages, and the variance there that
# the centres do not explain.
_Fitted = tuple[Regression, np.ndarray, np.ndarray, np.ndarray]


def _exact(rows: Any, targets: np.ndarray, noise: np.ndarray, prior: Kernel) -> _Fitted:
    factor = _factor(prior(rows, rows), noise)
    coefficients = _solve(factor, targets)
    inverse = lapack.dtrtri(factor, lower=True)[0]
    leverage = np.maximum(1 - noise * _column_squares(inverse), 0)
    fit = Regression(rows, prior, coefficients, factor, noise=noise)
    return fit, targets - noise[:, None] * coefficients, leverage, np.zeros(len(noise))


def _inducing(
    rows: Any, targets: np.ndarray, noise: np.ndarray, prior: Kernel, centres: Any
) -> Regression:
    """Fit the deterministic training conditional, in time linear in the rows."""
    matrix = prior(centres, centres)
    factor = _factor(matrix.copy(), _JITTER)
    pull = np.zeros((len(matrix), targets.shape[1]))
    for some in _chunks(len(noise)):
        root, values = np.sqrt(noise[some, None]), prior(rows[some], centres)
        values /= root
        # This adds to the one half that `_factor` reads.
        matrix = blas.dsyrk(1, values.T, 1, matrix.T, lower=True, overwrite_c=True).T
        pull += values.T @ (targets[some] / root)
    # With very many rows, rounding in the sum outgrows a fixed jitter.
    precision = _factor(matrix, _JITTER + 1e-15 * matrix.trace())
    coefficients = _solve(precision, pull)
    return Regression(centres, prior, coefficients, factor, precision=precision)


def _without_own_centres(
    fit: Regression, rows: Any, gone: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Predict each row as if the coefficient number ``gone`` were 0, unless that is -1.

    Return the means, their variances, and the variance that the other centres do not
    explain. A centre that is gone must be the row itself.
    """
    assert fit.precision is not None
    prior = _column_squares(lapack.dtrtri(fit.factor, lower=True)[0])
    root = lapack.dtrtri(fit.precision, lower=True)[0]  # of the posterior's covariance
    posterior = _column_squares(root)
    mean = np.empty((len(gone), fit.coefficients.shape[1]))
    variance, rest = np.empty(len(gone)), 1 / prior[gone] - _JITTER
    for some in _chunks(len(gone)):
        values, own = fit.similarities(rows[some]), gone[some]
        if len(whole := np.flatnonzero(own < 0)):
            total = fit.kernel.variance(rows[some][whole])
            rest[some][whole] = total - _explained(fit.factor, values[whole])
        mean[some] = values @ fit.coefficients
        white = _whitened(fit.precision, values)
        shared = np.einsum("ij,ji->j", white, root.T[own]) * (own >= 0)
        gain = shared / posterior[own]
        mean[some] -= gain[:, None] * fit.coefficients[own]
        variance[some] = _column_squares(white) - gain * shared
    return mean, variance, np.maximum(rest, 0)


def _chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, n_rows, _CHUNK))


def _whitened(factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    return solve_triangular(factor, values.T, lower=True, check_finite=False)


def _explained(factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return v' inv(L L') v for each row v of ``values``, where L is ``factor``."""
    return _column_squares(_whitened(factor, values))


def _factor(matrix: np.ndarray, diagonal: np.ndarray | float) -> np.ndarray:
    """Return the lower Cholesky factor of ``matrix``, overwritten, plus a diagonal."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return cho_solve((factor, True), right, check_finite=False)


def _inverse(factor: np.ndarray) -> np.ndarray:
    inverse = lapack.dpotri(factor, lower=True)[0]  # fills the lower half alone
    inverse += np.tril(inverse, -1).T
    return inverse


def _column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", matrix, matrix)
