"""Regression on rows that come in groups, with leave-one-group-out predictions."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ._kernel import Kernel, kernel, squared_distances
from ._regression import (
    _CHUNK,
    _JITTER,
    MAX_SEARCHED,
    HeldOut,
    Regression,
    _factor,
    _inducing,
    _inverse,
    _solve,
    search_settings,
)

_N_FOLDS = 3  # with inducing points, where each fold takes a fit


def group_sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return for each row the sum of its group's values."""
    rows = np.arange(len(groups))
    return (sp.csr_array((np.ones(len(rows)), (groups, rows))) @ values)[groups]


def row_worth(Y: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the share of an independent row that each is worth: 1 / design effect.

    ``Y`` holds the means of ``counts`` 0/1 targets. A group whose labels always agree
    counts as one row in all, and one whose labels are unrelated counts in full.
    """
    rates, sizes = counts @ Y / counts.sum(), group_sums(counts, groups)
    squares = counts * (Y * (1 - 2 * rates) + rates**2).sum(axis=1)
    errors = counts[:, None] * (Y - rates)
    products = np.sum(errors * group_sums(errors, groups)) - squares.sum()
    correlation = np.clip(products / max((sizes - 1) @ squares, 1e-12), 0, 1)
    return 1 / (1 + np.maximum(sizes - 1, 0) * correlation)


def choose_settings_by_groups(
    rows: Any,
    targets: np.ndarray,
    weight: np.ndarray,
    n_effective: np.ndarray,
    groups: np.ndarray,
    n_classes: int,
) -> tuple[float, float]:
    """Return the length scale and noise that best predict each group from the others.

    The marginal likelihood would reward predicting a row from its own group.
    """
    rows, targets, weight, n_effective, groups = (
        a[:MAX_SEARCHED] for a in (rows, targets, weight, n_effective, groups)
    )
    squares = squared_distances(rows, rows)

    def misfit(length_scale: float, noise: float) -> float:
        factor = _factor(kernel(squares, length_scale), noise / weight + _JITTER)
        errors = _leave_out(factor, targets, groups)[0]
        return n_effective.sum() * np.log(np.sum(n_effective @ errors**2) + 1e-12) / 2

    return search_settings(misfit, n_classes)


def fit_regression_by_groups(
    rows: Any,
    targets: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    prior: Kernel,
    noise: float,
    centres: np.ndarray | None = None,
) -> tuple[Regression, HeldOut]:
    """As `fit_regression`, but each held-out prediction lacks its row's whole group."""
    noises = noise / weight + prior.jitter
    if centres is None:
        factor = _factor(prior(rows, rows), noises)
        fit = Regression(rows, prior, _solve(factor, targets), factor, noises)
        errors, variance = _leave_out(factor, targets, groups)
        mean, variance = targets - errors, np.maximum(variance - noises, 0)
    else:
        fit = _inducing(rows, targets, noises, prior, rows[centres])
        mean, variance = (
            np.zeros_like(targets),
            np.full(len(targets), prior.variance(rows)),
        )
        folds = np.unique(groups, return_inverse=True)[1] % _N_FOLDS
        for fold in np.unique(folds):
            out, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if not len(left := np.intersect1d(centres, kept)):
                continue
            part = _inducing(rows[kept], targets[kept], noises[kept], prior, rows[left])
            for some in np.array_split(out, -(-len(out) // _CHUNK)):
                values = part.similarities(rows[some])
                mean[some] = values @ part.coefficients
                variance[some] = part.variance(rows[some], values)
    squares = (weight / (variance + noise)) @ (targets - mean) ** 2
    squares += 1 / (weight.sum() + 2)
    return fit, HeldOut(mean, variance, np.sqrt(squares / weight.sum()))


def _leave_out(
    factor: np.ndarray, targets: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's error and its variance, noise included, without its group.

    A group's covariance given the others is the inverse of its block of the precision.
    """
    precision = _inverse(factor)
    errors, variance = _solve(factor, targets), np.empty(len(groups))
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes):
        at = order[sizes == size].reshape(-1, size)  # (groups, size)
        covariance = np.linalg.inv(precision[at[:, :, None], at[:, None]])
        errors[at] = covariance @ errors[at]
        variance[at] = covariance.diagonal(axis1=1, axis2=2)
    return errors, variance
