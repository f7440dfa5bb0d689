"""The regressor's kernel: a constant, a plane, a curve a column, and interactions.

The curves are what few labels can learn. Each is a sum of cosines of a column's rank,
so it can also follow a step between two close values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from .._containers import to_dense
from ._kernel import PriorFunctions, kernel

# The cosines' amplitudes fall as a Brownian motion's, and their variances sum to 1.
_ORDERS = np.arange(1, 11)
_AMPLITUDES = np.sqrt(2) / _ORDERS / np.linalg.norm(1 / _ORDERS)
# Beyond the labelled values a curve has a random slope, of the size that it has within.
_EXTRAPOLATION = 2 * np.linalg.norm(_AMPLITUDES[::2])
N_WAVES = len(_ORDERS) + 2
ROUND_OFF = 1e-12  # of a far row's variance; added to its noise, it keeps K positive


@dataclass(frozen=True)
class Points:
    """Rows (N, D) in the metric, and the features (N, F) of their columns' curves."""

    rows: Any
    waves: np.ndarray

    def __getitem__(self, some: Any) -> "Points":
        return Points(self.rows[some], self.waves[some])


@dataclass(frozen=True)
class Curves:
    """Some columns, with each one's distinct values, their ranks, and its deviation."""

    columns: np.ndarray
    ranks: list[tuple[np.ndarray, np.ndarray]]
    sizes: np.ndarray

    @classmethod
    def of(cls, rows: Any, columns: np.ndarray, sizes: np.ndarray) -> "Curves":
        """Rank the values that these columns take in the rows."""
        ranks = []
        for column in to_dense(rows[:, columns]).T:
            values, counts = np.unique(column, return_counts=True)
            ranks.append((values, (counts.cumsum() - counts / 2) / len(column)))
        return cls(columns, ranks, sizes)

    def __call__(self, rows: Any) -> np.ndarray:
        x = to_dense(rows[:, self.columns])
        ends = np.reshape([values[[0, -1]] for values, _ in self.ranks], (-1, 2))
        beyond = (x[:, :, None] - ends) * [-1, 1] / np.diff(ends)  # (N, columns, 2)
        for column, knots in zip(x.T, self.ranks, strict=True):
            column[:] = np.interp(column, *knots)
        waves = np.cos(np.pi * x[:, :, None] * _ORDERS) * _AMPLITUDES
        waves = np.dstack([waves, _EXTRAPOLATION * beyond.clip(0, 1)])
        return (waves * self.sizes[:, None]).reshape(len(x), -1)


@dataclass(frozen=True)
class SumKernel:
    """A `Kernel` between `Points`: 1 + plane + curves + rational quadratic."""

    length_scale: float
    amplitude: float  # the rational quadratic's variance
    slope: float  # the variance of the plane's slopes
    origin: np.ndarray  # about which the plane turns; sparse rows are not centred
    jitter: ClassVar[float] = 1e-6

    def __call__(self, A: Points, B: Points) -> np.ndarray:
        values = safe_sparse_dot(A.rows, B.rows.T, dense_output=True)
        squares = row_norms(A.rows, squared=True)[:, None] - 2 * values
        squares += row_norms(B.rows, squared=True)
        values -= (A.rows @ self.origin - self.origin @ self.origin)[:, None]
        values -= B.rows @ self.origin
        values *= self.slope
        values += self.amplitude * kernel(squares.clip(0), self.length_scale)
        values += A.waves @ B.waves.T + 1
        return values

    def variance(self, points: Points) -> np.ndarray:
        squares = row_norms(points.rows, squared=True) - 2 * (points.rows @ self.origin)
        plane = self.slope * (squares + self.origin @ self.origin)
        return 1 + plane + row_norms(points.waves, squared=True) + self.amplitude

    def draw(
        self, centres: Points, n: int, rng: np.random.Generator
    ) -> Callable[[Points], np.ndarray]:
        smooth = PriorFunctions(centres.rows, self.length_scale, n, rng)
        origin = smooth.narrowed(self.origin)
        slopes = np.sqrt(self.slope) * rng.standard_normal((len(origin), n))
        levels = rng.standard_normal(n) - origin @ slopes
        heights = rng.standard_normal((centres.waves.shape[1], n))

        def functions(points: Points) -> np.ndarray:
            plain = smooth.narrowed(points.rows) @ slopes + points.waves @ heights
            return (plain + levels).T + np.sqrt(self.amplitude) * smooth(points.rows)

        return functions
