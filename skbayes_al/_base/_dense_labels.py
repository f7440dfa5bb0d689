"""A label for each pixel or token: reading, encoding and decoding such a ``y``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._containers import from_tensor
from ._targets import encode_labels

#: Marks padding, and what has no label, as in torch and transformers.
UNLABELED = -100
#: Pads a row that came with fewer labels, until they are matched with its tokens.
PAST_END = -101


def read_dense_labels(y: Any, n_rows: int, *, sure: bool) -> np.ndarray | None:
    """Return ``y`` as one array, (N, T) or (N, H, W), with objects for text.

    Unless ``sure``, return None for a ``y`` that may be one class, tags or numbers.
    """
    maps = _stacked(y)
    if maps is None:
        if sure:
            raise ValueError(
                "y needs a label for each pixel or token, as (n, H, W) or (n, T); got "
                f"shape {np.shape(from_tensor(y))}."
            )
        return None
    if maps.ndim == 2 and not sure:
        numbers = maps.dtype.kind == "f" and (maps % 1 != 0).any()
        tags = maps.dtype.kind != "O" and np.isin(maps, (0, 1)).all()
        if numbers or tags or maps.shape[1] < 2:
            return None
    if len(maps) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(maps)}; they must match.")
    if maps.ndim > 2 and 1 in (maps.shape[1], maps.shape[-1]):  # a mask's one channel
        maps = maps[:, 0] if maps.shape[1] == 1 else maps[..., 0]
    return _checked(maps)


def _stacked(y: Any) -> np.ndarray | None:
    y = from_tensor(y)
    if sp.issparse(y) or isinstance(y, str) or not hasattr(y, "__len__"):
        return None
    if hasattr(y, "shape"):
        y = np.asarray(y)
        if y.ndim != 1 or y.dtype.kind != "O":
            return y if y.ndim > 1 and y.size else None
    if not len(y) or not all(map(_holds_labels, y)):
        return None
    rows = [_row(row) for row in y]
    shapes = sorted({row.shape for row in rows})
    if len(shapes) == 1:
        return np.stack(rows) if rows[0].size else None
    if max(map(len, shapes)) > 1:
        raise ValueError(
            f"The masks in y differ in shape, as {shapes[0]} and {shapes[-1]} do. "
            f"Bring images and masks to one size, and pad masks with {UNLABELED}."
        )
    dtype = np.result_type(np.int8, *{row.dtype for row in rows if row.size})
    maps = np.full((len(rows), *shapes[-1]), PAST_END, dtype)
    for padded, row in zip(maps, rows, strict=True):
        padded[: len(row)] = row
    return maps


def _holds_labels(row: Any) -> bool:
    if isinstance(row, Sequence):
        return not isinstance(row, str | bytes)
    return getattr(row, "ndim", 0) > 0 or hasattr(row, "getbands")  # a PIL image


def _row(row: Any) -> np.ndarray:
    array = np.asarray(from_tensor(row))
    # Beside text, numpy would turn numbers into text.
    return np.asarray(row, object) if array.dtype.kind == "U" else array


def _checked(maps: np.ndarray) -> np.ndarray:
    if maps.dtype.kind == "U" and (width := maps.dtype.itemsize // 4) < 4:
        cut = str(UNLABELED)[:width]
        _refuse(
            maps == cut,
            f"{cut!r}, which may be {UNLABELED} cut short. Give y dtype=object",
        )
    if maps.dtype.kind in "UO":
        maps = maps.astype(object)
        _refuse(pd.isna(maps), f"NaN or None. Mark what has no label with {UNLABELED}")
        maps[maps == str(UNLABELED)] = UNLABELED
        texts = {isinstance(label, str) for label in pd.unique(maps[has_label(maps)])}
        if len(texts) > 1:
            raise ValueError("y mixes strings with other labels. Use one type for all.")
        if texts == {True}:
            return maps
        maps = np.array(maps.tolist())
    if maps.dtype.kind not in "biuf":
        raise ValueError(f"Unknown label type: y has dtype {maps.dtype}.")
    if maps.dtype.kind == "f":
        _refuse(
            ~np.isfinite(maps),
            f"NaN or infinity. Mark what has no label with {UNLABELED}",
        )
        _refuse(
            maps % 1 != 0,
            "fractions, which are not classes. Resize masks with nearest-neighbour "
            "interpolation, or threshold them",
        )
    return maps


def _refuse(faults: np.ndarray, problem: str) -> None:
    for row in np.flatnonzero(faults.reshape(len(faults), -1).any(1)):
        raise ValueError(f"Row {row} of y (counting from 0) holds {problem}.")


def has_label(y: np.ndarray) -> np.ndarray:
    """Mark the pixels or tokens that have a label."""
    return (y != UNLABELED) & (y != PAST_END)


def distinct_labels(y: np.ndarray) -> np.ndarray:
    """Return the sorted labels in use."""
    found = pd.unique(y[has_label(y)])
    return np.sort(np.array(found.tolist()) if found.dtype.kind == "O" else found)


def encode_dense(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in ``classes``, or `UNLABELED`, in few bytes."""
    known = has_label(y)
    inverse, present = pd.factorize(y[known])
    codes = np.full(y.shape, UNLABELED, np.min_scalar_type(-len(classes)))
    if len(present):
        codes[known] = encode_labels(present, classes)[inverse]
    return codes


def decode_dense(codes: np.ndarray, classes: np.ndarray, marks: bool) -> np.ndarray:
    """Undo `encode_dense`. If ``marks``, the dtype can hold `UNLABELED`."""
    if not marks:
        return classes[codes]
    numbers = classes.dtype.kind in "biuf"
    labels = classes.astype(np.result_type(classes, np.int8) if numbers else object)
    y = labels[np.maximum(codes, 0)]
    y[codes < 0] = UNLABELED
    return y


def with_width(
    values: np.ndarray, width: int, fill: Any = 0, axis: int = 1
) -> np.ndarray:
    """Cut or pad the end of an axis."""
    before = (slice(None),) * axis
    if values.shape[axis] >= width:
        return values[(*before, slice(width))]
    shape = (*values.shape[:axis], width, *values.shape[axis + 1 :])
    padded = np.full(shape, fill, values.dtype)
    padded[(*before, slice(values.shape[axis]))] = values
    return padded


def put_rows(
    whole: np.ndarray | None, n_rows: int, rows: slice, part: np.ndarray, fill: Any = 0
) -> np.ndarray:
    """Write a chunk into the result for all rows, which widens for longer texts."""
    if whole is None:
        whole = np.full((n_rows, *part.shape[1:]), fill, part.dtype)
    whole = with_width(whole, max(whole.shape[1], part.shape[1]), fill)
    whole[rows, : part.shape[1]] = part
    return whole
