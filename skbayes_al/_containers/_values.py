"""The values in a block of rows: their sizes, and whether two blocks may be joined."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from ._kinds import from_tensor, is_dict, is_tensor


def item_bytes(item: Any) -> int:
    if is_dict(item):
        return sum(map(item_bytes, item.values()))
    try:
        return item.nbytes if is_tensor(item) else np.asarray(item).nbytes
    except ValueError:  # a ragged row
        return 0


def as_array(block: Any) -> np.ndarray:
    """Convert a block without changing a value. Ragged rows become objects."""
    block = from_tensor(block)
    if not isinstance(block, list | tuple):
        return np.asarray(block)
    if len(block) and _is_picture(block[0]):
        return as_objects(block)  # as an array, a PIL image would lose its palette
    try:
        # By default, numpy turns numbers among text into text, and pads every
        # text to the length of the longest.
        if not (len(block) and isinstance(block[0], str)):
            array = np.asarray(block)
            if array.dtype.kind not in "SU":
                return array
        return np.asarray(block, dtype=object)
    except ValueError:
        return as_objects(block)


def as_objects(block: Any) -> np.ndarray:
    return np.fromiter(from_tensor(block), dtype=object, count=len(block))


def _is_picture(row: Any) -> bool:
    return hasattr(row, "getbands")


def is_ragged(array: np.ndarray) -> bool:
    if array.ndim != 1 or not len(array):
        return False
    return isinstance(array[0], list | tuple | np.ndarray) or _is_picture(array[0])


def check_shapes(old: Any, new: Any, name: str) -> None:
    if tuple(old.shape[1:]) != tuple(new.shape[1:]):
        raise ValueError(
            f"The new rows of {name} have shape {tuple(new.shape)}, but the earlier "
            f"ones have shape {tuple(old.shape)}. All axes after the first must "
            "match; a single row keeps its first axis, as in X[[i]]."
        )


def check_kinds(old: np.ndarray, new: np.ndarray, name: str) -> None:
    if old.ndim == 2 and "O" in (old.dtype.kind, new.dtype.kind):
        for i in range(old.shape[1]):
            check_kinds(old[:, i], new[:, i], f"column {i} of {name}")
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
