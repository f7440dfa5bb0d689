"""Which rows under the header are data, and not totals, units or a footnote."""

import math
from collections.abc import Sequence

from ._grid import some
from ._header import SAMPLE, fold, is_empty, is_value
from ._numbers import read_number

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale"}

Records = Sequence[Sequence[str]]


def find_body(records: Records, header: int, notes: list[str]) -> list[int]:
    """Return the indices of the rows that are not empty or the header again."""
    key = list(map(fold, records[header]))
    body, repeats = [], []
    for index in range(header + 1, len(records)):
        record = records[index]
        if is_empty(record):
            continue
        # Files joined end to end repeat their header.
        again = len(key) > 1 and fold(record[0]) == key[0]
        if again and list(map(fold, record)) == key and not is_value(key[-1]):
            repeats.append(index + 1)
        else:
            body.append(index)
    if repeats:
        notes.append(f"skipped the repeated header in row {some(repeats)}")
    return body


def drop_margins(records: Records, body: list[int], notes: list[str]) -> list[int]:
    """Leave out a row of units at the top, and totals and footnotes at the bottom."""
    dropped = dict.fromkeys(_footnotes(records, body), "a footnote")
    body = body[: len(body) - len(dropped)]
    if len(body) > 2 and is_total(records[body[-1]], records, body[:-1]):
        dropped[body.pop()] = "totals"
    if len(body) > 2 and _is_units(records[body[0]], records, body[1:SAMPLE]):
        dropped[body.pop(0)] = "units"
    notes += [
        f"skipped row {index + 1} as {kind}: {' '.join(_filled(records[index]))[:40]!r}"
        for index, kind in sorted(dropped.items())
    ]
    return body


def _filled(record: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in record if cell.strip()]


def _is_word(cell: str) -> bool:
    return read_number(cell) == (None, None)


def _is_number(cell: str) -> bool:
    return any(x is not None and not math.isnan(x) for x in read_number(cell))


def _footnotes(records: Records, body: list[int]) -> list[int]:
    """Return the last rows of one cell, if set apart from a table that has no such."""
    end = len(body)
    while end and is_empty(records[body[end - 1]][1:]):
        end -= 1
    last = body[end:]
    if not end or not 0 < len(last) <= 5:
        return []
    if [records[index][0] for index in last] == ["```"]:  # pasted from Markdown
        return last
    apart = last[0] > body[end - 1] + 1 and all(_is_word(records[i][0]) for i in last)
    return (
        last if apart and all(len(_filled(records[i])) > 2 for i in body[:end]) else []
    )


def is_total(record: Sequence[str], records: Records, above: list[int]) -> bool:
    """Tell a row of a word such as "Total", and numbers."""
    word, *rest = _filled(record)
    return (
        fold(word).rstrip(":") in _TOTALS
        and any(map(_is_number, rest))
        and not any(map(_is_word, rest))
        and not any(word in records[index] for index in above)  # then it is a category
    )


def _is_units(record: Sequence[str], records: Records, below: list[int]) -> bool:
    """Tell a row that has only short words, and only over columns of numbers."""
    words = [i for i, cell in enumerate(record) if _is_word(cell)]
    if not words or any(map(_is_number, record)):
        return False
    for i in words:
        column = [records[index][i] for index in below if i < len(records[index])]
        if len(record[i]) > 12 or any(map(_is_word, column)):
            return False
        if not any(map(_is_number, column)):
            return False
    return True
