"""The weight decay that a Gaussian prior amounts to under dropout."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from ..nn._survey import Survey
from ._base import Posterior, Training
from ._likelihood import Likelihood
from ._noise import optimize_with_honest_noise
from ._prior import LengthScale, length_scales

# A learnt noise shrinks as a net overfits, so regression needs a prior that binds.
# On fewer rows than this, that prior's mode is a constant function, so it is eased.
_FEW_ROWS = 250


class _HalfSquare(torch.autograd.Function):
    """decay |W|^2 / 2, in two passes over the weights where autograd takes six."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, decay: float) -> Tensor:
        ctx.save_for_backward(weight)
        ctx.decay = decay
        return weight.flatten().dot(weight.flatten()) * (decay / 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * (gradient * ctx.decay), None


class WeightDecayPosterior(Posterior):
    """Trains one set of weights, with the penalty l^2 |W|^2 / (2 N keep).

    Torch divides a layer's inputs by the keep rate, so a kept row of weights is
    W / keep. Its expected squared norm is |W|^2 / keep (Gal and Ghahramani, 2016).
    """

    can_adopt = True
    length_scale: LengthScale

    def prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        auto = 5.0 if likelihood.is_regression else 0.1
        eased = likelihood.is_regression and self.length_scale == "auto"
        self._min_rows = _FEW_ROWS if eased else 1
        scales = length_scales(self.length_scale, module, lambda weight: auto)
        self._precisions = {
            name: scale**2 / (survey.keep_rates.get(name) or 1.0)
            for name, scale in scales.items()
        }
        return module

    def fit(self, training: Training) -> Self:
        optimize_with_honest_noise(self, training)
        return self

    def penalty(self, module: nn.Module, n_rows: int) -> Tensor | float:
        n_rows = max(n_rows, self._min_rows)
        terms = [
            _HalfSquare.apply(weight, self._precisions[name] / n_rows)
            for name, weight in module.named_parameters()
            if name in self._precisions and weight.requires_grad
        ]
        return torch.stack(terms).sum() if terms else 0.0
