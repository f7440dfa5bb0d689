"""The sampler that takes one whole forward pass for each draw."""

import torch
from torch import Tensor, nn

from .._running import main_output
from ._calls import DropoutCall, DropoutMode
from ._masks import Masks


class _OneDraw(DropoutMode):
    def __init__(self, module: nn.Module, masks: Masks, draw: int) -> None:
        super().__init__(module)
        self._masks = masks
        self._group = [draw]

    def drop(self, call: DropoutCall, x: Tensor) -> Tensor:
        drop = self._masks.describe(call, x)
        if drop is None:
            return x
        masked = self._masks.apply(drop, x[None], self._group)[0]
        # A copy keeps the memory layout of x, which a later .view() may rely on.
        return (x if call.inplace else torch.empty_like(x)).copy_(masked)


class PlainSampler:
    """Draw from any module. Call it inside `frozen`."""

    def __init__(self, module: nn.Module, masks: Masks) -> None:
        self._module = module
        self._masks = masks

    def draw(self, x: Tensor, draw: int) -> Tensor:
        """Return the outputs of one of the masks' draws, counted from 0."""
        x = x.clone()  # the module may write to its input
        with _OneDraw(self._module, self._masks, draw):
            return main_output(self._module(x))

    def __call__(self, x: Tensor) -> Tensor:
        return torch.stack([self.draw(x, s) for s in range(len(self._masks.draws))])
