"""The sampler that does shared work once and replays the rest in groups of draws."""

import math
import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.nn import functional as F

from .._device import is_device_fault, is_out_of_memory
from .._keywords import Inputs
from .._memory import limits_of
from .._precision import without_autocast
from .._running import agree, find_all
from ._dense import DenseChain, WeightCache, fuse_dense
from ._masks import Drop, Group, Masks, PlainSampler
from ._tape import CONVOLUTIONS, CannotSplit, Noisy, TapeEntry, record

# Values in a group's largest tensor. A CPU is fastest within its cache, while a GPU
# is held back by the number of launches.
_CPU_GROUP_VALUES = 2**19
_GPU_GROUP_VALUES = 2**26
# Folded weights have that budget too, or this one if it is larger.
_MIN_GROUP_WEIGHTS = 2**24


class FastSampler:
    """Give `PlainSampler`'s draws with less work. Call it inside `frozen`.

    A module that cannot be split takes whole passes if ``fall_back`` is set, and
    raises `CannotSplit` otherwise.
    """

    def __init__(self, module: nn.Module, masks: Masks, *, fall_back: bool) -> None:
        self._module = module
        self._masks = masks
        self._plain = PlainSampler(module, masks)
        self._fall_back = fall_back
        self._cache = WeightCache()
        self._checked: set[tuple] = set()
        self._can_batch = True

    def __call__(self, x: Inputs) -> Tensor:
        try:
            return self._draw(x, *record(self._module, self._masks, x))
        except CannotSplit:
            if not self._fall_back:
                raise
        return self._plain(x)

    def try_out(self, x: Inputs) -> tuple[list[TapeEntry], Noisy | Tensor]:
        """Return the module's tape and its output, or raise if it cannot be split."""
        tape = record(self._module, self._masks, x)
        self._draw(x, *tape)
        return tape

    def _draw(
        self, x: Inputs, steps: list[TapeEntry], output: Noisy | Tensor
    ) -> Tensor:
        n_draws = len(self._masks.draws)
        if isinstance(output, Tensor):
            draws = output.expand(n_draws, *output.shape)
        else:
            with without_autocast(x.device):
                fused = fuse_dense(steps, self._module, n_draws)
            draws = self._replay_all(fused, output, x.device)
        # Compiled code and extensions can use a tensor without the tape seeing it,
        # so each new tape must first reproduce one whole pass.
        form = tuple(getattr(step.op, "func", step.op) for step in steps)
        if form not in self._checked:
            if not agree(draws[-1], self._plain.draw(x, len(draws) - 1)):
                raise CannotSplit("part of it runs as compiled code or an extension")
            self._checked.add(form)
        return draws

    def _replay_all(
        self, steps: list[TapeEntry], output: Noisy, device: torch.device
    ) -> Tensor:
        limits = limits_of(self._module)
        size = min(_group_size(steps, device), limits.draws) if self._can_batch else 1
        last_use = {noisy: step for step in steps for noisy in step.inputs}
        order = self._order(steps)
        try:
            groups = [
                self._replay(steps, last_use, order[start : start + size])[output]
                for start in range(0, len(order), size)
            ]
        except (RuntimeError, IndexError, ValueError) as error:
            if is_out_of_memory(error):
                # The caller halves the rows, which alone would double the group.
                limits.draws = max(1, min(size, len(order)) // 2)
                self._cache = WeightCache()
            if is_device_fault(error):
                raise
            if size == 1:
                raise CannotSplit(f"its calls cannot be replayed: {error}") from error
            self._can_batch = False  # torch.vmap does not cover every call
            return self._replay_all(steps, output, device)
        return torch.cat(groups)[torch.tensor(order).argsort()]

    def _order(self, steps: list[TapeEntry]) -> list[int]:
        """Put draws of similar size side by side, since a group pads to its largest."""
        order = list(range(len(self._masks.draws)))
        for step in steps:
            if isinstance(step.op, DenseChain) and (
                sizes := step.op.sizes(self._masks)
            ):
                return sorted(order, key=sizes.__getitem__)
        return order

    def _replay(
        self, steps: list[TapeEntry], last_use: dict[Noisy, TapeEntry], group: Group
    ) -> dict[Noisy, Tensor]:
        values: dict[Noisy, Tensor] = {}  # each with a first axis of G draws
        for step in steps:
            inputs = [values[noisy] for noisy in step.inputs]
            if isinstance(step.op, DenseChain):
                x = inputs[0] if inputs else None
                # Its time goes on gathering, and its subtraction needs float32.
                with without_autocast(step.op.device):
                    results = [step.op(x, self._masks, group, self._cache)]
            elif isinstance(step.op, Drop):
                x = inputs[0] if inputs else step.args[0][None]
                results = [self._masks.apply(step.op, x, group)]
            elif len(inputs[0]) == 1:
                results = [y[None] for y in _call(step, *(x[0] for x in inputs))]
            elif _takes_each_row_alone(step):
                rows = inputs[0].flatten(0, 1)  # (G N, C, ...)
                output = step.op(rows, *step.args[1:], **step.kwargs)
                results = [output.unflatten(0, inputs[0].shape[:2])]
            else:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    results = torch.vmap(partial(_call, step))(*inputs)
            values.update(zip(step.outputs, results, strict=True))
            for noisy in step.inputs:
                if last_use[noisy] is step:
                    values.pop(noisy, None)
        return values


def _takes_each_row_alone(step: TapeEntry) -> bool:
    """Find the calls that can take a group's draws as further rows.

    torch.vmap refuses norms in channels-last, and a convolution's bias in bfloat16.
    """
    if len(step.inputs) != 1 or not step.args or step.args[0] is not step.inputs[0]:
        return False
    if step.op in CONVOLUTIONS:  # with fewer axes, it has no rows
        return len(step.inputs[0].shape) == CONVOLUTIONS[step.op]
    return step.op is F.group_norm or (
        step.op is F.batch_norm and not step.kwargs["training"]
    )


def _call(step: TapeEntry, *inputs: Tensor) -> list[Tensor]:
    given = iter(inputs)

    def fill(arg: Any) -> Any:
        return next(given) if isinstance(arg, Noisy) else arg

    args, kwargs = map_aggregate((step.args, step.kwargs), fill)
    results = find_all(Tensor, step.op(*args, **kwargs))
    if [tuple(y.shape) for y in results] != [noisy.shape for noisy in step.outputs]:
        raise CannotSplit("a tensor's shape depends on a dropout")
    return results


def _group_size(steps: list[TapeEntry], device: torch.device) -> int:
    budget = _CPU_GROUP_VALUES if device.type == "cpu" else _GPU_GROUP_VALUES
    sizes = [budget // _n_values(step) for step in steps]
    # Each draw has its own copy of a chain's weights, however few the rows are.
    sizes += [
        max(budget, _MIN_GROUP_WEIGHTS) // step.op.n_weights
        for step in steps
        if isinstance(step.op, DenseChain)
    ]
    return max(1, min(sizes))


def _n_values(step: TapeEntry) -> int:
    if isinstance(step.op, DenseChain):
        return step.op.width * step.outputs[0].shape[0]
    return max(1, *(math.prod(noisy.shape) for noisy in step.outputs))
