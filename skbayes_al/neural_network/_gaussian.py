"""The regressor's likelihood: from a module's outputs to a mean and a variance."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..nn import Survey
from ..posteriors import MIN_GAIN, Likelihood, weighted

# Variances are in units of the targets' own.
_MIN_VARIANCE = 1e-8
_MAX_LOG_VARIANCE = 60.0  # float32 overflows near 88
_NOISE_STEP = 0.05  # each batch's share in the running mean of squared errors
# A chain's prior on the noise is flat in log variance, and fades outside this range.
_NOISE_FLOOR, _MAX_NOISE = 0.01, 4.0
_BURN_IN_ERROR = 25  # the least sum of squared errors that a burn-in assumes


class Gaussian(Likelihood):
    """Reads outputs as a mean, and maybe a log variance, of standardised targets.

    ``noise`` is a name or a known standard deviation. ``units`` are the standardised
    targets' zero and one in the module's outputs, which differ for an adopted module.
    Several targets have a value each of these, and independent noises.
    """

    # A learnt noise shrinks as a net overfits, so regression needs a prior that binds.
    # On few rows that prior's mode is a constant function, so N has a minimum.
    length_scale, min_rows = 5.0, 250
    kl_factor = 0.5
    is_quadratic = True
    constant = math.log(2 * math.pi) / 2
    n_targets = 1

    def __init__(self, survey: Survey, noise: Any, units: tuple[Any, Any]) -> None:
        super().__init__()
        named = isinstance(noise, str)
        self.predicts_noise = named and noise == "heteroscedastic"
        self.learns_noise = named and noise == "homoscedastic"
        self.n_targets = n_targets = np.size(units[0])
        self.constant = n_targets * math.log(2 * math.pi) / 2
        self.center: Any
        self.scale: Any
        if n_targets == 1:
            self.center, self.scale = map(float, units)
        else:
            self.register_buffer("center", torch.tensor(units[0]).float())
            self.register_buffer("scale", torch.tensor(units[1]).float())
        self.flat = survey.output.ndim == 1
        shape = tuple(survey.output.shape)
        n_outputs = n_targets * (2 if self.predicts_noise else 1)
        if shape != (3, n_outputs) and not (self.flat and n_outputs == 1):
            wanted = (
                "one output a row, or with noise='heteroscedastic' two columns: a mean "
                "and a log variance"
                if n_targets == 1
                else f"{n_targets} outputs a row, one for each target, followed with "
                "noise='heteroscedastic' by as many log variances"
            )
            raise ValueError(
                f"The module must give {wanted}. For 3 rows it gave {shape}."
            )
        if survey.ends_in_sigmoid and np.all((units[0] == 0) & (units[1] == 1)):
            raise ValueError(
                "The module ends in a sigmoid, which cannot reach the targets once "
                "they are standardised. Remove it."
            )
        variance = np.ones(np.shape(units[0])) * (1.0 if named else noise**2)
        self.register_buffer("noise_variance", torch.tensor(variance).float())

    def columns(self, output: Tensor, block: int) -> Tensor:
        """Return the module's own means, as block 0, or log variances, as block 1."""
        if self.n_targets > 1:
            return output.narrow(-1, block * self.n_targets, self.n_targets)
        return output if self.flat else output[..., block]

    def _parts(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean, and the log variance before ``noise_variance``."""
        output = output.to(torch.promote_types(output.dtype, torch.float32))
        mean = (self.columns(output, 0) - self.center) / self.scale
        if not self.predicts_noise:
            return mean, torch.zeros_like(mean)
        floor = math.log(_MIN_VARIANCE)
        log_scale = self.scale.log() if self.n_targets > 1 else math.log(self.scale)
        above = self.columns(output, 1) - 2 * log_scale - floor
        return mean, floor + F.softplus(above)

    def moments(self, output: Tensor) -> Tensor:
        mean, log_variance = self._parts(output)
        variance = log_variance.clamp_max(_MAX_LOG_VARIANCE).exp()
        return torch.stack([mean, variance * self.noise_variance], dim=-1)

    def row_losses(self, output: Tensor, y: Tensor) -> Tensor:
        mean, log_variance = self._parts(output)
        log_variance = log_variance + self.noise_variance.log()
        losses = ((y - mean).square() * (-log_variance).exp() + log_variance) / 2
        return losses.sum(-1) if self.n_targets > 1 else losses

    def fisher(self, output: Tensor, y: Tensor) -> Tensor:
        precision = 1 / (self.moments(output)[..., 1] * self.scale**2)
        precision = precision.reshape(len(y), -1)
        if self.predicts_noise:
            precision = torch.cat([precision, torch.full_like(precision, 0.5)], 1)
        return precision.diag_embed()

    def beats_constant(self, output: Tensor, y: Tensor, weight: Tensor) -> bool:
        mean, shares = self._parts(output)[0], (weight / weight.sum()).to(y)
        error, spread = shares @ (y - mean).square(), shares @ (y - shares @ y).square()
        return bool((error < (1 - MIN_GAIN) * spread).any() or (spread < 1e-10).all())

    def squared_errors(self, output: Tensor, y: Tensor) -> Tensor:
        mean, log_variance = self._parts(output)
        return (y - mean).square() * (-log_variance).exp()

    def set_noise(self, variance: Tensor | float) -> None:
        variance = torch.as_tensor(variance).to(self.noise_variance.dtype)
        self.noise_variance.copy_(variance).clamp_(min=_MIN_VARIANCE)

    def draw_noise(self, mean_square: float, n_rows: int, burning_in: bool) -> float:
        chi_square = float(torch.randn(n_rows).square().sum())
        variance = (n_rows * mean_square + 2 * _NOISE_FLOOR) / chi_square
        # A chain starts from a net that has overfitted, and would be slow to leave it
        # under that net's small noise.
        least = min(1, _BURN_IN_ERROR / n_rows) if burning_in else 0
        variance = min(max(variance, least), _MAX_NOISE)
        self.set_noise(variance)
        return variance

    def observe(self, output: Tensor, y: Tensor, weight: Tensor | None) -> None:
        # The best constant noise has a closed form. As a parameter it would take
        # thousands of steps to move by a few orders of magnitude.
        if self.learns_noise:
            best = weighted(self.squared_errors(output.detach(), y), weight).mean(0)
            self.set_noise(
                self.noise_variance + _NOISE_STEP * (best - self.noise_variance)
            )
