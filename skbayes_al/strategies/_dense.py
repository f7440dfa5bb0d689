"""One score for a row that has a label for each pixel or token."""

from typing import Any, NoReturn

import numpy as np

from .._draws import summarize_draws

#: Rows scored between two steps of a progress bar.
DENSE_CHUNK_ROWS = 256


def row_scores(maps: np.ndarray) -> np.ndarray:
    """Return the mean of each row's scores, each weighted by itself.

    A sum grows with a text's length, and a plain mean is ruled by the background. This
    is unchanged when a row is repeated, or gains pixels or tokens that score 0.
    """
    scores = maps.reshape(len(maps), -1).astype(np.float64).clip(0)
    return np.einsum("np,np->n", scores, scores) / np.maximum(scores.sum(1), 1e-300)


def dense_scores(model: Any, score: str, n_samples: int | None, X: Any) -> np.ndarray:
    """Return the (1, N) `row_scores` of the maps from this method of `DrawSummary`."""
    parts = summarize_draws(model, X, [score], n_samples)
    return np.hstack([row_scores(getattr(part, score)()) for _, part in parts])[None]


def refuse_dense() -> NoReturn:
    """Raise for a strategy that needs one label a row."""
    raise ValueError(
        "This strategy takes one label a row, but the model has one for each pixel or "
        "token. Use auto_sampling, bald_sampling, power_bald_sampling, "
        "entropy_sampling, margin_sampling, variation_ratios_sampling, "
        "mean_std_sampling or coverage_sampling."
    )
