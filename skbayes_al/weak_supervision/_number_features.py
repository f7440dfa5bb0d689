"""A regressor of the features alone, with held-out predictions of its own rows."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._containers import take_rows
from ..gaussian_process import Blocks, GPRegressor

_N_FOLDS = 3


@dataclass(frozen=True)
class FeatureFit:
    """A fitted regressor, and its rows' held-out means and variances (2, N)."""

    model: Any
    held_out: np.ndarray
    #: The variance of the held-out errors, for a model that gives none of its own.
    noise: float

    def moments(self, X: Any) -> np.ndarray:
        """Return the mean and the variance (2, N) of new targets."""
        return _moments(self.model, X, self.noise)

    def epistemic_variance(self, X: Any) -> Any:
        """Return the part of the variance that more labels would remove, if known."""
        split = getattr(self.model, "predict_variance", None)
        return 0.0 if split is None else split(X)[0]

    def deviations(self, X: Any, n_draws: int, seed: int) -> Any:
        """Return draws (S, N) less their mean, or 0 if the model has no draws."""
        if not hasattr(self.model, "predict_samples"):
            return 0.0
        return self.model.predict_samples(X, n_draws, seed) - self.model.predict(X)


@dataclass(frozen=True)
class FeatureLearner:
    """Fits fresh copies of an estimator, or of `GPRegressor` if it is None."""

    estimator: Any
    blocks: Blocks
    seed: int

    def fit(
        self, X: Any, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
    ) -> FeatureFit:
        if groups is not None:
            distinct, groups = np.unique(groups, return_inverse=True)
            groups = groups if 1 < len(distinct) < len(y) else None
        model = self._fitted(X, y, weight, groups)
        if isinstance(model, GPRegressor):
            return FeatureFit(
                model, np.stack([model._loo[:, 0], model._loo[:, 1] ** 2]), 0
            )
        units = np.arange(len(y)) if groups is None else groups
        folds = np.random.default_rng(self.seed).permutation(len(y))[units] % len(y)
        folds = np.unique(folds, return_inverse=True)[1] % _N_FOLDS
        held_out = np.repeat([[y.mean()], [np.nan]], len(y), axis=1)
        for fold in np.unique(folds):
            out, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if weight[kept].any():
                part = self._fitted(take_rows(X, kept), y[kept], weight[kept], None)
                held_out[:, out] = _moments(part, take_rows(X, out), np.nan)
        noise = float(np.average((y - held_out[0]) ** 2, weights=weight))
        return FeatureFit(model, np.nan_to_num(held_out, nan=noise), noise)

    def _fitted(
        self, X: Any, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
    ) -> Any:
        model: Any = GPRegressor() if self.estimator is None else clone(self.estimator)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))
        if isinstance(model, GPRegressor):
            model._groups, model._blocks = groups, self.blocks
        model.fit(X, y, **({} if (weight == 1).all() else {"sample_weight": weight}))
        for name in ("_groups", "_blocks"):
            model.__dict__.pop(name, None)
        return model


def _moments(model: Any, X: Any, noise: float) -> np.ndarray:
    if "return_std" in inspect.signature(model.predict).parameters:
        mean, deviation = model.predict(X, return_std=True)
        return np.array([mean, deviation**2], dtype=float)
    mean = model.predict(X)
    return np.array([mean, np.full(len(mean), noise)], dtype=float)
