"""Uncertainty scores for each pixel or token, from running means over the draws.

Shapes: N rows, C classes. Between them lie the tokens, or the height and the width.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._containers import copy_rows, count_rows, inputs_of, renumbering, take_rows
from ._chunks import PROBE_ROWS, rows_that_fit, transform_measuring
from ._wrappers import transform_by, unwrap

# Differences below this are float32 rounding error.
_ROUNDING = 2e-6


@dataclass
class DrawSummary:
    """Means over the draws. All are 0 at padding, and so is every score."""

    proba: np.ndarray  # (N, ..., C)
    #: The means of -p log p, of the squared deviation, and of the argmax's one-hot.
    entropies: np.ndarray | None = None
    variances: np.ndarray | None = None
    votes: np.ndarray | None = None

    def predictive_entropy(self) -> np.ndarray:
        logs = np.log(np.maximum(self.proba, np.finfo(self.proba.dtype).tiny))
        return _total(self.proba * abs(logs))

    def expected_entropy(self) -> np.ndarray:
        return _total(self.entropies)

    def bald(self) -> np.ndarray:
        total = self.predictive_entropy()
        information = total - self.expected_entropy()
        return information * (information > _ROUNDING * (1 + total))

    def mean_std(self) -> np.ndarray:
        assert self.variances is not None
        spread = _total(np.sqrt(self.variances)) / self.proba.shape[-1]
        return spread * (spread > _ROUNDING)

    def variation_ratios(self) -> np.ndarray:
        return _total(self.proba) - self.proba.max(-1)

    def vote_ratios(self) -> np.ndarray:
        assert self.votes is not None
        return _total(self.votes) - self.votes.max(-1)

    def margin_uncertainty(self) -> np.ndarray:
        """Return 1 minus the margin between the two likeliest classes."""
        top = np.partition(self.proba, -2)[..., -2:]
        return _total(self.proba) - top[..., 1] + top[..., 0]


# The field that each score needs in addition to ``proba``.
_NEEDS = {
    "bald": "entropies",
    "expected_entropy": "entropies",
    "mean_std": "variances",
    "vote_ratios": "votes",
}


def _total(values: Any) -> np.ndarray:
    return np.einsum("...c->...", values)  # faster than sum on a short axis


def is_dense(model: Any) -> bool:
    """Return whether a wrapped model was fitted to a label for each pixel or token."""
    return bool(getattr(unwrap(model, allow_unfitted=True)[1], "_dense", False))


def summarize_draws(
    model: Any, X: Any, scores: Collection[str], n_samples: int | None
) -> Iterator[tuple[slice, DrawSummary]]:
    """Yield a few rows at a time, with a summary that can give the named scores."""
    steps, estimator = unwrap(model)
    fields = {_NEEDS[name] for name in scores if name in _NEEDS}
    X = inputs_of(X)
    if not steps:
        yield from estimator._summaries(X, fields, n_samples)
        return
    probe = copy_rows(take_rows(X, slice(PROBE_ROWS)))
    size = rows_that_fit(transform_measuring(steps, probe)[1])
    for start in range(0, count_rows(X), size):
        with renumbering(range(start, start + size)):
            chunk = copy_rows(take_rows(X, slice(start, start + size)))
            parts = estimator._summaries(transform_by(steps, chunk), fields, n_samples)
            for rows, summary in parts:
                yield slice(start + rows.start, start + rows.stop), summary


def row_scores(maps: np.ndarray) -> np.ndarray:
    """Return the mean of each row's scores, each weighted by itself.

    A sum grows with a text's length, and a plain mean is dominated by the background.
    This score does not change when a row is repeated, or gains pixels that score 0.
    """
    scores = maps.reshape(len(maps), -1).astype(np.float64).clip(0)
    return np.einsum("np,np->n", scores, scores) / np.maximum(scores.sum(1), 1e-300)


def dense_scores(
    model: Any, X: Any, score: str, n_samples: int | None = None
) -> np.ndarray:
    """Return the `row_scores` of the maps from this method of `DrawSummary`."""
    parts = summarize_draws(model, X, [score], n_samples)
    return np.hstack([row_scores(getattr(part, score)()) for _, part in parts])
