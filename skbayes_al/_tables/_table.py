"""A table that has been read, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._cells import fold
from ._numbers import is_word, marks_shown, plain_numbers, read_number

SAMPLE = 200  # rows used to detect the layout

Record = Sequence[str]
Records = Sequence[Record]


@dataclass
class Table:
    """A table's cells as text, with ``""`` for an empty one."""

    path: Path
    frame: pd.DataFrame
    rows: list[int]  # each row's number, as a spreadsheet shows it
    notes: list[str]  # how the file was read; `numbers` may add to them
    separator: str | None = None
    typed: set[Any] = field(default_factory=set)  # columns stored as numbers
    header_row: int | None = None  # if the user gave it
    header_at: int = 1  # where it was found
    # Each column of vectors, as float32 (n_rows, width), with NaN where a row has none.
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    # Why a column of vectors can't be used. That matters only if it is not ignored.
    vector_faults: dict[str, str] = field(default_factory=dict)
    references: list[str] = field(default_factory=list)  # each row's RIS or PubMed text
    unread: list[str] = field(default_factory=list)  # columns of bytes or odd lists
    # For each column of lists, the `rows` that hold [] and not null. Both cells are "".
    empty_lists: dict[str, list[int]] = field(default_factory=dict)
    recounted: bool = False  # release 0.1.0 may have numbered the rows differently

    def find(self, name: str) -> str | None:
        """Return the header that is ``name``, or else the first like it in any case."""
        if name in self.frame.columns:
            return name
        headers, folded = self.frame.columns.tolist(), fold(name)
        return next((h for h in headers if fold(h) == folded), None)

    @property
    def vector_columns(self) -> list[str]:
        """The columns of vectors, valid or not. Some are in ``frame`` too, as text."""
        return [*self.vectors, *self.vector_faults]

    @property
    def headers(self) -> list[str]:
        """The columns of cells, and then the other columns of vectors."""
        return list(dict.fromkeys([*self.frame.columns, *self.vector_columns]))

    def find_vectors(self, name: str) -> str | None:
        """Return the column of vectors that ``name`` means, in any case."""
        if name in self.vector_columns or name in self.frame.columns:
            return name if name in self.vector_columns else None
        return next((h for h in self.vector_columns if fold(h) == fold(name)), None)

    def labels(self, column: str) -> pd.Series:
        """Return a column's cells, with "[]" for an empty list."""
        is_empty = np.isin(self.rows, self.empty_lists.get(column, []))
        return self.frame[column].mask(is_empty, "[]")

    def numbers(self, column: str) -> np.ndarray | None:
        """Return a column as floats (NaN if missing), or None if it isn't numeric."""
        codes, distinct = pd.factorize(self.frame[column].to_numpy())
        cells = distinct.tolist()
        if (values := plain_numbers(cells, column in self.typed)) is None:
            if any(map(is_word, cells)):
                return None
            readings = np.array(list(map(read_number, cells)), dtype=float)
            point, comma = readings[:, 0], readings[:, 1]
            if self._mark(column, cells, point, comma) == ",":
                point, comma = comma, point
            values = np.where(np.isnan(point), comma, point)
        return None if np.isnan(values).all() else values[codes]

    def _mark(self, column: str, cells: Record, point: Any, comma: Any) -> str:
        """Choose the decimal mark of a column, which may have cells such as 1.234."""
        if not (unsure := np.abs(point - comma) > 0).any():
            return "."
        own, is_csv = marks_shown(cells), self.separator == ","
        if len(marks := own or ({"."} if column in self.typed else self._marks)) == 1:
            return min(marks)
        cell = cells[at := unsure.argmax()]
        phrase = f"{cell!r} in the column {column!r}"
        # Readings that differ by one factor are alike once the feature is scaled.
        scaled = len(set((point[unsure] / comma[unsure]).round(3))) == 1
        if own or not (is_csv or (scaled and not np.nansum(abs(point[~unsure])))):
            raise ValueError(
                f"{self.path}, row {self.rows[(self.frame[column] == cell).argmax()]}: "
                f"{phrase} could be {point[at]:g} or {comma[at]:g}. Save the column "
                "without thousands separators, or with four decimals, or save it as "
                "xlsx."
            )
        mark = "." if is_csv or "." in cell else ","
        if "," in cell or not is_csv:
            self.notes.append(f"{phrase} is read as {read_number(cell)[mark == ',']:g}")
        return mark

    @cached_property
    def _marks(self) -> set[str]:
        head = self.frame.head(SAMPLE).drop(columns=list(self.typed), errors="ignore")
        columns = (head[name].unique() for name in head)
        return marks_shown(x for c in columns if not any(map(is_word, c)) for x in c)


def find_named(records: Records, names: Record) -> int | None:
    """Return the first record that holds all of ``names``, if there are any."""
    heads = enumerate(records[:SAMPLE] if names else [])
    return next((i for i, r in heads if set(names) <= set(map(fold, r))), None)
