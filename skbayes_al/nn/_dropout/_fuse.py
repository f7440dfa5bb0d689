"""Finding the runs of steps on a tape that can become a `DenseChain`."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._running import find_all
from ._dense import DenseChain, Layer, n_folded_weights
from ._tape import VIEW, Noisy, Step, is_plain_drop

# Folding a layer costs about as much as running it on this many rows. Weights too
# many to cache are folded again for each chunk, which a smaller one does not repay.
_FEW_ROWS = 128
_MAX_WEIGHTS_FOR_FEW_ROWS = 2**26

_RESHAPES = {VIEW, Tensor.contiguous} | {
    getattr(owner, name)
    for owner in (torch, Tensor)
    for name in ("flatten", "reshape", "squeeze")
}
_POINTWISE = {
    getattr(owner, name)
    for owner in (torch, Tensor, F)
    for name in (
        *("celu", "elu", "gelu", "hardswish", "hardtanh", "leaky_relu", "mish"),
        *("relu", "relu6", "selu", "sigmoid", "silu", "softplus", "tanh"),
    )
    if hasattr(owner, name)
}


class _Fuser:
    def __init__(self, steps: list[Step], module: nn.Module, n_draws: int) -> None:
        self._n_draws = n_draws
        self._stored = {id(x) for x in (*module.parameters(), *module.buffers())}
        self._users: dict[Noisy, list[Step]] = defaultdict(list)
        for step in steps:
            for noisy in step.inputs:
                self._users[noisy].append(step)

    def chain_from(self, first: Step) -> tuple[Step, list[Step]] | None:
        """Return the longest chain that starts here, and the steps it replaces."""
        source = first.args[0] if first.args else None
        shared = source if isinstance(source, Tensor) else None
        if shared is not None:
            run = self._dropout_to_linear(first)
        else:
            run = [first] if self._is_linear(first) else []
        if not run:
            return None
        layers, replaced = [self._layer(run)], run
        while True:
            between = self._after_linear(replaced[-1])
            run = self._dropout_to_linear(self._next((replaced + between)[-1]))
            if not run:
                break
            for step in between:
                if step.op is F.batch_norm:
                    _absorb_batch_norm(layers[-1], step)
                else:
                    layers[-1].activations.append(step)
            layers.append(self._layer(run))
            replaced = replaced + between + run
        if layers[-1].drop is None:
            return None
        n_weights = self._n_draws * n_folded_weights(layers, shared is not None)
        n_rows = first.outputs[0].shape[0]
        if n_rows < _FEW_ROWS and n_weights > _MAX_WEIGHTS_FOR_FEW_ROWS:
            return None
        stored = [x for step in replaced[1:] for x in _tensors(step)]
        stored += _tensors(first) if shared is None else []
        key = (*map(id, stored), *(layer.drop for layer in layers))
        chain = DenseChain(layers, shared, key)
        args = (source,) if shared is None else ()
        return Step(chain, args, {}, replaced[-1].outputs), replaced

    def _next(self, step: Step) -> Step | None:
        """Find the only step that uses this one, and uses no other noisy value."""
        users = self._users[step.outputs[0]]
        if len(users) != 1 or not users[0].args or len(users[0].outputs) != 1:
            return None
        user = users[0]
        return (
            user if len(user.inputs) == 1 and user.args[0] is user.inputs[0] else None
        )

    def _has_stored_weights(self, step: Step) -> bool:
        # A computed weight could differ for the next chunk of rows.
        return all(id(x) in self._stored for x in _tensors(step))

    def _is_linear(self, step: Step) -> bool:
        return (
            step.op is F.linear
            and not step.kwargs
            and len(step.inputs) == 1
            and step.args[0] is step.inputs[0]
            and len(step.args[0].shape) == step.args[1].ndim == 2
            and self._has_stored_weights(step)
        )

    def _dropout_to_linear(self, drop: Step | None) -> list[Step]:
        if drop is None or not is_plain_drop(drop):
            return []
        run = [drop]
        while (step := self._next(run[-1])) is not None and step.op in _RESHAPES:
            run.append(step)
        n_rows, *rest = drop.outputs[0].shape
        if step is None or not rest or not self._is_linear(step):
            return []
        return [*run, step] if step.args[0].shape == (n_rows, math.prod(rest)) else []

    def _after_linear(self, linear: Step) -> list[Step]:
        between: list[Step] = []
        step = self._next(linear)
        if (
            step is not None
            and step.op is F.batch_norm
            and not step.kwargs["training"]
            and self._has_stored_weights(step)
        ):
            between.append(step)
            step = self._next(step)
        while step is not None and step.op in _POINTWISE:
            between.append(step)
            step = self._next(step)
        return between

    def _layer(self, run: list[Step]) -> Layer:
        _, weight, *rest = run[-1].args
        bias = (
            rest[0] if rest and rest[0] is not None else weight.new_zeros(len(weight))
        )
        drop = run[0].op if len(run) > 1 else None
        return Layer(weight, bias, drop, run[0].outputs[0].shape[1:])


def _tensors(step: Step) -> list[Tensor]:
    return find_all(Tensor, (step.args, step.kwargs))


def _absorb_batch_norm(layer: Layer, step: Step) -> None:
    _, mean, variance = step.args
    gain, shift = step.kwargs["weight"], step.kwargs["bias"]
    scale = (variance + step.kwargs["eps"]).rsqrt() * (1 if gain is None else gain)
    layer.weight = layer.weight * scale[:, None]
    layer.bias = (layer.bias - mean) * scale + (0 if shift is None else shift)


def fuse_dense(steps: list[Step], module: nn.Module, n_draws: int) -> list[Step]:
    """Replace each run of dense layers and dropout by one faster step."""
    fuser = _Fuser(steps, module, n_draws)
    fused: list[Step] = []
    gone: set[int] = set()
    for step in steps:
        if id(step) not in gone:
            chain, replaced = fuser.chain_from(step) or (step, [])
            gone.update(map(id, replaced))
            fused.append(chain)
    return fused
