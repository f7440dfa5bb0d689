"""Finding duplicate rows (copies), which need only one label between them."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from hashlib import blake2b, file_digest

import numpy as np
import pandas as pd

from ..._tables import is_bibliographic, reference_cells, reference_columns
from ._duplicates import paper_codes
from ._folder import FolderSource
from ._steps import TextColumns
from ._table import TableSource

_MAX_COINCIDENCE = 1e-3
_FIRST_COLUMNS = 32  # which mostly tell a wide table's rows apart


def first_copies(ids: list[str], content: np.ndarray) -> np.ndarray:
    """Return, for each row, the one with the lowest id that has its ``content`` code.

    Unlike the first in the file, that stays the same through a sort.
    """
    first = np.arange(len(ids))
    repeated = np.flatnonzero(pd.Series(content).duplicated(keep=False))
    lowest: dict[int, int] = {}
    for row in sorted(repeated.tolist(), key=lambda row: (len(ids[row]), ids[row])):
        first[row] = lowest.setdefault(content[row], row)
    return first


def table_copies(
    data: TableSource, frame: pd.DataFrame, text_columns: list[str]
) -> np.ndarray:
    """Return, for each row, the one that represents its copies.

    Of the references to one paper, that is the one with the most text to judge by.
    """
    if not reference_columns(table := data.table):
        return first_copies(data.ids, cell_codes(frame, text_columns))
    # The same title may be two papers, so here every cell counts, used or not.
    whole = table.references or _codes(table.frame[data.columns])
    twins = first_copies(data.ids, pd.factorize(np.array(whole, dtype=object))[0])
    rows, places = np.unique(twins, return_inverse=True)
    cells, ids = reference_cells(table, rows), [data.ids[row] for row in rows]

    def rank(at: int) -> tuple[int, bool, int, str]:
        return -len(cells[at]["abstract"]), not cells[at]["doi"], len(ids[at]), ids[at]

    # A paper under another query, or with another review, is a question of its own.
    frame = frame.select_dtypes(exclude="datetime")
    shown = [name for name in data.columns if name in frame]
    apart = _codes(frame[[name for name in shown if not is_bibliographic(name)]])
    codes = paper_codes(cells, sorted(range(len(rows)), key=rank), apart[rows])
    return rows[codes][places]


def _codes(frame: pd.DataFrame) -> np.ndarray:
    if frame.columns.empty:
        return np.zeros(len(frame), dtype=int)
    return frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()


def cell_codes(frame: pd.DataFrame, text_columns: list[str]) -> np.ndarray:
    """Give one code to the rows that are equal in every column, and not by chance.

    Two people may well have the same age and job, and other labels. So without a text,
    rows count as copies only if their values are too rare to meet by coincidence.
    """
    # A text that comes again on another day is a copy, unless most texts do: those
    # are templates, such as alerts, whose labels may well follow the date.
    if text_columns and frame.duplicated(text_columns).mean() < 0.5:
        frame = frame.select_dtypes(exclude="datetime")
    codes = np.arange(len(frame))
    head = frame.iloc[:, :_FIRST_COLUMNS]
    if frame.shape[1] > 2 * _FIRST_COLUMNS and not head.duplicated().any():
        return codes
    if not (repeated := frame.duplicated(keep=False).to_numpy()).any():
        return codes
    rows, log_chance = frame[repeated], np.zeros(repeated.sum())
    for name in frame:
        values = pd.factorize(frame[name], use_na_sentinel=False)[0]
        log_chance += np.log(np.bincount(values)[values[repeated]] / len(frame))
    # Half of the logarithm, since columns are seldom independent.
    are_copies = len(frame) * np.exp(log_chance / 2) < _MAX_COINCIDENCE
    if text_columns:
        are_copies |= np.array([*map(bool, TextColumns(text_columns).transform(rows))])
    same = _codes(rows)
    codes[np.flatnonzero(repeated)[are_copies]] = len(frame) + same[are_copies]
    return codes


def file_codes(folder: FolderSource) -> np.ndarray:
    """Give one code to the files with the same bytes. Few need to be read whole."""

    def whole(row: int) -> bytes:
        with folder.file(row).open("rb") as file:
            return file_digest(file, blake2b).digest()

    def size(row: int) -> int:
        return os.stat(f"{folder.path}/{folder.ids[row]}").st_size

    codes = np.arange(len(folder.ids))
    sets = [codes.tolist()]
    for key in (size, folder.checksums.of, whole):
        sets = [part for rows in sets for part in _repeats(rows, key)]
    for rows in sets:
        codes[rows] = rows[0]
    return codes


def _repeats(rows: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    parts = defaultdict(list)
    for row in rows:
        with suppress(OSError):  # it is reported when its features are made
            parts[key(row)].append(row)
    return [part for part in parts.values() if len(part) > 1]
