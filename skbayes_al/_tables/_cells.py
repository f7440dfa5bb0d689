"""Small things that every reader and writer does with a cell."""

import datetime
import re
from collections.abc import Iterable

_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*")  # a number, a date or a time


def fold(text: str) -> str:
    """Normalise case and spacing."""
    return " ".join(text.replace("\ufeff", "").split()).casefold()


def from_western(text: str) -> str:
    """Undo the reading of UTF-8 as Windows-1252. Other text is left as it is."""
    try:
        codes = (ord(x) if x < "\u0100" else x.encode("cp1252")[0] for x in text)
        return bytes(codes).decode()
    except UnicodeError:
        return text


def filled(record: Iterable[str]) -> list[str]:
    return [*filter(None, map(str.strip, record))]


def is_empty(record: Iterable[str]) -> bool:
    return not any(map(str.strip, record))


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def as_text(value: object) -> str:
    """Format a stored value as a CSV file would."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode() if isinstance(value, bytes) else str(value)
