"""PowerBALD: stochastic batch acquisition."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._utils import RandomStateLike, check_number
from ..uncertainty import bald
from ._query import Query
from ._scoring import perturbed, score_candidates, select_best, warn_of_equal_draws


def power_bald_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    beta: float = 1.0,
) -> np.ndarray:
    """Pick rows at random, in proportion to a power of their BALD score.

    This is PowerBALD, or stochastic batch acquisition (Kirsch et al. 2023). It gives a
    more varied batch than `bald_sampling`, at the same cost.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba_samples``, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    beta : float, default=1.0
        The power, above 0. Large values approach `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.

    References
    ----------
    Kirsch et al. (2023), "Stochastic batch acquisition: a simple baseline for deep
    active learning".

    Examples
    --------
    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1]
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> power_bald_sampling(model, [[3, 0], [0, 0], [0, 5]], beta=50)
    array([2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    beta = check_number(beta, "beta")
    chunks = score_candidates(
        query, bald, needs_draws=True, progress=progress, dense="bald"
    )
    return power_picks(query, chunks, beta)


def power_picks(
    query: Query, chunks: Iterable[tuple[np.ndarray, np.ndarray]], beta: float
) -> np.ndarray:
    """Sample the query's rows from chunks of positions and their BALD scores."""
    noise, ties = query.rng.spawn(2)
    keys = (
        (rows, perturbed(scores, beta, noise.gumbel(size=len(rows))))
        for rows, scores in chunks
    )
    positions, best = select_best(keys, query.n_instances, ties)
    if best[0] == -np.inf:
        warn_of_equal_draws(stacklevel=4)
    return positions
