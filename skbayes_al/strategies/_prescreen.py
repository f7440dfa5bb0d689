"""Successive halving over draws (after Karnin, Koren and Somekh 2013).

A few draws rank the whole pool roughly, and more are spent only on its best rows.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._draws import unwrap
from .._utils import check_flag
from ._query import Query
from ._scoring import select_best

#: Yields the positions and scores of a query's candidates, under its ``n_samples``.
Scorer = Callable[[Query], Iterable[tuple[np.ndarray, np.ndarray]]]

# Chosen on the thesis's three nets: with 6 draws the best rows begin to be lost.
_FIRST_DRAWS = 8
_MIN_PICKS = 10  # fewer picks keep as many rows as these would
_MAX_COST = 0.75  # as a share of the exact query's draws


def best_rows(
    query: Query, scored: Scorer, prescreen: bool, count_draws: Callable[[], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the query's best positions and their scores, which use all draws.

    ``count_draws`` is asked only if neither the query nor the model has a number.
    """
    if check_flag(prescreen, "prescreen"):
        estimator = unwrap(query.learner)[1]
        n_draws = query.n_samples or _own_draws(estimator)
        if not isinstance(n_draws, int | np.integer):
            n_draws = count_draws()
        # An ensemble runs each member once, however many draws repeat it.
        posterior = getattr(estimator, "posterior_", None)
        n_draws = min(n_draws, getattr(posterior, "n_functions", None) or n_draws)
        for few, n_kept in _rounds(query.n_candidates, query.n_instances, int(n_draws)):
            kept, _ = select_best(scored(query.drawing(few)), n_kept, query.rng)
            query = query.at(np.sort(kept))
    return select_best(scored(query), query.n_instances, query.rng)


def _own_draws(estimator: Any) -> Any:
    methods = ("predict_proba_samples", "predict_samples")
    draws = any(hasattr(estimator, method) for method in methods)
    return getattr(estimator, "n_samples", None) if draws else None


def _rounds(n_rows: int, n_picks: int, n_draws: int) -> list[tuple[int, int]]:
    """List the draws of each rough round, and the rows that it keeps.

    The draws rise geometrically to all, as the rows fall geometrically to the picks.
    """
    share = (max(n_picks, _MIN_PICKS) / n_rows) ** (1 / 3)
    middle = round(math.sqrt(_FIRST_DRAWS * n_draws))
    if _FIRST_DRAWS + share * middle + share**2 * n_draws > _MAX_COST * n_draws:
        return []
    return [
        (_FIRST_DRAWS, math.ceil(share * n_rows)),
        (middle, math.ceil(share**2 * n_rows)),
    ]
