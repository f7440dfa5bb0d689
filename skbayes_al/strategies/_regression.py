"""Batches for a regressor: covering the pool in the space of its posterior draws.

Two rows are close if the draws err alike on both, so that the label of one corrects
the other. Their squared distance is the posterior variance of f(a) - f(b). Each pick
most lowers the sum of these, from every candidate to its nearest labelled row. That is
the k-medoids cost, which LCMD (Holzmueller et al. 2023) lowers by a heuristic, between
a net's gradients. On the tuning sets of benchmarks/_regression_sets.py this beat greedy
variance reduction, kernel herding, and distances that mix in the features.

Shapes: S draws, N rows, T targets.
"""

from typing import Any

import numpy as np

from .._containers import check_finite
from .._draws import chunk_sampler
from ._coverage import cover_evenly
from ._distances import is_fitted
from ._query import Query
from ._scoring import map_chunks

_PROBE = 512  # candidates that set the targets' scales


def cover_draws(query: Query, X_labeled: Any, progress: bool) -> np.ndarray:
    """Pick by a regressor's draws, or by `cover_evenly` if it has none that help."""
    space = _space(query) if is_fitted(query.learner) else None
    return cover_evenly(query, X_labeled, progress, space)


def _space(query: Query) -> "_Deviations | None":
    some = query.spaced(_PROBE)
    try:
        space = _Deviations(query, some)
    except TypeError:  # no functions can be drawn from this model
        return None
    # A point estimate, or a forest on a label or two, tells too few rows apart.
    n_distinct = len(np.unique(space.probe, axis=0))
    return space if n_distinct > min(query.n_instances, len(some) // 2) else None


class _Deviations:
    """Rows as their draws' deviations from the mean, all targets side by side."""

    def __init__(self, query: Query, some: np.ndarray) -> None:
        self._predict = chunk_sampler(query.learner, "predict_samples", query.n_samples)
        draws = self._draws(query, some, False)
        # Each target counts by its spread, whatever its units.
        spread = (draws - draws[0, 0]).std(axis=(0, 1))
        self._scale = np.where(spread > 0, spread, np.inf) * np.sqrt(len(draws))
        self.probe = self._flatten(draws)

    def at(self, query: Query, positions: np.ndarray, progress: bool = False) -> Any:
        """Return the (N, S T) deviations at distinct positions, in that order."""
        draws = self._draws(query, np.sort(positions), progress)
        return self._flatten(draws)[positions.argsort().argsort()]

    def _draws(self, query: Query, positions: np.ndarray, progress: bool) -> np.ndarray:
        chunks = map_chunks(
            query.at(positions), self._predict, _checked, None, progress
        )
        return np.concatenate([draws for _, draws in chunks], axis=1)

    def _flatten(self, draws: np.ndarray) -> np.ndarray:
        draws = draws - draws[0]  # so that equal draws give exact zeros
        draws = (draws - draws.mean(axis=0)) / self._scale
        return draws.swapaxes(0, 1).reshape(draws.shape[1], -1)


def _checked(draws: np.ndarray) -> np.ndarray:
    """Return finite draws as float64 (S, N, T)."""
    check_finite(draws.swapaxes(0, 1))
    return np.atleast_3d(draws).astype(np.float64)
