"""Splitting a table's rows by the values of a column, or by the months of its dates."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._tables import read_number
from ..._utils import listing
from ._base import Source
from ._table import TableSource

MAX_PARTS = 100
ALL = "all"  # the part that holds every row
_EMPTY = "(empty)"
_GLANCE = 2000  # rows
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )??(\d{1,4}|[a-z]{3,9})[-/. ]+(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})"
    r"(?:,?[t ]\d\d?:\d\d.{0,20})?"
)
_PACKED = re.compile(r"(19\d\d|20\d\d)(\d\d)(\d\d)")
_MONTH = re.compile(r"([a-z]{3,9})[-., ]+(\d{4})")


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
    frame = source.table.frame.iloc[:: 1 + len(source.ids) // _GLANCE]
    most = min(MAX_PARTS, len(frame) // 2)
    return [c for c in source.columns if 1 < len(_split(frame[c], c).names) <= most]


def _split(cells: pd.Series, column: str) -> Parts:
    codes, distinct = pd.factorize(cells.str.strip())
    values, period = distinct.tolist(), ""
    if months := _months(values):
        is_long = len(set(months.values())) > MAX_PARTS - 1
        period, end = ("year", 4) if is_long else ("month", 7)
        values = [months[x][:end] if x in months else x for x in values]
    names = list(dict.fromkeys(values))
    if len(names) <= MAX_PARTS:
        names = _in_order(names)
    codes = pd.Index(names).get_indexer(values)[codes]
    special = {"": _EMPTY, ALL: f"{ALL} ({column})"}
    return Parts(column, [special.get(name, name) for name in names], codes, period)


def _months(values: list[str]) -> dict[str, str]:
    """Give each date's month, like 2024-03, if nearly all the values are dates."""
    filled = [value for value in values if value]
    if not any(map(_fields, filled[:100])):
        return {}
    dates = {x: date for x in filled if (date := _fields(x))}
    readings = [
        {x: month for x, date in dates.items() if (month := _month(date, order))}
        for order in ("dmy", "mdy", "ymd")
    ]
    readings = [x for x in readings if len(x) == max(map(len, readings))]
    # Read the wrong way round, the days of 15/03/24 and its like make many years.
    n_years = [len({month[:4] for month in x.values()}) for x in readings]
    best, *others = (
        x for x, n in zip(readings, n_years, strict=True) if n <= 2 * min(n_years)
    )
    # Whether 01/02/2024 is in January is not guessed, unless the other dates tell.
    is_unclear = any(best != x for x in others)
    return {} if is_unclear or len(best) < 0.9 * len(filled) else best


def _fields(value: str) -> tuple[str, ...]:
    if match := _DATE.fullmatch(value := value.lower()) or _PACKED.fullmatch(value):
        return match.groups()
    match = _MONTH.fullmatch(value)
    return ("1", *match.groups()) if match else ()


def _month(date: tuple[str, ...], order: str) -> str | None:
    first, second, _ = date
    if first.isdigit() and len(first) == 4:
        order = "ymd"
    elif first.isalpha() or second.isalpha():
        order = "mdy" if first.isalpha() else "dmy"
    day, month, year = (date[order.index(letter)] for letter in "dmy")
    number = int(month) if month.isdigit() else _month_number(month)
    if len(year) == 2:  # as strptime reads it
        year = ("19" if int(year) > 68 else "20") + year
    is_date = len(year) == 4 and day.isdigit() and 0 < int(day) < 32 and 0 < number < 13
    return f"{year}-{number:02}" if is_date else None


def _month_number(word: str) -> int:
    found = (i for i, name in enumerate(_MONTHS, 1) if name.startswith(word))
    return next(found, 0) if len(word) >= 3 else 0


def _in_order(names: list[str]) -> list[str]:
    """Sort numbers by value, months by the calendar, and "week 9" before "week 10"."""
    filled = [name for name in names if name]
    keys: list[Any] = [_month_number(name.lower()) or None for name in filled]
    if None in keys:
        keys = [read_number(name)[0] for name in filled]
    if None in keys:
        keys = [re.sub(r"\d+", lambda n: n[0].zfill(20), x.casefold()) for x in filled]
    return [x for _, x in sorted(zip(keys, filled, strict=True))] + [""] * ("" in names)
