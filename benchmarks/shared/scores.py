"""Scores of a classifier's probabilities, and intervals for means of scores."""

from typing import Any

import numpy as np
from scipy import stats

from skbayes_al.metrics import expected_calibration_error


def class_proba(model: Any, X: Any, n_classes: int) -> np.ndarray:
    """Predict a column for every class, with zeros for those that the model lacks."""
    found = model.predict_proba(X)
    proba = np.zeros((len(found), n_classes))
    proba[:, model.classes_] = found
    return proba


def quality(y: np.ndarray, proba: np.ndarray, floor: float = 1e-3) -> dict[str, float]:
    """Score `class_proba`. The floor keeps the loss of an exact zero finite."""
    classes = np.arange(proba.shape[1])
    return {
        "accuracy": np.mean(proba.argmax(axis=1) == y),
        "log_loss": -np.log(proba[np.arange(len(y)), y].clip(floor)).mean(),
        "calibration_error": expected_calibration_error(y, proba, classes=classes),
    }


def half_width(values: Any) -> Any:
    """Return half of the mean's 95% t interval, for a Series or for its groups."""
    return values.sem() * stats.t.ppf(0.975, values.count() - 1)
