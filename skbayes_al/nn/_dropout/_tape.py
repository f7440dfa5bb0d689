"""Splitting a forward pass into the part that all draws share and the rest.

The module runs once on real rows. Whatever does not depend on a dropout's output is
simply computed, Python control flow and all. Whatever does is written on a tape of
torch calls without side effects, to be replayed for each draw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import ref

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional as F

from .._keywords import Inputs
from .._running import find_all, run_module
from ._calls import DropoutCall, DropoutMode
from ._masks import Drop, Masks

# Calls that read a tensor's metadata but not its values.
_FORM_ONLY = {
    "__get__",
    "__len__",
    "dim",
    "is_complex",
    "is_contiguous",
    "is_floating_point",
    "ndimension",
    "nelement",
    "numel",
    "size",
}
#: Each with the number of axes in a batch of its inputs.
CONVOLUTIONS = {
    getattr(torch, f"{name}{n}d"): n + 2
    for name in ("conv", "conv_transpose")
    for n in (1, 2, 3)
}
_AUGMENTED = {
    f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "pow", "and", "or")
}


class CannotSplit(RuntimeError):
    """The module needs whole passes; the message says why."""


@dataclass(frozen=True, eq=False)
class Noisy:
    """The tape's placeholder for a tensor that differs from draw to draw."""

    shape: tuple[int, ...]


@dataclass
class TapeEntry:
    """One call. Tensors among its arguments are the same for all draws."""

    op: Any  # a torch function, a Drop, or several steps fused into one object
    args: tuple
    kwargs: dict
    outputs: list[Noisy]

    def __post_init__(self) -> None:
        self.inputs: list[Noisy] = find_all(Noisy, (self.args, self.kwargs))


def _conv2d(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if input.ndim == 4 and input.device.type != "mps":
        input = input.to(memory_format=torch.channels_last)
    return torch.conv2d(input, *args, **kwargs)


def _view(view: Callable, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    try:
        return view(x, *args, **kwargs)
    except RuntimeError:  # the module's author did not expect channels last
        return view(x.contiguous(), *args, **kwargs)


def _on_copy(func: Callable, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    target = target.clone()
    func(target, *args, **kwargs)
    return target


VIEW = partial(_view, Tensor.view)
_REPLACEMENTS: dict[Callable, Callable] = {
    Tensor.view: VIEW,
    Tensor.view_as: partial(_view, Tensor.view_as),
}


def _memory(x: Tensor) -> StorageWeakRef | None:
    return StorageWeakRef(x.untyped_storage()) if x.layout == torch.strided else None


class _Recorder(DropoutMode):
    def __init__(self, module: nn.Module, masks: Masks) -> None:
        super().__init__(module)
        self.steps: list[TapeEntry] = []
        self.obstacle: str | None = None
        self._masks = masks
        # Weak, or all of a deep net's activations would be held at once. The version
        # counts writes, through any view.
        self._noisy: dict[int, tuple[ref[Tensor], int, Noisy]] = {}
        self._noisy_memory: set[StorageWeakRef | None] = set()
        self._shared: list[tuple[Tensor, int]] = []

    def drop(self, call: DropoutCall, x: Tensor) -> Tensor:
        drop = self._masks.describe(call, x)
        if drop is None:
            return x
        # Only shapes matter from here on, so this pass leaves the values alone.
        result = x if call.inplace else x.clone()
        source = self.on_tape(x, overwritten=call.inplace)
        self.steps.append(TapeEntry(drop, (source,), {}, [self._track(result)]))
        return result

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        name = getattr(func, "__name__", "")
        func = _REPLACEMENTS.get(func, func)
        tensors = find_all(Tensor, (args, kwargs)) if self._noisy else []
        if not any(map(self._is_noisy, tensors)):
            return (_conv2d if func is torch.conv2d else func)(*args, **kwargs)

        op, op_kwargs = func, kwargs
        writes = name in _AUGMENTED or name == "__setitem__"
        writes |= name.endswith("_") and not name.endswith("__")
        if writes:
            op = partial(_on_copy, func)
        elif kwargs.get("inplace"):
            op_kwargs, writes = {**kwargs, "inplace": False}, True
        first = [self.on_tape(arg, overwritten=writes) for arg in args[:1]]
        rest, op_kwargs = self.on_tape((args[1:], op_kwargs))

        if func is F.linear and not kwargs:  # one input unit gives the same shape
            args = (args[0][..., :1], args[1][..., :1], *args[2:])
        result = func(*args, **kwargs)
        outputs = find_all(Tensor, args[0] if writes else result)
        if kwargs.get("out") is not None:
            self.obstacle = f"{name} is called with out= after a dropout"
        elif outputs:
            noisy = [self._track(output) for output in outputs]
            self.steps.append(TapeEntry(op, (*first, *rest), op_kwargs, noisy))
        elif name not in _FORM_ONLY:
            self.obstacle = f"{name} reads a value that depends on a dropout"
        return result

    def on_tape(self, nested: Any, overwritten: bool = False) -> Any:
        """Replace the noisy tensors in ``nested`` by their placeholders."""

        def convert(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            if not self._is_noisy(x):
                x = x.clone() if overwritten else x
                self._shared.append((x, self._version(x)))
                return x
            version, noisy = self._tracked(x) or (None, x)
            if version != self._version(x):
                self.obstacle = "a tensor is changed in place through another view"
            return noisy

        return map_aggregate(nested, convert)

    def check(self) -> None:
        if any(self._version(x) != version for x, version in self._shared):
            self.obstacle = "a tensor that all draws share is later changed in place"
        if self.obstacle:
            raise CannotSplit(self.obstacle)

    def _version(self, x: Tensor) -> int:
        if not x.is_inference():
            return x._version
        # Such a tensor counts no writes, but can be written to only in that mode.
        if torch.is_inference_mode_enabled():
            raise CannotSplit("it turns on torch.inference_mode")
        return 0

    def _is_noisy(self, x: Tensor) -> bool:
        return bool(self._tracked(x)) or _memory(x) in self._noisy_memory

    def _tracked(self, x: Tensor) -> tuple[int, Noisy] | None:
        entry = self._noisy.get(id(x))
        return entry[1:] if entry and entry[0]() is x else None  # ids are reused

    def _track(self, x: Tensor) -> Noisy:
        noisy = Noisy(tuple(x.shape))
        self._noisy[id(x)] = (ref(x), self._version(x), noisy)
        self._noisy_memory |= {_memory(x)} - {None}
        return noisy


def record(
    module: nn.Module, masks: Masks, x: Inputs
) -> tuple[list[TapeEntry], Noisy | Tensor]:
    """Run the module on ``x``. Return the steps that lead to its output, and that."""
    recorder = _Recorder(module, masks)
    # The caller may be in inference mode, where writes to tensors are not counted.
    with torch.inference_mode(False), torch.no_grad():
        output = recorder.on_tape(run_module(module, x.clone(), recorder))
        recorder.check()

    needed, steps = set(find_all(Noisy, output)), []
    for step in reversed(recorder.steps):
        if needed.intersection(step.outputs):
            needed.update(step.inputs)
            steps.append(step)
    return steps[::-1], output


def is_plain_drop(step: TapeEntry) -> bool:
    """Return whether a step only zeroes and rescales units, alike along axis 0."""
    return isinstance(step.op, Drop) and not step.op.alpha and step.op.shape[0] == 1
