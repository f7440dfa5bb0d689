"""Splitting a table's rows by the values of a column, or by the months of its dates."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._tables import read_number
from ..._utils import listing
from ._base import Source
from ._dates import find_dates, month_number
from ._table import TableSource

MAX_PARTS = 100
ALL = "all"  # the part that holds every row
_EMPTY = "(empty)"
_SAMPLE = 2000  # rows


@dataclass(frozen=True)
class Parts:
    """Each row's part, as a position in ``names``. Dates have a ``period``."""

    column: str
    names: list[str]
    codes: np.ndarray
    period: str = ""


def split_rows(source: Source, column: str) -> Parts:
    """Split the rows by a column, or raise an error that says why it won't do."""
    if not isinstance(source, TableSource):
        raise ValueError(
            f"--per names a column of a table, and {source.path} is a folder."
        )
    if (found := source.table.find(column)) is None:
        raise ValueError(
            f"--per {column}: {source.path} has no such column. It has "
            f"{listing(map(repr, source.table.frame.columns), 30)}."
        )
    parts = _split(source.table.frame[found], found)
    if len(parts.names) > MAX_PARTS:
        raise ValueError(
            f"--per {found}: that column has {len(parts.names):,} different values, "
            f"and the limit is {MAX_PARTS}. Add a column with fewer, such as ranges of "
            "a number, or dates written like 2024-03-31."
        )
    return parts


def splitting_columns(source: Source) -> list[str]:
    """Name the columns that look fit for `split_rows`, by some of their cells."""
    if not isinstance(source, TableSource):
        return []
    frame = source.table.frame.iloc[:: 1 + len(source.ids) // _SAMPLE]
    most = min(MAX_PARTS, len(frame) // 2)
    return [c for c in source.columns if 1 < len(_split(frame[c], c).names) <= most]


def _split(cells: pd.Series, column: str) -> Parts:
    cells, period = cells.str.strip(), ""
    if (dates := find_dates(column, cells)) and dates.is_clear:
        is_date = ~np.isnat(dates.values)
        months = dates.values[is_date].astype("M8[M]")
        period = "year" if len(np.unique(months)) > MAX_PARTS - 1 else "month"
        cells[is_date] = np.datetime_as_string(months, "Y" if period == "year" else "M")
    codes, distinct = pd.factorize(cells)
    values = distinct.tolist()
    names = list(dict.fromkeys(values))
    if len(names) <= MAX_PARTS:
        names = _in_order(names)
    codes = pd.Index(names).get_indexer(values)[codes]
    special = {"": _EMPTY, ALL: f"{ALL} ({column})"}
    return Parts(column, [special.get(name, name) for name in names], codes, period)


def _in_order(names: list[str]) -> list[str]:
    """Sort numbers by value, months by the calendar, and "week 9" before "week 10"."""
    filled = [name for name in names if name]
    keys: list[Any] = [month_number(name.lower()) or None for name in filled]
    if None in keys:
        keys = [read_number(name)[0] for name in filled]
    if None in keys:
        keys = [re.sub(r"\d+", lambda n: n[0].zfill(20), x.casefold()) for x in filled]
    return [x for _, x in sorted(zip(keys, filled, strict=True))] + [""] * ("" in names)
