"""A second opinion on each label, from the labelled rows nearest to it."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

_NEIGHBORS = 200
_MAX_VOTERS = 10_000
_SHARPNESS = 2.0 ** np.arange(-1, 6.5, 0.5)
_LABEL_NOISE = 0.1  # the share of labels taken to be wrong, in choosing the sharpness
_FLOOR = 1e-4


def neighbors_vote(X: Any, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return each row's class probabilities (N, C), by a vote of the other rows.

    Votes are weighted by a Gaussian kernel, whose width has the best leave-one-out
    likelihood. Unlike a Gaussian process, this separates unlikely classes from
    impossible ones.
    """
    n_rows = len(codes)
    voters = np.random.default_rng(0).permutation(n_rows)[:_MAX_VOTERS]
    search = NearestNeighbors(n_neighbors=min(_NEIGHBORS + 1, len(voters)))
    distances, nearest = search.fit(X[voters]).kneighbors(X)  # (N, K)
    nearest = voters[nearest]
    squares = distances**2 / (np.mean(distances**2) or 1)
    squares[nearest == np.arange(n_rows)[:, None]] = np.inf
    squares -= squares.min(axis=1, keepdims=True)
    agree = codes[nearest] == codes[:, None]

    def weights(sharpness: float) -> np.ndarray:
        kernel = np.exp(-sharpness * squares)
        return kernel / kernel.sum(axis=1, keepdims=True)

    def likelihood(sharpness: float) -> float:
        own = (weights(sharpness) * agree).sum(axis=1)
        return np.log((1 - _LABEL_NOISE) * own + _LABEL_NOISE / n_classes).sum()

    votes = np.full((n_rows, n_classes), _FLOOR / n_classes)
    best = weights(max(_SHARPNESS, key=likelihood))
    np.add.at(votes, (np.arange(n_rows)[:, None], codes[nearest]), best)
    return votes / (1 + _FLOOR)
