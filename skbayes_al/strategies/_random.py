"""The baseline that every other strategy has to beat."""

from typing import Any

import numpy as np

from .._utils import RandomStateLike
from ._query import Query


def random_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
) -> np.ndarray:
    """Pick rows uniformly at random, without reading them.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        Gives only the seed and the number of labelled rows, so it may be unfitted.
    X_pool : array-like of shape (n_rows, ...)
        The rows to choose from.
    n_instances : int, default=1
        The number of rows to pick. A smaller pool is returned whole.
    exclude : array-like of int or bool, default=None
        Positions in ``X_pool`` not to pick, or a mask that is True at them.
    subsample : int, default=None
        Consider only this many rows, drawn afresh each round.
    n_samples : int, default=None
        Has no effect; it is here so that strategies can be swapped.
    random_state : int or numpy generator, default=None
        Seeds the picks. By default, the estimator's.
    progress : bool, default=False
        Has no effect, as there is nothing to wait for.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``.

    Examples
    --------
    >>> from skbayes_al import GPClassifier
    >>> random_sampling(GPClassifier(), [[0], [1], [2]], exclude=[0, 2])
    array([1])
    """
    query = Query(
        learner,
        X_pool,
        n_instances,
        exclude,
        subsample,
        n_samples,
        random_state,
        keep_sentinels=True,
    )
    picks = query.rng.choice(query.n_candidates, query.n_instances, replace=False)
    return query.positions(picks)
