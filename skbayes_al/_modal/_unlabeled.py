"""Passing ``X_unlabeled`` to the estimator at the end of a Pipeline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline

from .._containers import copy_rows, inputs_of, renumbering, stack_rows, take_rows
from .._draws import transform_by, unwrap

_NAME = "X_unlabeled"
_CHUNK = 512  # rows, which may be far larger before the steps than after


@dataclass
class PipedPool:
    """Rows for a Pipeline's last step, which gets them once the others are fitted."""

    pipeline: Pipeline | list[Any]  # or the steps themselves
    rows: Any

    def transformed(self) -> Any:
        return transform_by(self._steps(), copy_rows(self.rows))

    def take(self, positions: np.ndarray) -> Any:
        """Read and transform only these rows."""
        X, steps, parts = inputs_of(self.rows), self._steps(), []
        if not steps:
            return take_rows(X, positions)
        for start in range(0, len(positions), _CHUNK):
            rows = copy_rows(take_rows(X, positions[start : start + _CHUNK]))
            with renumbering(range(start, len(positions))):
                parts.append(transform_by(steps, rows))
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        return stack_rows(parts, _NAME)

    def _steps(self) -> list[Any]:
        if isinstance(self.pipeline, list):
            return self.pipeline
        return unwrap(self.pipeline, allow_unfitted=True)[0]


def with_piped_pool(estimator: Any, fit_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Route ``X_unlabeled`` to the last step, to be transformed as ``X`` is."""
    path, last = "", estimator
    while isinstance(last, Pipeline):
        if _NAME in (last.transform_input or ()):  # it transforms them itself
            return fit_kwargs
        name, last = last.steps[-1]
        path += f"{name}__"
    names = [key for key in (_NAME, path + _NAME) if key in fit_kwargs]
    if not (path and names):
        return fit_kwargs
    others = {key: value for key, value in fit_kwargs.items() if key not in names}
    if (rows := fit_kwargs[names[0]]) is None:
        return others
    address = _NAME if get_config()["enable_metadata_routing"] else path + _NAME
    return others | {address: PipedPool(estimator, rows)}
