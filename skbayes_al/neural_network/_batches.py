"""Mini-batches cut straight from arrays, with no work per row."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from .._validation import check_integer
from ._inputs import InputSpec

_MAX_RESIDENT_VALUES = 2**28  # at most 1 GiB; a larger set is streamed


class Batches:
    """The epochs of one data set. A set that fits stays on the GPU."""

    def __init__(
        self,
        X: Any,
        targets: Tensor,
        inputs: InputSpec,
        device: str,
        min_rows: int,
        *,
        batch_size: int,
        shuffle: bool,
        even: bool,
        drop_last: bool = False,
    ) -> None:
        self._inputs, self._device, self._shuffle = inputs, device, shuffle
        self._targets = targets.to(device)
        small = not sp.issparse(X) and math.prod(X.shape) <= _MAX_RESIDENT_VALUES
        self._X = inputs.tensor(X, device) if small and device != "cpu" else X
        self._size = (
            X.shape[0] if batch_size == -1 else check_integer(batch_size, "batch_size")
        )
        self._min_rows, self._drop_last, self._even = min_rows, drop_last, even
        self._take(torch.arange(X.shape[0]))

    def without(self, rows: Tensor) -> "Batches":
        """Return the batches of all other rows."""
        rest = copy.copy(self)
        kept = self._rows[~torch.isin(self._rows, rows)]
        rest._drop_last &= len(kept) >= self._size
        rest._take(kept)
        return rest

    def only(self, rows: Tensor) -> "Batches":
        """Return the batches of just these rows, in order."""
        some = copy.copy(self)
        some._shuffle = some._drop_last = False
        some._take(rows)
        return some

    def _take(self, rows: Tensor) -> None:
        self._rows, self.n_rows, size = rows, len(rows), self._size
        n_full, rest = divmod(self.n_rows, size)
        self._sizes = [size] * n_full
        if self._drop_last and not n_full:
            raise ValueError(
                f"drop_last leaves no batch: there are {self.n_rows} rows and "
                f"batch_size is {size}."
            )
        if rest and not self._drop_last:
            if n_full and rest < self._min_rows:
                self._sizes[-1] += rest
            else:
                self._sizes.append(rest)
            if self._even:  # a step on a batch of two rows undoes many good ones
                self._sizes = [len(part) for part in rows.tensor_split(len(self))]

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        order = (torch.randperm if self._shuffle else torch.arange)(self.n_rows)
        order = self._rows[order[: sum(self._sizes)]]
        on_device = order.to(self._device).split(self._sizes)
        for rows, device_rows in zip(order.split(self._sizes), on_device, strict=True):
            if isinstance(self._X, Tensor):
                x = self._X[device_rows]
            else:
                x = self._inputs.tensor(self._X[rows.numpy()], self._device)
            yield x, self._targets[device_rows]
