"""Passing ``X_unlabeled`` to the estimator at the end of a Pipeline."""

from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline

from .._containers import copy_rows
from .._draws import transform_by, unwrap

_NAME = "X_unlabeled"


@dataclass
class PipedPool:
    """Rows for a Pipeline's last step, which gets them once the others are fitted."""

    pipeline: Pipeline
    rows: Any

    def transformed(self) -> Any:
        steps = unwrap(self.pipeline, allow_unfitted=True)[0]
        return transform_by(steps, copy_rows(self.rows))


def with_piped_pool(estimator: Any, fit_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Address ``X_unlabeled`` to the last step, to be transformed as ``X`` is."""
    path, last = "", estimator
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        path += f"{name}__"
    if not path or _NAME not in fit_kwargs or get_config()["enable_metadata_routing"]:
        return fit_kwargs
    others = {key: value for key, value in fit_kwargs.items() if key != _NAME}
    if (rows := fit_kwargs[_NAME]) is None:
        return others
    return others | {path + _NAME: PipedPool(estimator, rows)}
