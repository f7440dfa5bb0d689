"""Thompson sampling, for finding the row with the best target."""

from typing import Any

import numpy as np

from .._utils import RandomStateLike
from ._query import Query
from ._search import search


def thompson_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    maximize: bool = True,
    X_labeled: Any = None,
) -> np.ndarray:
    """Pick each row with the posterior probability that its target is the best.

    Each pick is the best row left under another function drawn from the posterior [1]_.
    The functions are drawn afresh in each round, and a batch that is larger than their
    number goes through them again. Near copies of a pick are skipped, as in
    `ucb_sampling`.

    Parameters
    ----------
    learner : ActiveLearner, BayesianOptimizer or estimator
        A regressor of one target that `skbayes_al.predict_samples` takes. Until it is
        fitted, this is `coverage_sampling`.
    X_pool, n_instances, exclude, subsample, n_samples, progress
        As in `bald_sampling`.
    random_state : int or numpy generator, default=None
        Seeds the draws, the subsample and the tie-breaks. By default, the estimator's.
    maximize, X_labeled
        As in `ucb_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.

    See Also
    --------
    ucb_sampling : Sets the amount of exploration by ``beta``.

    References
    ----------
    .. [1] Hernandez-Lobato, Requeima, Pyzer-Knapp and Aspuru-Guzik (2017), "Parallel
       and distributed Thompson sampling for large-scale accelerated exploration of
       chemical space".

    Examples
    --------
    >>> from sklearn.linear_model import BayesianRidge
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.8, 2.2, 2.9])
    >>> thompson_sampling(model, [[1.5], [20], [5]], 2, random_state=0)
    array([1, 2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    return search(
        query, _Thompson(query), maximize, X_labeled, progress, fresh_draws=True
    )


class _Thompson:
    """Scores the rows by another draw for each pick."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._order: np.ndarray | None = None

    def scores(self, draws: np.ndarray) -> np.ndarray:
        if self._order is None:  # shuffled, as a model may ignore the seed
            order = self._query.rng.permutation(len(draws))
            self._order = order[: self._query.n_instances]
        return draws[self._order]

    def add(self, draws: np.ndarray) -> None:
        pass
