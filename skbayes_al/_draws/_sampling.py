"""Posterior draws from any supported model, however it is wrapped."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils.validation import check_is_fitted

from .._containers import copy_rows, count_rows, inputs_of, renumbering, take_rows
from .._utils import RandomStateLike, as_seed, check_integer
from ._adapters import ModelAdapter, Sampler
from ._chunks import PROBE_ROWS, inner_bytes, rows_that_fit, transform_measuring
from ._learners import is_class_committee, is_number_committee
from ._sklearn import CLASSIFIERS, REGRESSORS, choose_members, draw_proba, draw_values
from ._wrappers import check_method, transform_by, unwrap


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
        A fitted classifier, alone or inside any nesting of modAL learners, fitted
        searches and Pipelines. It is one of:

        * an estimator that has ``predict_proba_samples``, such as `BNNClassifier`;
        * a skorch classifier with dropout, by Monte Carlo dropout;
        * a random forest, extra trees, bagging or a modAL ``Committee``, whose
          members are its draws.
    X : array-like of shape (n_rows, ...)
        Rows as ``model.predict`` takes them. A Pipeline gets them in chunks, so
        one that loads files never holds them all.
    n_samples : int, default=None
        The number of draws. By default the estimator's own, all members, or 100.
    random_state : int or numpy generator, default=None
        By default every call gives the same draws. A seed selects different ones.

    Returns
    -------
    ndarray of shape (n_samples, n_rows, n_classes)
        The columns follow the estimator's ``classes_``. For tags, each column is one
        tag's probability.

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
    return _in_chunks(model, "predict_proba_samples", X, n_samples, random_state)


def predict_samples(
    model: Any,
    X: Any,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
) -> np.ndarray:
    """Draw functions from a regressor's posterior, however it is wrapped.

    The draws leave out the noise. Draw ``s`` is the same function in every call.

    Parameters
    ----------
    model : estimator
        A fitted regressor, alone or inside any nesting of modAL learners, fitted
        searches, Pipelines and ``TransformedTargetRegressor``. It is one of:

        - an estimator that has ``predict_samples``, such as `GPRegressor`;
        - skorch's ``NeuralNetRegressor`` with dropout, by Monte Carlo dropout;
        - a random forest, extra trees, bagging or a modAL ``CommitteeRegressor``,
          whose members are its draws;
        - ``BayesianRidge``, ``ARDRegression`` or ``GaussianProcessRegressor``. The
          last is sampled by pathwise conditioning [1]_, with 2,048 random features.
    X : array-like of shape (n_rows, ...)
        Rows as ``model.predict`` takes them. A Pipeline gets them in chunks.
    n_samples : int, default=None
        The number of draws. By default the estimator's own, all members, or 100.
    random_state : int or numpy generator, default=None
        By default every call gives the same draws. A seed selects different ones.

    Returns
    -------
    ndarray of shape (n_samples, n_rows) or (n_samples, n_rows, n_outputs)
        In the target's own units.

    References
    ----------
    .. [1] Wilson, Borovitskiy, Terenin, Mostowsky and Deisenroth (2020). Efficiently
       Sampling Functions from Gaussian Process Posteriors. ICML.

    Examples
    --------
    >>> from sklearn.linear_model import BayesianRidge
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.8, 2.2, 2.9])
    >>> near, far = predict_samples(model, [[2], [20]]).std(axis=0)
    >>> bool(near < far)
    True
    """
    return _in_chunks(model, "predict_samples", X, n_samples, random_state)


def chunk_sampler(
    model: Any, method: str, n_samples: int | None = None, seed: int | None = None
) -> Callable[[Any], np.ndarray]:
    """Return a function from a chunk of rows to their draws."""
    steps, estimator = unwrap(model)
    sample = _sampler(estimator, method)
    return lambda rows: sample(transform_by(steps, inputs_of(rows)), n_samples, seed)


def _in_chunks(
    model: Any,
    method: str,
    X: Any,
    n_samples: int | None,
    random_state: RandomStateLike,
) -> np.ndarray:
    steps, estimator = unwrap(model)
    sample = _sampler(estimator, method)
    if n_samples is not None:
        n_samples = check_integer(n_samples, "n_samples")
    # All chunks need the same seed, and a generator would advance between them.
    seed = None if random_state is None else as_seed(random_state)
    X = inputs_of(X)
    direct = not steps and not (
        is_class_committee(estimator) or is_number_committee(estimator)
    )
    if direct or isinstance(X, Iterator) or (n_rows := count_rows(X)) <= PROBE_ROWS:
        return sample(transform_by(steps, X), n_samples, seed)
    X = X.tocsr() if sp.issparse(X) else X
    start, size, draws = 0, PROBE_ROWS, np.empty(0)
    while start < n_rows:
        stop = min(start + size, n_rows)
        rows = copy_rows(take_rows(X, slice(start, stop)))
        with renumbering(range(start, stop)):
            if start == 0:
                rows, largest = transform_measuring(steps, rows)
                size = rows_that_fit(max(largest, inner_bytes(estimator, rows)))
            else:
                rows = transform_by(steps, rows)
            chunk = np.asarray(sample(rows, n_samples, seed))
        if start == 0:
            draws = np.empty((len(chunk), n_rows, *chunk.shape[2:]), chunk.dtype)
        if chunk.ndim == 4 and (extra := np.size(chunk, 2) - np.size(draws, 2)):
            # Texts were padded to their own chunk's longest.
            padding = (0, 0), (0, 0), (0, abs(extra)), (0, 0)
            if extra > 0:
                draws = np.pad(draws, padding)
            else:
                chunk = np.pad(chunk, padding)
        draws[:, start:stop], start = chunk, stop
    return draws


def _sampler(estimator: Any, method: str) -> Sampler:
    if isinstance(estimator, ModelAdapter):
        return estimator.sampler(method)
    if not hasattr(estimator, method):
        if method == "predict_proba_samples":
            if isinstance(estimator, CLASSIFIERS):
                return partial(draw_proba, estimator)
            if is_class_committee(estimator):
                return partial(_draw_votes, estimator, estimator.vote_proba)
        elif isinstance(estimator, REGRESSORS):
            return partial(draw_values, estimator)
        elif is_number_committee(estimator):
            return partial(_draw_votes, estimator, estimator.vote)
        elif isinstance(estimator, TransformedTargetRegressor):
            return partial(_draw_transformed, estimator)
        check_method(estimator, method)

    def sample(X: Any, n_samples: int | None, seed: int | None) -> np.ndarray:
        given = {"n_samples": n_samples, "random_state": seed}
        options = {key: value for key, value in given.items() if value is not None}
        return getattr(estimator, method)(X, **options)

    return sample


def _draw_votes(
    committee: Any, vote: Callable, X: Any, n_samples: int | None, seed: int | None
) -> np.ndarray:
    members = choose_members(committee, len(committee), n_samples, seed)
    return vote(X).swapaxes(0, 1)[members]


def _draw_transformed(
    model: Any, X: Any, n_samples: int | None, seed: int | None
) -> np.ndarray:
    check_is_fitted(model)
    draws = predict_samples(model.regressor_, X, n_samples, seed)
    if draws.shape[2:] == (1,) and getattr(model, "_training_dim", None) == 1:
        draws = draws[..., 0]  # as its predict does
    rows = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    return np.asarray(model.transformer_.inverse_transform(rows)).reshape(draws.shape)
