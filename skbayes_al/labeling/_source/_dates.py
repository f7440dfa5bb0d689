"""Reading dates as people write them, in local time, and never by a guess.

Saved models read dates with this, so a cell that is a date must stay the same date.
"""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd

from ..._tables import read_number

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
DATE_ADVICE = "Write the dates like 2024-03-31."
MAX_ODD = 0.1  # the share of a column's cells that may be something else

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_TIME = re.compile(
    r"(?:(?<=\d)t|(?<=\d{4}):|\bat |(?<![\d:]))(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?"
    r"(?: ?([ap])\.?m\.?)?"
    r"(?: ?(?:[a-z]+/[a-z_]+|z|utc|[a-z]{1,3}t)\b)?"
    r"(?: ?[-+]\d\d?(?::?\d\d)?)?(?: ?[(\[].*[)\]])?"
)
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_FIELD = r"(\d{1,4}(?!\d)|[a-z]{3,9}(?![a-z]))"
_GAP = r"[-/.,\s\u5e74\u6708\ub144\uc6d4]*"  # also "year" and "month" in East Asia
_DAY = re.compile(rf"{_FIELD}{_GAP}{_FIELD}{_GAP}{_FIELD}[\u65e5\uc77c]?")
_MONTH = re.compile(
    r"(\d{4})[-/ ](\d\d|[a-z]{3,9})|(\d\d?(?=[-/])|[a-z]{3,9})[-/., ]+(\d{4})"
)
_PACKED = re.compile(
    r"((?:19|20|99)\d\d)(\d\d)(\d\d)(?:t?([01]\d|2[0-3])([0-5]\d)([0-5]\d)z?)?(?:\.0)?"
)
_SERIAL = re.compile(r"[1-6]\d{4}([.,]\d+)?")  # a spreadsheet's days, 1927 to 2091
_UNIX = re.compile(r"(1\d{9}|[6-9]\d{8})(\d{3})?(\.\d+)?")  # seconds or milliseconds
_SMALL_NUMBER = re.compile(r"-?\d{1,4}(?:\.\d+)?")  # which no pattern above takes
# Under these names, such counts are dates. An amount may look like a serial number.
_SERIAL_NAME = re.compile(
    r"(?<!to )\b(date|datetime|datum|fecha|timestamp|dob)\b"
    r"|^(created|updated)$|ed (at|on)$"
)
_UNIX_NAME = re.compile(
    r"\b(date|timestamp|created|updated)"
    r"|(date|time|stamp|\b(at|on|ts|utc|epoch))( ms)?$"
)
# What databases and spreadsheets put for no date, besides years such as 1 and 9999.
_PLACEHOLDERS = np.array(
    [
        "1753-01-01",
        "1899-12-30",
        "1899-12-31",
        "1900-01-01",
        "1970-01-01",
        "2099-12-31",
    ],
    dtype="M8[D]",
)
_YEARS = 1700, 2199  # within what every pandas can hold
_FIRST_YEAR = 1940  # of those that are written with two digits
_EARLY = 12 / 30.4  # the share of days whose number could be a month's
# Both are round guesses.
_MANY = 100  # distinct days, from which the reading with the fewest years is right
_CHANCE = 1e-3  # the p-value below which day and month are swapped back

Fields = tuple[str, ...]


@dataclass(frozen=True)
class Dates:
    """A column's dates, with NaT for each cell that holds none or is ``unclear``.

    ``odd`` marks the cells that are neither dates nor missing. ``order`` is that of
    cells such as 01/02/2024, if there are any and it is known. It ``is_assumed`` if the
    cells alone did not settle it. ``swapped`` marks the cells whose day and month were
    swapped back.
    """

    values: np.ndarray
    odd: np.ndarray
    unclear: np.ndarray
    swapped: np.ndarray
    order: str | None = None
    is_assumed: bool = False

    @property
    def real(self) -> np.ndarray:
        """The values, with NaT for placeholders such as 1900-01-01."""
        is_placeholder = np.isin(self.values.astype("M8[D]"), _PLACEHOLDERS)
        return np.where(is_placeholder, np.datetime64("NaT", "s"), self.values)

    @property
    def is_clear(self) -> bool:
        """Whether so few cells are ambiguous that they can count as missing."""
        return bool(self.unclear.sum() <= MAX_ODD * (~np.isnat(self.values)).sum())


def find_dates(name: str, cells: pd.Series) -> Dates | None:
    """Read a column of strings if it holds dates, apart from a few remarks."""
    filled = [*filter(None, cells.tolist())]
    sample = [*dict.fromkeys(filled[:: 1 + len(filled) // 200])][:30]
    if all(map(_SMALL_NUMBER.fullmatch, sample)):
        return None
    words = re.sub(r"([a-z])([A-Z])|[\W_]+", r"\1 \2", name).lower()
    # As pandas writes dates to JSON: whole seconds, counted in milliseconds.
    is_unix = _UNIX_NAME.search(words) or all(
        len(cell) > 11 and cell.endswith("000") for cell in sample
    )
    shown = [
        bool(_SERIAL_NAME.search(words))
        if _SERIAL.fullmatch(cell)
        else bool(is_unix)
        if _UNIX.fullmatch(cell)
        else bool(_split(cell)[0])
        for cell in sample
    ]
    if sum(shown) <= MAX_ODD * len(shown):
        return None
    dates = read_dates(cells)
    good, odd = cells[~np.isnat(dates.values) | dates.unclear], cells[dates.odd]
    # One remark, such as "open", may fill any number of cells.
    is_few = len(odd) <= MAX_ODD * len(filled) or (
        odd.nunique() <= MAX_ODD * good.nunique()
    )
    return dates if len(good) and is_few else None


def read_dates(cells: pd.Series, usual: str | None = None) -> Dates:
    """Read any cells as dates. The ``usual`` order holds if they allow several."""
    if pd.api.types.is_datetime64_any_dtype(cells.dtype):
        none = np.zeros(len(cells), dtype=bool)
        local = pd.DatetimeIndex(cells).tz_localize(None)
        local = local.where((local.year >= _YEARS[0]) & (local.year <= _YEARS[1]))
        return Dates(local.to_numpy("M8[s]"), none, none, none)
    codes, texts = pd.factorize(cells.astype(object), use_na_sentinel=False)
    parts = [_split(str(text)) for text in texts]
    places, days = pd.factorize(pd.Series([day for day, _ in parts], dtype=object))
    found = _read_days(list(days), usual)
    odd = found.odd[places]
    odd[odd] = [not _is_missing(str(text)) for text in texts[odd]]
    times = np.array([seconds for _, seconds in parts], dtype="m8[s]")
    rows = places[codes]
    return replace(
        found,
        values=found.values[rows] + times[codes],
        odd=odd[codes],
        unclear=found.unclear[rows],
        swapped=found.swapped[rows],
    )


def _read_days(days: list[Fields], usual: str | None) -> Dates:
    """Read a column's distinct days, inferring the day-month order from them all."""
    readings = {order: _days(days, order) for order in ORDERS}
    is_fixed = np.array([bool(day and _own_order(day)) for day in days], dtype=bool)
    free = {order: x[~is_fixed] for order, x in readings.items()}
    orders, is_assumed = _fitting(free), False
    n_read = np.any([~np.isnat(x) for x in free.values()], axis=0).sum()
    if usual and orders != [usual] and 0 < n_read == (~np.isnat(free[usual])).sum():
        orders, is_assumed = [usual], True
    found = np.array([readings[order] for order in orders])  # (orders, days)
    values = np.fmin.reduce(found)
    unclear, swapped = np.fmax.reduce(found) > values, np.zeros(len(days), dtype=bool)
    order = orders[0] if len(orders) == 1 else None
    if order in ("dmy", "mdy") and (chance := _swap_chance(values, is_fixed)) < 1:
        other = _days([day[:1] + day[:0:-1] for day in days], "ymd")
        differs = is_fixed & (other != values) & ~np.isnat(other)
        if chance < _CHANCE:
            values, swapped = np.where(differs, other, values), differs
        else:
            unclear |= differs
    odd = np.isnat(values) & ~np.array([*map(_is_far, days)], dtype=bool)
    values[unclear] = np.datetime64("NaT")
    return Dates(values, odd, unclear, swapped, order, is_assumed)


def month_number(word: str) -> int:
    """Return 3 for "mar" or "march", and 0 for a word that is no month."""
    found = (i for i, name in enumerate(_MONTHS, 1) if name.startswith(word))
    return next(found, 0) if len(word) >= 3 else 0


def _fitting(readings: dict[str, np.ndarray]) -> list[str]:
    """Return the orders that fit these distinct days, apart from a few typos."""
    valid = {order: ~np.isnat(days) for order, days in readings.items()}
    orders = [
        order
        for order, own in valid.items()
        if not any(
            (own & ~other).sum() < MAX_ODD * (other & ~own).sum()
            for other in valid.values()
        )
    ]
    if "ymd" not in orders or len(orders) == 1 or not valid["ymd"].any():
        return orders
    # Read the wrong way round, the days of 15/03/24 and its like make many years.
    years = {x: np.unique(readings[x][valid[x]].astype("M8[Y]")) for x in orders}
    most = min(map(len, years.values())) * (1 if valid["ymd"].sum() >= _MANY else 2)
    if (years["ymd"] == np.datetime64("2001")).all():  # or each month's first day
        return orders
    return [order for order in orders if len(years[order]) <= most]


def _swap_chance(days: np.ndarray, is_fixed: np.ndarray) -> float:
    """Return the probability that, by chance, only days up to the 12th are converted.

    A spreadsheet that expects the other order converts those, with day and month
    swapped, and leaves the rest as text.
    """
    is_date = ~np.isnat(days)
    is_early, is_fixed = pd.DatetimeIndex(days[is_date]).day <= 12, is_fixed[is_date]
    n_converted, n_left = (is_early & is_fixed).sum(), (~is_early & ~is_fixed).sum()
    if n_converted + n_left < (1 - MAX_ODD / 2) * len(is_early):
        return 1.0
    return float(max(_EARLY**n_converted, (1 - _EARLY) ** n_left))


def _split(cell: str) -> tuple[Fields, int]:
    """Return a date's three fields as they are written, and the seconds of its time."""
    if len(cell) > 80:
        return (), 0
    text = " ".join(cell.lower().split())
    if time := _TIME.search(text):
        hour, minute, second = (int(x or 0) for x in time.groups()[:3])
        if time[4]:
            hour = hour % 12 + 12 * (time[4] == "p")
        seconds = 3600 * hour + 60 * minute + second
        day = _fields(f"{text[: time.start()]} {text[time.end() :]}")
        return (day, seconds) if seconds <= 86400 else ((), 0)
    if packed := _PACKED.fullmatch(text):
        hour, minute, second = (int(x or 0) for x in packed.groups()[3:])
        return packed.groups()[:3], 3600 * hour + 60 * minute + second
    if _SERIAL.fullmatch(text):
        seconds = round((float(text.replace(",", ".")) - 25569) * 86400)
    elif unix := _UNIX.fullmatch(text):
        seconds = int(unix[1])
    else:
        return _fields(text), 0
    date = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return (str(date.year), str(date.month), str(date.day)), seconds % 86400


@lru_cache(2**14)
def _fields(text: str) -> Fields:
    text = _WEEKDAY.sub("", text).replace(" of ", " ").strip(" ,.-'")
    if text.replace(" ", "").isdigit():  # a list of numbers
        return ()
    if match := _MONTH.fullmatch(text):
        return match[1] or match[4], match[2] or match[3], "1"
    match = _DAY.fullmatch(text)
    return match.groups() if match else ()


def _own_order(day: Fields) -> str:
    first, second, _ = day
    if first.isdigit() and len(first) == 4:
        return "ymd"
    return "mdy" if first.isalpha() else "dmy" if second.isalpha() else ""


def _numbers(day: Fields, order: str) -> tuple[int, int, int]:
    """Return the year, the month and the day, or zeros."""
    if not day:
        return 0, 0, 0
    order = _own_order(day) or order
    year, month, number = (day[order.index(letter)] for letter in "ymd")
    if not (year + number).isdigit() or len(year) not in (2, 4) or len(number) > 2:
        return 0, 0, 0
    short = _FIRST_YEAR + (int(year) - _FIRST_YEAR) % 100
    return (
        int(year) if len(year) == 4 else short,
        int(month) if month.isdigit() else month_number(month),
        int(number),
    )


def _days(days: list[Fields], order: str) -> np.ndarray:
    numbers = [_numbers(day, order) for day in days]
    texts = [f"{y}-{m}-{d}" * (_YEARS[0] <= y <= _YEARS[1]) for y, m, d in numbers]
    return pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce").to_numpy("M8[s]")


def _is_far(day: Fields) -> bool:
    """Spot a placeholder that is no date at all: 9999-12-31, 0000-00-00, 1/0/1900."""
    return bool({"0000", "0001", "1900", "2999", "3000", "9999"} & set(day))


def _is_missing(text: str) -> bool:
    return text.strip() in ("NaT", "0") or bool(np.isnan(read_number(text)[0] or 0))
