"""The Gaussian prior that ``length_scale`` describes, and its weight decay."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList

from .._utils import check_number
from ..nn import Survey
from ._base import Posterior
from ._training import Likelihood, Training

LengthScale: TypeAlias = float | Mapping[str, float] | str | None


def fan_in(weight: Tensor) -> int:
    """Count the inputs of each unit of a dense or convolutional weight."""
    return weight[0].numel()


def free_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    """Return the parameters that may take any value, and so can have a prior.

    torch's non-square orthogonal weights keep signs, exactly 1 or -1, among theirs.
    """
    signed = {
        id(layer.original)
        for layer in module.modules()
        if isinstance(layer, ParametrizationList)
        for step in layer
        if "householder" in str(getattr(step, "orthogonal_map", ""))
    }
    return {name: w for name, w in module.named_parameters() if id(w) not in signed}


def length_scales(
    setting: LengthScale, module: nn.Module, auto: Callable[[Tensor], float]
) -> dict[str, float]:
    """Return l by parameter name, for those whose prior is N(0, 1 / l^2).

    ``auto`` gives a weight matrix's default. Unless a dict names them, biases and
    the gains of normalisation layers are left out.
    """
    parameters = dict(module.named_parameters())
    matrices = {name: w for name, w in parameters.items() if w.ndim > 1}
    if setting is None:
        return {}
    if isinstance(setting, Mapping):
        scales = {}
        for pattern, scale in setting.items():
            scale = check_number(scale, f"length_scale[{pattern!r}]", allow_zero=True)
            names = [name for name in parameters if fnmatchcase(name, pattern)]
            if not names:
                raise ValueError(
                    f"length_scale names {pattern!r}, which matches none of the "
                    f"module's parameters: {', '.join(parameters)}."
                )
            scales.update(dict.fromkeys(names, scale))
    elif setting == "auto":
        scales = {name: auto(weight) for name, weight in matrices.items()}
    else:
        scale = check_number(setting, "length_scale, if not 'auto',", allow_zero=True)
        scales = dict.fromkeys(matrices, scale)
    free = free_parameters(module)
    return {name: scale for name, scale in scales.items() if scale > 0 and name in free}


def dropout_prior(
    setting: LengthScale, module: nn.Module, likelihood: Likelihood
) -> tuple[dict[str, float], int]:
    """Return l^2 by parameter name, and the minimum N that divides the penalty."""
    scales = length_scales(setting, module, lambda weight: likelihood.length_scale)
    min_rows = likelihood.min_rows if setting == "auto" else 1
    return {name: scale**2 for name, scale in scales.items()}, min_rows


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

    can_continue = _can_adopt = True
    length_scale: LengthScale
    #: The module in training, with its weights that have a prior and their precisions.
    _decayed: tuple[nn.Module | None, list[tuple[Tensor, float]]] = (None, [])

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        precisions, self._min_rows = dropout_prior(
            self.length_scale, module, likelihood
        )
        self._precisions = {
            name: precision / (survey.keep_rates.get(name) or 1.0)
            for name, precision in precisions.items()
        }

    def train(self, training: Training) -> None:
        self._decayed = (None, [])  # the user may have changed a layer between fits
        super().train(training)

    def penalty(self, module: nn.Module, n_rows: float) -> Tensor | float:
        # Walking a frozen backbone's layers would take longer than its head's step.
        if self._decayed[0] is not module:
            named, known = module.named_parameters(), self._precisions
            self._decayed = module, [(w, known[k]) for k, w in named if k in known]
        n_rows = max(n_rows, self._min_rows)
        terms = [
            _HalfSquare.apply(weight, precision / n_rows)
            for weight, precision in self._decayed[1]
            if weight.requires_grad
        ]
        return torch.stack(terms).sum() if terms else 0.0
