"""Keeping pickled estimators readable from one release to the next."""

import inspect
from typing import Any

_KEY = "_skbayes_al_format"
_FORMAT = 1


def stamp(state: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of an estimator's state that names its format."""
    return {**state, _KEY: _FORMAT}


def unstamp(estimator: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Return a stored state in today's format, refusing one from a later release.

    An argument that the state lacks takes its default. Where a default changes the
    earlier behaviour, the class names the value that keeps it in ``_as_released``.
    """
    state = dict(state)
    found = state.pop(_KEY)
    if found > _FORMAT:
        raise ValueError(
            f"This estimator was pickled in format {found}, and this release of "
            f"skbayes-al reads formats up to {_FORMAT}. Upgrade skbayes-al."
        )
    arguments = inspect.signature(type(estimator)).parameters.values()
    defaults = {a.name: a.default for a in arguments if a.default is not a.empty}
    return defaults | getattr(estimator, "_as_released", {}) | state


class Versioned:
    """A mixin that pickles through `stamp` and `unstamp`."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return stamp(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        getattr(super(), "__setstate__", vars(self).update)(unstamp(self, state))
