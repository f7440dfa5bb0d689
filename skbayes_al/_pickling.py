"""The format version that pickled estimators carry."""

from typing import Any

_KEY = "_skbayes_al_format"
_FORMAT = 1


def stamp(state: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of an estimator's state that names its format."""
    return {**state, _KEY: _FORMAT}


def unstamp(state: dict[str, Any]) -> dict[str, Any]:
    """Return a stored state in today's format, refusing one from a later release."""
    state = dict(state)
    found = state.pop(_KEY)
    if found > _FORMAT:
        raise ValueError(
            f"This estimator was pickled in format {found}, and this release of "
            f"skbayes-al reads formats up to {_FORMAT}. Upgrade skbayes-al."
        )
    return state
