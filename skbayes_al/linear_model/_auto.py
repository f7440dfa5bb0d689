"""What ``prior_scale="auto"`` chooses: a scale by cross-validation, and a spread."""

import numpy as np

from .._base import downweight_singletons, fractional_folds
from .._containers import to_dense
from ._lbfgs import maximize
from ._likelihood import log_likelihood
from ._problem import TrainingSet

_MAX_ROWS = 600
_N_FOLDS = 4
_MAX_STEPS = 40
# Where few labels leave the choice open, the logits' prior deviation is this times the
# root of the number of classes. Chosen on the tuning tables of
# benchmarks/shared/tables.py.
_USUAL = 1.5
_DOUBLINGS = range(-3, 17)  # far up, for columns much smaller than the largest
# With many classes, some wrong class wins by chance in many draws, so the mean
# prediction is underconfident at any prior scale. The remedies below were chosen on
# soybean and Banking77. Each sets in gradually, between two numbers of classes.
_NARROWING = (10, 20), (0, 0.3)  # of the posterior's deviations
# The logarithm of a cut in a large scale, as the variational mean outgrows the mode.
_SHRINKING = (10, 40), (0, np.log(3))


def choose_spread(y: np.ndarray, n_logits: int) -> float:
    """Return the factor on the posterior's deviations."""
    # An absent class gets its probability from the widest draws.
    present = len(np.unique(y)) / n_logits
    return float(1 - np.interp(n_logits, *_NARROWING) * present**2)


class Folds:
    """A sample of the rows, even among the classes, in its principal directions."""

    def __init__(
        self, rows: TrainingSet, n_logits: int, intercept_scale: float
    ) -> None:
        """Take distinct rows in a random order. A scale of 0 means no intercept."""
        by_class = np.argsort(rows.y, kind="stable")
        y = rows.y[by_class]
        ranks = np.arange(len(y)) - np.searchsorted(y, y)
        kept = np.sort(np.argsort(ranks, kind="stable")[:_MAX_ROWS])
        X, self.y, self.weight = rows.take(by_class[kept])
        self.n_logits = n_logits
        self.intercept_scale = intercept_scale
        self.X = _principal(X, centre=intercept_scale > 0)

        held, recurs, self.copies = fractional_folds(
            X, self.weight, rows.weight.mean(), _N_FOLDS
        )
        self.training = self.weight * (1 - held)  # (folds, N)
        counts = np.bincount(self.y, minlength=max(n_logits, 2))
        row_weight = downweight_singletons((counts[self.y] == 1) & ~recurs, counts)
        self.scoring = self.weight * held * row_weight / self.copies

    def _design(self, scale: float) -> np.ndarray:
        """Return the rows as seen by weights with a standard normal prior."""
        ones = np.full((len(self.y), 1), self.intercept_scale)
        return np.hstack([scale * self.X, ones])

    def choose_scale(self) -> float:
        """Return the scale whose posterior mode best predicts held-out rows."""
        length = np.sqrt(np.sum(self.X**2) / len(self.y))
        if not length > 0:
            return 1.0
        usual = _USUAL * np.sqrt(max(self.n_logits, 2) / self.copies) / length
        if not self.scoring.any():
            return float(usual)
        mode = np.zeros((_N_FOLDS, self.n_logits, self.X.shape[1] + 1))
        costs, least = [], np.inf
        for doublings in _DOUBLINGS:
            # A heavy-tailed prior: it decides only where the data are unclear.
            cost = 3 * np.log1p((doublings / 2.5) ** 2)
            if cost > least:
                break
            X = self._design(usual * 2.0**doublings)
            # Start from the last mode. The scale has doubled, so its logits grow 1.4x.
            mode[..., :-1] *= 0.7
            mode = self._find_modes(mode, X)
            cost -= np.vdot(log_likelihood(mode @ X.T, self.y)[0], self.scoring)
            costs.append(cost)
            if cost > 1.1 * (least := min(least, cost)) + 2:
                break
        best = usual * 2 ** (_DOUBLINGS[0] + _lowest_point(costs))
        cut = np.exp(np.interp(self.n_logits, *_SHRINKING))
        return float(max(best / cut, min(best, usual)))

    def _find_modes(self, start: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Find the modes (folds, K, D) of all the folds at once."""

        def log_posterior(mode: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = log_likelihood(mode @ X.T, self.y)
            total = np.vdot(value, self.training) - np.vdot(mode, mode) / 2
            return float(total), (slope * self.training[:, None]) @ X - mode

        # The columns are orthogonal, so a diagonal is a fair guess at the curvature.
        misfit = -np.expm1(log_likelihood(start @ X.T, self.y)[0]).mean()
        curvature = 1 + misfit / (self.n_logits + 1) * (self.weight @ X**2)
        tolerance = 0.02 * self.n_logits
        return maximize(
            log_posterior, start, lambda g: g / curvature, tolerance, _MAX_STEPS
        )[0]


def _lowest_point(costs: list[float]) -> float:
    """Interpolate by a parabola, so that a near tie does not double the scale."""
    at = int(np.argmin(costs))
    if not 0 < at < len(costs) - 1:
        return at
    before, least, after = costs[at - 1 : at + 2]
    shift = (before - after) / (2 * (before - 2 * least + after))
    return at + round(4 * shift) / 4  # the modes are too rough for finer steps


def _principal(X: np.ndarray, centre: bool) -> np.ndarray:
    """Return dense rows with the same inner products and orthogonal columns."""
    if X.shape[1] <= X.shape[0]:
        X = to_dense(X)
        left, values, _ = np.linalg.svd(X - centre * X.mean(0), full_matrices=False)
        return left * np.where(values > 1e-12 * np.abs(X).max(), values, 0)
    gram = to_dense(X @ X.T)
    floor = 1e-13 * gram.trace()
    if centre:
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    squares, left = np.linalg.eigh(gram)
    return left * np.sqrt(np.where(squares > floor, squares, 0))
