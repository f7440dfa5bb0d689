"""The weight decay that a Gaussian prior amounts to under dropout."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from .._validation import check_number
from ..nn._survey import Survey
from ._base import Posterior

LengthScale: TypeAlias = float | Mapping[str, float] | None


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

    def prepare(self, module: nn.Module, survey: Survey) -> nn.Module:
        self._precisions = {
            name: scale**2 / (survey.keep_rates.get(name) or 1.0)
            for name, scale in self._length_scales(module).items()
            if scale > 0
        }
        return module

    def penalty(self, module: nn.Module, n_rows: int) -> Tensor | float:
        terms = [
            _HalfSquare.apply(weight, self._precisions[name] / n_rows)
            for name, weight in module.named_parameters()
            if name in self._precisions and weight.requires_grad
        ]
        return torch.stack(terms).sum() if terms else 0.0

    def _length_scales(self, module: nn.Module) -> dict[str, float]:
        parameters = dict(module.named_parameters())
        if self.length_scale is None:
            return {}
        if not isinstance(self.length_scale, Mapping):
            scale = check_number(self.length_scale, "length_scale", allow_zero=True)
            # Biases and the gains of normalisation layers keep a flat prior.
            return {name: scale for name, w in parameters.items() if w.ndim > 1}
        scales = {}
        for pattern, scale in self.length_scale.items():
            scale = check_number(scale, f"length_scale[{pattern!r}]", allow_zero=True)
            names = [name for name in parameters if fnmatchcase(name, pattern)]
            if not names:
                raise ValueError(
                    f"length_scale names {pattern!r}, which matches none of the "
                    f"module's parameters: {', '.join(parameters)}."
                )
            scales.update(dict.fromkeys(names, scale))
        return scales
