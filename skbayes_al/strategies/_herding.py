"""A regressor's first rows: a sample that matches the pool better than a random one.

Kernel herding (Chen, Welling and Smola 2010). Unlike coverage, which takes clusters'
centres, it also matches the spread within them.
"""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

_BLOCK = 256
_COPY = 1e-6  # of the mean squared distance


def herd(rows: Any, weights: np.ndarray, known: list[Any], k: int) -> np.ndarray:
    """Pick k rows, so that the picked and ``known`` rows' mean is nearest the pool's.

    The means are taken under a Laplacian kernel. Copies of those rows come last.
    """
    n_rows = rows.shape[0]
    spaced = rows[:: -(-n_rows // _BLOCK)]
    width = euclidean_distances(spaced, rows, squared=True).mean() or 1.0

    def sums(others: Any, weight: np.ndarray) -> np.ndarray:
        """Return each row's summed kernel with the others, and its copies there."""
        total = np.zeros((2, n_rows))
        for start in range(0, others.shape[0], _BLOCK):
            some = slice(start, start + _BLOCK)
            squares = euclidean_distances(others[some], rows, squared=True) / width
            total += weight[some] @ [np.exp(-np.sqrt(squares)), squares < _COPY]
        return total

    wanted = sums(rows, weights / weights.sum())[0]
    seen, n_seen = np.zeros((2, n_rows)), sum(others.shape[0] for others in known)
    for others in known:
        seen += sums(others, np.ones(others.shape[0]))
    picks = np.empty(k, np.intp)
    for i in range(k):
        gains = wanted - seen[0] / (n_seen + i + 1) - 2 * seen[1]
        gains[picks[:i]] = -np.inf
        picks[i] = gains.argmax()
        seen += sums(rows[picks[[i]]], np.ones(1))
    return picks
