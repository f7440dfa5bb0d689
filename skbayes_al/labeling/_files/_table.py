"""A table of any kind, as a frame of text."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ._body import drop_margins, find_body
from ._delimited import read_delimited
from ._grid import Grid, check_size, first_bytes, some
from ._header import (
    find_header,
    find_named,
    fold,
    is_empty,
    looks_like_data,
    name_columns,
)
from ._numbers import Readings, is_ambiguous, marks_shown, plain_numbers, read_number
from ._parquet import read_parquet
from ._xlsx import read_xlsx

_OTHER_KINDS = {
    rb"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-": "a picture or a PDF",
    rb"\x93NUMPY|\x80[\x02-\x05]|SQLite format|ARROW1": "another program's data",
    rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*\"": "JSON",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "a web page or XML",
    rb"\{\\rtf": "rich text",
}


@dataclass
class Table:
    """A table's cells as text, and where they came from.

    Attributes
    ----------
    path : Path
        The file.
    frame : DataFrame
        Cells as they stand in the file, with ``""`` for an empty one.
    rows : list of int
        Each row's number, as a spreadsheet shows it.
    notes : list of str
        How the file was read. `numbers` may add to them.
    """

    path: Path
    frame: pd.DataFrame
    rows: list[int]
    notes: list[str]
    _separator: str | None = None
    _typed: set[str] = field(default_factory=set)

    def find(self, name: str) -> str | None:
        """Return the header that is ``name``, or else the first like it in any case."""
        if name in self.frame.columns:
            return name
        return next((h for h in self.frame.columns if fold(h) == fold(name)), None)

    def numbers(self, column: str) -> np.ndarray | None:
        """Return a column as floats with NaN for gaps, or None if it isn't numeric."""
        codes, distinct = pd.factorize(self.frame[column])
        cells = distinct.tolist()
        plain = plain_numbers(cells, has_point=column in self._typed)
        if plain is not None:
            return plain[codes]
        readings = self._read(column, cells)
        if readings is None:
            return None
        unsure = [c for c, r in zip(cells, readings, strict=True) if is_ambiguous(r)]
        mark = self._settle(column, readings, unsure[0]) if unsure else "."
        first, second = np.array(readings, dtype=float).T[:: 1 if mark == "." else -1]
        values = np.where(np.isnan(first), second, first)
        return None if np.isnan(values).all() else values[codes]

    def _read(self, column: str, cells: list[str]) -> list[Readings] | None:
        readings, words = [], []
        for cell in cells:
            readings.append(read_number(cell))
            if readings[-1] == (None, None):
                words.append(cell)
                if len(words) > 3:
                    return None
        if words and len(cells) >= 5 * len(words):
            self._note(
                f"{column!r} is not read as numbers, because of {words[0][:40]!r} in "
                f"row {self._row(column, words[0])}"
            )
        return None if words or not cells else readings

    def _settle(self, column: str, readings: list[Readings], cell: str) -> str:
        """Choose the decimal mark of a column with cells such as 1.234."""
        own = marks_shown(readings)
        marks = own or ({"."} if column in self._typed else self._marks_elsewhere)
        if len(marks) == 1:
            return next(iter(marks))
        sure = np.array([r[0] for r in readings if not is_ambiguous(r)], dtype=float)
        ratios = {round(p / c, 3) for p, c in readings if p and c and abs(p - c) > 0}
        if not own and self._separator == ",":
            mark = "."
        elif not own and len(ratios) == 1 and not np.nan_to_num(sure).any():
            # The readings differ by one factor, which scaling the feature removes.
            mark = "." if "." in cell else ","
        else:
            point, comma = read_number(cell)
            raise ValueError(
                f"{self.path}, row {self._row(column, cell)}: {cell!r} in the column "
                f"{column!r} could be {point:g} or {comma:g}. Save the column without "
                "thousands marks, or with four decimals, or save the table as xlsx."
            )
        value = read_number(cell)[mark == ","]
        if self._separator != "," or "," in cell:  # else there is nothing to remark
            self._note(f"{cell!r} in the column {column!r} is read as {value:g}")
        return mark

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        marks = set()
        for name in self.frame.columns.difference(list(self._typed)):
            readings = list(map(read_number, self.frame[name].head(200).unique()))
            if (None, None) not in readings:
                marks |= marks_shown(readings)
        return marks

    def _row(self, column: str, cell: str) -> int:
        return self.rows[self.frame[column].tolist().index(cell)]

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def read_table(path: str | os.PathLike[str], names: Sequence[str] = ()) -> Table:
    """Read a CSV, TSV, xlsx or Parquet file, whatever its extension.

    ``names`` are lower-case headers that the table is expected to have. They help to
    find the sheet, the separator and the header row, and need not be there.
    """
    path = Path(path)
    start = first_bytes(path)
    for pattern, kind in _OTHER_KINDS.items():
        if re.match(pattern, start):
            raise ValueError(
                f"{path} is {kind}. Save the table as CSV, TSV, xlsx or Parquet."
            )
    if start.startswith(b"PK\x03\x04"):
        grid = read_xlsx(path, names)
    elif re.match(rb"PAR1[\x00-\x1f]", start):
        grid = read_parquet(path)
    else:
        grid = read_delimited(path, names)
    return _to_table(path, grid, names)


def _to_table(path: Path, grid: Grid, names: Sequence[str]) -> Table:
    records, notes = grid.records, grid.notes
    known = grid.header if grid.header is not None else find_named(records, names)
    start = find_header(records) if known is None else known
    if start is None or not records[start]:
        raise ValueError(f"{path} is empty.")
    header = records[start]
    if title := [i + 1 for i in range(start) if not is_empty(records[i])]:
        notes.append(f"the header is row {start + 1}; skipped row {some(title)}")
    body = find_body(records, start, notes)
    if known is None:  # not in Parquet, and never a row that may hold a label
        body = drop_margins(records, body, notes)
        if body and looks_like_data(header, records[body[0]]):
            raise ValueError(
                f"{path} has no header: row {start + 1} holds values "
                f"({some(header, most=4)}). Add a row of column names above them."
            )
    width = max(len(records[index]) for index in [start, *body])
    check_size(path, columns=width, cells=width * len(body))
    cells = np.full((len(body) + 1, width), "", dtype=object)
    for target, index in zip(cells, [start, *body], strict=True):
        record = records[index]
        target[: len(record)] = record
        if grid.separator and not is_empty(record[len(header) :]):
            raise ValueError(
                f"{path}, row {index + 1}: there are {len(record)} cells, but the "
                f"header in row {start + 1} has {len(header)}. Name every column, and "
                f"put quotes around a cell that holds {grid.separator!r}."
            )
    kept = {i: cells[0, i] for i in range(width) if not is_empty(cells[:, i])}
    headers = name_columns(kept)
    for given, name in zip(kept.values(), headers, strict=True):
        if fold(given) != fold(name):
            which = f"a repeat of {given!r}" if given.strip() else "a nameless column"
            notes.append(f"{which} is called {name!r}")
    frame = pd.DataFrame(cells[1:, list(kept)], columns=headers, dtype=object)
    typed = {name for i, name in zip(kept, headers, strict=True) if i in grid.typed}
    rows = [index + 1 for index in body]
    return Table(path, frame, rows, notes, grid.separator, typed)
