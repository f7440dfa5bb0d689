"""The regressor's marginal likelihood times its prior, with the gradient.

Shapes: N rows, P factors on columns or on sets of tied columns.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.utils.extmath import safe_sparse_dot

from .._base import Warp
from .._containers import to_dense
from ._kernel import kernel
from ._labels import Labels
from ._regression import _factor, _inverse
from ._sum_kernel import N_WAVES, ROUND_OFF, SumKernel


class Hyperparameters(NamedTuple):
    """A length scale, five variances, the warp's power, and P factors."""

    length_scale: float
    amplitude: float
    slope: float
    curves: float
    noise: float
    shared: float
    power: float
    factors: np.ndarray


# Log-normal priors, and a normal one for the power. They were chosen on the tuning
# tables of benchmarks/shared/regression_tables.py, where the exact values matter
# little.
_MEDIANS = np.array([2.5, 0.5, 0.1, 0.3, 0.1, 0.05])
_DEVIATIONS = np.array([0.7, 1.2, 2.5, 1.5, 2.0, 1.5])
_POWER, _POWER_DEVIATION = 0.7, 0.3
_FACTOR_DEVIATION = 0.65
_MANY_COLUMNS = 64  # beyond which each one's factor is held closer to 1
_BOUND = 5.0  # deviations
_MAX_STEPS = 40
# On few rows, the optimum nearest the prior's mode may treat an interaction as noise.
_MAX_ROWS_FOR_RESTART, _SMOOTH_START = 60, [-0.5, 2, 0, -1, -2]
# That optimum also misses steep slopes, as on the difference of two columns that nearly
# agree.
_STEEP_STARTS = [[0, -2, slope, -2, -0.5, 0, 1] for slope in (2.5, 4.5)]


class Evidence:
    """The density of the hyperparameters, in units of their priors' deviations.

    The columns ``own`` have a factor each, and each set in ``tied`` has one for all.
    Those at the positions ``curved`` in ``own`` have the features ``waves``.
    """

    def __init__(
        self,
        labels: Labels,
        warp: Warp,
        rows: Any,
        own: np.ndarray,
        tied: list[np.ndarray],
        curved: np.ndarray,
        waves: np.ndarray,
        n_columns: int,
    ) -> None:
        self._labels, self._warp = labels, warp
        y, x, once = labels.y, to_dense(rows[:, own]), np.minimum(labels.weight, 1)
        # The likelihood would stretch the end where many labels tie, as zeros do, and
        # two distinct values say nothing about the shape between them.
        ties = labels.n_effective[warp.sign * y == min(warp.sign * y)].sum() - 1
        bends = ((y > y.min()) & (y < y.max())).any()
        self._least_power = (
            np.clip(2 * ties / labels.n_effective.sum(), 0, 1) if bends else 1
        )
        self._x = x - once @ x / once.sum()
        self._grams = [_centred_gram(rows[:, some], once) for some in tied]
        self._curved, self._waves = curved, waves
        groups = labels.groups
        self._together = None if groups is None else groups[:, None] == groups
        deviation = _FACTOR_DEVIATION / np.sqrt(max(n_columns / _MANY_COLUMNS, 1))
        self._units = np.r_[
            _DEVIATIONS,
            _POWER_DEVIATION,
            np.full(len(own), deviation),
            np.full(len(tied), _FACTOR_DEVIATION),
        ]

    def maximize(self) -> Hyperparameters:
        """Optimise from the prior's mode, and from other starts that may be better."""
        bounds = np.tile([-_BOUND, _BOUND], (len(self._units), 1))
        bounds[6] = (np.array([self._least_power, 1]) - _POWER) / _POWER_DEVIATION
        options = {"maxiter": _MAX_STEPS, "ftol": 1e-4}

        def point(first: Sequence[float]) -> np.ndarray:
            return np.pad(first, (0, len(bounds) - len(first))).clip(*bounds.T)

        def descend(start: np.ndarray) -> Any:
            return minimize(self.cost, start, jac=True, bounds=bounds, options=options)

        best = descend(point([0.0]))
        if len(self._labels) <= _MAX_ROWS_FOR_RESTART:
            best = min(best, descend(point(_SMOOTH_START)), key=attrgetter("fun"))
        for start in map(point, _STEEP_STARTS):
            if self.cost(start)[0] < best.fun:
                best = descend(start)
        return self.unpack(best.x)

    def unpack(self, point: np.ndarray) -> Hyperparameters:
        """Return the hyperparameters at a point."""
        steps = point * self._units
        power = np.clip(round(_POWER + steps[6], 12), 0, 1)
        return Hyperparameters._make(
            [*_MEDIANS * np.exp(steps[:6]), power, np.exp(steps[7:])]
        )

    def cost(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log density, less a constant, and its gradient."""
        h, labels, n_own = self.unpack(point), self._labels, self._x.shape[1]
        x = self._x * h.factors[:n_own]
        grams = [f**2 * g for f, g in zip(h.factors[n_own:], self._grams, strict=True)]
        waves = self._waves * np.repeat(h.factors[self._curved], N_WAVES)
        gram = sum(grams, x @ x.T)
        lengths = gram.diagonal()
        smooth = kernel((lengths[:, None] + lengths - 2 * gram).clip(0), h.length_scale)
        matrix = (
            h.amplitude * smooth + h.slope * gram + h.curves * (waves @ waves.T) + 1
        )
        if self._together is not None:
            matrix += h.shared * self._together
        least = SumKernel.jitter + ROUND_OFF * matrix.diagonal()
        factor = _factor(matrix, h.noise / labels.weight + least)
        inverse = _inverse(factor)
        z, log_jacobian = self._warped(h.power)
        alpha = inverse @ z
        extra = (labels.n_effective - 1).sum()  # the matrix counts each row once
        cost = z @ alpha / 2 + np.log(factor.diagonal()).sum() - log_jacobian
        cost += extra * np.log(h.noise) / 2

        # The cost's derivatives by the matrix, and by the Gram matrix within it.
        by_matrix = (inverse.T - np.outer(alpha, alpha)) / 2
        by_smooth = by_matrix * smooth
        by_gram = by_smooth * smooth * (2 * h.amplitude / h.length_scale**2)
        by_gram.flat[:: len(z) + 1] -= by_gram.sum(axis=1)
        by_length = -2 * np.vdot(by_gram, gram)
        by_gram += h.slope * by_matrix
        by_curves = h.curves * np.einsum("ij,ij->j", by_matrix @ waves, waves)
        by_factors = np.r_[
            np.einsum("ij,ij->j", by_gram @ x, x), [np.vdot(by_gram, g) for g in grams]
        ]
        by_factors[self._curved] += by_curves.reshape(-1, N_WAVES).sum(axis=1)
        next_z, next_log_jacobian = self._warped(h.power + 1e-6)
        gradient = np.r_[
            by_length,
            h.amplitude * by_smooth.sum(),
            h.slope * np.vdot(by_matrix, gram),
            by_curves.sum(),
            h.noise * by_matrix.diagonal() @ (1 / labels.weight) + extra / 2,
            0 if self._together is None else h.shared * by_matrix[self._together].sum(),
            (alpha @ (next_z - z) - (next_log_jacobian - log_jacobian)) / 1e-6,
            2 * by_factors,
        ]
        return cost + point @ point / 2, gradient * self._units + point

    def _warped(self, power: float) -> tuple[np.ndarray, float]:
        """Return the warped labels and the log Jacobian, free of their units."""
        labels = self._labels
        warp = self._warp.with_power(power, labels.y, labels.n_effective)
        logs = warp.log_slope(labels.y) - self._warp.log_slope(labels.y[:1])
        return warp(labels.y), labels.n_effective @ logs


def _centred_gram(rows: Any, weight: np.ndarray) -> np.ndarray:
    gram = safe_sparse_dot(rows, rows.T, dense_output=True)
    means = gram @ weight / weight.sum()
    return gram - means[:, None] - means + np.average(means, weights=weight)
