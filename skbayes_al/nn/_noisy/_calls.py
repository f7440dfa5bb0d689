"""Dense and convolutional calls, seen alike."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

PRODUCTS = {F.linear, torch.conv1d, torch.conv2d, torch.conv3d}
_OPERANDS = ("input", "weight", "bias")


@dataclass(frozen=True)
class Product:
    """One call of a dense or convolutional function."""

    input: Tensor
    weight: Tensor
    bias: Tensor | None
    #: Repeats the call on another input, weight and bias.
    run: Callable[[Tensor, Tensor, Tensor | None], Tensor]

    def spread(self, values: Tensor, row_axis: int | None = None) -> Tensor:
        """Shape (N, features) or (features,) to multiply the input or the output."""
        shape = [1] * self.input.ndim
        shape[1 - self.weight.ndim] = values.shape[-1]
        if row_axis is not None:
            shape[row_axis] = len(values)
        return values.reshape(shape)


def as_product(func: Callable, args: tuple, kwargs: dict) -> Product | None:
    """Describe a torch call if it is dense or convolutional."""
    if func not in PRODUCTS:
        return None
    options = dict(zip(_OPERANDS, args, strict=False)) | kwargs
    x, weight, bias = (options.pop(name, None) for name in _OPERANDS)
    return Product(x, weight, bias, lambda *new: func(*new, *args[3:], **options))
