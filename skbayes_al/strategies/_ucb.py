"""The upper confidence bound, for finding the row with the best target."""

from typing import Any

import numpy as np

from .._utils import RandomStateLike, check_number
from ._query import Query
from ._search import mean_and_deviations, search

# A pick's label is taken to be this noisy, as a multiple of the variance left at it.
# Chosen on the tuning runs of benchmarks/regression/best_row.py.
_NOISE = 1.0


def ucb_sampling(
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
    beta: float = 1.0,
) -> np.ndarray:
    """Pick the rows with the highest upper confidence bound on the target.

    Use it when the aim is the best row, and not an accurate model. A row's score is the
    mean of its draws plus ``beta`` standard deviations [1]_. Within a batch, each pick
    z narrows the draws' covariance K, as its label will [2]_::

        K(a, b) -= K(a, z) * K(z, b) / (2 * K(z, z))

    Near copies of a pick are skipped while other rows are left. Those are rows whose
    draws differ from the pick's by at most a tenth of its standard deviation, in root
    mean square. If all draws are equal, this warns and picks greedily.

    Parameters
    ----------
    learner : ActiveLearner, BayesianOptimizer or estimator
        A regressor of one target that `skbayes_al.predict_samples` takes. Until it is
        fitted, this is `coverage_sampling`.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    maximize : bool, default=True
        Look for the highest target. If False, for the lowest.
    X_labeled : array-like, default=None
        The labelled rows, and any whose labels are pending. Near copies of those that
        the ``ActiveLearner`` has not been taught are skipped too.
    beta : float, default=1.0
        The bound's width in standard deviations, as in modAL's ``max_UCB``. More
        explores more, and 0 picks greedily by the prediction.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.

    See Also
    --------
    thompson_sampling : Explores at random, with no width to set.

    References
    ----------
    .. [1] Srinivas, Krause, Kakade and Seeger (2010), "Gaussian process optimization in
       the bandit setting: no regret and experimental design".
    .. [2] Desautels, Krause and Burdick (2014), "Parallelizing exploration-exploitation
       tradeoffs in Gaussian process bandit optimization".

    Examples
    --------
    >>> from sklearn.linear_model import BayesianRidge
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.8, 2.2, 2.9])
    >>> ucb_sampling(model, [[1.5], [20], [5]], 2)
    array([1, 2])
    >>> ucb_sampling(model, [[1.5], [20], [5]], maximize=False)
    array([0])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    rule = _UpperBound(check_number(beta, "beta", allow_zero=True))
    return search(query, rule, maximize, X_labeled, progress)


class _UpperBound:
    """The bound, with the draws' covariance conditioned on the picks so far."""

    def __init__(self, beta: float) -> None:
        self._beta = beta
        self._shrink: np.ndarray | None = None  # (S, S), from deviations to what's left

    def scores(self, draws: np.ndarray) -> np.ndarray:
        mean, left = mean_and_deviations(draws)
        if self._shrink is not None:
            left = self._shrink @ left
        # Rounded, so that the seed breaks ties between copies, and not round-off.
        fraction, exponent = np.frexp(np.linalg.norm(left, axis=0))
        return (mean + self._beta * np.ldexp(fraction.round(9), exponent))[None]

    def add(self, draws: np.ndarray) -> None:
        shrink = np.eye(len(draws)) if self._shrink is None else self._shrink
        left = shrink @ mean_and_deviations(draws[:, None])[1][:, 0]
        if variance := left @ left:
            # A square root of the Kalman update, which needs no label.
            gain = (1 - np.sqrt(_NOISE / (1 + _NOISE))) / variance
            self._shrink = shrink - gain * np.outer(left, left @ shrink)
