"""Inspecting a module's dropout and outputs by tracing it on a few rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parameter import is_lazy

from ._backbone import trial_training
from ._device import is_device_fault
from ._dropout import DropoutCall, DropoutMode, Sites, point_pass
from ._keywords import Inputs
from ._running import agree, find_all, frozen, run_module

_SIGMOIDS = {torch.sigmoid, Tensor.sigmoid, Tensor.sigmoid_, torch.special.expit}
_WEIGHTED = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear),
    *(nn.Embedding, nn.EmbeddingBag, nn.RNNBase),
)
# What leaves a probability a probability.
_KEEP_RANGE = {
    *("__getitem__", "contiguous", "flatten", "ravel", "reshape", "squeeze"),
    *("squeeze_", "unsqueeze", "unsqueeze_", "view", "permute", "transpose", "t"),
    *("clamp", "clamp_", "clamp_min", "clamp_max", "clip", "mean", "amax", "amin"),
    *("clone", "double", "float", "to", "type_as", "cat", "stack"),
}


@dataclass
class Survey:
    """What `survey` found."""

    input: Inputs
    output: Tensor
    ends_in_sigmoid: bool
    ends_in_log_sigmoid: bool
    training_output: Tensor
    trains_on_sigmoid: bool
    sites: Sites
    drops: bool  # whether any of those has a rate above 0
    unsampled: list[str]  # dropout that trains but cannot be switched on afterwards
    guarded: list[str]  # the part of that which is not on attention weights
    keep_rates: dict[str, float]  # by weight: the share of its inputs that is kept
    rows_independent: bool
    takes_one_row: bool
    values_per_row: int  # in the largest tensor of a pass


class _Watcher(DropoutMode):
    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.calls: dict[tuple[str, int], tuple[DropoutCall, torch.Size]] = {}
        self.attention_dropout: list[str] = []
        self.attending: set[str] = set()  # layers that take a softmax for each head
        self.keep_rates: dict[str, float] = {}
        self.largest = 0
        self._weights = {
            id(w): name for name, w in module.named_parameters() if w.ndim > 1
        }
        # Tensors hash by identity.
        self.sigmoids: set[Tensor] = set()
        self.log_sigmoids: set[Tensor] = set()
        self._kept: dict[Tensor, float] = {}

    def drop(self, call: DropoutCall, x: Tensor) -> Tensor:
        self.calls[call.key] = (call, x.shape)
        result = x if call.inplace else x.clone()
        if call.training and not call.recurrent:
            self._kept[result] = self._kept.get(x, 1.0) * (1 - call.rate)
        return result

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        result = func(*args, **kwargs)
        inputs, outputs = find_all(Tensor, (args, kwargs)), find_all(Tensor, result)
        if not inputs or not outputs:
            return result
        if func is F.scaled_dot_product_attention and (
            args[4] if len(args) > 4 else kwargs.get("dropout_p")
        ):
            self.attention_dropout.append(self.caller())
        if getattr(func, "__name__", "") == "softmax" and inputs[0].ndim == 4:
            self.attending.add(self.caller())
        self._follow_sigmoids(func, inputs, outputs)
        if inputs[0] in self._kept:
            keep = self._kept[inputs[0]]
            names = [self._weights[id(x)] for x in inputs if id(x) in self._weights]
            self.keep_rates.update(dict.fromkeys(names, keep))
            if len(inputs) == 1:  # pooling, reshaping or an activation
                self._kept.update(dict.fromkeys(outputs, keep))
        if not isinstance(inputs[0], nn.Parameter):
            self.largest = max(self.largest, *(y.numel() for y in outputs))
        return result

    def _follow_sigmoids(
        self, func: Callable, inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        name = getattr(func, "__name__", "")
        sources = inputs if name in ("cat", "stack") else inputs[:1]
        for marked in (self.sigmoids, self.log_sigmoids):
            if name in _KEEP_RANGE and marked.issuperset(sources):
                marked.update(outputs)
        if func in _SIGMOIDS:
            self.sigmoids.update(outputs)
        if func is F.logsigmoid or (name == "log" and inputs[0] in self.sigmoids):
            self.log_sigmoids.update(outputs)


def _watch(module: nn.Module, x: Inputs) -> tuple[_Watcher, Tensor]:
    watcher = _Watcher(module)
    return watcher, run_module(module, x.clone(), watcher)


def _takes_one_row(module: nn.Module, x: Inputs) -> bool:
    try:
        return _watch(module, x[:1])[1].shape[:1] == (1,)
    except (RuntimeError, IndexError, ValueError):
        return False


def _built_in_dropout(module: nn.Module) -> list[str]:
    return [
        name
        for name, layer in module.named_modules()
        if isinstance(layer, nn.MultiheadAttention) and layer.dropout and layer.training
    ]


def survey(module: nn.Module, x: Inputs) -> Survey:
    """Run the module on the three rows ``x``, and leave it as it was."""
    with frozen(module):
        if any(map(is_lazy, module.parameters())):
            run_module(module, x.clone())  # builds the layers, so they can be watched
        fewer, fewer_output = _watch(module, x[:2])
        plain, output = _watch(module, x)
        two, three = fewer.calls, plain.calls
        if not _differ_only_in_rows(two, three):
            # Copies of one row, as a module may trim padding to the longest of a batch.
            two, three = (_watch(module, x[[0] * n])[0].calls for n in (2, 3))
        takes_one_row = _takes_one_row(module, x)
    with trial_training(module):
        training, training_output = _watch(module, x)
        attention = _built_in_dropout(module) + training.attention_dropout

    sites: Sites = {}
    for key in plain.calls:
        if key in training.calls and not training.calls[key][0].training:
            sites[key] = None
            continue
        seen = key in two and key in three
        sites[key] = (
            len(sites),
            _row_axes(three[key][1], two[key][1]) if seen else (0,),
        )

    guarded: list[str] = []
    for key, (call, shape) in training.calls.items():
        stays = key in plain.calls and plain.calls[key][0].rate
        if call.training and call.rate and not stays:
            on_weights = len(shape) == 4 and key[0] in training.attending
            (attention if on_weights else guarded).append(key[0])

    def named(layers: list[str]) -> list[str]:
        return [name or type(module).__name__ for name in dict.fromkeys(layers)]

    return Survey(
        input=x,
        output=output,
        ends_in_sigmoid=output in plain.sigmoids,
        ends_in_log_sigmoid=output in plain.log_sigmoids,
        training_output=training_output,
        trains_on_sigmoid=training_output in training.sigmoids,
        sites=sites,
        drops=any(sites[key] and call.rate for key, (call, _) in plain.calls.items()),
        unsampled=named(attention + guarded),
        guarded=named(guarded),
        keep_rates=training.keep_rates,
        rows_independent=output.ndim > 0 and agree(fewer_output, output[:2]),
        takes_one_row=takes_one_row,
        values_per_row=max(plain.largest, x.numel()) // len(x),
    )


def _differ_only_in_rows(two: dict, three: dict) -> bool:
    """Return whether the dropout calls' shapes differ only in a first axis of rows."""
    return two.keys() == three.keys() and all(
        shape[:1] == (2,) and three[key][1] == (3, *shape[1:])
        for key, (_, shape) in two.items()
    )


def _row_axes(three: tuple[int, ...], two: tuple[int, ...]) -> tuple[int, ...]:
    """Find the axes that grew with the batch. Weights have none."""
    if len(three) != len(two):
        return (0,)
    return tuple(axis for axis, size in enumerate(three) if size != two[axis])


class _Stop(Exception):
    pass


def first_layer(module: nn.Module, x: Inputs) -> nn.Module | None:
    """Find the first layer with a weight matrix that ``x`` reaches.

    If ``x`` reaches none, the first that the module defines is the best guess.
    """

    def stop(layer: nn.Module, args: Any) -> None:
        raise _Stop(layer)

    layers = [layer for layer in module.modules() if isinstance(layer, _WEIGHTED)]
    hooks = [layer.register_forward_pre_hook(stop, prepend=True) for layer in layers]
    try:
        with frozen(module):
            run_module(module, x.clone())
    except _Stop as reached:
        return reached.args[0]
    except Exception:  # x is not yet in the module's form; the survey reports faults
        pass
    finally:
        for hook in hooks:
            hook.remove()
    return next(iter(layers), None)


def accepts_channels_last(module: nn.Module, x: Tensor, usual: Tensor) -> bool:
    """Return whether images in the faster memory layout give the ``usual`` output."""
    if x.device.type == "mps":
        return False
    try:
        with frozen(module):
            x = x.clone(memory_format=torch.channels_last)
            return agree(point_pass(module, x), usual)
    except RuntimeError as error:  # most often from .view()
        if is_device_fault(error):
            raise
        return False
