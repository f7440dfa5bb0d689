"""The weighted rows of a fit, and their mini-batches."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.utils.data import Subset

from .._base import Copies
from .._utils import check_integer
from ..posteriors import Batch
from ._inputs import Spec
from ._replicates import replicate_groups

_MAX_RESIDENT_VALUES = 2**28  # at most 1 GiB; a larger set is streamed


def weighted_rows(
    X: Any, y: np.ndarray, weight: np.ndarray | None, max_merged: int
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the rows to train on, or None for all; and their weights, or None for 1.

    Weights and repeated rows give the same loss, but not the same random numbers.
    scikit-learn asks for the same fit. So a set of at most ``max_merged`` rows, if it
    has weights or copies, is sorted by content, and its equal rows are merged.
    """
    given = np.ones(len(y)) if weight is None else weight
    rows = np.flatnonzero(given)
    few = len(rows) <= max_merged and (y.ndim == 1 or (y.ndim == 2 and y.dtype != "O"))
    if few and (isinstance(X, np.ndarray) or sp.issparse(X)):
        codes = np.unique(y[rows], axis=0 if y.ndim > 1 else None, return_inverse=True)
        some = X[rows]
        flat = sp.csr_array(some) if sp.issparse(X) else some.reshape(len(rows), -1)
        with np.errstate(invalid="ignore", over="ignore"):  # reported later
            copies = Copies(flat, codes[1].ravel(), given[rows])
        if len(copies.firsts) < len(rows) or (given[rows] != 1).any():
            return rows[copies.firsts], copies.totals
    given = given[rows]
    return None if len(rows) == len(y) else rows, None if (given == 1).all() else given


def weights_of(dataset: Any) -> np.ndarray | None:
    """Return the weights of a skorch dataset that a fit made, or of a part of one."""
    if not isinstance(dataset, Subset):
        return getattr(dataset, "_sample_weight", None)
    weight = weights_of(dataset.dataset)
    return None if weight is None else weight[np.asarray(dataset.indices)]


class Batches:
    """The epochs of one data set. A set that fits stays on the GPU."""

    def __init__(
        self,
        X: Any,
        targets: Tensor,
        inputs: Spec,
        device: str,
        min_rows: int,
        *,
        batch_size: int,
        shuffle: bool,
        even: bool,
        drop_last: bool = False,
        weights: np.ndarray | None = None,
    ) -> None:
        self._inputs, self._device, self._shuffle = inputs, device, shuffle
        self._targets, self._given = targets.to(device), (X, weights)
        #: The sum of the rows' weights. Batches get them scaled to a mean of 1.
        self.total: float = X.shape[0] if weights is None else float(weights.sum())
        self.weights = None
        if weights is not None:
            self.weights = torch.tensor(weights / weights.mean()).float().to(device)
        small = isinstance(X, np.ndarray) and math.prod(X.shape) <= _MAX_RESIDENT_VALUES
        self._X = inputs.tensor(X, device) if small and device != "cpu" else X
        self._size = (
            X.shape[0] if batch_size == -1 else check_integer(batch_size, "batch_size")
        )
        self._min_rows, self._drop_last, self._even = min_rows, drop_last, even
        self._take(torch.arange(X.shape[0]))

    def groups(self) -> Tensor:
        """Return the `replicate_groups` of the whole data set."""
        X, weights = self._given
        return torch.tensor(replicate_groups(X, self._inputs, weights))

    def without(self, rows: Tensor) -> "Batches":
        """Return the batches of all other rows."""
        rest = copy.copy(self)
        kept = self._rows[~torch.isin(self._rows, rows)]
        rest._drop_last &= len(kept) >= self._size
        rest._take(kept)
        return rest

    def only(self, rows: Tensor, whole: bool = False) -> "Batches":
        """Return the batches of just these rows, in order; one batch if ``whole``."""
        some = copy.copy(self)
        some._size = len(rows) if whole else self._size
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

    def __iter__(self) -> Iterator[Batch]:
        order = (torch.randperm if self._shuffle else torch.arange)(self.n_rows)
        order = self._rows[order[: sum(self._sizes)]]
        on_device = order.to(self._device).split(self._sizes)
        for rows, device_rows in zip(order.split(self._sizes), on_device, strict=True):
            if isinstance(self._X, Tensor):
                x: Any = self._X[device_rows]
            else:
                x = self._inputs.tensor(self._X[rows.numpy()], self._device)
            weight = None if self.weights is None else self.weights[device_rows]
            yield Batch(x, self._targets[device_rows], weight)
