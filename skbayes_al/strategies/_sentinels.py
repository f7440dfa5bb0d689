"""Rows that look new to a model only because they hold sentinels, such as -999."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base import fit_scaling, is_code
from .._containers import from_tensor, is_dataset, is_frame, take_rows

_MAX_COLUMNS = 512  # wider rows are embeddings or pixels, and not worth a second pass
_MIN_ROWS = 8
_RECURRING = 3  # rows
_CHUNK = 1000  # rows
_RARE = 0.05  # where more rows have a code, the model needs labels for such rows too


def find_sentinel_rows(query: Any) -> np.ndarray:
    """Return the numbers of a `Query`'s candidates that are not worth a label.

    In these, half the cells hold one value that is far outside their columns; or, if
    that is rare, some cell holds a missing-value code. Rows that are only extreme stay,
    and so do those with a positive code that recurs, which may be a price or a class.
    """
    blank_rows = [np.empty(0, np.intp)]
    coded = [np.empty((3, 0), np.intp)]  # candidates, columns and signs
    X, n_rows = query.X, query.n_candidates
    shape: Any = (
        getattr(X, "shape", ()) if not (sp.issparse(X) or is_dataset(X)) else ()
    )
    if n_rows < _MIN_ROWS or len(shape) != 2 or not 0 < shape[1] <= _MAX_COLUMNS:
        return blank_rows[0]
    if (sample := _numbers(take_rows(X, query.spaced(_CHUNK)))) is None:
        return blank_rows[0]
    limits = fit_scaling(sample).limits
    for start in range(0, n_rows, _CHUNK):
        numbers = np.arange(start, min(start + _CHUNK, n_rows))
        x = _numbers(take_rows(X, query.positions(numbers)))
        if x is None or x.shape[1] != sample.shape[1]:
            continue
        far = limits.is_outlier(x)
        # A row that is not finite stays, so that the model reports it.
        some = far.any(axis=1) & ~np.isinf(x).any(axis=1)
        x, numbers = np.where(far[some], x[some], np.nan), numbers[some]
        same = (x == np.fmax.reduce(x, axis=1, keepdims=True)).sum(axis=1)
        blank = same >= max(2, x.shape[1] / 2)
        blank_rows.append(numbers[blank])
        x[blank] = np.nan
        at, columns = np.nonzero(is_code(x))
        coded.append(np.stack([numbers[at], columns, x[at, columns] > 0]))
    found = np.concatenate(blank_rows)
    numbers, columns, positive = np.hstack(coded)
    recurs = np.bincount(columns, positive)[columns] >= _RECURRING
    with_codes = np.unique(numbers[~(recurs & (positive > 0))])
    return np.union1d(found, with_codes) if len(with_codes) <= _RARE * n_rows else found


def _numbers(rows: Any) -> np.ndarray | None:
    """Return an array's, a tensor's or a frame's numeric columns."""
    if is_frame(rows):
        if (array := rows.to_numpy()).dtype.kind == "O":
            cells = getattr(rows, "iloc", rows)
            columns = (cells[:, j].to_numpy() for j in range(rows.shape[1]))
            kept = [column for column in columns if column.dtype.kind in "biuf"]
            array = np.column_stack(kept) if kept else None
        rows = array
    rows = from_tensor(rows)
    is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "iuf"
    return np.asarray(rows, dtype=np.float64) if is_numeric else None
