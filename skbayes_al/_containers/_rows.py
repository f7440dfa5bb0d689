"""Counting, taking and stacking the rows of any container, always by position."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ._arrays import Adapter, ArrayAdapter, ListAdapter, SparseAdapter, TensorAdapter
from ._checks import check_container
from ._datasets import DatasetAdapter, inputs_of, like_dict
from ._frames import PandasAdapter, PolarsAdapter, PolarsSeriesAdapter, SeriesAdapter
from ._kinds import from_tensor, is_dataset, is_dict, is_frame, is_instance, is_tensor
from ._values import as_array, is_ragged


class DictAdapter(Adapter):
    """A dict of containers of one length, each of which has its own adapter."""

    def count(self, X: Any, name: str) -> int:
        counts = {k: count_rows(v, f"{name}[{k!r}]") for k, v in X.items()}
        if len(set(counts.values())) != 1:
            raise ValueError(
                f"{name} is a dict, so it must hold arrays of one length, with an "
                f"entry for each row; their lengths are {counts}."
            )
        return counts.popitem()[1]

    def take(self, X: Any, rows: Any) -> Any:
        return like_dict(X, {key: take_rows(value, rows) for key, value in X.items()})

    def copy(self, X: Any) -> Any:
        return like_dict(X, {key: copy_rows(value) for key, value in X.items()})

    def row_bytes(self, X: Any) -> int:
        return sum(map(row_bytes, X.values()))

    def parts(self, X: Any) -> Iterable[tuple[Any, Any]]:
        return X.items()

    def stack(self, old: Any, new: Any, name: str) -> Any:
        old, new = inputs_of(old), inputs_of(new)
        before, after = (
            sorted(b) if is_dict(b) else type(b).__name__ for b in (old, new)
        )
        if before != after:
            raise ValueError(
                f"The new rows of {name} must hold the same inputs as the earlier "
                f"ones: expected {before}, got {after}."
            )
        joined = {}
        for key, values in old.items():
            first, second = as_array(values), as_array(new[key])
            tokens = second.dtype.kind in "biu" and second.ndim == 2
            same = first.shape[1:] == second.shape[1:]
            if not same and (tokens or is_ragged(second) or "attention_mask" in old):
                # Only the model knows its padding token, so each row keeps its length.
                joined[key] = [*first, *second]
            else:
                joined[key] = _stack(values, new[key], f"{name}[{key!r}]")
        return like_dict(old, joined)


# A container gets the first adapter whose test it passes.
_ADAPTERS: list[tuple[Callable[[Any], bool], Adapter]] = [
    (lambda X: isinstance(X, np.ndarray), ArrayAdapter()),
    (is_dataset, DatasetAdapter()),
    (is_dict, DictAdapter()),
    (sp.issparse, SparseAdapter()),
    (is_tensor, TensorAdapter()),
    (lambda X: isinstance(X, pd.DataFrame), PandasAdapter()),
    (lambda X: hasattr(X, "iloc"), SeriesAdapter()),
    (is_frame, PolarsAdapter()),
    (lambda X: is_instance(X, "polars", "Series"), PolarsSeriesAdapter()),
    (lambda X: getattr(X, "shape", None) is not None, ArrayAdapter()),
    (lambda X: isinstance(X, list | tuple), ListAdapter()),
    (lambda X: True, Adapter()),
]


def adapter_of(X: Any) -> Adapter:
    """Return the adapter for this kind of container."""
    return next(adapter for test, adapter in _ADAPTERS if test(X))


def count_rows(X: Any, name: str = "X") -> int:
    """Return the number of rows, or raise if ``X`` cannot be indexed by row."""
    check_container(X, name)
    if (n_rows := adapter_of(X).count(X, name)) is None:
        raise TypeError(
            f"{name} must be an array, a list or a table with one entry a row; got "
            f"{type(X).__name__}. Put a single entry in a list."
        )
    return n_rows


def take_rows(X: Any, rows: Any) -> Any:
    """Index the rows as numpy would, and keep the container's type.

    A Dataset is not read: torch's gives a ``Subset``, with its labels if it has any.
    """
    check_container(X)
    if not isinstance(rows, slice):
        rows = np.asarray(from_tensor(rows))
        if rows.dtype == bool and rows.shape == (count_rows(X),):
            rows = np.flatnonzero(rows)
        # Tensors refuse the negative strides of a reversed argsort.
        rows = rows.item() if rows.ndim == 0 else rows.copy()
        if np.size(rows) == 0:
            rows = slice(0)
    return adapter_of(X).take(X, rows)


def copy_rows(X: Any) -> Any:
    """Copy the rows, so that writing to the result leaves ``X`` as it is."""
    return adapter_of(X).copy(X)


def row_bytes(X: Any) -> int:
    """Estimate the memory that a copy of one row takes."""
    return adapter_of(X).row_bytes(X)


def stack_rows(blocks: Sequence[Any], name: str = "X") -> Any:
    """Join the blocks, in the first one's container where that can hold them all."""
    for block in blocks:
        count_rows(block, name)  # refuses what has no rows
    return reduce(lambda old, new: _stack(old, new, name), blocks)


def stack_labels(old: Any, new: Any, *, dense: bool = False) -> Any:
    """Join two blocks of labels, of which one may be a column.

    ``dense`` means a label for each pixel or token, so rows may differ in length.
    """
    if dense:
        arrays = all(isinstance(y, np.ndarray) for y in (old, new))
        if arrays and (old.shape[1:], old.dtype.kind) == (
            new.shape[1:],
            new.dtype.kind,
        ):
            return np.concatenate([old, new])
        tables = (as_array(y) if hasattr(y, "shape") else y for y in (old, new))
        return [from_tensor(row) for table in tables for row in table]
    if not (sp.issparse(old) or sp.issparse(new)):
        first, second = as_array(old), as_array(new)
        if {first.shape[1:], second.shape[1:]} == {(), (1,)}:
            old = old if first.ndim == 1 else first.ravel()
            new = second.ravel()
    return _stack(old, new, "y")


def _stack(old: Any, new: Any, name: str) -> Any:
    # If either block is of these kinds, so is the result: an array could not hold it.
    for is_kind in (is_dataset, is_dict, sp.issparse):
        for block in filter(is_kind, (old, new)):
            return adapter_of(block).stack(old, new, name)
    return adapter_of(old).stack(old, new, name)
