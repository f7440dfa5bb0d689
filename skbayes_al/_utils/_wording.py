"""Counts and lists in messages."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    """Return a phrase such as ``1 row`` or ``2,000 classes``."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def listing(items: Iterable[object], limit: int = 8, separator: str = ", ") -> str:
    """Join the first few items, and count the others."""
    items = list(items)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(str(item)[:300] for item in items[:limit]) + more
