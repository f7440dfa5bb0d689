"""``query(..., exclude=asked)`` for strategies that have no such argument."""

import functools
import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from .._containers import check_exclude, count_rows, from_tensor, take_rows


def with_exclude(query: Callable[..., Any]) -> Callable[..., Any]:
    """Make a ``query`` method show such a strategy only the rows that are left."""
    if getattr(query, "_with_exclude", False):
        return query

    @functools.wraps(query)
    def wrapper(self: Any, X_pool: Any, *args: Any, **kwargs: Any) -> Any:
        if "exclude" not in kwargs or _takes_exclude(self.query_strategy):
            return query(self, X_pool, *args, **kwargs)
        n_rows = count_rows(X_pool, "X_pool")
        excluded = check_exclude(kwargs.pop("exclude"), n_rows)
        left = np.delete(np.arange(n_rows), excluded)
        if isinstance(kwargs.get("n_instances"), Integral):
            kwargs["n_instances"] = min(kwargs["n_instances"], len(left))
        rows = take_rows(X_pool, left) if len(excluded) else X_pool
        positions, *rest = query(self, rows, *args, **kwargs)
        return left[from_tensor(positions)], *rest

    vars(wrapper)["_with_exclude"] = True
    return wrapper


def _takes_exclude(strategy: Callable[..., Any]) -> bool:
    parameters = inspect.signature(strategy).parameters
    if "exclude" in parameters:
        return True
    # modAL's **kwargs go to the estimator. A user's may go to one of our strategies.
    module = getattr(getattr(strategy, "func", strategy), "__module__", None) or ""
    return module.partition(".")[0] != "modAL" and any(
        p.kind is p.VAR_KEYWORD for p in parameters.values()
    )
