"""Weighting a text's features against the other columns, by the labels so far."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import row_norms

from ...gaussian_process import MAX_SEARCHED, Blocks, block_shares, fit_metric
from .._source import Stateless


class ColumnWeights(Stateless):
    """Multiply each column by its weight, and drop those of 0. Saved models hold it."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights

    def transform(self, X: Any) -> Any:
        """Return the rows as float32, sparse if they were."""
        kept = np.flatnonzero(self.weights)
        X, weights = X[:, kept].astype(np.float32), self.weights[kept]
        if not sparse.issparse(X):
            return np.ascontiguousarray(X * weights)
        X.data *= weights[X.indices]
        return X


def weigh_blocks(
    X: Any,
    y: np.ndarray,
    blocks: list[slice],
    groups: np.ndarray | None,
    for_process: bool,
) -> tuple[ColumnWeights, Blocks]:
    """Return the step that weighs the blocks, and the shares of those that it keeps.

    The Gaussian process rescales its inputs, which would undo the weights, so it is
    given the shares instead.
    """
    rows, is_tags = _sample(y, groups), y.ndim == 2
    parts = [X[rows][:, block].astype(np.float64) for block in blocks]
    spreads = np.array([_spread(part) or 1.0 for part in parts])
    targets, n_classes = y[rows], 2
    if y.dtype == object:
        targets = pd.get_dummies(targets).to_numpy(float)
        n_classes = max(targets.shape[1], 2)
    elif not is_tags:  # ranks are robust to outliers
        targets = pd.DataFrame(targets).rank().to_numpy()
    if for_process and (is_tags or y.dtype == object):  # the classifier's metric
        once, targets = np.ones(len(rows)), targets.astype(float)
        parts = [sparse.csr_array(x) if sparse.issparse(x) else x for x in parts]
        parts = [fit_metric(x, targets, once, is_tags)(x) for x in parts]
    else:
        parts = [part / spread for part, spread in zip(parts, spreads, strict=True)]
    shares = block_shares(parts, targets, n_classes)
    sizes = shares > 0 if for_process else np.sqrt(shares) * spreads[0] / spreads
    weights = np.empty(X.shape[1], np.float32)
    for block, size in zip(blocks, sizes, strict=True):
        weights[block] = size
    kept = sorted(np.flatnonzero(shares), key=lambda i: blocks[i].start)
    return ColumnWeights(weights), [
        (blocks[i].stop - blocks[i].start, shares[i]) for i in kept
    ]


def _sample(y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the rows to fit the weights on. A subsample keeps the rare labels."""
    rows = np.random.default_rng(0).permutation(len(y))
    if groups is not None:  # or a block that tells the groups apart would seem useful
        rows = rows[~pd.Index(groups[rows]).duplicated()]
    labels = pd.DataFrame(y[rows])
    turns = labels.groupby(list(labels)).cumcount().to_numpy()
    return rows[np.argsort(turns, kind="stable")[:MAX_SEARCHED]]


def _spread(X: Any) -> float:
    """Return the root of the columns' summed variances, or 0 if they hardly vary."""
    size = row_norms(X, squared=True).mean()
    variance = size - np.square(np.asarray(X.mean(axis=0))).sum()
    return float(np.sqrt(variance)) if variance > 1e-9 * size else 0.0
