"""Dense and convolutional calls, and finding the layers that can take noise."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._dropout import NoiseOff
from .._keywords import Inputs
from .._running import find_all, frozen, run_module

PRODUCTS = {F.linear, torch.conv1d, torch.conv2d, torch.conv3d}
_OPERANDS = ("input", "weight", "bias")
_KINDS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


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


@dataclass(frozen=True)
class NoiseSite:
    """A trainable weight that acts only through dense or convolutional calls."""

    #: The layers that hold the weight: several if it is tied.
    names: list[str]
    owner: nn.Module
    weight: Tensor
    #: The owner's bias, if it is trainable and goes with this weight in every call.
    bias: Tensor | None
    n_inputs: int  # features, or channels
    #: The input's axis that has one entry a row, if there is one.
    row_axis: int | None
    #: Whether a row meets each weight just once in a pass.
    used_once: bool


@dataclass(frozen=True)
class _Use:
    shape: tuple[int, ...]
    bias: Tensor | None


class _Watcher(NoiseOff):
    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        # Tensors hash by identity.
        self.uses: dict[Tensor, list[_Use]] = defaultdict(list)
        self.weights_of_bias: dict[Tensor, set[Tensor]] = defaultdict(set)
        self.read_otherwise: set[Tensor] = set()

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        result = func(*args, **kwargs)
        if call := as_product(func, args, kwargs):
            self.uses[call.weight].append(_Use(tuple(call.input.shape), call.bias))
            if call.bias is not None:
                self.weights_of_bias[call.bias].add(call.weight)
            read = [call.input]
        else:
            read = _values_read(func, args, kwargs) if find_all(Tensor, result) else []
        self.read_otherwise.update(x for x in read if isinstance(x, nn.Parameter))
        return result


def _values_read(func: Callable, args: tuple, kwargs: dict) -> list[Tensor]:
    """List a call's tensors, except those used only for a shape, dtype or device."""
    name, tensors = getattr(func, "__name__", ""), find_all(Tensor, (args, kwargs))
    if name.startswith("new") or name.endswith("_like"):
        return tensors[1:]
    return tensors[:1] if name == "to" or name.endswith("_as") else tensors


def _watch(module: nn.Module, x: Inputs) -> _Watcher:
    with frozen(module):
        run_module(module, x.clone(), watcher := _Watcher(module))
    return watcher


def _row_axis(three: list[_Use], two: list[_Use]) -> int | None:
    if len(three) != len(two):  # the module loops over its rows
        return None
    axes = set()
    for first, second in zip(three, two, strict=True):
        sizes = list(zip(first.shape, second.shape, strict=False))
        axes.add(sizes.index((3, 2)) if (3, 2) in sizes else None)
    return axes.pop() if len(axes) == 1 else None


def find_layers(module: nn.Module, x: Inputs) -> list[NoiseSite]:
    """List the layers that can take noise, as seen on the three rows ``x``."""
    seen, fewer = _watch(module, x), _watch(module, x[:2])

    def own(layer: nn.Module, name: str) -> Tensor | None:
        tensor = dict(layer.named_parameters(recurse=False)).get(name)
        if tensor is None or tensor in seen.read_otherwise or not tensor.requires_grad:
            return None
        return tensor

    owners: dict[Tensor, dict[str, nn.Module]] = defaultdict(dict)
    for name, layer in module.named_modules():
        weight = own(layer, "weight") if isinstance(layer, _KINDS) else None
        if weight is not None and weight in seen.uses:
            owners[weight][name or type(layer).__name__] = layer

    layers = []
    for weight, holders in owners.items():
        owner, uses = next(iter(holders.values())), seen.uses[weight]
        bias = own(owner, "bias")
        if bias is not None and (
            seen.weights_of_bias[bias] != {weight}
            or any(use.bias is not bias for use in uses)
        ):
            bias = None
        row_axis = _row_axis(uses, fewer.uses[weight])
        n_inputs = uses[0].shape[1 - weight.ndim]
        once = row_axis == 0 and [use.shape for use in uses] == [(3, n_inputs)]
        layers.append(
            NoiseSite([*holders], owner, weight, bias, n_inputs, row_axis, once)
        )
    return layers
