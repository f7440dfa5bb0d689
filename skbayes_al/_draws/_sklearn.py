"""Whole functions drawn from scikit-learn's ensembles and Bayesian regressors.

Shapes: S draws, N rows, T training rows, D features, M random features, K outputs.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import ARDRegression, BayesianRidge
from sklearn.utils.validation import check_is_fitted, validate_data

from ._tags import tag_columns

CLASSIFIERS = (BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier)
_ENSEMBLES = (BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor)
REGRESSORS = (*_ENSEMBLES, ARDRegression, BayesianRidge, GaussianProcessRegressor)

_N_SAMPLES = 100  # as this package's estimators
_N_FEATURES = 2048  # a prior covariance is then off by about 2% of the variance
_BLOCK = 512  # rows whose random features are held at once: 8 MiB

_Features = Callable[[np.ndarray], np.ndarray]  # (N, D) to (N, M)


def choose_members(
    model: Any, n_members: int, n_samples: int | None, seed: int | None
) -> np.ndarray:
    """Return the members that serve as draws: the first, or random if seeded."""
    if n_samples is not None and n_samples > n_members:
        raise ValueError(
            f"This {type(model).__name__}'s draws are its {n_members} members, so "
            f"n_samples can be at most that; got {n_samples}."
        )
    if seed is None:
        return np.arange(n_members)[:n_samples]
    return np.random.default_rng(seed).permutation(n_members)[:n_samples]


def draw_proba(model: Any, X: Any, n_samples: int | None, seed: int | None) -> Any:
    """Return the (S, N, classes or tags) probabilities of an ensemble's members."""

    def proba(member: Any, rows: Any) -> np.ndarray:
        if isinstance(model.classes_, list):
            return tag_columns(member.predict_proba(rows), model.classes_)
        # Members use encoded labels, and a bootstrap sample may lack some classes.
        found = np.zeros((rows.shape[0], len(model.classes_)))
        if hasattr(member, "predict_proba"):
            found[:, member.classes_.astype(int)] = member.predict_proba(rows)
        else:
            found[np.arange(len(found)), member.predict(rows)] = 1
        return found

    return _by_member(model, X, n_samples, seed, proba)


def draw_values(model: Any, X: Any, n_samples: int | None, seed: int | None) -> Any:
    """Return a regressor's (S, N) or (S, N, K) draws, which leave out the noise."""
    if isinstance(model, _ENSEMBLES):
        return _by_member(model, X, n_samples, seed, lambda m, rows: m.predict(rows))
    if seed is None:  # the draws must be the same in every call
        own = getattr(model, "random_state", None)
        seed = int(own) if isinstance(own, Integral) else 0
    is_process = isinstance(model, GaussianProcessRegressor)
    check_is_fitted(model, "X_train_" if is_process else "coef_")
    deviations = _process_deviations if is_process else _linear_deviations
    rng = np.random.default_rng(seed)
    mean = model.predict(X)  # this checks the rows
    X = X if sp.issparse(X) else np.asarray(X)
    return mean + deviations(model, X, n_samples or _N_SAMPLES, rng)


def _by_member(
    model: Any,
    X: Any,
    n_samples: int | None,
    seed: int | None,
    predict: Callable[[Any, Any], np.ndarray],
) -> np.ndarray:
    check_is_fitted(model)
    columns = getattr(model, "estimators_features_", None)  # only in bagging
    dtype = np.float32 if columns is None else None
    X = validate_data(
        model, X, reset=False, accept_sparse="csr", dtype=dtype, ensure_all_finite=False
    )
    return np.stack(
        [
            predict(model.estimators_[i], X if columns is None else X[:, columns[i]])
            for i in choose_members(model, len(model.estimators_), n_samples, seed)
        ]
    )


def _linear_deviations(
    model: Any, X: Any, n_samples: int, rng: np.random.Generator
) -> np.ndarray:
    kept = np.ones(len(model.coef_), bool)
    if isinstance(model, ARDRegression):  # sigma_ leaves out the pruned weights
        kept = model.lambda_ < model.threshold_lambda
    variances, axes = np.linalg.eigh(model.sigma_)
    weights = np.zeros((n_samples, len(kept)))  # (S, D)
    if kept.any():
        noise = rng.standard_normal((n_samples, len(variances)))
        # The symmetric root does not depend on how tied eigenvectors are chosen.
        weights[:, kept] = (noise @ axes) * np.sqrt(np.maximum(variances, 0)) @ axes.T
    # The weights were fitted to centred features.
    return (X @ weights.T - weights @ model.X_offset_).T


def _process_deviations(
    model: Any, X: np.ndarray, n_samples: int, rng: np.random.Generator
) -> np.ndarray:
    """Condition draws from the prior on the data (Wilson et al. 2020).

    A draw deviates from the posterior mean by f(x) - k(x, X) K^-1 (f(X) + noise), where
    f is a draw from the prior, made of random features.
    """
    kernel, train = model.kernel_, np.asarray(model.X_train_)
    features = _random_features(kernel, train.shape[-1], rng)
    n_outputs = model.alpha_[0].size
    normal = rng.standard_normal((n_samples * n_outputs, _N_FEATURES + len(train))).T
    weights = normal[:_N_FEATURES] / np.sqrt(_N_FEATURES)  # (M, S * K)
    # A WhiteKernel is noise, and counts only when a kernel is given one argument.
    white = np.maximum(kernel.diag(train) - kernel(train, train).diagonal(), 0)
    noise = np.sqrt(model.alpha + white)[:, None] * normal[_N_FEATURES:]  # (T, S * K)
    update = cho_solve((model.L_, True), features(train) @ weights + noise)
    blocks = (X[start : start + _BLOCK] for start in range(0, len(X), _BLOCK))
    found = np.vstack(
        [features(x) @ weights - kernel(x, train) @ update for x in blocks]
    )
    found = found.reshape(len(X), n_samples, n_outputs).swapaxes(0, 1)
    found = found * model._y_train_std  # normalize_y's scale has no public name
    return found if n_outputs > 1 else found[..., 0]


def _random_features(kernel: Any, width: int, rng: np.random.Generator) -> _Features:
    """Return M random functions g, each with E[g(x) g(x')] = kernel(x, x')."""
    kind, size = type(kernel), _N_FEATURES
    if kind in (kernels.Sum, kernels.Product):
        first, second = (
            _random_features(k, width, rng) for k in (kernel.k1, kernel.k2)
        )
        if kind is kernels.Product:
            return lambda X: first(X) * second(X)
        signs = rng.choice([-1, 1], size)  # so that the cross terms cancel
        return lambda X: first(X) + signs * second(X)
    if kind is kernels.Exponentiation and kernel.exponent in range(1, 100):
        powers = range(int(kernel.exponent))
        factors = [_random_features(kernel.kernel, width, rng) for _ in powers]
        return lambda X: np.prod([factor(X) for factor in factors], axis=0)
    if kind in (kernels.ConstantKernel, kernels.WhiteKernel):
        value = np.sqrt(getattr(kernel, "constant_value", 0))
        return lambda X: np.full((len(X), size), value)
    if kind is kernels.DotProduct:
        slopes = rng.standard_normal((width + 1, size))
        return lambda X: kernel.sigma_0 * slopes[0] + X @ slopes[1:]
    if kind is kernels.ExpSineSquared and width == 1:  # an RBF kernel on a circle
        waves = _random_features(kernels.RBF(kernel.length_scale), 2, rng)
        turn = 2 * np.pi / kernel.periodicity
        return lambda X: waves(np.hstack([np.cos(turn * X), np.sin(turn * X)]))
    # The rest are mixtures of RBF kernels over a random precision.
    if kind is kernels.RBF or (kind is kernels.Matern and kernel.nu == np.inf):
        precisions = np.ones(size)
    elif kind is kernels.Matern:
        precisions = kernel.nu / rng.gamma(kernel.nu, size=size)
    elif kind is kernels.RationalQuadratic:
        precisions = rng.gamma(kernel.alpha, size=size) / kernel.alpha
    else:
        raise TypeError(
            f"Cannot sample functions from the kernel {kernel}. Use sums, products "
            "and integer powers of RBF, Matern, RationalQuadratic, DotProduct, "
            "ConstantKernel, WhiteKernel and, on one feature, ExpSineSquared. Or use "
            "modAL's max_std_sampling, which works with any kernel."
        )
    frequencies = rng.standard_normal((width, size)) * np.sqrt(precisions)
    frequencies /= np.reshape(kernel.length_scale, (-1, 1))
    phases = rng.uniform(0, 2 * np.pi, size)
    return lambda X: np.sqrt(2) * np.cos(X @ frequencies + phases)
