"""Counting and taking the rows of any container, always by position."""

import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse as sp

from ._validation import check_container, from_tensor, is_tensor


def count_rows(X: Any, name: str = "X") -> int:
    """Return the number of rows, refusing what has none to take by position."""
    check_container(X)
    shape = getattr(X, "shape", None)
    if shape is not None and len(shape):
        return int(shape[0])
    if shape is None and hasattr(X, "__len__") and not isinstance(X, str | bytes | Set):
        return len(X)
    raise TypeError(
        f"{name} must be an array, a list or a table with one entry a row; got "
        f"{type(X).__name__}. Put a single entry in a list."
    )


def take_rows(X: Any, rows: Any) -> Any:
    """Index the rows as numpy would, and keep the container's type."""
    if isinstance(X, Mapping):  # modAL's dropout strategies take dicts of tensors
        return {key: take_rows(value, rows) for key, value in X.items()}
    if not isinstance(rows, slice):
        rows = np.asarray(from_tensor(rows))
        # Tensors refuse the negative strides of a reversed argsort.
        rows = rows.item() if rows.ndim == 0 else rows.copy()
        if np.size(rows) == 0:
            rows = slice(0)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows].asformat(X.format)
    if hasattr(X, "shape") or not isinstance(rows, np.ndarray):
        return X[rows]
    return [X[i] for i in (np.flatnonzero(rows) if rows.dtype == bool else rows)]


def copy_rows(X: Any) -> Any:
    """Copy the rows, so that writing to the result leaves ``X`` as it is."""
    if is_tensor(X):
        return X.clone()
    return X.copy() if hasattr(X, "copy") else X


def row_bytes(X: Any) -> int:
    """Estimate the memory that a copy of one row takes."""
    if sp.issparse(X):
        return (X.dtype.itemsize + 4) * X.nnz // X.shape[0]
    if hasattr(X, "shape"):
        itemsize = getattr(getattr(X, "dtype", None), "itemsize", 8)
        return math.prod(X.shape[1:]) * itemsize
    try:
        return X[0].nbytes if is_tensor(X[0]) else np.asarray(X[0]).nbytes
    except ValueError:  # a ragged row
        return 0
