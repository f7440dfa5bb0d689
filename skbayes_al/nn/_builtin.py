"""The nets that ``module=None`` builds from the data."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._base import Limits
from .._utils import check_integer

_OPTIONAL = ("limits", "origin")  # buffers that files from 0.1.0 may lack


class Standardize(nn.Module):
    """Shift and scale by statistics of the first training set."""

    center: Tensor
    scale: Tensor
    #: A table's `Limits`, stacked, which first clip sentinel values and long tails.
    limits: Tensor | None
    #: Offsets too large for float32, which the estimator has already subtracted.
    origin: Tensor | None

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        for name in _OPTIONAL:
            self.register_buffer(name, None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in _OPTIONAL:
            self._buffers.setdefault(name, None)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if prefix + "center" in state_dict:  # weights keep their own scaling
            for name in _OPTIONAL:
                if (found := state_dict.get(prefix + name)) is not None:
                    found = self.center.new_empty(found.shape)
                setattr(self, name, found)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def adapt(self, x: Tensor) -> None:
        """Take the statistics from the rows ``x``."""
        axes = [0] + [i + 1 for i, size in enumerate(self.center.shape) if size == 1]
        x = x.cpu().double()
        center, spread = x.mean(axes), x.std(axes, correction=0)
        # A column that hardly varies in a small seed set may vary widely in the
        # pool, so its own spread would magnify it. It takes half its span instead,
        # or half the widest span where the columns share their units.
        low, high = x.amin(axes), x.amax(axes)
        usual = x.flatten(1).median(0).values.reshape(x.shape[1:])
        rare = (x != usual).double().mean(axes) < 0.5
        spans = high - low
        n_widest = (spans >= 0.9 * spans.max()).sum()
        alike = n_widest >= max(8, int((spans > 0).sum()) / 4)  # as pixels are
        typical = torch.where(alike | (spans == 0), spans.max(), spans) / 2
        spread = torch.where(rare, torch.maximum(spread, typical), spread)
        spread = torch.where(spread > 0, spread, 1.0)
        self.center.copy_(center.reshape(self.center.shape))
        self.scale.copy_(spread.reshape(self.scale.shape))

    def forward(self, x: Tensor) -> Tensor:
        if self.limits is not None:
            flat = x.flatten(1)
            x = Limits(*self.limits).apply(flat, torch, flat.shape[1]).view_as(x)
        return (x - self.center) / self.scale


def _head(
    n_inputs: int, n_outputs: int, hidden_sizes: Sequence[int], dropout: float
) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for size in hidden_sizes:
        size = check_integer(size, "Each of module__hidden_sizes")
        layers += [nn.Linear(n_inputs, size), nn.ReLU(), nn.Dropout(dropout)]
        n_inputs = size
    return [*layers, nn.Linear(n_inputs, n_outputs)]


class MLP(nn.Module):
    """Dense layers with dropout, on standardised features."""

    def __init__(
        self,
        shape: tuple[int, ...],
        n_outputs: int,
        *,
        hidden_sizes: Sequence[int] = (128, 128),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.standardize = Standardize(shape)
        n_inputs = math.prod(shape)
        self.head = nn.Sequential(*_head(n_inputs, n_outputs, hidden_sizes, dropout))

    @property
    def n_hidden_layers(self) -> int:
        return sum(isinstance(layer, nn.Linear) for layer in self.head) - 1

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.standardize(x).flatten(1))


class CNN(nn.Module):
    """Convolutions down to at most 8 by 8, then dense layers with dropout.

    All dropout is in the head, so the convolutions run once for all draws.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        n_outputs: int,
        *,
        hidden_sizes: Sequence[int] = (128,),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        channels, height, width = shape
        self.standardize = Standardize((channels, 1, 1))
        self.body = nn.Sequential()
        stage = 0
        while stage < 2 or max(height, width) > 8:
            filters, kernel = ((16, 5), (48, 5), (64, 3))[min(stage, 2)]
            self.body.append(
                nn.Conv2d(channels, filters, kernel, padding=kernel // 2, bias=False)
            )
            if max(height, width) > 4:
                self.body.append(nn.MaxPool2d(2, ceil_mode=True))
                height, width = math.ceil(height / 2), math.ceil(width / 2)
            self.body.extend([nn.BatchNorm2d(filters), nn.ReLU()])
            channels, stage = filters, stage + 1
        self.head = nn.Sequential(
            nn.Dropout(dropout / 2),
            *_head(channels * height * width, n_outputs, hidden_sizes, dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(self.standardize(x)).flatten(1))
