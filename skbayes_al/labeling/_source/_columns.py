"""Guessing how the model should use each column of a table."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._tables import (
    Table,
    are_decimals,
    column_unit,
    is_word,
    plain_numbers,
    read_number,
    without_unit,
)
from ..._utils import count, listing
from .._notes import Notes
from ._dates import DATE_ADVICE, ORDERS, Dates, find_dates, read_dates
from ._headers import are_statuses
from ._table import TableSource, pass_on_notes

NUMBER, CATEGORY, TEXT, VECTOR = "number", "category", "text", "vector"
DATE, UNCLEAR = "date", "ambiguous dates"
EMBEDDED = "shown only, as the vectors replace it"
IDENTIFIER, LEAK = "an identifier", "gives the answer away"
WEAK = "weak"
MAX_CATEGORIES = 100
# A shorter vector, such as a place or a colour, is hardly the embedding of a text.
MIN_EMBEDDING = 16

_SAMPLE = 2000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$)|[a-z]I[dD]$")
_INDEX_NAMES = ("column 1", "unnamed: 0", "index")
_LIKE_DATE = re.compile(
    r"(\w{2,9}\.?,? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|"
    r"(\d\d?[-/.]\d\d?|\d\d?\.?[- ](de )?[^\W\d]{3,10}\.?( de)?),?[-/. ](\d\d){1,2})"
    r"(,?[T ]\d\d?[:.]\d\d.{0,20})?"
)
_POSTCODE = (
    r"(?i:(^|[\W_])(zip5?|plz|postleitzahl|cep)|(zip|post|postal)[\W_]?code|postal)$"
    r"|[a-z]Zip$"
)
_POSTCODE_NAME = re.compile(_POSTCODE)
_CODE_NAME = re.compile(rf"{_POSTCODE}|(?i:(?<!of.)(?<!of)code|fips)$")
_PADDED = re.compile(r"0\d+")
_FEW_CODES = 12  # such as months: so few lose little by having no order
_VERSION_NAME = re.compile(r"(?i)((?<!con)version|firmware|(^|[\W_])(ver|i?os|sdk))$")
# A word, or two letters of a script that has no spaces between words.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0eff\u3040-\u9fff]+"
)
_CODE = re.compile(r"[\d@/\\]")


@dataclass
class Columns:
    """The columns to learn from. In ``frame``, those of numbers hold floats.

    Those of dates hold datetime64, and ``date_orders`` says how they were written.
    ``vectors`` are not in ``frame``. Each has the shape (n_rows, width). ``one_hot``
    names those of only 0 and 1, which may be the labels. ``counters`` names those left
    out as row counters by their values alone, which may be settings.
    """

    frame: pd.DataFrame
    by_role: dict[str, list[str]]
    decimal_commas: list[str]
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of numbers such as 40 mm
    one_hot: list[str] = field(default_factory=list)
    counters: list[str] = field(default_factory=list)

    def without(self, leaks: list[str]) -> "Columns":
        """Return these columns, without some that leak the label."""
        by_role = defaultdict(list, {LEAK: leaks})
        for role, names in self.by_role.items():
            by_role[role] += [name for name in names if name not in leaks]
        commas = [name for name in self.decimal_commas if name not in leaks]
        frame = self.frame.drop(columns=leaks, errors="ignore")
        vectors = {name: X for name, X in self.vectors.items() if name not in leaks}
        return replace(
            self, frame=frame, by_role=by_role, decimal_commas=commas, vectors=vectors
        )


def read_columns(
    data: TableSource, notes: Notes, has_features: bool = False
) -> Columns:
    """Give each column a role, by its cells alone. ``--features`` replace text."""
    table = data.table
    label_column, status_column = table.find("label"), table.find("status")
    by_role: dict[str, list[str]] = defaultdict(list)
    used: dict[str, pd.Series | np.ndarray] = {}
    commas, orders, units = [], dict[str, str](), dict[str, str]()
    counters = []
    vectors = data.vectors  # or an error, if one that is not ignored is faulty
    for name in table.headers:
        cells, numbers, unit = table.frame.get(name), None, None
        if name == data.id_column:
            role = "the id"
        elif name == data.label_column:
            role = "the labels"
        elif name == data.group_column:
            role = "the groups"
        elif name in data.hidden:
            role = WEAK
        elif name in data.ignore:
            role = "ignored"
        elif name == label_column:
            role = "labels, which count only with --label or --labels"
        elif name in vectors:
            role = VECTOR
        elif name in data.text:
            role = TEXT if cells.str.strip().any() else "empty"
        elif name == status_column and are_statuses(cells):
            role = "statuses, such as skip and audit"
        elif _VERSION_NAME.search(name) and cells.str.count(r"\.").max() > 1:
            role = guess_role(name, cells, None)  # 1.2.10 is no date
        elif (dates := find_dates(name, cells)) and not dates.is_clear:
            role = UNCLEAR
            notes.warn(f"{_unclear(table, name, dates)} It is not used. {DATE_ADVICE}")
        elif dates and len(pd.unique(dates.real)) < 2:
            role = "the same in every row"
        elif dates:
            role, used[name] = DATE, dates.real
            orders |= {name: dates.order} if dates.order else {}
            _note_dates(table, name, dates)
        elif (numbers := _plain_decimals(cells)) is not None:
            role = guess_role(name, cells, numbers)
        else:
            if (unit := column_unit(table, name)) is not None:
                numbers = column_numbers(table, name, unit)
            role = guess_role(name, cells, numbers)
        if role == IDENTIFIER and name in data.keep:
            role = TEXT if numbers is None else NUMBER
        elif role == IDENTIFIER and numbers is not None:
            is_named = _ID_NAME.search(name) or name.lower() in _INDEX_NAMES
            counters += [] if is_named else [name]
        elif name in data.keep and role not in (NUMBER, CATEGORY, TEXT, DATE, VECTOR):
            notes.warn(f"--keep has no effect on {name}, which is not used ({role}).")
        by_role[role].append(name)
        if role == NUMBER and numbers is not None:
            used[name] = numbers
            if unit:
                units[name] = unit
                cells, factors = without_unit(cells, unit, [], [])
                numbers = numbers / factors
            # Plain decimals have no ``unit``, not even "".
            if unit is not None and _has_decimal_commas(cells, numbers):
                commas.append(name)
        elif role in (CATEGORY, TEXT):
            used[name] = cells
    pass_on_notes(table, notes)
    for role in (NUMBER, CATEGORY, DATE, VECTOR):  # so that their order changes nothing
        by_role[role].sort()
    vectors = {name: vectors[name] for name in by_role[VECTOR]}
    one_hot = [name for name, X in vectors.items() if _are_binary(X)]
    widths = [X.shape[1] for name, X in vectors.items() if name not in one_hot]
    if has_features or max(widths, default=0) >= MIN_EMBEDDING:
        for name in [name for name in by_role[TEXT] if name not in data.text]:
            by_role[TEXT].remove(name)
            by_role[EMBEDDED].append(name)
            del used[name]
    # A subject goes before a body, whose end may be cut.
    by_role[TEXT].sort(key=lambda name: (table.frame[name].str.len().sum(), name))
    frame = pd.DataFrame(used, table.frame.index)
    return Columns(frame, by_role, commas, vectors, orders, units, one_hot, counters)


def _plain_decimals(column: pd.Series) -> np.ndarray | None:
    """Read a column of only cells like 12, -3.5 and "", or return None.

    This fast path skips the checks for units, remarks and decimal commas, and halves
    the time for a wide table.
    """
    if len(column) > _SAMPLE:  # then it is quicker to read only the distinct cells
        return None
    filled = [*filter(None, cells := column.tolist())]
    is_plain = are_decimals(filled[:1]) and are_decimals(filled)
    return plain_numbers(cells, has_point=False) if is_plain else None


def _are_binary(X: np.ndarray) -> bool:
    filled = np.flatnonzero(~np.isnan(X[:, 0]))
    return bool(np.isin(X[filled[:: 1 + len(filled) // _SAMPLE]], (0, 1)).all())


def column_numbers(table: Table, name: str, unit: str = "") -> np.ndarray | None:
    """Read a column of numbers, even with remarks in up to a tenth of its cells."""
    if unit:
        cells, factors = without_unit(table.frame[name], unit, table.notes, table.notes)
        bare = replace(table, frame=table.frame.assign(**{name: cells}))
        numbers = column_numbers(bare, name)
        return None if numbers is None else numbers * factors
    cells = table.frame[name]
    filled = [*filter(None, cells.tolist())]
    sample = filled[:: max(1, len(filled) // _SAMPLE)]
    share = 0 if are_decimals(sample) else np.mean([*map(is_word, sample)] or [True])
    if share > 0.1:
        return None
    if share == 0 and (numbers := table.numbers(name)) is not None:
        return numbers  # without checking each cell of a long column
    odd = cells.isin([c for c in set(filled) if is_word(c)])
    numbers = replace(table, frame=cells.mask(odd, "").to_frame()).numbers(name)
    if odd.any() and numbers is not None:  # not a category that is mostly None
        table.notes.append(
            f"{name!r} has {count(odd.sum(), 'cell')} with no number, taken as empty, "
            f"such as {_example(table, name, odd)}"
        )
    return numbers


def column_dates(table: Table, name: str, usual: str | None) -> np.ndarray:
    """Read new rows' dates, whose order in a model's own data was ``usual``."""
    dates = read_dates(table.frame[name], usual)
    if not dates.is_clear:
        raise ValueError(f"{table.path}: {_unclear(table, name, dates)} {DATE_ADVICE}")
    _note_dates(table, name, dates)
    return dates.real


def _unclear(table: Table, name: str, dates: Dates) -> str:
    return (
        f"The column {name} does not show which number of a date is the day, as in "
        f"{_example(table, name, dates.unclear)}."
    )


def _note_dates(table: Table, name: str, dates: Dates) -> None:
    if (odd := dates.odd | dates.unclear).any():
        table.notes.append(
            f"{name!r} has {count(odd.sum(), 'cell')} with no clear date, taken as "
            f"empty, such as {_example(table, name, odd)}"
        )
    if dates.swapped.any():
        table.notes.append(
            f"a spreadsheet converted only those dates in {name!r} that it could read "
            f"with day and month swapped; swapped {dates.swapped.sum():,} back"
        )
    if dates.is_assumed:
        table.notes.append(
            f"{name!r} does not show its dates' order, and is read with the "
            f"{ORDERS[str(dates.order)]}, as in the model's own data"
        )


def _example(table: Table, name: str, marked: Any) -> str:
    first = int(marked.argmax())
    return f"{table.frame[name].iloc[first][:40]!r} in row {table.rows[first]}"


def note_roles(data: TableSource, by_role: dict[str, list[str]], notes: Notes) -> None:
    """Say how each column is used."""
    titles = {TEXT: "Text", NUMBER: "Numbers", CATEGORY: "Categories"}
    titles |= {DATE: "Dates", VECTOR: "Vectors", WEAK: "Weak sources, never shown"}
    places = {name: i for i, name in enumerate(data.table.headers)}
    for role in sorted(by_role, key=lambda role: role not in titles):
        title = titles.get(role, f"Not used ({role})")
        names = sorted(by_role[role], key=places.__getitem__)
        if role == VECTOR:
            widths = [data.table.vectors[name].shape[1] for name in names]
            names = [
                f"{x} ({count(n, 'number')})"
                for x, n in zip(names, widths, strict=True)
            ]
        if names:
            notes.add(f"  {title}: {listing(names, 20)}")
    if data.id_column is None:
        text = "  Ids are row numbers, from 1: keep the order, and add rows at the end."
        rows = data.table.rows
        if n_skipped := rows[-1] - rows[0] + 1 - len(rows):
            text += f" They skip {count(n_skipped, 'row')} with no data."
        notes.add(text)


def _has_decimal_commas(cells: pd.Series, numbers: np.ndarray) -> bool:
    sample = cells.to_numpy()[:_SAMPLE].tolist()
    read = float if are_decimals([*filter(None, sample)]) else _with_point
    return any(
        read(cell) != number
        for cell, number in zip(sample, numbers[:_SAMPLE].tolist(), strict=True)
        if ("," in cell or "." in cell) and math.isfinite(number)
    )


def _with_point(cell: str) -> float | None:
    return read_number(cell)[0]


def guess_role(name: str, cells: pd.Series, numbers: np.ndarray | None) -> str:
    """Return NUMBER, CATEGORY or TEXT, or the reason to leave the column out."""
    stripped = [*map(str.strip, cells.tolist())]
    values = dict.fromkeys(stripped)
    n_filled = len(stripped) - (stripped.count("") if "" in values else 0)
    if len(values) < 2:
        return "the same in every row" if n_filled else "empty"
    distinct = [*filter(None, values)]
    mostly_distinct = len(distinct) > max(n_filled / 2, 2)
    if _ID_NAME.search(name):
        return IDENTIFIER if mostly_distinct else CATEGORY
    if numbers is not None:
        if not np.isfinite(numbers).any():
            return "empty"
        if not mostly_distinct and _are_codes(name, distinct, numbers):
            return CATEGORY
        return IDENTIFIER if _counts_rows(name, numbers) else NUMBER

    sample = distinct[:: max(1, len(distinct) // _SAMPLE)]
    like_dates = np.mean([_LIKE_DATE.fullmatch(cell) is not None for cell in sample])
    if like_dates > 0.9 and not _VERSION_NAME.search(name):
        return "dates in another calendar, language or form"
    n_words = np.mean([len(_WORD.findall(cell[:200])) for cell in sample])
    if n_words >= 4 or (n_words >= 1.5 and len(distinct) > MAX_CATEGORIES):
        return TEXT
    if not mostly_distinct or len(distinct) <= 10:
        return CATEGORY
    codes = np.mean([_CODE.search(cell) is not None for cell in sample])
    return IDENTIFIER if n_words < 1.5 and codes > 0.5 else TEXT


def _are_codes(name: str, distinct: Any, numbers: np.ndarray) -> bool:
    """Spot integers that are categorical codes, by a leading zero or by the name."""
    if (np.nan_to_num(numbers) % 1).any():
        return False
    # Ages and times such as 07 and 0930 are padded too, but are shorter than postcodes.
    widths = [len(cell) for cell in distinct if _PADDED.fullmatch(cell)]
    is_padded = bool(widths) and (max(widths) >= 5 or len(distinct) <= _FEW_CODES)
    return is_padded or bool(_CODE_NAME.search(name))


def are_postcodes(name: str, cells: pd.Series) -> bool:
    """Tell by a category's name, or by five digits of which the first may be a zero."""
    numbers = pd.to_numeric(cells.unique().astype(object), errors="coerce")
    numbers = numbers[~np.isnan(numbers)]
    return bool(_POSTCODE_NAME.search(name)) or (
        len(numbers) > 2 and 500 < numbers.min() < 10_000 <= numbers.max() < 100_000
    )


def _counts_rows(name: str, numbers: np.ndarray) -> bool:
    """Spot a row counter, such as a saved pandas index, even if shuffled."""
    if (numbers % 1).any():
        return False
    if name.lower() in _INDEX_NAMES:
        return len(np.unique(numbers)) == len(numbers)
    return len(numbers) >= 10 and bool((np.diff(np.sort(numbers)) == 1).all())
