"""Choosing an optimiser from the estimator's settings, and judging its result."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._utils import check_choice, check_flag, check_integer, check_number
from ._ascent import MAX_ITER, fit_reparameterization
from ._gaussians import Covariance, Diagonal
from ._problem import Fit, Space, TrainingSet, curvature_at
from ._score import adagrad_steps, batches, follow, natural_steps

_MAX_NOISE = 1.0  # posterior standard deviations


@dataclass(frozen=True)
class Solver:
    """The settings of `BBVILogisticRegression` that say how to find the optimum."""

    gradient: str
    n_gradient_samples: int | None
    baseline: bool
    learning_rate: float
    batch_size: int | None
    max_iter: int | None
    tol: float | None

    def __post_init__(self) -> None:
        check_choice(self.gradient, "gradient", ["reparameterization", "score"])
        check_flag(self.baseline, "baseline")
        check_number(self.learning_rate, "learning_rate")
        for name, least in [
            ("n_gradient_samples", 2),
            ("batch_size", 1),
            ("max_iter", 1),
        ]:
            if getattr(self, name) is not None:
                check_integer(getattr(self, name), name, least)
        if self.tol is not None:
            check_number(self.tol, "tol")
        if self.gradient == "score":
            return
        if not self.baseline:
            raise ValueError(
                "baseline=False applies only to gradient='score'. Set that too, or "
                "leave baseline alone."
            )
        if self.learning_rate > 1:
            raise ValueError(
                "With reparameterised gradients, learning_rate is the largest share of "
                f"a natural-gradient step, so at most 1; got {self.learning_rate!r}."
            )
        if (self.n_gradient_samples or 0) % 2:
            raise ValueError(
                "Reparameterised gradients draw in mirrored pairs, so "
                f"n_gradient_samples must be even; got {self.n_gradient_samples}."
            )

    def optimize(
        self,
        rows: TrainingSet,
        space: Space,
        family: type[Covariance],
        mean: np.ndarray,
        std: np.ndarray,
        rng: np.random.Generator,
    ) -> Fit:
        """Run the chosen method from a mean and std given in units of the prior."""
        mean = space.project(mean)
        if self.gradient == "reparameterization":
            return fit_reparameterization(
                rows,
                family,
                mean,
                rng,
                n_draws=self.n_gradient_samples,
                batch_size=self.batch_size,
                rate=self.learning_rate,
                tol=self.tol,
                max_iter=self.max_iter or MAX_ITER,
            )
        optimum = fit_reparameterization(rows, family, mean, rng.spawn(1)[0])
        settings: dict[str, Any] = {
            "batches": batches(rows, self.batch_size, rng),
            "mean": mean,
            "n_draws": self.n_gradient_samples or 50,
            "baseline": self.baseline,
            "rate": self.learning_rate,
            "rng": rng,
        }
        if family is Diagonal:
            scales = space.scales[space.used]
            steps = adagrad_steps(std=space.project(std), scales=scales, **settings)
        else:
            start = family.from_curvature(curvature_at(mean, rows, family))
            steps = natural_steps(covariance=start, **settings)
        return follow(steps, optimum, self.tol, self.max_iter or 20_000)

    def warn_if_unreliable(self, found: Fit) -> None:
        """Warn the caller of ``fit`` unless the optimum was reached."""
        if found.converged and found.noise <= _MAX_NOISE:
            return
        n_steps = len(found.elbo_trace)
        if self.gradient == "score" or n_steps >= (self.max_iter or MAX_ITER):
            reason, setting = f"after {n_steps} steps", "max_iter"
        else:
            reason, setting = "as its gradients are too noisy", "n_gradient_samples"
        advice = f"Standardise the features, lower prior_scale or raise {setting}."
        if self.gradient == "score":
            advice += " The default gradient and tol are more reliable."
        warnings.warn(
            f"The fit has not converged {reason}, so the posterior may be wrong. "
            + advice,
            ConvergenceWarning,
            stacklevel=4,
        )
