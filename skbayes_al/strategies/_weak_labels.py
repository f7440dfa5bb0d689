"""Picks for a `WeakLabelClassifier`: the rows that are likeliest to be mislabelled."""

import numpy as np

from .._draws import unwrap
from ..uncertainty import reduce_draws
from ._coverage import cover_rows
from ._query import Query
from ._scoring import MIN_UNCERTAINTY, perturbed, score_candidates

# Chosen on the tuning sets that benchmarks/weak_labels/classification.py names.
_SHORTLIST, _PER_PICK, _POWER = 100, 5, 8.0
# The share of easier rows. Without them, the model overestimates the sources' errors.
_EASIER = 0.15
# The shortlist and that share shrink as the labels grow, to half at this many.
_LABELS_PER_CLASS = 20


def pick_likely_errors(query: Query, X_labeled: object, progress: bool) -> np.ndarray:
    """Cover the rows that are likeliest to be wrong, and add a few of the others."""
    chunks = score_candidates(
        query, _error_probability, needs_draws=False, progress=progress
    )
    positions, p_wrong = map(np.concatenate, zip(*chunks, strict=True))
    n_picks, rng = query.n_instances, query.rng
    n_labeled, n_classes = unwrap(query.learner)[1]._loo_proba.shape
    breadth = 1 / (1 + n_labeled / (_LABELS_PER_CLASS * n_classes))
    size = n_picks + int(breadth * max(_SHORTLIST, _PER_PICK * n_picks))

    def sample(power: float, n_rows: int) -> np.ndarray:
        keys = perturbed(p_wrong, power, rng.gumbel(size=len(p_wrong)))
        return np.argsort(-keys)[:n_rows]

    listed = sample(_POWER / breadth, size)
    picks = cover_rows(query, positions[listed], p_wrong[listed], X_labeled)
    picks = picks[: n_picks - int(_EASIER * breadth * n_picks + rng.random())]
    others = positions[sample(1, 2 * n_picks)]
    return np.r_[picks, others[~np.isin(others, picks)]][:n_picks]


def _error_probability(draws: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return the chance that each row's likeliest label, or set of tags, is wrong."""

    def wrong(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        right = np.maximum(mean, 1 - mean).prod(1) if multilabel else mean.max(1)
        return np.maximum(1 - right, MIN_UNCERTAINTY)

    return reduce_draws(draws, wrong, multilabel)
