"""Running and copying a user's module without changing it."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.fx.node import map_aggregate
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from ._keywords import Inputs, Keywords
from ._precision import is_autocast

T = TypeVar("T")
#: Values for some of a module's parameters and buffers, by name.
State = dict[str, Tensor]

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)

# CUDA convolutions keep only ten bits of each input by default. A deep net's outputs
# then differ by several times that rounding.
_TOLERANCES = {"cpu": 1e-4, "cuda": 16 * 2**-10}

#: Given a module and a batch, returns a context that saves the pass some work.
Shortcut = Callable[[nn.Module, Inputs], AbstractContextManager]
_SHORTCUT: ContextVar[Shortcut | None] = ContextVar("shortcut", default=None)


@contextmanager
def shortcut(around: Shortcut | None) -> Iterator[None]:
    """Make `run_module` take this shortcut, or none, in this thread."""
    token = _SHORTCUT.set(around)
    try:
        yield
    finally:
        _SHORTCUT.reset(token)


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Use evaluation mode without gradients, then restore each layer's own mode."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training


def run_module(
    module: nn.Module,
    x: Inputs,
    mode: TorchFunctionMode | None = None,
    state: State | None = None,
) -> Tensor:
    """Run a module on a batch, which it may overwrite. Every pass goes through here.

    ``mode`` intercepts its torch calls, and ``state`` replaces its weights.
    """
    lone = _normalizing_one_row(module) if len(x) == 1 else nullcontext()
    args, kwargs = ((), {**x}) if isinstance(x, Keywords) else ((x,), {})
    around = _SHORTCUT.get() if state is None else None
    with around(module, x) if around else nullcontext(), lone, mode or nullcontext():
        if state is None:
            result = module(*args, **kwargs)
        else:
            result = functional_call(module, state, args, kwargs)
    output = _logits(result)
    if not isinstance(output, Tensor):
        raise TypeError(
            f"The module returned a {type(result).__name__}. It must return a "
            "tensor, a tuple that starts with one, or an object or dict with logits. "
            "From transformers, take a class with a head, such as "
            "AutoModelForSequenceClassification."
        )
    return output


def _logits(result: Any) -> Any:
    if isinstance(result, Tensor):
        return result
    if isinstance(result, Mapping):
        return result.get("logits")
    # As in skorch, a tuple's first entry holds the logits.
    first = result[0] if isinstance(result, tuple | list) and result else None
    return getattr(result, "logits", first)


@contextmanager
def _normalizing_one_row(module: nn.Module) -> Iterator[None]:
    """Let BatchNorm train on a single value a channel, by its running statistics."""

    def check(layer: nn.Module, args: tuple) -> None:
        if args[0].numel() == layer.num_features:
            if not layer.track_running_stats:
                raise ValueError(
                    "BatchNorm with track_running_stats=False cannot train on a "
                    "single row. Give at least two rows a batch."
                )
            layer.training = False

    layers = [m for m in module.modules() if isinstance(m, BATCH_NORMS) and m.training]
    hooks = [layer.register_forward_pre_hook(check) for layer in layers]
    try:
        yield
    finally:
        for layer, hook in zip(layers, hooks, strict=True):
            hook.remove()
            layer.training = True


def find_all(kind: type, nested: Any) -> list[Any]:
    """List the instances of ``kind`` in nested tuples, lists and dicts."""
    leaves: list[Any] = []
    map_aggregate(nested, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, kind)]


def agree(first: Tensor, second: Tensor) -> bool:
    """Return whether two outputs differ by no more than rounding explains."""
    if first.shape != second.shape:
        return False
    tolerance = _TOLERANCES.get(first.device.type, 5e-3)
    dtype = first.dtype
    if is_autocast(first.device):
        first, second, dtype = first.float(), second.float(), torch.bfloat16
    tolerance = max(tolerance, 8 * torch.finfo(dtype).eps)
    size = float(second.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, 0, tolerance * size + 1e-6, equal_nan=True)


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


def snapshot(module: nn.Module) -> State:
    """Copy what training can change: the trainable parameters and the buffers."""
    trained = {name: w for name, w in module.named_parameters() if w.requires_grad}
    tensors = trained | dict(module.named_buffers())
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}
