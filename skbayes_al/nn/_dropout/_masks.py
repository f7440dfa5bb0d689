"""The dropout masks that make up each draw, and a whole forward pass under them."""

import math
import operator
import zlib
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from .._keywords import Inputs
from .._running import run_module
from ._calls import DropoutCall, DropoutMode, Sites

#: Some of the draws, counted from the first that a `Masks` holds.
Group: TypeAlias = list[int]

_SELU_FLOOR = -1.7580993408473766  # the value that alpha dropout gives dropped units


@dataclass(frozen=True)
class Drop:
    """What decides a dropout call's masks."""

    site: int
    rate: float
    alpha: bool
    shape: tuple[int, ...]  # 1 along the axes that share an entry

    @property
    def scale(self) -> float:
        """The factor on the units that are kept."""
        if self.rate == 1:
            return 0.0
        if self.alpha:
            return ((_SELU_FLOOR**2 * self.rate + 1) * (1 - self.rate)) ** -0.5
        return 1 / (1 - self.rate)


def _branch(state: np.ndarray, indices: range) -> np.ndarray:
    """Take SplitMix64 outputs of each state, along a new last axis."""
    steps = np.arange(indices.start + 1, indices.stop + 1, dtype=np.uint64)
    bits = state[..., None] + steps * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


class Masks:
    """The masks of a range of draws, shared by all rows.

    An entry is a hash of the seed, the call, the draw and its own coordinates. So it
    is the same on every device and with every numpy, however many draws are taken
    and however far a batch is padded. Stored models rely on this: do not change it.
    """

    def __init__(self, sites: Sites, seed: int, draws: range) -> None:
        self.draws = draws
        self._sites = sites
        self._seed = np.array(seed, dtype=np.uint64)
        self._kept: dict[Drop, Tensor] = {}
        self._indices: dict[tuple, Tensor] = {}

    def describe(self, call: DropoutCall, x: Tensor) -> Drop | None:
        """Say how to mask ``x``, or return None if this call changes nothing."""
        # A branch that the rows at fit never took is known only by its name.
        unseen = (zlib.crc32(repr(call.key).encode()), (0,))
        # A pickle from 0.1.0 may list no site inside an RNN, which then stays off.
        site = self._sites.get(call.key, None if call.recurrent else unseen)
        if site is None or call.rate == 0:
            return None
        number, row_axes = site
        if call.recurrent:  # one mask for all time steps, however they are laid out
            row_axes = tuple(range(x.ndim - 1))
        shape = tuple(
            size if axis < call.n_axes and axis not in row_axes else 1
            for axis, size in enumerate(x.shape)
        )
        return Drop(number, call.rate, call.alpha, shape)

    def kept(self, drop: Drop, device: torch.device) -> Tensor:
        """Mark the units that each draw keeps, as (S, *drop.shape) booleans."""
        if drop not in self._kept:
            # A set for each length of text would fill the memory, so a call keeps one,
            # and shorter rows take its start.
            for other in [
                d for d in self._kept if replace(d, shape=drop.shape) == drop
            ]:
                if len(other.shape) == len(drop.shape) and all(
                    map(operator.ge, other.shape, drop.shape)
                ):
                    return self._kept[other][(slice(None), *map(slice, drop.shape))]
                del self._kept[other]
            kept = torch.from_numpy(self._generate(drop)).to(device)
            if kept.ndim == 5:  # channels last, like the images that it multiplies
                kept = kept.movedim(2, -1).contiguous().movedim(-1, 2)
            self._kept[drop] = kept
        return self._kept[drop]

    def kept_by(self, drop: Drop, group: Group, device: torch.device) -> Tensor:
        """Return the part of `kept` that belongs to some draws, (G, *drop.shape)."""
        kept = self.kept(drop, device)
        # Indexing by a list would copy it to a GPU, and wait for that, each time.
        if len(group) == 1:
            return kept[group[0], None]
        if (key := (device, *group)) not in self._indices:
            self._indices[key] = torch.tensor(group).to(device)
        return kept[self._indices[key]]

    def apply(self, drop: Drop, x: Tensor, group: Group) -> Tensor:
        """Mask ``x``, whose first axis is 1 or G long, once for each of G draws."""
        kept = self.kept_by(drop, group, x.device).to(x.dtype)
        masked = x * (kept * drop.scale)
        if drop.alpha:
            masked += (1 - kept - drop.rate) * (_SELU_FLOOR * drop.scale)
        return masked

    def _generate(self, drop: Drop) -> np.ndarray:
        kept = np.empty((len(self.draws), *drop.shape), dtype=bool)
        site = _branch(self._seed, range(drop.site, drop.site + 1))
        states = _branch(site, self.draws)[0]  # (S,)
        block = max(1, 2**15 // max(1, math.prod(drop.shape)))  # stays in the cache
        for start in range(0, len(states), block):
            bits = states[start : start + block]
            for size in drop.shape:
                bits = _branch(bits, range(size))
            kept[start : start + block] = bits >> np.uint64(11) >= round(
                drop.rate * 2**53
            )
        return kept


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

    def draw(self, x: Inputs, draw: int) -> Tensor:
        """Return the outputs of one of the masks' draws, counted from 0."""
        mode = _OneDraw(self._module, self._masks, draw)
        return run_module(self._module, x.clone(), mode)

    def __call__(self, x: Inputs) -> Tensor:
        return torch.stack([self.draw(x, s) for s in range(len(self._masks.draws))])
