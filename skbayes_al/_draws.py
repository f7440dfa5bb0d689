"""Reducing class-probability draws to one number a row.

Shapes: S draws, N rows, C classes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._validation import NonFiniteRowError, from_tensor

# A block and its temporaries stay in the processor's cache.
_BLOCK_ENTRIES = 2**16
# Wide enough for half precision, and far too narrow for logits or swapped axes.
_SUM_TOLERANCE = 0.01


class BadDrawsError(NonFiniteRowError):
    """A row's draws are not probabilities."""

    def __str__(self) -> str:
        return (
            f"The draws for row {self.row} (counting from 0) are not probabilities: "
            "they hold NaN or a negative value, or do not sum to 1 over the classes. "
            "Check that row of X for NaN, and that the draws are probabilities, not "
            "logits, shaped (n_samples, n_rows, n_classes)."
        )


def check_draws(draws: Any) -> np.ndarray:
    """Return ``draws`` as an (S, N, C) array, without reading its values."""
    draws = np.asarray(from_tensor(draws))
    if draws.ndim != 3 or draws.shape[0] == 0 or draws.shape[2] == 0:
        raise ValueError(
            "draws must have shape (n_samples, n_rows, n_classes), with at least one "
            f"draw and one class; got shape {draws.shape}. Use predict_proba_samples, "
            "or proba[None] for the output of predict_proba."
        )
    if draws.dtype.kind not in "biuf":
        raise ValueError(f"draws must hold numbers; got dtype {draws.dtype}.")
    return draws


def reduce_draws(
    draws: Any, score: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply ``score(block, mean)`` to blocks of rows, checking each.

    ``block`` is a float64 (S, N, C) copy that ``score`` may overwrite, and ``mean``
    its (N, C) mean. A score that sums over the draws first and the classes last
    gives each row the same bits whatever other rows come with it.
    """
    draws = check_draws(draws)
    n_samples, n_rows, n_classes = draws.shape
    step = max(1, _BLOCK_ENTRIES // (n_samples * n_classes))
    scores = np.empty(n_rows)
    for start in range(0, n_rows, step):
        block = draws[:, start : start + step].astype(np.float64, order="C")
        with np.errstate(invalid="ignore", over="ignore"):
            mean = block.sum(axis=0) / n_samples
            totals = np.einsum("snc->sn", block)  # faster than sum on a short axis
            valid = (abs(totals - 1) <= _SUM_TOLERANCE).all(axis=0)
        if not valid.all() or block.min() < 0:
            valid &= (block >= 0).all(axis=(0, 2))
            raise BadDrawsError(start + int(valid.argmin()))
        scores[start : start + step] = score(block, mean)
    return scores
