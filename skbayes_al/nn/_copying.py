"""Copying modules, and whatever holds them, within a device or to another."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

T = TypeVar("T")


class _CopyTo(TorchFunctionMode):
    def __init__(self, device: str | None) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        # deepcopy calls the first of these on tensors, and the second on parameters.
        if func in (Tensor.__deepcopy__, Tensor.clone):
            x, device = args[0], self._device or args[0].device
            if is_lazy(x):  # torch cannot copy a lazy layer's buffers
                kind: Any = type(x)
                return kind(device=device, dtype=x.dtype)
            return x.detach().to(device, copy=True)
        return func(*args, **(kwargs or {}))


def deep_copy(thing: T, device: str | None = None) -> T:
    """Deep-copy anything. Given a device, put each tensor inside it there."""
    copies: dict[int, Any] = {}
    with _CopyTo(device):
        result = copy.deepcopy(thing, copies)
    for layer in copies.values():
        # cuDNN warns, and copies them at every call, unless its weights are one block.
        if isinstance(layer, nn.RNNBase):
            layer.flatten_parameters()
    return result
