"""Weighing a text against the other columns, for models that don't do it themselves."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import row_norms

from ..._utils import Versioned
from ...gaussian_process import MAX_SEARCHED, block_shares


class ColumnWeights(Versioned, TransformerMixin, BaseEstimator):
    """Multiply each column by its weight. Saved models hold this step."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing: the weights are given."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: Any) -> Any:
        """Return the rows, sparse if they were."""
        if sparse.issparse(X):
            return sparse.csr_matrix(X @ sparse.diags_array(self.weights))
        return X * self.weights


def weigh_blocks(
    X: Any, y: np.ndarray, blocks: list[slice], odds: float = 1.0
) -> ColumnWeights:
    """Give each block its share of the first one's variance, by the numbers ``y``."""
    # Of too many rows, take each value's first ones first, so that a rare class stays.
    order = np.random.default_rng(0).permutation(len(y))
    turn = np.empty(len(y))
    for value in np.unique(y):
        turn[y[order] == value] = np.arange((y == value).sum())
    rows = order[np.argsort(turn, kind="stable")[:MAX_SEARCHED]]
    parts = [X[rows][:, block].astype(np.float64) for block in blocks]
    spreads = np.array([_spread(part) or 1.0 for part in parts])
    scaled = [part / spread for part, spread in zip(parts, spreads, strict=True)]
    shares = block_shares(scaled, y[rows, None].astype(float), odds=odds)
    weights = np.empty(X.shape[1], np.float32)
    for block, share, spread in zip(blocks, shares, spreads, strict=True):
        weights[block] = np.sqrt(share) * spreads[0] / spread
    return ColumnWeights(weights)


def _spread(X: Any) -> float:
    """Return the root of the columns' summed variances, or 0 if they hardly vary."""
    size = row_norms(X, squared=True).mean()
    variance = size - np.square(np.asarray(X.mean(axis=0))).sum()
    return float(np.sqrt(variance)) if variance > 1e-9 * size else 0.0
