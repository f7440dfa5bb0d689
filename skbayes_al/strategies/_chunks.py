"""Running a model over a query's candidates, a chunk at a time."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._models import has_transformers
from .._rows import copy_rows, row_bytes, take_rows
from .._validation import NonFiniteRowError, RowError
from ._query import Query

# A net has a fixed cost for each call, so chunks are as large as these allow.
_MAX_OUTPUTS = 5_000_000
_MAX_INPUT_BYTES = 2**25
_MAX_ROWS = 10_000  # for what can't be seen from here, such as a Pipeline's features

_NON_FINITE = re.compile(r"\b(nans?|infs?|infinity)\b", re.IGNORECASE)


def map_chunks(
    query: Query,
    predict: Callable[[Any], np.ndarray],
    reduce: Callable[[np.ndarray], np.ndarray],
    outputs_per_row: int | None,
    progress: bool,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the positions of each chunk with ``reduce(predict(rows))``.

    ``predict`` gives an array with the draws on its first axis and the rows on its
    second. If ``outputs_per_row`` is unknown, a first chunk of one row measures it.
    """
    max_rows = rows_per_chunk(query.X)
    start = 0
    with tqdm(total=query.n_candidates, unit="row", disable=not progress) as bar:
        while start < query.n_candidates:
            size = min(max_rows, _MAX_OUTPUTS // (outputs_per_row or _MAX_OUTPUTS))
            stop = min(start + max(1, size), query.n_candidates)
            positions = query.positions(np.arange(start, stop))
            try:
                outputs = _predict(predict, query, positions)
                values = reduce(outputs)
            except RowError as error:
                error.renumber(positions)
                raise
            outputs_per_row = outputs.size // len(positions)
            del outputs  # or two chunks' draws would be held at once
            bar.update(len(positions))
            yield positions, values
            start = stop


def take_chunks(query: Query, positions: np.ndarray) -> Iterator[Any]:
    """Yield the rows at sorted positions, a bounded number at a time."""
    size = rows_per_chunk(query.X)
    for start in range(0, len(positions), size):
        yield _take(query, positions[start : start + size])


def rows_per_chunk(X: Any) -> int:
    """Return the most rows of ``X`` that are copied at once."""
    return max(1, min(_MAX_ROWS, _MAX_INPUT_BYTES // max(1, row_bytes(X))))


def _predict(
    predict: Callable[[Any], np.ndarray], query: Query, positions: np.ndarray
) -> np.ndarray:
    try:
        outputs = predict(_take(query, positions))
    except RowError:
        raise
    except ValueError as error:
        row = None
        if _NON_FINITE.search(str(error)):
            row = _find_refused_row(predict, query, positions)
        if row is None:
            raise
        raise NonFiniteRowError(row) from error
    if outputs.shape[1:2] != positions.shape:
        raise ValueError(
            f"For {len(positions)} rows the model gave draws of shape {outputs.shape}; "
            "they must have the draws on the first axis and the rows on the second."
        )
    return outputs


def _find_refused_row(
    predict: Callable[[Any], np.ndarray], query: Query, positions: np.ndarray
) -> int | None:
    """Bisect for the first row that a model refuses without saying which.

    Looking for NaN in the rows would blame those that an imputer handles.
    """

    def refuses(start: int, stop: int) -> bool:
        try:
            predict(_take(query, positions[start:stop]))
        except ValueError:
            return True
        return False

    start, stop = 0, len(positions)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if refuses(start, middle) else (middle, stop)
    return start if refuses(start, stop) else None


def _take(query: Query, positions: np.ndarray) -> Any:
    first, last = int(positions[0]), int(positions[-1])
    contiguous = last - first + 1 == len(positions)
    rows = take_rows(query.X, slice(first, last + 1) if contiguous else positions)
    # A step such as StandardScaler(copy=False) would write to the caller's pool.
    return copy_rows(rows) if has_transformers(query.learner) else rows
