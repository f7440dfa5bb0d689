"""Batches for a regressor, planned on its posterior draws.

Where the draws are of an exact posterior, each pick most lowers its variance over the
pool. A net's draws are too rough for that, so on a table a surrogate Gaussian process
picks for the built-in net.

Otherwise the picks cover the pool. Two rows are close if their draws are correlated, so
that the label of one corrects the other. Their squared distance is the posterior
variance of f(a) - f(b). Each pick most lowers the sum of these, from every candidate to
its nearest labelled row. That is the k-medoids cost, which LCMD (Holzmueller et al.
2023) lowers by a heuristic, between a net's gradients.

Shapes: S draws, N rows, T targets.
"""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import make_pipeline

from .._containers import (
    check_finite,
    copy_rows,
    count_rows,
    is_dataset,
    is_dict,
    take_rows,
)
from .._draws import call_estimator, chunk_sampler, transform_by, unwrap
from ..gaussian_process import GPRegressor
from ._coverage import cover_evenly, greedy_cover
from ._distances import is_fitted
from ._herding import herd
from ._query import Query
from ._scoring import map_chunks
from ._variance_reduction import reduce_variance

_PROBE = 512  # candidates that set the targets' scales
_MAX_LABELS, _MAX_TARGETS = 2000, 4  # for a net's surrogate GP
_N_DRAWS = 400  # to estimate a covariance


def pick_for_regressor(query: Query, X_labeled: Any, progress: bool) -> np.ndarray:
    """Pick by a regressor's draws, or by `cover_evenly` if it has none that help."""
    if not is_fitted(query.learner):
        model = unwrap(query.learner, allow_unfitted=True)[1]
        herds = isinstance(model, BaseEstimator) and is_regressor(model)
        return cover_evenly(query, X_labeled, progress, pick=herd if herds else None)
    if (process := _surrogate_gp(query)) is not None:
        X_labeled = query.learner.X_training if X_labeled is None else X_labeled
        query = copy.copy(query)
        query.learner = process
    if (space := _space(query)) is None:
        return cover_evenly(query, X_labeled, progress)
    return cover_evenly(query, X_labeled, progress, space=space, pick=space.pick)


def _surrogate_gp(query: Query) -> Any:
    """Fit a GP to the learner's labels, if it has the built-in net on a table."""
    steps, net = unwrap(query.learner)
    X, y = (getattr(query.learner, f"{name}_training", None) for name in "Xy")
    is_builtin = hasattr(net, "y_mean_") and getattr(net, "module", True) is None
    if not is_builtin or X is None or y is None or np.size(net.y_mean_) > _MAX_TARGETS:
        return None
    for rows in (X, query.X):
        probe = transform_by(steps, copy_rows(take_rows(rows, slice(0, 1))))
        if is_dataset(probe) or is_dict(probe) or len(np.shape(probe)) != 2:
            return None
    some = np.sort(query.rng.permutation(count_rows(X))[:_MAX_LABELS])
    process = GPRegressor(random_state=int(query.rng.integers(2**31)))
    process.fit(transform_by(steps, take_rows(X, some)), take_rows(y, some))
    return make_pipeline(*steps, process)


def _space(query: Query) -> "_Deviations | None":
    some = query.spaced(_PROBE)
    estimator = unwrap(query.learner)[1]
    is_exact = hasattr(estimator, "predict_variance") and not hasattr(
        estimator, "module"
    )
    try:
        space = (_Covariances if is_exact else _Deviations)(query, some)
    except TypeError:  # no functions can be drawn from this model
        return None
    # A point estimate, or a forest on a label or two, distinguishes too few rows.
    n_distinct = len(np.unique(space.probe, axis=0))
    return space if n_distinct > min(query.n_instances, len(some) // 2) else None


class _Deviations:
    """Rows as their draws' deviations from the mean, all targets side by side."""

    n_draws: int | None = None  # the model's own

    def __init__(self, query: Query, some: np.ndarray) -> None:
        n_draws = query.n_samples or self.n_draws
        self._predict = chunk_sampler(query.learner, "predict_samples", n_draws)
        draws = self._draws(query, some, False)
        # Each target counts by its spread, whatever its units.
        spread = (draws - draws[0, 0]).std(axis=(0, 1))
        self._units = np.where(spread > 0, spread, np.inf)
        self.probe = self._flatten(draws)

    def at(self, query: Query, positions: np.ndarray, progress: bool = False) -> Any:
        """Return the (N, S T) deviations at distinct positions, in that order."""
        draws = self._draws(query, np.sort(positions), progress)
        return self._flatten(draws)[positions.argsort().argsort()]

    def pick(
        self, rows: np.ndarray, weights: np.ndarray, known: list[Any], k: int
    ) -> np.ndarray:
        """Pick k of the rows that `at` gave, where those in ``known`` have labels."""
        return greedy_cover(rows, weights, known, k, gaussian=False)

    def _draws(self, query: Query, positions: np.ndarray, progress: bool) -> np.ndarray:
        chunks = map_chunks(
            query.at(positions), self._predict, _checked, None, progress
        )
        return np.concatenate([draws for _, draws in chunks], axis=1)

    def _flatten(self, draws: np.ndarray) -> np.ndarray:
        draws = draws - draws[0]  # so that equal draws give exact zeros
        draws = (draws - draws.mean(axis=0)) / (self._units * np.sqrt(len(draws)))
        return draws.swapaxes(0, 1).reshape(draws.shape[1], -1)


class _Covariances(_Deviations):
    """As `_Deviations`, followed by each target's noise variance."""

    n_draws = _N_DRAWS

    def at(self, query: Query, positions: np.ndarray, progress: bool = False) -> Any:
        def predict(rows: Any) -> np.ndarray:
            return np.stack(call_estimator(query.learner, "predict_variance", rows))

        deviations = super().at(query, positions, progress)
        chunks = map_chunks(
            query.at(np.sort(positions)), predict, _checked, None, False
        )
        noise = np.concatenate([variances[1] for _, variances in chunks])
        return np.c_[deviations, noise[positions.argsort().argsort()] / self._units**2]

    def pick(
        self, rows: np.ndarray, weights: np.ndarray, known: list[Any], k: int
    ) -> np.ndarray:
        # Some known rows may still await their labels, so all are conditioned on.
        table, n_targets = np.vstack([*known, rows]), len(self._units)
        deviations = table[:, :-n_targets].reshape(len(table), -1, n_targets)
        parts = np.moveaxis(deviations, -1, 0), table[:, -n_targets:].T
        return reduce_variance(*parts, len(table) - len(rows), k)


def _checked(draws: np.ndarray) -> np.ndarray:
    """Return finite draws as float64 (S, N, T)."""
    check_finite(draws.swapaxes(0, 1))
    return np.atleast_3d(draws).astype(np.float64)
