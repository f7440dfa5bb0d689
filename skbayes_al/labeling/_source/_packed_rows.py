"""Dense features that are mostly zeros, such as one-hot ones, stored as CSR."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._base import packed

_MAX_UNPACKED = 2**23  # values; a smaller table gains little
_CHUNK = 2**21  # values that are made at once
_MIN_GROWTH = 3  # features for each column, below which packing saves little


class PackedRows:
    """Gives dense rows when indexed. Models treat rows that are sparse differently."""

    ndim = 2

    def __init__(self, values: sp.csr_array) -> None:
        self._values, self.shape, self.dtype = values, values.shape, values.dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._values[rows].toarray()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._values.toarray(), dtype)


def encoded(encoder: Any, frame: pd.DataFrame) -> Any:
    """Return a union's features, as `PackedRows` where that saves much memory."""
    branches = dict(encoder.transformer_list)
    # Texts and vectors are weighed and smoothed by whole columns.
    if branches.keys() - {"dates", "numbers"} != {"categories"}:
        return encoder.transform(frame)
    width = len(branches["categories"][-1].get_feature_names_out())
    if width < _MIN_GROWTH * frame.shape[1] or width * len(frame) <= _MAX_UNPACKED:
        return encoder.transform(frame)
    step = max(_CHUNK // (width + frame.shape[1]), 1)
    chunks = (frame.iloc[at : at + step] for at in range(0, len(frame), step))
    parts = [packed(encoder.transform(chunk)) for chunk in chunks]
    return PackedRows(sp.vstack(parts, "csr"))
