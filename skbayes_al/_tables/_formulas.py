"""Escaping text that a spreadsheet would run as a formula (CSV injection)."""

import re

_START = re.compile(r"\s*[=+@-]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[+-](?:[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?%?|[+-]+)\s*")
# Among cells joined by NUL: one that may be a formula, and is no plain negative number.
_SUSPECT = re.compile(r"\0(?!-[0-9]+\.?[0-9]*\0)\s*[=+@-]")


def _is_formula(text: str) -> bool:
    return bool(_START.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def escape(text: str) -> str:
    """Put an apostrophe before a formula."""
    return f"'{text}" if _is_formula(text) else text


def escape_all(cells: list[str]) -> list[str]:
    """`escape` each cell. Most columns need only one search of the joined cells."""
    joined = "\0".join(["", *cells, ""])
    if not any(sign in joined for sign in "=+@-"):
        return cells
    is_safe = joined.count("\0") == len(cells) + 1 and not _SUSPECT.search(joined)
    return cells if is_safe else [*map(escape, cells)]


def unescape(text: str) -> str:
    """Undo `escape`."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text
