"""The weak-label regressor's stacking weights, and its heteroscedastic error model.

Shapes: N rows, F predictors of the error's size.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._base import HeldOutErrors

_STEPS = 20  # of the grid of shares
_NEGLIGIBLE = 0.02  # a share that is not worth its prediction's time
# Chosen on simulated sources over the tuning tables of
# benchmarks/shared/regression_tables.py.
_ALONE = 0.47  # the prior chance that the last prediction has no share, or all
_EFFECT = 0.4  # the prior deviation of one predictor's effect on the log variance
_DOF = 6.0  # of the Student's t that these effects are fitted by
# The held-out rows also chose terms, shares and kernels. So new rows' squared errors
# are larger: by this factor, and more if the labels are few beside this many choices.
_OPTIMISM, _CHOICES = 1.1, 4.0
_ROWS_TO_NARROW = 30  # held-out errors, at which a scale below 1 counts half


def mixing_shares(residuals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the shares of three predictions, given their residuals (3, N).

    The last one's is its posterior median, which is exactly 0 or 1 unless the labels
    call for a mix. The rest is split by the posterior mean. The errors are modelled as
    Laplace, so that a few large ones don't decide.
    """
    steps = np.linspace(0, 1, _STEPS + 1)
    last, split = np.meshgrid(steps, steps, indexing="ij")
    grid = np.stack([(1 - last) * (1 - split), (1 - last) * split, last], axis=-1)
    sizes = abs(grid @ residuals) @ weight
    fit = -weight.sum() * np.log(sizes.clip(1e-9 * sizes.max() + 1e-300))
    prior = np.r_[_ALONE, np.full(_STEPS - 1, (1 - 2 * _ALONE) / (_STEPS - 1)), _ALONE]
    halfway = (steps + 0.1) * (1.1 - steps)  # a correction is seldom useless or exact
    posterior = softmax(np.log(np.outer(prior, halfway)) + fit)
    at = np.searchsorted(posterior.sum(axis=1).cumsum(), 0.5)
    shares = posterior[at] @ grid[at]
    shares[shares < _NEGLIGIBLE * shares.sum()] = 0
    return shares / shares.sum()


@dataclass(frozen=True)
class ErrorModel:
    """Corrects a predicted variance by a log-linear function of some predictors."""

    centre: np.ndarray  # (F,)
    effects: np.ndarray  # (F,)
    errors: HeldOutErrors

    @classmethod
    def of(
        cls,
        residuals: np.ndarray,
        variance: np.ndarray,
        predictors: np.ndarray,
        weight: np.ndarray,
    ) -> "ErrorModel":
        squares, total = residuals**2 / variance, weight.sum()
        centre = weight @ predictors / (total or 1)
        X = np.c_[np.ones(len(predictors)), predictors - centre]
        precision = np.r_[1.0, np.full(predictors.shape[1], _EFFECT**-2)]

        def cost(effects: np.ndarray) -> tuple[float, np.ndarray]:
            logs = (X @ effects).clip(-30, 30)
            ratio = squares * np.exp(-logs) / _DOF
            value = weight @ (logs + (_DOF + 1) * np.log1p(ratio))
            slope = X.T @ (weight * (1 - (_DOF + 1) * ratio / (1 + ratio)))
            return (value + precision @ effects**2) / 2, slope / 2 + precision * effects

        effects = minimize(cost, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B").x
        # Approximate leave-one-out effects, by removing each row's own influence.
        logs = X @ effects
        ratio = squares * np.exp(-logs) / _DOF
        pull = weight * ((_DOF + 1) * ratio / (1 + ratio) - 1) / 2
        information = (X.T * weight) @ X * _DOF / (2 * _DOF + 6)
        steps = np.linalg.solve(information + np.diag(precision), X.T * pull)[1:]
        loo_logs = (X[:, 1:] * (effects[1:] - steps.T)).sum(axis=1)
        loo_logs -= np.log1p(_CHOICES / (total + _CHOICES)) + np.log(_OPTIMISM)
        errors = HeldOutErrors.of(
            residuals / np.sqrt(variance * np.exp(loo_logs)), weight
        )
        if errors.scale < 1:
            scale = errors.scale ** (total / (total + _ROWS_TO_NARROW))
            errors = replace(
                errors, scale=scale, errors=errors.errors * errors.scale / scale
            )
        return cls(centre, effects[1:], errors)

    def factor(self, predictors: np.ndarray) -> np.ndarray:
        """Return what each row's variance is multiplied by."""
        return self.errors.scale**2 * np.exp((predictors - self.centre) @ self.effects)
