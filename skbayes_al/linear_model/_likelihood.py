"""The sigmoid and softmax likelihoods.

Shapes throughout the package: S draws, N rows, C classes, D features, and K logits
a row, which is 1 for two classes and C for more.
"""

import numpy as np
from scipy.special import expit


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Turn logits (..., K) into class probabilities (..., C)."""
    if logits.shape[-1] == 1:
        return expit(np.concatenate([-logits, logits], axis=-1))
    odds = logits - logits.max(axis=-1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def log_likelihood(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log p(y) as (S, N), and its gradient, for logits (S, K, N).

    Rows come last so that sums over a few classes run on whole vectors.
    """
    if logits.shape[1] == 1:
        sign = 2.0 * y - 1
        margin = logits[:, 0] * sign
        value = np.minimum(margin, 0) - np.log(1 + np.exp(-np.abs(margin)))
        return value, ((1 - np.exp(value)) * sign)[:, None]
    rows = np.arange(len(y))
    work = logits - logits.max(axis=1, keepdims=True)
    value = work[:, y, rows]
    # Far lower values would only send exp down its slow path for underflow.
    np.exp(np.maximum(work, -100, out=work), out=work)
    total = work.sum(axis=1)
    work *= -1 / total[:, None]
    work[:, y, rows] += 1
    return value - np.log(total), work


def logit_curvature(logits: np.ndarray, *, joint: bool) -> np.ndarray:
    """Return minus the Hessian at logits (K, N): (N, K, K), or its diagonal (K, N)."""
    p = probabilities(logits.T)[:, -len(logits) :]  # (N, K)
    if joint:
        return p[:, :, None] * (np.eye(len(logits)) - p[:, None, :])
    return (p * (1 - p)).T
