"""One step of self-training, for class names that match their rows well.

The process has learnt from the labelled rows and a made-up row for each name. It now
sorts the pool, and each class's centroid is taught as one more row. Nothing assumes
that the classes are of one size.

Shapes: N rows taught, P rows of the pool, K classes.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._containers import stack_rows
from ...gaussian_process import GPClassifier, fit_regression_by_groups, group_sums
from ._name_calibration import fit_link_with_names

# Chosen on held-out rows of Banking77.
_SHARPNESS = 30.0  # of the softmax that shares a row among the classes
_LEAST_ROWS = 2.0  # in the pool, for a class to have a centroid
_FOLDS = 5


@dataclass(frozen=True)
class _TrainingSet:
    """Rows in the metric, their 0/1 targets (N, K), and units to hold out together."""

    rows: Any
    targets: np.ndarray
    units: np.ndarray

    def plus(self, rows: np.ndarray, classes: np.ndarray) -> "_TrainingSet":
        return _TrainingSet(
            stack_rows([self.rows, rows]),
            np.vstack([self.targets, np.eye(self.targets.shape[1])[classes]]),
            np.r_[self.units, self.units.max() + 1 + np.arange(len(classes))],
        )

    @property
    def weight(self) -> np.ndarray:
        """A unit's rows of one class count as one row."""
        return 1 / (group_sums(self.targets, self.units) * self.targets).sum(axis=1)


def self_train(
    estimator: GPClassifier,
    X: Any,
    y: np.ndarray,
    holdout_units: np.ndarray,
    X_pool: Any,
) -> None:
    """Refit a GP of three classes or more, whose last rows are class names.

    ``holdout_units`` has a code for each of the labelled rows before those, which rows
    share if they must be held out together. If ``X_pool`` is None, only the link is
    refitted.
    """
    process, n_labels = estimator._posterior, len(holdout_units)
    targets = 1.0 * (y[:, None] == estimator.classes_)
    units = np.unique(holdout_units, return_inverse=True)[1]
    units = np.r_[units, units.max() + 1 + np.arange(len(y) - n_labels)]
    taught = _TrainingSet(process.metric(X.astype(float)), targets, units)
    rates = np.average(targets, axis=0, weights=taught.weight)
    assert process.regression.noise is not None
    settings = process.regression.kernel, float(np.median(process.regression.noise))

    def condition(some: _TrainingSet) -> Any:
        parts = some.rows, some.targets - rates, some.weight, some.units
        return fit_regression_by_groups(*parts, *settings)

    regression, held_out = condition(taught)
    if X_pool is not None:
        pool = process.metric(X_pool.astype(float))
        covariance = regression.factor @ regression.factor.T
        near = regression.similarities(pool)
        centroids = partial(_centroids, pool, near, covariance, targets - rates)
        # A label moves its class's centroid, so that is found again without it.
        folds = np.r_[units[:n_labels] % _FOLDS, np.full(len(y) - n_labels, -1)]
        for fold in np.unique(folds[:n_labels]):
            found = condition(taught.plus(*centroids(folds != fold)))[1]
            out = np.flatnonzero(folds == fold)
            held_out.mean[out] = found.mean[out]
            held_out.variance[out] = found.variance[out]
        regression = condition(taught.plus(*centroids(np.ones(len(y), bool))))[0]
    link, estimator._loo_proba[:n_labels] = fit_link_with_names(
        process.link, held_out, taught.weight[:, None] * targets, units, n_labels
    )
    estimator._posterior = type(process)(process.metric, regression, link)


def _centroids(
    pool: np.ndarray,
    near: np.ndarray,
    covariance: np.ndarray,
    targets: np.ndarray,
    kept: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Pseudo-label the pool from the ``kept`` rows; return centroids and classes."""
    coefficients = np.zeros(targets.shape)
    coefficients[kept] = np.linalg.solve(covariance[kept][:, kept], targets[kept])
    shares = softmax(_SHARPNESS * (near @ coefficients), axis=1)  # (P, K)
    # A class that the pool hardly has would be given another's rows.
    classes = np.flatnonzero((sizes := shares.sum(axis=0)) >= _LEAST_ROWS)
    return (shares[:, classes] / sizes[classes]).T @ pool, classes
