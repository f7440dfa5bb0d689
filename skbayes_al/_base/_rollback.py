"""Undoing a failed fit."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def restored_on_failure(objects: Iterable[Any]) -> Iterator[None]:
    """Give the objects their attributes back if the block raises or is interrupted.

    They are restored in place, so the caller's own references stay good.
    """
    objects = [item for item in objects if hasattr(item, "__dict__")]
    states = [_snapshot(item, objects) for item in objects]
    try:
        yield
    except BaseException:
        for item, state in zip(objects, states, strict=True):
            vars(item).clear()
            vars(item).update(state)
        raise


def _snapshot(item: Any, objects: list[Any]) -> dict[str, Any]:
    state = dict(vars(item))
    # A fresh fit binds new values to the attributes, so holding the old ones is
    # enough, and free. A warm start changes the values themselves.
    if not state.get("warm_start"):
        return state
    fitted = {id(value) for key, value in state.items() if key.endswith("_")}
    settings = [
        value
        for key, value in state.items()
        if not key.startswith("_") and id(value) not in fitted
    ]
    try:
        return copy.deepcopy(state, {id(kept): kept for kept in objects + settings})
    except (TypeError, RuntimeError, copy.Error):
        return state  # what cannot be copied must still be teachable
