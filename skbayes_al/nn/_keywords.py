"""A batch of several named inputs, usable wherever a batch tensor is."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor


class Keywords(dict[str, Tensor]):
    """Tensors that a module takes as keywords. Lengths and indices count rows."""

    def __len__(self) -> int:
        return len(next(iter(self.values())))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return super().__getitem__(key)
        return self._map(lambda x: x[key])

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Keywords":
        return Keywords({name: function(x) for name, x in self.items()})

    def clone(self) -> "Keywords":
        return self._map(Tensor.clone)

    def numel(self) -> int:
        return sum(x.numel() for x in self.values())

    @property
    def device(self) -> torch.device:
        return next(iter(self.values())).device


#: A batch, as a module takes it.
Inputs: TypeAlias = Tensor | Keywords


def tensors_of(x: Inputs) -> list[Tensor]:
    """List a batch's tensors."""
    return list(x.values()) if isinstance(x, Keywords) else [x]


def row_shapes(x: Inputs) -> list[torch.Size]:
    """List the shape of one row of each of a batch's tensors."""
    return [tensor.shape[1:] for tensor in tensors_of(x)]


def join_rows(batches: Sequence[Any]) -> Inputs:
    """Concatenate batches that have equal `row_shapes`."""
    if not isinstance(batches[0], Keywords):
        return torch.cat(list(batches))
    return Keywords({key: torch.cat([x[key] for x in batches]) for key in batches[0]})
