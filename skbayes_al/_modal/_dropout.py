"""A softmax for each row in ``modAL.dropout``, which takes one over a whole batch."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def repair_dropout() -> None:
    """Repair the module if it is loaded. Importing it here would load skorch."""
    module: Any = sys.modules.get("modAL.dropout")
    if module is not None and not hasattr(module.get_predictions, "__wrapped__"):
        module.get_predictions = _with_row_softmax(module.get_predictions)


def _with_row_softmax(get_predictions: Callable[..., Any]) -> Callable[..., Any]:
    """Make ``get_predictions`` give each row probabilities that sum to 1."""
    signature = inspect.signature(get_predictions)
    unadapted = signature.parameters["logits_adaptor"].default

    @functools.wraps(get_predictions)
    def wrapper(*args: Any, **kwargs: Any) -> list[np.ndarray]:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given, adapt = call.arguments, call.arguments["logits_adaptor"]
        draw = getattr(given["classifier"].estimator, "predict_proba_samples", None)
        if draw and adapt is unadapted and not len(given["dropout_layer_indexes"]):
            return list(draw(given["X"], given["num_predictions"]))

        def log_proba(logits: Any, samples: Any) -> Any:
            logits = adapt(logits, samples)  # NaN marks padding
            present = logits.masked_fill(logits.isnan(), -np.inf)
            return logits - present.logsumexp(-1, keepdim=True)

        # The batch's softmax then only divides every row by the same number.
        given["logits_adaptor"] = log_proba
        draws = get_predictions(*call.args, **call.kwargs)
        return [p / np.nansum(p, axis=-1, keepdims=True) for p in draws]

    return wrapper
