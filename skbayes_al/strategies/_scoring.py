"""Scoring a query's candidates from a classifier's draws."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._draws import check_draws
from .._models import check_method, predict_proba_samples, unwrap
from ._chunks import map_chunks
from ._query import Query


def score_candidates(
    query: Query,
    score: Callable[[np.ndarray], np.ndarray],
    *,
    needs_draws: bool,
    progress: bool,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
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
