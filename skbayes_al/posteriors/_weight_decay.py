"""The weight decay that a Gaussian prior amounts to under dropout."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from ..nn._survey import Survey
from ._base import Posterior, Training
from ._likelihood import Likelihood
from ._noise import optimize_with_honest_noise
from ._prior import LengthScale, dropout_prior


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

    _can_adopt = True
    length_scale: LengthScale

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        precisions, self._min_rows = dropout_prior(
            self.length_scale, module, likelihood.is_regression
        )
        self._precisions = {
            name: precision / (survey.keep_rates.get(name) or 1.0)
            for name, precision in precisions.items()
        }
        return module

    def _fit(self, training: Training) -> Self:
        optimize_with_honest_noise(self, training)
        return self

    def _penalty(self, module: nn.Module, n_rows: int) -> Tensor | float:
        n_rows = max(n_rows, self._min_rows)
        terms = [
            _HalfSquare.apply(weight, self._precisions[name] / n_rows)
            for name, weight in module.named_parameters()
            if name in self._precisions and weight.requires_grad
        ]
        return torch.stack(terms).sum() if terms else 0.0
