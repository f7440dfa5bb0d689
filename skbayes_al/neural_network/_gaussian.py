"""The regressor's likelihood: from a module's outputs to a mean and a variance."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..nn._survey import Survey
from ..posteriors._likelihood import Likelihood

# Variances are in units of the targets' own.
_MIN_VARIANCE = 1e-8
_MAX_LOG_VARIANCE = 60.0  # float32 overflows near 88
_NOISE_STEP = 0.05  # each batch's share in the running mean of squared errors


class Gaussian(Likelihood):
    """Reads outputs as a mean, and maybe a log variance, of standardised targets.

    ``noise`` is a name or a known standard deviation. ``units`` are the standardised
    targets' zero and one in the module's outputs, which differ for an adopted module.
    """

    is_regression = True

    def __init__(
        self, survey: Survey, noise: str | float, units: tuple[float, float]
    ) -> None:
        super().__init__()
        self.predicts_noise = noise == "heteroscedastic"
        self.learns_noise = noise == "homoscedastic"
        self.center, self.scale = units
        self.flat = survey.output.ndim == 1
        shape = tuple(survey.output.shape)
        if shape not in ([(3, 2)] if self.predicts_noise else [(3,), (3, 1)]):
            raise ValueError(
                "The module must give one output a row, or with "
                "noise='heteroscedastic' two columns: a mean and a log variance. For "
                f"3 rows it gave {shape}."
            )
        if survey.ends_in_sigmoid and units == (0, 1):
            raise ValueError(
                "The module ends in a sigmoid, which cannot reach the targets once "
                "they are standardised. Remove it."
            )
        variance = 1.0 if isinstance(noise, str) else noise**2
        self.register_buffer("noise_variance", torch.tensor(variance))

    def _parts(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean, and the log variance before ``noise_variance``."""
        output = output[..., None] if self.flat else output
        output = output.to(torch.promote_types(output.dtype, torch.float32))
        mean = (output[..., 0] - self.center) / self.scale
        if not self.predicts_noise:
            return mean, torch.zeros_like(mean)
        floor = math.log(_MIN_VARIANCE)
        above = output[..., 1] - 2 * math.log(self.scale) - floor
        return mean, floor + F.softplus(above)

    def moments(self, output: Tensor) -> Tensor:
        mean, log_variance = self._parts(output)
        variance = log_variance.clamp_max(_MAX_LOG_VARIANCE).exp()
        return torch.stack([mean, variance * self.noise_variance], dim=-1)

    def forward(self, output: Tensor, y: Tensor) -> Tensor:
        mean, log_variance = self._parts(output)
        log_variance = log_variance + self.noise_variance.log()
        losses = (y - mean).square() * (-log_variance).exp() + log_variance
        return (losses.mean() + math.log(2 * math.pi)) / 2

    def fisher(self, output: Tensor, y: Tensor) -> Tensor:
        precision = 1 / (self.moments(output)[:, 1] * self.scale**2)
        if not self.predicts_noise:
            return precision[:, None, None]
        return torch.stack([precision, torch.full_like(precision, 0.5)], 1).diag_embed()

    def squared_errors(self, output: Tensor, y: Tensor) -> Tensor:
        mean, log_variance = self._parts(output)
        return (y - mean).square() * (-log_variance).exp()

    def set_noise(self, variance: Tensor | float) -> None:
        self.noise_variance.fill_(variance).clamp_(min=_MIN_VARIANCE)

    def observe(self, output: Tensor, y: Tensor) -> None:
        # The best constant noise has a closed form. As a parameter it would take
        # thousands of steps to move by a few orders of magnitude.
        if self.learns_noise:
            best = self.squared_errors(output.detach(), y).mean()
            self.set_noise(
                self.noise_variance + _NOISE_STEP * (best - self.noise_variance)
            )
