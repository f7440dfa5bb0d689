"""Numbers as people write them: 1,234.5 and 1.234,5, 12% and $40, NA and -."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

_MISSING = re.compile(
    r"|n/?a|n\.a\.|nan|<na>|null|\\n|none|nil|missing|unknown|[-+]?inf(inity)?"
    r"|\?|[-.\u2013\u2014]{1,3}|#(n/a|div/0!|value!|num!|ref!|name\?|null!)"
)
_UNIT = r"[$€£¥₹]|EUR|USD|GBP|CHF"
_FORMATTED = re.compile(
    rf"([-+]?)(?:(?:{_UNIT}) ?)?([-+]?[\d.,][\d.,' eE+-]*?) ?(%|{_UNIT})?"
)
_PLAIN = str.maketrans("\u2212\u2019\xa0\u202f\u2009", "-'   ") | {
    0xFEE0 + code: code
    for code in range(ord("!"), ord("~"))  # full-width forms
}


def _pattern(point: str, mark: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{mark}' ]\d{{3}})+"
    if mark == ",":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # as in India
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"
    )


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_DECIMALS = re.compile(r"(?:-?+[0-9]{1,25}+(?:\.[0-9]{1,25}+)?+;)++")
_NO_MARKS = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}

Readings = tuple[float | None, float | None]


def read_number(cell: str) -> Readings:
    """Return the cell's value if the decimal mark is a point, and if it is a comma.

    A reading is None where the cell cannot be a number with that mark. A missing value
    is NaN.
    """
    text = cell.strip().translate(_PLAIN)
    if _MISSING.fullmatch(text.casefold()):
        return math.nan, math.nan
    if text[0] + text[-1] == "()":  # an accountant's negative
        text = f"-{text[1:-1]}"
    elif text[-1] == "-":
        text = f"-{text[:-1]}"
    if len(text) > 60 or not (match := _FORMATTED.fullmatch(text)):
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


def is_missing(cell: str) -> bool:
    return len(cell := cell.strip()) < 10 and bool(_MISSING.fullmatch(cell.casefold()))


def is_word(cell: str) -> bool:
    return read_number(cell) == (None, None)


def is_number(cell: str) -> bool:
    return any(x is not None and not math.isnan(x) for x in read_number(cell))


def are_decimals(cells: list[str]) -> bool:
    """Tell quickly whether all cells are like 12 or -3.5, and none is empty."""
    text = ";".join([*cells, ""])
    return text.count(";") == len(cells) and bool(_DECIMALS.fullmatch(text))


def plain_numbers(cells: list[str], has_point: bool) -> np.ndarray | None:
    """Read numbers as Python writes them, quickly, unless all may be like 1.234."""
    text = ";".join(cells) + ";"
    sure = has_point or "." not in text or re.search(r"\.(?!\d{3};)", text)
    if sure and not re.search(r"[^0-9.eE+;-]", text):
        with suppress(ValueError):
            values = np.array([float(cell or "nan") for cell in cells])
            return None if np.isinf(values).any() else values
    return None


def marks_shown(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that some cell cannot be read without."""
    readings = (r for r in map(read_number, cells) if r.count(None) == 1)
    return {"." if comma is None else "," for _, comma in readings}
