"""Label propagation on a nearest-neighbour graph (Zhou et al. 2004).

Shapes: N rows, D features, K neighbours, C classes.
"""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F

_N_NEIGHBORS = 10
_BLOCK = 512
_MAX_ITERATIONS, _TOLERANCE = 100, 1e-5


def directions(features: Tensor) -> Tensor:
    """Centre (N, D) features, and scale each row to length 1."""
    features = features.float()
    return F.normalize(features - features.mean(0))


def nearest(z: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the (N, K) cosine distances to each row's nearest others, and those."""
    found = []
    for start in range(0, len(z), _BLOCK):
        similarity = z[start : start + _BLOCK] @ z.T
        similarity.diagonal(start).fill_(-torch.inf)
        found.append(similarity.topk(min(k, len(z) - 1)))
    similarities, neighbors = map(torch.cat, zip(*found, strict=True))
    return 1 - similarities, neighbors


class Graph:
    """Links each of the rows' `directions` to its nearest others."""

    def __init__(self, z: Tensor) -> None:
        distances, neighbors = (t.cpu().numpy() for t in nearest(z, _N_NEIGHBORS))
        n_rows, k = neighbors.shape
        # Each row has its own bandwidth, so a sparse class holds together too.
        distances = distances.astype(float).clip(1e-6)
        weights = np.exp(-2 * distances / distances[:, -1:])
        entries = weights.ravel(), neighbors.ravel(), np.arange(n_rows + 1) * k
        links = sp.csr_array(entries, shape=(n_rows, n_rows))
        self.weights = links + links.T

    def spread(self, sources: np.ndarray, alpha: float) -> np.ndarray:
        """Solve ``(D - alpha W) F = sources`` for (N, C) scores.

        A score is how much of a random walk from the class's sources is found at the
        row, over the row's degree. The walk stops at each step with chance 1 - alpha.
        """
        degrees = self.weights.sum(1)[:, None]
        scores, residual = np.zeros(sources.shape), sources.astype(float)
        step = residual / degrees
        size = first = (residual * step).sum(0)
        # Conjugate gradients for all classes at once, preconditioned by the degrees.
        for _ in range(_MAX_ITERATIONS):
            if (size <= _TOLERANCE**2 * first).all():
                break
            change = degrees * step - alpha * (self.weights @ step)
            length = size / (step * change).sum(0).clip(1e-300)
            scores += length * step
            residual -= length * change
            size, before = (residual**2 / degrees).sum(0), size
            step = residual / degrees + size / before.clip(1e-300) * step
        return scores.clip(0)
