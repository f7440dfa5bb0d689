"""Fusing consecutive dense layers on a tape, to skip the units that dropout zeroes."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._running import find_all
from ._masks import Drop, Group, Masks
from ._tape import VIEW, Noisy, TapeEntry, is_plain_drop

_MAX_CACHED_ENTRIES = 2**26  # 256 MiB of folded weights
_MAX_ROUNDING = 3e-5  # allowed when subtracting from the full product
# Folding a layer costs about as much as running it on this many rows. Weights too
# large to cache are folded again for each chunk, which is not worth it on fewer rows.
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


@dataclass
class DenseLayer:
    """A dense layer, the dropout before it, and the pointwise steps after it."""

    weight: Tensor  # (K, D)
    bias: Tensor  # (K,)
    drop: Drop | None
    input_shape: tuple[int, ...]  # of one row at the dropout; flattens to D
    activations: list[TapeEntry] = field(default_factory=list)


#: For a group of draws and one layer: input units, output units, weight and bias.
_Folded = tuple[Tensor | None, Tensor | None, Tensor, Tensor]


class WeightCache:
    """Folded weights, kept from one chunk of rows to the next while they fit."""

    def __init__(self) -> None:
        self.entries: dict[tuple, list[_Folded]] = {}
        self._size = 0

    def offer(self, key: tuple, folded: list[_Folded]) -> None:
        self._size += sum(weight.numel() for _, _, weight, _ in folded)
        if self._size <= _MAX_CACHED_ENTRIES:
            self.entries[key] = folded


class DenseChain:
    """Dense layers joined by dropout, with the masks folded into the weights.

    A unit that the next dropout drops is never computed. If the first layer's input
    is shared by all draws and fewer than half its units are dropped, its output is
    the full product, computed once, minus the dropped units' part.
    """

    def __init__(
        self, layers: list[DenseLayer], shared: Tensor | None, key: tuple
    ) -> None:
        self._layers = layers
        self._shared = self._full = None
        first = layers[0]
        self.device, self._dtype = first.weight.device, first.weight.dtype
        if shared is not None and first.drop is not None:
            # Units run down the first axis, so taking some copies whole lines.
            self._shared = shared.flatten(1).T.contiguous().to(self._dtype)  # (D, N)
            if first.drop.rate < 0.5:
                full = torch.addmm(  # (K, N)
                    first.bias[:, None],
                    first.weight,
                    self._shared,
                    alpha=first.drop.scale,
                )
                # A huge input would swamp the others even in draws that drop it.
                peak = float(full.abs().max())
                if peak * torch.finfo(full.dtype).eps <= _MAX_ROUNDING:
                    self._full = full
        self._key = (key, self._full is None)

    @property
    def n_weights(self) -> int:
        """The most weights that folding copies at once for one draw."""
        return max(layer.weight.numel() for layer in self._layers)

    @property
    def width(self) -> int:
        """About how many values a row and draw are held at once."""
        widths = [len(layer.weight) for layer in self._layers]
        drop = self._layers[0].drop
        if self._shared is not None and drop is not None:
            widths.append(int(len(self._shared) * min(drop.rate, 1 - drop.rate)))
        return max(widths)

    def sizes(self, masks: Masks) -> list[int] | None:
        """Count the first layer's outputs in each draw, if they differ."""
        if len(self._layers) == 1 or (drop := self._layers[1].drop) is None:
            return None
        kept = masks.kept(drop, self._layers[0].weight.device)
        return kept.flatten(1).sum(1).tolist()

    def __call__(
        self, x: Tensor | None, masks: Masks, group: Group, cache: WeightCache
    ) -> Tensor:
        """Map (G, N, D), or None for the shared input, to (G, N, K)."""
        key = (self._key, *group)
        folded = cache.entries.get(key)
        if folded is None:
            folded = self._fold(masks, group)
            cache.offer(key, folded)

        inputs, outputs, _, start = folded[0]
        if x is not None:
            hidden = x.mT.to(self._dtype)  # (G, D, N)
        else:
            hidden = _take(self._shared, inputs)
            if self._full is not None:
                start = _take(self._full, outputs)
        for i, layer in enumerate(self._layers):
            _, _, weight, bias = folded[i]
            hidden = torch.baddbmm(bias if i else start, weight, hidden)
            for step in layer.activations:
                hidden = step.op(hidden, *step.args[1:], **step.kwargs)
        return hidden.mT

    def _fold(self, masks: Masks, group: Group) -> list[_Folded]:
        folded: list[_Folded] = []
        outputs = None
        for layer in reversed(self._layers):
            weight, inputs = _take(layer.weight, outputs), None  # (G or 1, K, D)
            if layer.drop is not None:
                used = masks.kept_by(layer.drop, group, weight.device)[:, 0]
                used = used.expand(-1, *layer.input_shape).flatten(1)  # (G, D)
                scale = layer.drop.scale
                if layer is self._layers[0] and self._full is not None:
                    used, scale = ~used, -scale
                # Draws use different numbers of units: pad with ones of weight zero.
                order = used.to(torch.uint8).argsort(
                    dim=1, descending=True, stable=True
                )
                inputs = order[:, : int(used.sum(1).max())].contiguous()
                weight = weight.expand(len(used), -1, -1)
                weight = weight.gather(
                    2, inputs[:, None].expand(-1, weight.shape[1], -1)
                )
                weight *= (used.gather(1, inputs).to(weight.dtype) * scale)[:, None]
            folded.append(
                (inputs, outputs, weight, _take(layer.bias[:, None], outputs))
            )
            outputs = inputs
        return folded[::-1]


def n_folded_weights(layers: list[DenseLayer], shared: bool) -> int:
    """Estimate how many weights a chain of these layers keeps for each draw."""
    used = [1.0 if layer.drop is None else 1 - layer.drop.rate for layer in layers]
    if shared:
        used[0] = min(used[0], 1 - used[0])
    shares = zip(layers, used, [*used[1:], 1.0], strict=True)
    return int(sum(layer.weight.numel() * d * k for layer, d, k in shares))


def _take(matrix: Tensor | None, lines: Tensor | None) -> Tensor:
    """Stack each draw's lines of ``matrix``; None stands for all of them."""
    assert matrix is not None
    if lines is None:
        return matrix[None]
    return matrix.index_select(0, lines.view(-1)).view(*lines.shape, matrix.shape[1])


class _Fuser:
    def __init__(self, steps: list[TapeEntry], module: nn.Module, n_draws: int) -> None:
        self._n_draws = n_draws
        self._stored = {id(x) for x in (*module.parameters(), *module.buffers())}
        self._users: dict[Noisy, list[TapeEntry]] = defaultdict(list)
        for step in steps:
            for noisy in step.inputs:
                self._users[noisy].append(step)

    def chain_from(self, first: TapeEntry) -> tuple[TapeEntry, list[TapeEntry]] | None:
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
        return TapeEntry(chain, args, {}, replaced[-1].outputs), replaced

    def _next(self, step: TapeEntry) -> TapeEntry | None:
        """Find the only step that uses this one, and uses no other noisy value."""
        users = self._users[step.outputs[0]]
        if len(users) != 1 or not users[0].args or len(users[0].outputs) != 1:
            return None
        user = users[0]
        return (
            user if len(user.inputs) == 1 and user.args[0] is user.inputs[0] else None
        )

    def _has_stored_weights(self, step: TapeEntry) -> bool:
        # A computed weight could differ for the next chunk of rows.
        return all(id(x) in self._stored for x in _tensors(step))

    def _is_linear(self, step: TapeEntry) -> bool:
        return (
            step.op is F.linear
            and not step.kwargs
            and len(step.inputs) == 1
            and step.args[0] is step.inputs[0]
            and len(step.args[0].shape) == step.args[1].ndim == 2
            and self._has_stored_weights(step)
        )

    def _dropout_to_linear(self, drop: TapeEntry | None) -> list[TapeEntry]:
        if drop is None or not is_plain_drop(drop):
            return []
        run = [drop]
        while (step := self._next(run[-1])) is not None and step.op in _RESHAPES:
            run.append(step)
        n_rows, *rest = drop.outputs[0].shape
        if step is None or not rest or not self._is_linear(step):
            return []
        return [*run, step] if step.args[0].shape == (n_rows, math.prod(rest)) else []

    def _after_linear(self, linear: TapeEntry) -> list[TapeEntry]:
        between: list[TapeEntry] = []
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

    def _layer(self, run: list[TapeEntry]) -> DenseLayer:
        _, weight, *rest = run[-1].args
        bias = (
            rest[0] if rest and rest[0] is not None else weight.new_zeros(len(weight))
        )
        drop = run[0].op if len(run) > 1 else None
        return DenseLayer(weight, bias, drop, run[0].outputs[0].shape[1:])


def _tensors(step: TapeEntry) -> list[Tensor]:
    return find_all(Tensor, (step.args, step.kwargs))


def _absorb_batch_norm(layer: DenseLayer, step: TapeEntry) -> None:
    _, mean, variance = step.args
    gain, shift = step.kwargs["weight"], step.kwargs["bias"]
    scale = (variance + step.kwargs["eps"]).rsqrt() * (1 if gain is None else gain)
    layer.weight = layer.weight * scale[:, None]
    layer.bias = (layer.bias - mean) * scale + (0 if shift is None else shift)


def fuse_dense(
    steps: list[TapeEntry], module: nn.Module, n_draws: int
) -> list[TapeEntry]:
    """Replace each run of dense layers and dropout by one faster step."""
    fuser = _Fuser(steps, module, n_draws)
    fused: list[TapeEntry] = []
    gone: set[int] = set()
    for step in steps:
        if id(step) not in gone:
            chain, replaced = fuser.chain_from(step) or (step, [])
            gone.update(map(id, replaced))
            fused.append(chain)
    return fused
