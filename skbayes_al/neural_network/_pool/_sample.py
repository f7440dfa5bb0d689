"""A bounded sample of the unlabelled rows. The others are never read."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from ..._containers import count_rows, inputs_of, renumbering, take_rows
from ..._modal import PipedPool
from ...nn import Inputs, State
from .._inputs import Spec, prepared, row_hashes
from .._reading import as_rows
from ._checks import are_far_apart, near_copies

MAX_ROWS = 10_000
_MAX_VALUES = 2**27  # 128 MiB of bytes, or 512 MiB of floats
_N_PROBED = 256
_MIN_ROWS = 256  # however large they are


def count_pool(pool: Any) -> int:
    """Count the rows of a container, or of one that has yet to pass a Pipeline."""
    return count_rows(pool.rows if isinstance(pool, PipedPool) else pool, "X_unlabeled")


def take_pool(pool: Any, positions: np.ndarray) -> Any:
    """Return these rows, without any labels that their container holds."""
    if isinstance(pool, PipedPool):
        return pool.take(positions)
    return take_rows(inputs_of(pool), positions)


def sample_positions(
    n_rows: int, row_size: int, seed: int, most: int = MAX_ROWS
) -> np.ndarray:
    """Choose the rows to learn from, in order."""
    size = min(n_rows, most, max(_MIN_ROWS, _MAX_VALUES // row_size))
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


class NoUnlabeledRows(Exception):
    """The unlabelled rows are all among the labelled ones."""


class HarmfulPool(Exception):
    """The fit is better without the unlabelled rows. The message says why."""


class Pool:
    """The unlabelled rows of one fit, shared with its folds and ensemble members."""

    sample: Any  # an array, a sparse matrix or a dict of arrays
    hashes: np.ndarray
    #: The distinct rows of the sample that are not among the labelled ones.
    unlabeled: np.ndarray
    #: A few of those, as the net's methods take them. None until `read`.
    probe: Any = None
    #: The weights that the contrastive stage has learnt.
    start: State | None = None

    def __init__(self, source: Any) -> None:
        self.source = source

    def read(
        self, positions: np.ndarray, check: Callable[[Any], Any], spec: Spec, X: Any
    ) -> None:
        """Load these rows, which must pass the ``check`` that the labelled X has."""
        try:
            with renumbering(positions):
                rows = take_pool(self.source, positions)
                self.sample = check(rows)[:]
                spec.check_values(self.sample, 0)
                # Padding would change a hash, so tokens are read again one by one.
                padded = isinstance(self.sample, dict) or spec.any_length
                exact = as_rows(rows) if padded else None
                self.hashes = row_hashes(exact or self.sample, spec)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            found = str(error).replace(" of X ", " of X_unlabeled ")
            raise kind(f"X_unlabeled cannot be used. {found}") from error
        labeled = check(X)
        known = np.isin(self.hashes, row_hashes(as_rows(X) or labeled, spec))
        if _are_plain(self.sample, labeled, spec):
            if self.sample.dtype.kind == "f":
                known |= near_copies(self.sample, labeled)
            if are_far_apart(self.sample, labeled):
                raise HarmfulPool(
                    "The unlabelled rows lie far from the labelled ones, as when they "
                    "have skipped the steps of a Pipeline (see its transform_input)"
                )
        distinct = np.sort(np.unique(self.hashes, return_index=True)[1])
        self.unlabeled = distinct[~known[distinct]]
        if len(self.unlabeled) < 2:
            raise NoUnlabeledRows
        some = np.random.default_rng(0).permutation(self.unlabeled)[:_N_PROBED]
        self.probe = take_rows(self.sample, some)


def _are_plain(rows: Any, labeled: Any, spec: Spec) -> bool:
    """Return whether both are dense arrays of numbers, not of tokens."""
    dense = isinstance(rows, np.ndarray) and not sp.issparse(labeled)
    return dense and not spec.any_length


class DeviceRows:
    """Rows on a device, from which batches are cut as the module takes them.

    Sparse rows stay on the host, and are made dense a batch at a time.
    """

    def __init__(self, rows: Any, spec: Spec, device: str, per_pass: int) -> None:
        self._is_sparse = sp.issparse(rows)
        self._rows = rows if self._is_sparse else spec.tensor(rows, device)
        self.spec, self.device, self._per_pass = spec, device, per_pass

    def __len__(self) -> int:
        return self._rows.shape[0] if self._is_sparse else len(self._rows)

    def __getitem__(self, rows: Tensor | slice) -> Inputs:
        if not self._is_sparse:
            return self.spec.prepare(self._rows[rows], self.device)
        where = rows if isinstance(rows, slice) else rows.cpu().numpy()
        return prepared(self._rows[where], self.spec, self.device)

    def __iter__(self) -> Iterator[Inputs]:
        for start in range(0, len(self), self._per_pass):
            yield self[start : start + self._per_pass]

    def keep(self, rows: np.ndarray) -> None:
        """Drop all other rows."""
        where = rows if self._is_sparse else torch.from_numpy(rows).to(self.device)
        self._rows = self._rows[where]
