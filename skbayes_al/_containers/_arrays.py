"""The base of the adapters, and those for lists, arrays, tensors and sparse rows."""

import math
import sys
from collections.abc import Iterable, Set
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ._kinds import from_tensor, is_tensor
from ._values import (
    as_array,
    as_objects,
    check_kinds,
    check_shapes,
    is_ragged,
    item_bytes,
)


class Adapter:
    """How to handle one kind of container. This base takes any sequence."""

    def count(self, X: Any, name: str) -> int | None:
        """Return the number of rows, or None if ``X`` is a single value."""
        sized = hasattr(X, "__len__") and not isinstance(X, str | bytes | Set)
        return len(X) if sized else None

    def take(self, X: Any, rows: Any) -> Any:
        """Index by an int, a slice or an array of positions."""
        return (
            [X[i] for i in rows.tolist()] if isinstance(rows, np.ndarray) else X[rows]
        )

    def copy(self, X: Any) -> Any:
        return X.copy() if hasattr(X, "copy") else X

    def row_bytes(self, X: Any) -> int:
        return item_bytes(X[0])

    def parts(self, X: Any) -> Iterable[tuple[Any, Any]] | None:
        """Split ``X`` into named parts for its fingerprint, or return None."""
        return None

    def stack(self, old: Any, new: Any, name: str) -> Any:
        """Join two blocks without changing a value. ``name`` is for messages."""
        if hasattr(old, "columns"):
            raise TypeError(
                f"Rows cannot be added to {name}, a {type(old).__module__} "
                f"{type(old).__name__}. Use a pandas or polars DataFrame, or an array."
            )
        first, second = as_array(old), as_array(new)
        if is_ragged(first) and second.ndim > 1 and not hasattr(new, "columns"):
            # Such as token lists. The new ones just happen to be of one size.
            second = as_objects(new)
        check_shapes(first, second, name)
        check_kinds(first, second, name)
        return _concatenate(first, second)


class ListAdapter(Adapter):
    def stack(self, old: Any, new: Any, name: str) -> Any:
        first, second = as_array(old), as_array(new)
        if second.ndim == 1 or not isinstance(new, list | tuple):
            new = second.tolist() if second.ndim == 1 else list(second)
        if not _may_differ_in_size(first, second, name):
            check_shapes(first, second, name)
            check_kinds(first, second, name)
        return [*from_tensor(old), *from_tensor(new)]


class ArrayAdapter(Adapter):
    """Anything that has a ``shape``, and indexes as numpy does."""

    def count(self, X: Any, name: str) -> int | None:
        return int(X.shape[0]) if len(X.shape) else None

    def take(self, X: Any, rows: Any) -> Any:
        return X[rows]

    def row_bytes(self, X: Any) -> int:
        if isinstance(X, np.ndarray) and X.dtype.kind == "O" and X.ndim == 1:
            return item_bytes(X[0])
        itemsize = getattr(getattr(X, "dtype", None), "itemsize", 8)
        return math.prod(X.shape[1:]) * itemsize


class TensorAdapter(ArrayAdapter):
    def copy(self, X: Any) -> Any:
        return X.clone()

    def stack(self, old: Any, new: Any, name: str) -> Any:
        if not is_tensor(new):
            return super().stack(old, new, name)
        check_shapes(old, new, name)
        return sys.modules["torch"].cat([old, new.to(old.device)])


class SparseAdapter(ArrayAdapter):
    def take(self, X: Any, rows: Any) -> Any:
        return X.tocsr()[rows].asformat(X.format)

    def row_bytes(self, X: Any) -> int:
        return (X.dtype.itemsize + 4) * X.nnz // X.shape[0]

    def parts(self, X: Any) -> Iterable[tuple[Any, Any]]:
        coo = X.tocoo()
        parts = coo.shape, coo.row, coo.col, coo.data
        return (("", np.asarray(part, dtype=np.float64)) for part in parts)

    def stack(self, old: Any, new: Any, name: str) -> Any:
        blocks = [
            block if sp.issparse(block) else as_array(block) for block in (old, new)
        ]
        check_shapes(blocks[0], blocks[1], name)
        as_csr = sp.csr_matrix if sp.isspmatrix(old) else sp.csr_array
        return sp.vstack([as_csr(block) for block in blocks], format="csr")


def _may_differ_in_size(first: np.ndarray, second: np.ndarray, name: str) -> bool:
    """Distinguish images and sequences from table rows, which have a fixed width."""
    blocks, ragged = (first, second), is_ragged(first) or is_ragged(second)
    if not all(block.ndim > 1 or is_ragged(block) for block in blocks):
        return False
    if not all(map(_holds_sequences, blocks)):
        return ragged or min(first.ndim, second.ndim) > 2
    if not ragged and first.shape[1:] == second.shape[1:]:
        return False
    before, after = (as_objects(list(chain(*block))) for block in blocks)
    check_kinds(before, after, name)
    types = set(map(type, chain(before, after)))
    return ragged or any(all(issubclass(t, k) for t in types) for k in (str, Integral))


def _holds_sequences(block: np.ndarray) -> bool:
    return all(isinstance(r, list | tuple) or getattr(r, "ndim", 0) == 1 for r in block)


def _concatenate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 or kinds <= set("biuf"):
        return np.concatenate([first, second])
    # Joined with text, numpy would turn a missing value into the string "nan".
    joined = np.concatenate([first.astype(object), second.astype(object)])
    if first.dtype.kind == "O" or pd.isna(joined).any():
        return joined
    return np.array(joined.tolist())
