"""A cache of draws, since strategies reuse the same ones for every chunk of rows."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class DrawCache:
    """The first ``size`` values that were made for the last seed."""

    def __init__(self) -> None:
        self._kept: tuple[Hashable, dict] = None, {}

    def get(self, seed: Hashable, key: Hashable, make: Callable[[], T], size: int) -> T:
        last, values = self._kept  # read once, as threads may predict at the same time
        if seed != last:
            self._kept = _, values = seed, {}
        if key in values:
            return values[key]
        value = make()
        if len(values) < size:
            values[key] = value
        return value


class CachesDraws:
    """A mixin with a `DrawCache`, which pickles leave out."""

    @cached_property
    def _cache(self) -> DrawCache:
        return DrawCache()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_cache"}


_SHARED: ContextVar[DrawCache | None] = ContextVar("shared", default=None)


@contextmanager
def sharing_cache(cache: DrawCache) -> Iterator[None]:
    """Share a cache with the nets for one query, as their weights may change later."""
    token = _SHARED.set(cache)
    try:
        yield
    finally:
        _SHARED.reset(token)


def shared_cache() -> DrawCache:
    """Return the current query's cache, or else a new one."""
    return _SHARED.get() or DrawCache()
