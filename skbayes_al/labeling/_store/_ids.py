"""Matching an id that has been through a spreadsheet to the data's own."""

import bisect
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property

from ..._tables import from_western, unescape

_NUMBER = re.compile(r"[-+]?\d{1,40}(?:\.\d{1,40})?(?:[eE][-+]?\d{1,3})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,'\s]\d{3})+")
_PADDED = re.compile(r"0\d+|\d+\.\d*0")
_DIGITS_KEPT = 15  # by Excel; it turns the rest into zeros


def _spelling(text: str) -> str:
    if text.isascii() and text.isalnum():  # most ids, of which there may be millions
        return text
    text = from_western(text)
    text = unicodedata.normalize("NFC", unescape(text)).strip().replace("\\", "/")
    return re.sub(r'^="(.*)"$', r"\1", text).removeprefix("'").removeprefix("./")


def _caseless(text: str) -> str:
    return _spelling(text).casefold()


def _number(text: str) -> Decimal | None:
    text = _spelling(text).replace(",", ".")
    return Decimal(text) if _NUMBER.fullmatch(text) else None


class IdMatcher:
    """Finds the positions in ``ids`` that a written id could stand for."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self._indexes: dict[Callable[[str], object], dict[object, list[int]]] = {}

    def match(self, text: str) -> list[int]:
        """Return the candidates of the closest kind of match. One means certain."""
        for key in (str, _spelling, _caseless):
            if found := self._lookup(key, text):
                return found
        found = self._same_number(text) + self._rounded_to(text)
        if _GROUPED.fullmatch(text.strip()):
            found += self._same_number(re.sub(r"\D", "", text))
        return sorted(set(found))

    def were_cut(self, texts: Sequence[str]) -> bool:
        """Tell whether long ids lost their last digits, and so match the wrong rows."""
        long = [text for text in texts if text.isdecimal() and len(text) > _DIGITS_KEPT]
        return (
            len(long) > 2
            and not any(text[_DIGITS_KEPT:].strip("0") for text in long)
            and any(len(self._rounded_to(text)) > 1 for text in long)
        )

    def have_twins(self, texts: Sequence[str]) -> list[str]:
        """Return ids such as 7 where the data also has 007, unless zeros survived."""
        if any(map(_PADDED.fullmatch, texts)):
            return []
        if not any(map(_PADDED.fullmatch, self.ids)):
            return []
        return [text for text in texts if len(self._same_number(text)) > 1]

    def _same_number(self, text: str) -> list[int]:
        """Return the ids with the value of ``text``, such as 7, 007 and 7.0."""
        return [] if _number(text) is None else self._lookup(_number, text)

    def _lookup(self, key: Callable[[str], object], text: str) -> list[int]:
        if key not in self._indexes:
            index = self._indexes[key] = defaultdict(list)
            for position, id_ in enumerate(self.ids):
                index[key(id_)].append(position)
        return self._indexes[key].get(key(text), [])

    @cached_property
    def _by_value(self) -> list[tuple[Decimal, int]]:
        values = enumerate(map(_number, self.ids))
        return sorted((value, i) for i, value in values if value is not None)

    def _rounded_to(self, text: str) -> list[int]:
        """Return the long ids that a spreadsheet would have shortened to ``text``."""
        value = _number(text)
        if value is None or value.adjusted() < 11:  # shorter ones are shown in full
            return []
        cut = Decimal(10) ** (value.adjusted() + 1 - _DIGITS_KEPT)
        if "e" in text.lower():
            shown = len(value.as_tuple().digits)
            step = Decimal(10) ** (value.adjusted() + 1 - min(shown, _DIGITS_KEPT))
        elif cut > 1 and not value % cut:
            step = cut
        else:
            return []
        # Excel cuts after its last digit, and rounds what it shows.
        low, high = value - step / 2, value + max(step / 2, cut)
        start = bisect.bisect_left(self._by_value, (low, -1))
        stop = bisect.bisect_left(self._by_value, (high, -1))
        return [
            position for _, position in self._by_value[start : min(stop, start + 20)]
        ]
