"""Joining blocks of rows, in any mix of containers, without changing a value."""

import sys
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ._datasets import DatasetRows, inputs_of, like_dict
from ._kinds import from_tensor, is_dataset, is_dict, is_frame, is_instance, is_tensor
from ._rows import count_rows


def stack_rows(blocks: Sequence[Any], name: str = "X") -> Any:
    """Join the blocks, in the first one's container where that can hold them all."""
    for block in blocks:
        count_rows(block, name)  # refuses what has no rows
    return reduce(lambda old, new: _stack(old, new, name), blocks)


def stack_labels(old: Any, new: Any) -> Any:
    """Join two blocks of labels, of which one may be a column."""
    if not (sp.issparse(old) or sp.issparse(new)):
        first, second = _as_array(old), _as_array(new)
        if {first.shape[1:], second.shape[1:]} == {(), (1,)}:
            old = old if first.ndim == 1 else first.ravel()
            new = second.ravel()
    return _stack(old, new, "y")


def _stack(old: Any, new: Any, name: str) -> Any:
    if is_dataset(old) or is_dataset(new):
        return _as_dataset(old).joined(_as_dataset(new))
    if is_dict(old) or is_dict(new):
        return _stack_dicts(inputs_of(old), inputs_of(new), name)
    if sp.issparse(old) or sp.issparse(new):
        return _stack_sparse(old, new, name)
    if isinstance(old, pd.DataFrame):
        return _stack_frames(old, _as_frame(new, old, name), name)
    if is_frame(old):
        return _stack_polars(old, _as_frame(new, old, name), name)
    if is_tensor(old) and is_tensor(new):
        _check_shapes(old, new, name)
        return sys.modules["torch"].cat([old, new.to(old.device)])
    if hasattr(old, "columns"):
        raise TypeError(
            f"Rows cannot be added to {name}, a {type(old).__module__} "
            f"{type(old).__name__}. Use a pandas or polars DataFrame, or an array."
        )
    if isinstance(old, list | tuple):
        return _stack_lists(old, new, name)
    first, second = _as_array(old), _as_array(new)
    if _is_ragged(first) and second.ndim > 1 and not hasattr(new, "columns"):
        # Ragged rows, such as token lists. The new ones just happen to be of one size.
        second = _as_objects(new)
    _check_shapes(first, second, name)
    _check_kinds(first, second, name)
    joined = _concatenate(first, second)
    if isinstance(old, pd.Series):
        if isinstance(new, pd.Series) and new.dtype == old.dtype:
            return pd.concat([old, new])
        return pd.Series(joined, name=old.name)
    return joined


def _stack_lists(old: Sequence[Any], new: Any, name: str) -> list[Any]:
    first, second = _as_array(old), _as_array(new)
    if second.ndim == 1 or not isinstance(new, list | tuple):
        new = second.tolist() if second.ndim == 1 else list(second)
    if not _may_differ_in_size(first, second, name):
        _check_shapes(first, second, name)
        _check_kinds(first, second, name)
    return [*from_tensor(old), *from_tensor(new)]


def _may_differ_in_size(first: np.ndarray, second: np.ndarray, name: str) -> bool:
    """Tell pictures and sequences from a table's rows, whose width must not change."""
    blocks, ragged = (first, second), _is_ragged(first) or _is_ragged(second)
    if not all(block.ndim > 1 or _is_ragged(block) for block in blocks):
        return False
    if not all(map(_holds_sequences, blocks)):
        return ragged or min(first.ndim, second.ndim) > 2
    if not ragged and first.shape[1:] == second.shape[1:]:
        return False
    before, after = (_as_objects(list(chain(*block))) for block in blocks)
    _check_kinds(before, after, name)
    types = set(map(type, chain(before, after)))
    return ragged or any(all(issubclass(t, k) for t in types) for k in (str, Integral))


def _as_dataset(block: Any) -> DatasetRows:
    if is_instance(block, "datasets", "Dataset") and not block.cache_files:
        # A selection holds its whole pool, which a pickle would repeat for each lesson.
        table = block.with_format("arrow")[:].take(np.arange(len(block)))
        form = dict(block.format)
        form |= form.pop("format_kwargs")
        block = type(block)(table, info=block.info.copy()).with_format(**form)
    if is_dataset(block):
        return inputs_of(block)
    if sp.issparse(block):
        block = block.toarray()
    return DatasetRows([block if is_dict(block) else _as_array(block)])


def _stack_dicts(old: Any, new: Any, name: str) -> Any:
    before, after = (sorted(b) if is_dict(b) else type(b).__name__ for b in (old, new))
    if before != after:
        raise ValueError(
            f"The new rows of {name} must hold the same inputs as the earlier ones: "
            f"expected {before}, got {after}."
        )
    joined = {}
    for key, values in old.items():
        first, second = _as_array(values), _as_array(new[key])
        tokens = second.dtype.kind in "biu" and second.ndim == 2
        same = first.shape[1:] == second.shape[1:]
        if not same and (tokens or _is_ragged(second) or "attention_mask" in old):
            # Only the model knows its padding token, so each row keeps its length.
            joined[key] = [*first, *second]
        else:
            joined[key] = _stack(values, new[key], f"{name}[{key!r}]")
    return like_dict(old, joined)


def _stack_sparse(old: Any, new: Any, name: str) -> Any:
    blocks = [block if sp.issparse(block) else _as_array(block) for block in (old, new)]
    _check_shapes(blocks[0], blocks[1], name)
    as_csr = sp.csr_matrix if sp.isspmatrix(old) else sp.csr_array
    return sp.vstack([as_csr(block) for block in blocks], format="csr")


def _as_frame(new: Any, old: Any, name: str) -> Any:
    """Return the new rows as a DataFrame with the columns of the old one."""
    if not hasattr(new, "columns"):
        values = _as_array(new)
        _check_shapes(old, values, name)
        return pd.DataFrame(values, columns=old.columns).infer_objects()
    if not is_frame(new) or list(new.columns) != list(old.columns):
        raise ValueError(
            f"The new rows of {name} must be a DataFrame with the same "
            f"columns, in the same order, as the earlier ones: expected "
            f"{list(old.columns)}, got {list(new.columns)}."
        )
    return new


def _stack_polars(old: Any, new: Any, name: str) -> Any:
    polars = sys.modules["polars"]
    if isinstance(new, pd.DataFrame):
        cells = new.astype(object).where(new.notna(), None)
        new = polars.DataFrame(cells.to_dict("list"), strict=False)
    for before, after in zip(old.iter_columns(), new.iter_columns(), strict=True):
        if before.dtype != after.dtype:
            where = f"column {before.name!r} of {name}"
            _check_kinds(before.to_numpy(), after.to_numpy(), where)
    return polars.concat([old, new], how="vertical_relaxed")


def _stack_frames(old: pd.DataFrame, new: Any, name: str) -> pd.DataFrame:
    if not isinstance(new, pd.DataFrame):
        new = pd.DataFrame(new.to_dict(as_series=False))
    joined = pd.concat([old, new])
    for i, (before, after) in enumerate(zip(old.dtypes, new.dtypes, strict=True)):
        if before != after or pd.api.types.is_object_dtype(before):
            first, second = _as_array(old.iloc[:, i]), _as_array(new.iloc[:, i])
            _check_kinds(first, second, f"column {old.columns[i]!r} of {name}")
            # pandas falls back to a plain column when the categories differ.
            if isinstance(before, pd.CategoricalDtype):
                joined.isetitem(i, _extend_categories(joined.iloc[:, i], before))
    return joined


def _extend_categories(column: pd.Series, dtype: pd.CategoricalDtype) -> Any:
    categories = dtype.categories.union(column.dropna().unique(), sort=False)
    # A new category has no known place in an order.
    ordered = dtype.ordered and len(categories) == len(dtype.categories)
    return pd.Categorical(column, categories, ordered=ordered)


def _concatenate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 or kinds <= set("biuf"):
        return np.concatenate([first, second])
    # Beside text, numpy would turn a missing value into the string "nan".
    joined = np.concatenate([first.astype(object), second.astype(object)])
    if first.dtype.kind == "O" or pd.isna(joined).any():
        return joined
    return np.array(joined.tolist())


def _as_array(block: Any) -> np.ndarray:
    block = from_tensor(block)
    if not isinstance(block, list | tuple):
        return np.asarray(block)
    if len(block) and _is_picture(block[0]):
        return _as_objects(block)  # as an array, a PIL image would lose its palette
    try:
        # Left to itself, numpy turns numbers among text into text, and pads every
        # text to the length of the longest.
        if not (len(block) and isinstance(block[0], str)):
            array = np.asarray(block)
            if array.dtype.kind not in "SU":
                return array
        return np.asarray(block, dtype=object)
    except ValueError:
        return _as_objects(block)


def _as_objects(block: Any) -> np.ndarray:
    return np.fromiter(from_tensor(block), dtype=object, count=len(block))


def _holds_sequences(block: np.ndarray) -> bool:
    return all(isinstance(r, list | tuple) or getattr(r, "ndim", 0) == 1 for r in block)


def _is_picture(row: Any) -> bool:
    return hasattr(row, "getbands")


def _is_ragged(array: np.ndarray) -> bool:
    if array.ndim != 1 or not len(array):
        return False
    return isinstance(array[0], list | tuple | np.ndarray) or _is_picture(array[0])


def _check_shapes(old: Any, new: Any, name: str) -> None:
    if tuple(old.shape[1:]) != tuple(new.shape[1:]):
        raise ValueError(
            f"The new rows of {name} have shape {tuple(new.shape)}, but the earlier "
            f"ones have shape {tuple(old.shape)}. All axes after the first must "
            "match; a single row keeps its first axis, as in X[[i]]."
        )


def _check_kinds(old: np.ndarray, new: np.ndarray, name: str) -> None:
    if old.ndim == 2 and "O" in (old.dtype.kind, new.dtype.kind):
        for i in range(old.shape[1]):
            _check_kinds(old[:, i], new[:, i], f"column {i} of {name}")
        return
    before, after = _kinds(old), _kinds(new)
    if before and not after <= before:
        raise ValueError(
            f"So far {name} holds {' and '.join(sorted(before))}, but the new rows "
            f"hold {' and '.join(sorted(after))}. Convert them to the same type."
        )


def _kinds(array: np.ndarray) -> set[str]:
    """Name the kinds of value in an array, missing ones aside."""
    present = ~pd.isna(array)
    if array.dtype.kind == "O":
        types = set(map(type, array[present]))
    else:
        types = {array.dtype.type} if present.any() else set()
    return {_kind(value_type) for value_type in types}


def _kind(value_type: type) -> str:
    if issubclass(value_type, str):
        return "text"
    return "numbers" if issubclass(value_type, Number | np.bool_) else "other objects"
