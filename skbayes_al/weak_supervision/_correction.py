"""The sources' systematic errors: a Gaussian process on the labelled rows' residuals.

Rows are alike if their features and their answers are. So one corrected row corrects
its neighbours that were given the same answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._draws import CachesDraws
from ..gaussian_process import (
    MAX_CENTRES,
    RationalQuadratic,
    Regression,
    fit_regression_by_groups,
)

# Chosen on the tuning sets that benchmarks/weak_labels/classification.py names. The
# features' variances sum to 1.
_LENGTH_SCALE = 0.2
_ANSWER_SCALE = 0.25
_NOISE = 0.5
_N_FUNCTIONS = 256  # shared by all the draws


def kernel_inputs(features: Any, shares: np.ndarray) -> Any:
    """Return the rows in the kernel's space, given the shares (N, Q, C) of the vote."""
    answers = _ANSWER_SCALE * shares.reshape(len(shares), -1)
    if sp.issparse(features):
        return sp.csr_array(sp.hstack([features, answers]))
    return np.hstack([features, answers])


@dataclass
class Correction(CachesDraws):
    """The posterior over residuals."""

    regression: Regression

    def __call__(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the means (N, Q C), and the variances (N,), which are 1 at most."""
        similarities = self.regression.similarities(rows)
        variance = self.regression.variance(rows, similarities)
        return similarities @ self.regression.coefficients, variance

    def deviations(self, rows: Any, seed: int, n_draws: int) -> np.ndarray:
        """Return draws (S, N, Q C) less their mean."""
        width = self.regression.coefficients.shape[1]
        size = max(_N_FUNCTIONS, width)

        def draw() -> Callable[[Any, np.ndarray], np.ndarray]:
            return self.regression.draw(size, np.random.default_rng([seed, 0]))

        functions = self._cache.get(seed, 0, draw, 1)
        values = functions(rows, self.regression.similarities(rows))
        uniform = np.random.default_rng([seed, 1]).random((n_draws, 2, size))
        signs = np.sign(uniform[:, 1, :width, None] - 0.5)
        return (signs * values[uniform[:, 0].argsort()[:, :width]]).swapaxes(1, 2)


def fit_correction(
    rows: Any, residuals: np.ndarray, weight: np.ndarray, groups: np.ndarray
) -> tuple[Correction, np.ndarray, np.ndarray]:
    """Fit, and return also each row's mean and variance without its ``groups``."""
    centres = None
    if len(weight) > MAX_CENTRES:
        centres = np.random.default_rng(0).choice(len(weight), MAX_CENTRES, False)
    regression, held_out = fit_regression_by_groups(
        rows,
        residuals,
        weight,
        groups,
        RationalQuadratic(_LENGTH_SCALE),
        _NOISE,
        centres,
    )
    return Correction(regression), held_out.mean, held_out.variance
