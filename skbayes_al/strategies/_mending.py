"""Picks among rows that have weak labels, where each check also mends a label."""

import numpy as np

from .._draws import unwrap
from ..uncertainty import reduce_draws
from ._coverage import cover_rows
from ._query import Query
from ._scoring import perturbed, score_candidates

# Chosen on the tuning sets that benchmarks/weak_labels.py names.
_SHORTLIST, _PER_PICK, _POWER = 100, 5, 8.0
# Without some easier rows, the model takes the errors of the hardest for the rule.
_EASIER = 0.15
# Both matter less as the classes gain checks, and half as much at this many.
_CHECKS_A_CLASS = 20
_LEAST_DOUBT = 1e-12


def mend_labels(query: Query, X_labeled: object, progress: bool) -> np.ndarray:
    """Cover the rows that are likeliest to be wrong, and add a few of the others."""
    chunks = score_candidates(query, _doubt, needs_draws=False, progress=progress)
    positions, doubt = map(np.concatenate, zip(*chunks, strict=True))
    n_picks, rng = query.n_instances, query.rng
    n_checked, n_classes = unwrap(query.learner)[1]._loo_proba.shape
    breadth = 1 / (1 + n_checked / (_CHECKS_A_CLASS * n_classes))
    size = n_picks + int(breadth * max(_SHORTLIST, _PER_PICK * n_picks))
    listed = np.argsort(-perturbed(doubt, _POWER / breadth, rng))[:size]
    picks = cover_rows(query, positions[listed], doubt[listed], X_labeled)
    picks = picks[: n_picks - int(_EASIER * breadth * n_picks + rng.random())]
    others = positions[np.argsort(-perturbed(doubt, 1, rng))[: 2 * n_picks]]
    return np.r_[picks, others[~np.isin(others, picks)]][:n_picks]


def _doubt(draws: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return the chance that each row's likeliest label, or set of tags, is wrong."""

    def wrong(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        right = np.maximum(mean, 1 - mean).prod(1) if multilabel else mean.max(1)
        return np.maximum(1 - right, _LEAST_DOUBT)

    return reduce_draws(draws, wrong, multilabel)
