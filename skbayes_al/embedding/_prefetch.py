"""Prefetching: reading and decoding in threads while the model runs."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import joblib

from .._images import ignore_pillow_warnings

_MAX_THREADS = 8  # each may hold a whole decoded photo


@contextmanager
def prefetch(
    function: Callable[[Any], Any], items: Sequence, ahead: int
) -> Iterator[Iterator]:
    """Give ``map(function, items)``, with at most ``ahead`` results computed early.

    Pillow and hashlib release the GIL, so threads share the work.
    """
    if ahead == 0 or len(items) < 2:
        yield map(function, items)
        return
    pool = ThreadPoolExecutor(min(_MAX_THREADS, joblib.cpu_count()))

    def results() -> Iterator:
        waiting = deque(pool.submit(function, item) for item in items[:ahead])
        for item in items[ahead:]:
            waiting.append(pool.submit(function, item))
            yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    # catch_warnings in the image reader is not thread-safe. With the reader's filter
    # already set here, the threads' order can't matter, and leaving restores it all.
    with warnings.catch_warnings():
        ignore_pillow_warnings()
        try:
            yield results()
        finally:
            pool.shutdown(cancel_futures=True)
