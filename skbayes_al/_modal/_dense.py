"""modAL's uncertainty measures, for a model with a label for each pixel or token."""

import functools
from collections.abc import Callable
from typing import Any

from modAL import uncertainty

from .._draws import dense_scores, is_dense

_SCORES = {
    "classifier_uncertainty": "variation_ratios",
    "classifier_margin": "margin_uncertainty",
    "classifier_entropy": "predictive_entropy",
}


def dense_measures() -> dict[str, Callable[..., Any]]:
    """Return replacements that score a row of pixels or tokens as our strategies do."""
    return {
        name: _by_row(getattr(uncertainty, name), _SCORES[name]) for name in _SCORES
    }


def _by_row(measure: Callable[..., Any], score: str) -> Callable[..., Any]:
    if hasattr(measure, "__wrapped__"):
        return measure

    @functools.wraps(measure)
    def wrapper(classifier: Any, X: Any, **kwargs: Any) -> Any:
        if not is_dense(classifier):
            return measure(classifier, X, **kwargs)
        scores = dense_scores(classifier, X, score, **kwargs)
        return 1 - scores if score == "margin_uncertainty" else scores

    return wrapper
