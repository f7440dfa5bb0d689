"""Multilabel models, and the forms in which scikit-learn gives their outputs."""

from typing import Any

import numpy as np

from ._adapters import ModelAdapter
from ._learners import is_committee, overrides_predict_proba
from ._wrappers import call_estimator, unwrap


def is_multilabel(model: Any) -> bool:
    """Return whether a fitted classifier, however it is wrapped, predicts tags."""
    estimator = unwrap(model, allow_unfitted=True)[1]
    if is_committee(estimator):
        return any(map(is_multilabel, estimator))
    classes = getattr(estimator, "classes_", None)
    if isinstance(classes, list) and len(classes) and np.ndim(classes[0]) == 1:
        if not all(set(values) <= {0, 1} for values in classes):
            raise ValueError(
                f"This {type(estimator).__name__} was fitted to several columns of "
                "classes (multiclass-multioutput). Use one class a row, or a 0/1 "
                "matrix of tags, as OneHotEncoder makes of such columns."
            )
        return True
    if getattr(estimator, "out_activation_", None) == "logistic":  # MLPClassifier
        return bool(estimator.n_outputs_ > 1)
    return bool(getattr(estimator, "multilabel_", False))


def class_or_tag_proba(model: Any, X: Any, **options: Any) -> Any:
    """Return ``model.predict_proba(X)``, with one column for each class or tag."""
    is_adapted = isinstance(unwrap(model, allow_unfitted=True)[1], ModelAdapter)
    if is_adapted and not overrides_predict_proba(model):
        return call_estimator(model, "predict_proba", X, **options)
    proba = model.predict_proba(X, **options)
    if isinstance(proba, list) and is_multilabel(model):
        return tag_columns(proba, unwrap(model)[1].classes_)
    return proba


def tag_columns(proba: list[np.ndarray], classes: list[np.ndarray]) -> np.ndarray:
    """Join an array for each tag, which has one column if the tag never varied."""
    pairs = zip(proba, classes, strict=True)
    return np.column_stack([p @ (values == 1) for p, values in pairs])
