"""Dense layers that compute only what a draw's masks leave."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ._masks import Drop, Group, Masks
from ._tape import Step

_MAX_CACHED_ENTRIES = 2**26  # 256 MiB of folded weights
_MAX_ROUNDING = 3e-5  # that subtracting from the full product may leave behind


@dataclass
class Layer:
    """A dense layer, the dropout before it, and the pointwise steps after it."""

    weight: Tensor  # (K, D)
    bias: Tensor  # (K,)
    drop: Drop | None
    input_shape: tuple[int, ...]  # of one row at the dropout; flattens to D
    activations: list[Step] = field(default_factory=list)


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

    def __init__(self, layers: list[Layer], shared: Tensor | None, key: tuple) -> None:
        self._layers = layers
        self._shared = self._full = None
        first = layers[0]
        if shared is not None and first.drop is not None:
            # Units run down the first axis, so taking some copies whole lines.
            self._shared = shared.flatten(1).T.contiguous()  # (D, N)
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
            hidden = x.mT  # (G, D, N)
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
                used = masks.kept(layer.drop, weight.device)[group][:, 0]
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


def n_folded_weights(layers: list[Layer], shared: bool) -> int:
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
