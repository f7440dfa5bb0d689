"""Estimators inside learners, searches and Pipelines, and the inputs they accept."""

from contextlib import suppress
from functools import partial
from typing import Any

import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._containers import (
    check_array_like,
    check_numeric_columns,
    copy_rows,
    inputs_of,
    is_dataset,
    is_dict,
    is_frame,
    take_rows,
)
from ._adapters import ModelAdapter, adapted
from ._learners import is_committee, is_learner


def call_estimator(model: Any, method: str, X: Any, **options: Any) -> Any:
    """Transform ``X`` as the model does, and pass it to the estimator's method."""
    transformers, estimator = unwrap(model)
    check_method(estimator, method)
    X = transform_by(transformers, inputs_of(X))
    return getattr(estimator, method)(X, **options)


def transform_by(steps: list[Any], rows: Any) -> Any:
    """Pass the rows through fitted transformers, in order."""
    for step in steps:
        rows = step.transform(rows)
    return rows


def check_method(estimator: Any, method: str) -> None:
    """Raise unless the estimator has the method."""
    if not hasattr(estimator, method):
        takers = {
            "predict_samples": "GPRegressor, BNNRegressor or a random forest",
            "predict_proba_samples": "GPClassifier, BNNClassifier or a random forest",
        }.get(method, "BNNClassifier or BBVILogisticRegression")
        raise TypeError(
            f"This needs a model with the {method} method, and "
            f"{type(estimator).__name__} has none. Use another, such as {takers}."
        )


def check_model_takes(model: Any, X: Any) -> None:
    """Refuse rows that the model is known not to take, even before its first fit.

    An adapter is also run on them, so that its ``classes_`` are complete.
    """
    if is_committee(model):
        for member in model:
            check_model_takes(member, X)
        return
    transformers, first = unwrap(model, allow_unfitted=True)
    if isinstance(first, ModelAdapter):
        first.example = partial(_first_rows, transformers, X)
        first.measure()
    if isinstance(X, list) and not transformers and hasattr(first, "_check_pool"):
        first._check_pool(X)
    if not (is_dict(X) or is_dataset(X) or is_frame(X)):
        return
    if transformers:
        check_model_takes(transformers[0], X)
        return
    if isinstance(first, ModelAdapter):
        return
    # Other libraries' tags are often left at their defaults.
    library = type(first).__module__.partition(".")[0]
    if library not in ("sklearn", "skbayes_al") or not isinstance(first, BaseEstimator):
        return
    tags, ours = get_tags(first), library == "skbayes_al"
    if is_frame(X):
        if ours and tags.estimator_type and not tags.input_tags.categorical:
            check_numeric_columns(X)
    elif not tags.input_tags.dict:
        validates = tags.input_tags.two_d_array and not tags.no_validation
        if ours or (validates and len(nested_estimators(first)) == 1):
            check_array_like(type(first).__name__, X)
    elif hasattr(first, "_check_pool"):
        first._check_pool(X)


def unwrap(model: Any, *, allow_unfitted: bool = False) -> tuple[list[Any], Any]:
    """Return the transformers that rows pass through, and the estimator after them.

    A search that has no best estimator is an error, or with ``allow_unfitted``
    gives the estimator that it wraps. A skorch net comes in its adapter.
    """
    transformers: list[Any] = []
    taught = getattr(model, "X_training", None)
    example = None if taught is None else partial(_first_rows, transformers, taught)
    while True:
        if is_learner(model) or isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *steps, model = (step for _, step in model.steps)
            transformers += filter(_transforms, steps)
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif not _looks_like_search(model):
            return transformers, adapted(model, example)
        elif allow_unfitted:
            model = model.estimator
        else:
            raise NotFittedError(
                f"This {type(model).__name__} has no best_estimator_. Fit it first, "
                "with refit enabled."
            )


def has_transformers(model: Any) -> bool:
    """Return whether rows pass through a transformer, which may overwrite them."""
    return bool(unwrap(model, allow_unfitted=True)[0])


def _first_rows(steps: list[Any], X: Any) -> Any:
    X = X.tocsr() if sp.issparse(X) else inputs_of(X)
    return transform_by(steps, copy_rows(take_rows(X, slice(0, 3))))


def _looks_like_search(model: Any) -> bool:
    # A tuned threshold has a search's settings, but keeps its fit in estimator_.
    settings = all(hasattr(model, name) for name in ("estimator", "cv", "refit"))
    return settings and not hasattr(model, "estimator_")


def _transforms(step: Any) -> bool:
    # imbalanced-learn's samplers act only during fit.
    return not (step is None or isinstance(step, str) or hasattr(step, "fit_resample"))


def nested_estimators(estimator: Any) -> list[Any]:
    """List an estimator and those inside it, such as a Pipeline's steps."""
    params = {}
    # modAL asks only for fit and predict, so get_params may be absent or broken.
    with suppress(AttributeError):
        params = estimator.get_params(deep=True)
    inner = (value for value in params.values() if not isinstance(value, type))
    return [estimator, *(value for value in inner if hasattr(value, "fit"))]
