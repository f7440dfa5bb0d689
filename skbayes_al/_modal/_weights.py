"""The weights of a learner's training rows, kept from one ``teach`` to the next."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline

from .._containers import count_rows, from_tensor


def is_weight(key: str) -> bool:
    """Return whether an argument of ``fit`` is ``sample_weight``, or a step's."""
    return key.rpartition("__")[2] == "sample_weight"


def add_rows(learner: Any, n_rows: int) -> None:
    """Note that rows join the training set, with a default weight of 1."""
    learner._n_newest = n_rows
    kept = vars(learner).get("_weights", {})
    learner._weights = {key: np.append(w, np.ones(n_rows)) for key, w in kept.items()}


def forget_weights(learner: Any) -> None:
    """Note that the training set has been replaced."""
    learner._weights = {}
    vars(learner).pop("_n_newest", None)


def with_weights(learner: Any, fit_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Keep the weights given, and return the arguments with those of every row.

    Weights may be given for the newest rows, or for the whole training set.
    """
    weights = dict(vars(learner).get("_weights", {}))
    given = routed(learner.estimator, fit_kwargs)
    given = {key: w for key, w in given.items() if is_weight(key) and w is not None}
    n_newest = vars(learner).pop("_n_newest", None)
    if not (weights or given):
        return fit_kwargs
    n_rows = count_rows(learner.X_training)
    n_newest = n_newest or n_rows
    for key, value in given.items():
        new = np.array(from_tensor(value), dtype=np.float64)
        new = np.full(n_newest, new) if new.ndim == 0 else new
        if new.shape not in ((n_newest,), (n_rows,)):
            raise ValueError(
                f"sample_weight must have a value for each of the {n_newest} new rows, "
                f"or for the whole training set of {n_rows}; got shape {new.shape}."
            )
        earlier = weights.get(key, np.ones(n_rows))[: -len(new)]
        weights[key] = new if len(new) == n_rows else np.append(earlier, new)
    if any(len(kept) != n_rows for kept in weights.values()):
        raise ValueError(
            "X_training was changed by hand, so its rows' weights are no longer known. "
            "Call learner.fit(X, y, sample_weight=...) with the whole training set."
        )
    learner._weights = weights
    others = {key: value for key, value in fit_kwargs.items() if not is_weight(key)}
    return others | {key: kept.copy() for key, kept in weights.items()}


def routed(estimator: Any, fit_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Route ``sample_weight`` to a Pipeline's last step, as it takes none itself."""
    name = "sample_weight"
    if name not in fit_kwargs or get_config()["enable_metadata_routing"]:
        return fit_kwargs
    path = ""
    while isinstance(estimator, Pipeline) or hasattr(estimator, "refit"):
        if isinstance(estimator, Pipeline):
            step, estimator = estimator.steps[-1]
            path += f"{step}__"
        else:  # a search passes its arguments on
            estimator = getattr(estimator, "estimator", None)
    return {path + k if k == name else k: value for k, value in fit_kwargs.items()}
