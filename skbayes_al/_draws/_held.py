"""Keeping a model's draws from one chunk of a query to the next."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_HELD: ContextVar[dict[Hashable, Any] | None] = ContextVar("held", default=None)


@contextmanager
def holding(store: dict[Hashable, Any]) -> Iterator[None]:
    """Let `held` keep its value in this store, which is the caller's to drop."""
    token = _HELD.set(store)
    try:
        yield
    finally:
        _HELD.reset(token)


def held(key: Hashable, make: Callable[[], T]) -> T:
    """Make a value, or recall it. Only the first is kept, as each may be large."""
    store = _HELD.get()
    if store is None or (store and key not in store):
        return make()
    if not store:
        store[key] = make()
    return store[key]
