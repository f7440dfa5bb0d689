"""The rows of a pool that a query must not pick."""

from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from ._kinds import from_tensor


def check_exclude(exclude: Any, n_rows: int) -> np.ndarray:
    """Return the excluded positions, sorted and distinct. Some row must be left."""
    positions = _positions(exclude, n_rows)
    if len(positions) == n_rows:
        raise ValueError(
            f"exclude leaves the pool empty: it covers all {n_rows} rows of X_pool."
        )
    return positions


def _positions(exclude: Any, n_rows: int) -> np.ndarray:
    wanted = "exclude must be a flat list of integer positions or a boolean mask"
    if exclude is None or isinstance(exclude, Set | Iterator):
        exclude = list(exclude or ())
    try:
        given = np.atleast_1d(from_tensor(exclude))
    except ValueError:
        raise ValueError(
            f"{wanted}; got nested lists. Collect positions with extend, not append."
        ) from None
    if given.size == 0:
        return np.empty(0, dtype=np.intp)
    if given.dtype == bool:
        if given.shape != (n_rows,):
            raise ValueError(
                f"A mask in exclude needs one entry for each of the pool's {n_rows} "
                f"rows; got shape {given.shape}."
            )
        return np.flatnonzero(given)
    if given.dtype.kind not in "iu":
        raise ValueError(f"{wanted}; got dtype {given.dtype}.")
    positions = np.unique(given)
    if positions[0] < 0 or positions[-1] >= n_rows:
        raise ValueError(
            f"exclude holds {positions[0 if positions[0] < 0 else -1]}, but positions "
            f"in this pool run from 0 to {n_rows - 1}. Pass positions in X_pool, not "
            "index labels."
        )
    if given.size == n_rows > 2 and positions[-1] <= 1:
        raise ValueError(
            f"{wanted}; got a 0 or 1 for each row. For a mask, use .astype(bool)."
        )
    return positions.astype(np.intp)
