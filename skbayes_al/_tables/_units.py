"""Numbers with units in their cells, such as 40.9 mm, 12kg or $5.

Saved models hold the names of units, so those must keep their meaning.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd

from .._utils import listing
from ._numbers import is_missing, is_number
from ._table import Table

_SAMPLE = 2000
_MAX_ODD = 0.1  # of a column's cells, as for remarks among numbers
_DAY = 86_400
# Within a line, units convert: each has its spellings and its size.
_KINDS: list[dict[str, float]] = [
    {"nm": 1e-9, "µm μm um": 1e-6, "mm": 1e-3, "cm": 0.01, "km": 1000}
    | {"m meter metre": 1, "in inch inches": 0.0254, "ft foot feet": 0.3048}
    | {"yd yard": 0.9144, "mi mile": 1609.344},
    {"µg μg ug mcg": 1e-6, "mg": 1e-3, "g gram": 1, "kg kilo kilogram": 1000}
    | {"oz ounce": 28.349523125, "lb lbs": 453.59237},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l L liter litre": 1},
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hrs hour": 3600}
    | {"day": _DAY, "week": 7 * _DAY, "month": 30.4375 * _DAY}
    | {"year yr yrs": 365.25 * _DAY},
    {"kB KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12},
    {"km/h kph": 1, "m/s": 3.6, "mph": 1.609344},
]
_KNOWN = {
    spelling: (spellings.split()[0], kind, size)
    for kind, sizes in enumerate(_KINDS)
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_MONEY = re.compile(r"[$€£¥₹]|EUR|USD|GBP|CHF")
_MULTIPLE = re.compile(r"(?i)thousand|[mb]illion|mio|mn|bn|lakh|crore|cr|(?-i:[kKMB])")
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}
_WITH_UNIT = re.compile(r"(.*?\d)(\s?)((?:°|[^\W\d_])(?:[^\W\d_]|/){0,14}[23]?)\.?")


def _split(cell: str) -> tuple[str, str]:
    """Return a cell's number and its unit, or else the cell and ""."""
    if len(text := cell.strip()) > 40:
        return cell, ""
    if (money := _MONEY.search(text)) and is_number(text):
        return cell, _SIGNS.get(money[0], money[0])
    if not (match := _WITH_UNIT.fullmatch(text)) or not is_number(match[1]):
        return cell, ""
    number, space, unit = match.groups()
    word = unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()
    # Not "M" for "m", nor "5G" for five grams.
    if known := _KNOWN.get(unit) or (len(unit) > 1 and _KNOWN.get(word)):
        return number, known[0]
    if not space and re.fullmatch(r"[a-z]|[A-Z]+\d?", unit):
        return cell, ""  # a code, such as 12A
    if money := _MONEY.search(number):
        return number, f"{money[0]} {word}"
    return number, word if len(unit) > 3 and unit[1:].islower() else unit


def _factor(unit: str, wanted: str) -> float:
    """Return what turns one unit into another, or NaN."""
    if unit in _KNOWN and wanted in _KNOWN and _KNOWN[unit][1] == _KNOWN[wanted][1]:
        return _KNOWN[unit][2] / _KNOWN[wanted][2]
    return 1.0 if unit == wanted else np.nan


def _are_unsure(units: list[str]) -> bool:
    """Tell whether a bare number has no clear unit, as beside "2 million"."""
    return len(units) > 1 or any(map(_MULTIPLE.fullmatch, units))


def column_unit(table: Table, name: str) -> str | None:
    """Return a column's commonest unit, "" if it has none, or None if they clash."""
    cells = table.frame[name].to_numpy()
    sample = cells[:: 1 + len(cells) // _SAMPLE].tolist()
    if not re.search(r"[^-+.,\deE]", "".join([cell[:40] for cell in sample])):
        return ""  # plain numbers
    found = [_split(cell) for cell in sample if not is_missing(cell)]
    units = Counter(unit for _, unit in found if unit)
    n_bare = sum(not unit and is_number(cell) for cell, unit in found)
    if not units or units.total() + n_bare < (1 - _MAX_ODD) * len(found):
        return ""
    unit = min(units, key=lambda unit: (-units[unit], unit))
    if units.total() <= _MAX_ODD * len(found):  # "3 days" among numbers is a remark
        return ""
    others = [other for other in units if np.isnan(_factor(other, unit))]
    n_odd = sum(units[other] for other in others)
    n_odd += n_bare * _are_unsure([x for x in units if x not in others])
    if n_odd > _MAX_ODD * len(found):
        if any(
            x in _KNOWN or _MONEY.match(x) or _MULTIPLE.fullmatch(x) or x[0] == "°"
            for x in units
        ):
            table.notes.append(
                f"{name!r} mixes the units {listing(sorted(units))}"
                f"{' and none' * bool(n_bare)}, so it is not read as numbers"
            )
        return None
    return unit


def without_unit(
    cells: pd.Series, unit: str, notes: list[str], problems: list[str]
) -> tuple[pd.Series, np.ndarray]:
    """Return cells without their units, and the factors that convert to ``unit``.

    A few cells whose unit does not convert get NaN, and a line in ``problems``. More
    raise an error.
    """
    if not unit:
        return cells, np.ones(len(cells))
    codes, distinct = pd.factorize(cells.astype(object), use_na_sentinel=False)
    found = [_split(x) if isinstance(x, str) else (x, "") for x in distinct]
    numbers, units = np.array(found, dtype=object).reshape(-1, 2)[codes].T
    counts = Counter(filter(None, units))
    factors = {other: _factor(other, unit) for other in counts}
    usable = [other for other in counts if not np.isnan(factors[other])]
    # A bare number is in the unit of the column's other cells, if they agree.
    factors[""] = (
        np.nan if _are_unsure(usable) else factors[usable[0]] if usable else 1.0
    )
    by_row = np.array([factors[other] for other in units])
    is_filled = np.array([not is_missing(str(x)) for x in distinct], dtype=bool)[codes]
    if len(odd := cells[np.isnan(by_row) & is_filled]):
        phrase = f"such as {str(odd.iloc[0])[:40]!r}, can't be converted to {unit}"
        if len(odd) > 2 * _MAX_ODD * is_filled.sum():  # a sample chose the unit
            raise ValueError(
                f"The cells of the column {cells.name!r}, {phrase}, the unit that the "
                f"model was trained on. Write them in {unit}."
            )
        problems.append(
            f"some cells of {cells.name!r}, {phrase}, and are taken as empty"
        )
    if converted := [other for other in usable if other != unit]:
        notes.append(f"in {cells.name!r}, converted {listing(converted)} to {unit}")
    return pd.Series(numbers, cells.index, object, cells.name), by_row
