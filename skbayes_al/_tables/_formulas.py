"""Keeping text that a spreadsheet would run as a formula from being run."""

import re

_START = re.compile(r"\s*[=+@-]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[+-](?:[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?%?|[+-]+)\s*")


def _is_formula(text: str) -> bool:
    return bool(_START.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def escape(text: str) -> str:
    """Put an apostrophe before a formula."""
    return f"'{text}" if _is_formula(text) else text


def unescape(text: str) -> str:
    """Undo `escape`."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text
