"""Undoing a failed fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def restored_on_failure(item: Any, copies: dict | None = None) -> Iterator[None]:
    """Give an object its attributes back if the block raises or is interrupted.

    A fresh fit binds new values to them, so holding the old ones is enough, and free.
    Pass ``copies`` of those that the block changes in place.
    """
    state = vars(item) | (copies or {})
    try:
        yield
    except BaseException:
        vars(item).clear()
        vars(item).update(state)
        raise
