"""Numbers as people write them: 1,234.5 and 1.234,5, 12% and $40, NA and -."""

import math
import re
from collections.abc import Iterable

_GAPS = frozenset(
    "na n/a n.a. nan <na> null \\n none nil missing unknown ? - -- \u2013 \u2014 . .. "
    "inf -inf #n/a #div/0! #value! #num! #ref! #name? #null!".split()
) | {""}
_UNIT = r"[$€£¥₹]|(?:EUR|USD|GBP|CHF)"
_DRESSED = re.compile(
    rf"([-+]?)(?:(?:{_UNIT}) ?)?([-+]?[\d.,][\d.,' eE+-]*?) ?(%|{_UNIT})?"
)
_PLAIN = str.maketrans("\u2212\u2019\xa0\u202f\u2009", "-'   ")


def _pattern(point: str, mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{mark}' ]\d{{3}})+|[1-9]\d?(?:[{mark}]\d\d)+[{mark}]\d{{3}}"
    if mark == ".":  # only India groups in twos, and it has a decimal point
        grouped = grouped.partition("|")[0]
    return re.compile(
        rf"[-+]?(?:(?:\d+|{grouped})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"
    )


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_NO_MARKS = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}

Readings = tuple[float | None, float | None]


def read_number(cell: str) -> Readings:
    """Return the cell's value if the decimal mark is a point, and if it is a comma.

    A reading is None where the cell cannot be a number with that mark. A gap is NaN.
    """
    text = cell.strip().translate(_PLAIN)
    if text.casefold() in _GAPS:
        return math.nan, math.nan
    if text[0] + text[-1] == "()":  # an accountant's negative
        text = f"-{text[1:-1]}"
    if len(text) > 60 or not (match := _DRESSED.fullmatch(text)):
        return None, None
    text, scale = match[1] + match[2], 100 if match[3] == "%" else 1
    point, comma = (
        float(text.translate(_NO_MARKS[mark])) / scale
        if pattern.fullmatch(text)
        else None
        for mark, pattern in [(".", _WITH_POINT), (",", _WITH_COMMA)]
    )
    if math.isinf(point or comma or 0):  # such as the code 12e4567
        return None, None
    return point, comma


def is_ambiguous(readings: Readings) -> bool:
    """Tell whether a cell is one like 1.234, which has two values."""
    point, comma = readings
    return point is not None and comma is not None and abs(point - comma) > 0


def marks_shown(readings: Iterable[Readings]) -> set[str]:
    """Return the decimal marks that some cell cannot be read without."""
    return {
        "." if comma is None else ","
        for point, comma in readings
        if (point is None) != (comma is None)
    }
