"""Reaching the estimator inside learners, searches and Pipelines."""

from typing import Any

import numpy as np
from modAL.models.base import BaseLearner
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ._random import RandomStateLike


def predict_proba_samples(
    model: Any,
    X: Any,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
) -> np.ndarray:
    """Draw class probabilities from a model, however it is wrapped.

    Parameters
    ----------
    model : estimator
        A fitted estimator that has ``predict_proba_samples``, alone or inside any
        nesting of modAL learners, fitted searches and Pipelines.
    X : array-like of shape (n_rows, ...)
        Rows as ``model.predict`` takes them. Each transformer is applied once.
    n_samples : int, default=None
        The number of draws. By default, the estimator's own.
    random_state : int or numpy generator, default=None
        Seeds other draws than the estimator's fixed ones.

    Returns
    -------
    ndarray of shape (n_samples, n_rows, n_classes)
        The columns follow the estimator's ``classes_``.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = make_pipeline(StandardScaler(), BBVILogisticRegression()).fit(X, y)
    >>> predict_proba_samples(model, X, n_samples=5).shape
    (5, 4, 2)
    """
    given = {"n_samples": n_samples, "random_state": random_state}
    options = {key: value for key, value in given.items() if value is not None}
    return call_estimator(model, "predict_proba_samples", X, **options)


def call_estimator(model: Any, method: str, X: Any, **options: Any) -> Any:
    """Transform ``X`` as the model does, and pass it to the estimator's method."""
    transformers, estimator = unwrap(model)
    check_method(estimator, method)
    for transformer in transformers:
        X = transformer.transform(X)
    return getattr(estimator, method)(X, **options)


def check_method(estimator: Any, method: str) -> None:
    """Raise unless the estimator has the method."""
    if not hasattr(estimator, method):
        ours = "BNNClassifier or BBVILogisticRegression"
        raise TypeError(
            f"This needs a model with a {method} method, and "
            f"{type(estimator).__name__} has none. Use a model that does, such as "
            f"{'BNNRegressor' if method == 'predict_samples' else ours}."
        )


def unwrap(model: Any, *, allow_unfitted: bool = False) -> tuple[list[Any], Any]:
    """Return the transformers that rows pass through, and the estimator after them.

    A search that has no best estimator is an error, or with ``allow_unfitted``
    stands for the estimator that it was given.
    """
    transformers: list[Any] = []
    while True:
        if isinstance(model, BaseLearner | FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *steps, model = (step for _, step in model.steps)
            transformers += filter(_transforms, steps)
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif not _looks_like_search(model):
            return transformers, model
        elif allow_unfitted:
            model = model.estimator
        else:
            raise NotFittedError(
                f"This {type(model).__name__} has no best_estimator_. Fit it first, "
                "with refit enabled."
            )


def has_transformers(model: Any) -> bool:
    """Tell whether rows pass through a transformer, which may overwrite them."""
    return bool(unwrap(model, allow_unfitted=True)[0])


def _looks_like_search(model: Any) -> bool:
    # A tuned threshold has a search's settings, but keeps its fit in estimator_.
    settings = all(hasattr(model, name) for name in ("estimator", "cv", "refit"))
    return settings and not hasattr(model, "estimator_")


def _transforms(step: Any) -> bool:
    # imbalanced-learn's samplers act only during fit.
    return not (step is None or isinstance(step, str) or hasattr(step, "fit_resample"))
