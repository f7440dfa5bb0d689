"""Scoring a query's candidates from a classifier's draws."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._draws import check_draws, reduce_draws
from .._models import check_method, predict_proba_samples, unwrap
from ._chunks import map_chunks
from ._query import Query


def score_candidates(
    query: Query,
    score: Callable[[np.ndarray], Any],
    *,
    needs_draws: bool,
    progress: bool,
) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield positions with the ``score`` of their draws, chunk by chunk.

    Unless ``needs_draws``, ``predict_proba`` serves as the single draw of a model
    that has no others.
    """
    _, estimator = unwrap(query.learner)
    needs_draws = needs_draws or query.n_samples is not None
    sampled = needs_draws or hasattr(estimator, "predict_proba_samples")
    check_method(estimator, "predict_proba_samples" if sampled else "predict_proba")

    def predict(rows: Any) -> np.ndarray:
        if sampled:
            return check_draws(
                predict_proba_samples(query.learner, rows, query.n_samples)
            )
        return check_draws([query.learner.predict_proba(rows)])

    n_draws = (query.n_samples or getattr(estimator, "n_samples", 0)) if sampled else 1
    classes = getattr(estimator, "classes_", None)
    outputs_per_row = None
    if isinstance(n_draws, int | np.integer) and classes is not None:
        outputs_per_row = int(n_draws) * len(classes)
    return map_chunks(query, predict, score, outputs_per_row, progress)


def draws_at(query: Query, positions: np.ndarray) -> np.ndarray:
    """Return the float64 (S, N, C) draws at distinct positions, in the order given."""
    order = np.argsort(positions)
    chunks = score_candidates(
        query.at(positions[order]), checked, needs_draws=True, progress=False
    )
    draws, start = np.empty(0), 0
    for _, chunk in chunks:
        if start == 0:
            draws = np.empty((len(chunk), len(positions), chunk.shape[2]))
        draws[:, order[start : start + chunk.shape[1]]] = chunk
        start += chunk.shape[1]
    return draws


def checked(draws: np.ndarray) -> np.ndarray:
    """Return the draws, if they are probabilities."""
    reduce_draws(draws, lambda _, mean: mean[:, 0])
    return draws


def warn_of_equal_draws(stacklevel: int = 3) -> None:
    """Say that a score which measures disagreement found none."""
    warnings.warn(
        "The model's draws are equal on every row, as far as this score can "
        "tell, so the picks are random. Use several draws from a posterior with "
        "some spread (n_samples above 1, a dropout rate above 0, not 'map'), or "
        "for a classifier use entropy_sampling.",
        stacklevel=stacklevel,
    )
