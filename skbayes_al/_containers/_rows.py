"""Counting and taking the rows of any container, always by position."""

import math
import sys
from collections.abc import Set
from typing import Any

import numpy as np
import scipy.sparse as sp

from ._checks import check_container
from ._datasets import DatasetRows, inputs_of, like_dict
from ._kinds import from_tensor, is_dataset, is_dict, is_instance, is_tensor


def count_rows(X: Any, name: str = "X") -> int:
    """Return the number of rows, refusing what has none to take by position."""
    check_container(X, name)
    if is_dict(X):
        counts = {k: count_rows(v, f"{name}[{k!r}]") for k, v in X.items()}
        if len(set(counts.values())) != 1:
            raise ValueError(
                f"{name} is a dict, so it must hold arrays of one length, with an "
                f"entry for each row; their lengths are {counts}."
            )
        return counts.popitem()[1]
    shape = None if is_dataset(X) else getattr(X, "shape", None)
    if shape is not None and len(shape):
        return int(shape[0])
    if shape is None and hasattr(X, "__len__") and not isinstance(X, str | bytes | Set):
        return len(X)
    raise TypeError(
        f"{name} must be an array, a list or a table with one entry a row; got "
        f"{type(X).__name__}. Put a single entry in a list."
    )


def take_rows(X: Any, rows: Any) -> Any:
    """Index the rows as numpy would, and keep the container's type.

    A Dataset is not read: torch's gives a ``Subset``, with its labels if it has any.
    """
    check_container(X)
    if is_dict(X):
        return like_dict(X, {key: take_rows(value, rows) for key, value in X.items()})
    if not isinstance(rows, slice):
        rows = np.asarray(from_tensor(rows))
        if rows.dtype == bool and rows.shape == (count_rows(X),):
            rows = np.flatnonzero(rows)
        # Tensors refuse the negative strides of a reversed argsort.
        rows = rows.item() if rows.ndim == 0 else rows.copy()
        if np.size(rows) == 0:
            rows = slice(0)
    if is_dataset(X) and not isinstance(X, DatasetRows) and not isinstance(rows, int):
        positions = np.arange(len(X))[rows].tolist()
        if is_instance(X, "datasets", "Dataset"):
            return X.select(positions, keep_in_memory=True)
        return sys.modules["torch.utils.data"].Subset(X, positions)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sp.issparse(X):
        return X.tocsr()[rows].asformat(X.format)
    if hasattr(X, "shape") or not isinstance(rows, np.ndarray):
        return X[rows]
    return [X[i] for i in rows.tolist()]


def copy_rows(X: Any) -> Any:
    """Copy the rows, so that writing to the result leaves ``X`` as it is."""
    if is_dict(X):
        return like_dict(X, {key: copy_rows(value) for key, value in X.items()})
    if is_tensor(X):
        return X.clone()
    return X.copy() if hasattr(X, "copy") else X


def row_bytes(X: Any) -> int:
    """Estimate the memory that a copy of one row takes."""
    if sp.issparse(X):
        return (X.dtype.itemsize + 4) * X.nnz // X.shape[0]
    if is_dict(X):
        return sum(map(row_bytes, X.values()))
    if is_dataset(X):
        return _item_bytes(inputs_of(X)[0])
    if isinstance(X, np.ndarray) and X.dtype.kind == "O" and X.ndim == 1:
        return _item_bytes(X[0])
    if hasattr(X, "shape"):
        itemsize = getattr(getattr(X, "dtype", None), "itemsize", 8)
        return math.prod(X.shape[1:]) * itemsize
    return _item_bytes(X[0])


def _item_bytes(item: Any) -> int:
    if is_dict(item):
        return sum(map(_item_bytes, item.values()))
    try:
        return item.nbytes if is_tensor(item) else np.asarray(item).nbytes
    except ValueError:  # a ragged row
        return 0
