"""Weighing blocks of columns, such as a text's features and a table's, as wholes.

A test of one column at a time can't detect that hundreds of them are useless together.
The marginal likelihood can.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from .._base import Scaling
from ._kernel import Metric, fit_metric, squared_distances
from ._regression import misfit, prior_medians

# A further block's possible shares, and their prior, under which it is useless half the
# time. Chosen on the tuning sets of benchmarks/labelling/mixed_columns.py.
_SHARES = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1])
_PRIOR = np.array([8.0, 1, 1, 1, 1, 1, 1, 1, 1])

#: From left to right, each block's width and its share of the variance.
Blocks = Sequence[tuple[int, float]]


def fit_block_metric(
    X: Any, targets: np.ndarray, weight: np.ndarray, tags: bool, blocks: Blocks
) -> Metric:
    """Return `fit_metric` of each block, scaled to its share."""
    if len(blocks) < 2:
        return fit_metric(X, targets, weight, tags)
    origins, weights, scalings = list[Any](), [], list[Any]()
    start = 0
    for width, share in blocks:
        metric = fit_metric(X[:, start : start + width], targets, weight, tags)
        origins.append(metric.origin)
        weights.append(metric.weights * np.sqrt(share))
        scalings.append(metric.scaling)
        start += width
    origin = None if origins[0] is None else np.hstack(origins)
    return Metric(origin, np.hstack(weights), Scaling.side_by_side(scalings))


def block_shares(
    blocks: Sequence[Any], targets: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return shares that sum to 1, for blocks of rows whose variances each sum to 1.

    The first block gets all the weight, unless the targets (N, K) favour another.
    """
    targets = targets - targets.mean(axis=0)
    length_scale, noise = prior_medians(n_classes)
    settings = length_scale, noise, np.ones(len(targets))
    mixed, shares = squared_distances(blocks[0], blocks[0]), np.ones(1)

    def cost(squares: np.ndarray, share: float) -> float:
        return misfit(share * squares + (1 - share) * mixed, targets, *settings)

    for rows in blocks[1:]:
        squares, share = squared_distances(rows, rows), 0.0
        if targets.any() and squares.max() > 1e-9:
            # A useless block still adds noise, which suits labels that were picked for
            # being hard. So it must beat one in which all rows are equidistant.
            apart = squares.mean() * (1 - np.eye(len(squares)))
            costs = [cost(squares, s) for s in _SHARES]
            costs[0] = min(cost(apart, s) for s in _SHARES)
            # The median is exactly 0 while the evidence is slight.
            below = softmax(np.log(_PRIOR) - costs).cumsum()
            share = _SHARES[np.searchsorted(below, 0.5 - 1e-9)]
        mixed = share * squares + (1 - share) * mixed
        shares = np.append(shares * (1 - share), share)
    return shares
