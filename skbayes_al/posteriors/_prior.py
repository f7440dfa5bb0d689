"""The Gaussian prior on the weights, as the ``length_scale`` setting describes it."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import TypeAlias

from torch import Tensor, nn

from .._validation import check_number

LengthScale: TypeAlias = float | Mapping[str, float] | str | None

# A learnt noise shrinks as a net overfits, so regression needs a prior that binds.
# On fewer rows than this, that prior's mode is a constant function, so it is eased.
_FEW_ROWS = 250


def fan_in(weight: Tensor) -> int:
    """Count the inputs of each unit of a dense or convolutional weight."""
    return weight[0].numel()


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
    return {name: scale for name, scale in scales.items() if scale > 0}


def dropout_prior(
    setting: LengthScale, module: nn.Module, is_regression: bool
) -> tuple[dict[str, float], int]:
    """Return l^2 by parameter name, and the least N to weigh it against."""
    auto = 5.0 if is_regression else 0.1
    scales = length_scales(setting, module, lambda weight: auto)
    min_rows = _FEW_ROWS if is_regression and setting == "auto" else 1
    return {name: scale**2 for name, scale in scales.items()}, min_rows
