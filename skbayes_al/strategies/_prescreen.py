"""Ranking the whole pool roughly, and spending all draws only on its best rows.

The ranking leaves out a net's costly dropout where it can. Otherwise it takes a few
draws, by successive halving (after Karnin, Koren and Somekh 2013).
"""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._draws import unwrap
from .._utils import check_flag
from ._query import Query
from ._scoring import select_best

#: Yields the positions and scores of a query's candidates, under its ``n_samples``.
Scorer = Callable[[Query], Iterable[tuple[np.ndarray, np.ndarray]]]

# Chosen on the thesis's three nets.
_FIRST_DRAWS = 8
_MIN_PICKS = 10  # fewer picks keep as many rows as these would
_MAX_COST = 0.75  # as a share of the exact query's draws
_SHORTLIST = 6  # rows for each pick, at least
_MAX_LATE = 0.1  # the share of the picks that may come from a shortlist's worse half


def best_rows(
    query: Query, scored: Scorer, prescreen: bool, count_draws: Callable[[], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the query's best positions and their scores, which use all draws.

    ``count_draws`` is asked only if neither the query nor the model has a number.
    """
    if check_flag(prescreen, "prescreen"):
        estimator = unwrap(query.learner)[1]
        posterior: Any = getattr(estimator, "posterior_", None)
        # On a GPU, scoring all the rough draws takes longer than halving does.
        rough = getattr(posterior, "_rough_sites", None) and estimator.device_ == "cpu"
        if rough and (found := _shortlisted(query, scored, posterior._roughly)):
            return found
        n_draws = query.n_samples or _own_draws(estimator)
        if not isinstance(n_draws, int | np.integer):
            n_draws = count_draws()
        # An ensemble runs each member once, however many draws repeat it.
        n_draws = min(n_draws, getattr(posterior, "n_functions", None) or n_draws)
        for few, n_kept in _rounds(query.n_candidates, query.n_instances, int(n_draws)):
            kept, _ = select_best(scored(query.with_n_samples(few)), n_kept, query.rng)
            query = query.at(np.sort(kept))
    return select_best(scored(query), query.n_instances, query.rng)


def _shortlisted(
    query: Query, scored: Scorer, roughly: Callable[[], AbstractContextManager]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Pick among the best rows under rough draws, or None if they rank poorly."""
    n_picks = max(query.n_instances, _MIN_PICKS)
    n_rows = query.n_candidates
    size = max(_SHORTLIST * n_picks, math.ceil(_share(n_rows, n_picks) ** 2 * n_rows))
    if size > n_rows / 4:  # halving would cost no more
        return None
    with roughly():
        ranked, _ = select_best(scored(query), size, query.rng)
    best, scores = select_best(scored(query.at(np.sort(ranked))), n_picks, query.rng)
    # If many picks lie far down the list, more are likely to lie beyond its end.
    if np.isin(best, ranked[size // 2 :]).mean() > _MAX_LATE:
        return None
    return best[: query.n_instances], scores[: query.n_instances]


def _share(n_rows: int, n_picks: int) -> float:
    """Return the share to keep in each of three rounds."""
    return (max(n_picks, _MIN_PICKS) / n_rows) ** (1 / 3)


def _own_draws(estimator: Any) -> Any:
    methods = ("predict_proba_samples", "predict_samples")
    draws = any(hasattr(estimator, method) for method in methods)
    return getattr(estimator, "n_samples", None) if draws else None


def _rounds(n_rows: int, n_picks: int, n_draws: int) -> list[tuple[int, int]]:
    """List the draws of each rough round, and the rows that it keeps.

    The draws rise geometrically to all, as the rows fall geometrically to the picks.
    """
    share = _share(n_rows, n_picks)
    middle = round(math.sqrt(_FIRST_DRAWS * n_draws))
    if _FIRST_DRAWS + share * middle + share**2 * n_draws > _MAX_COST * n_draws:
        return []
    return [
        (_FIRST_DRAWS, math.ceil(share * n_rows)),
        (middle, math.ceil(share**2 * n_rows)),
    ]
