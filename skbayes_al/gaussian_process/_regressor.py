"""The scikit-learn regressor: arguments, targets and fitted state."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._base import (
    TOO_LARGE,
    BayesianEstimator,
    check_features,
    check_sample_weight,
    check_targets,
    restored_on_failure,
    without_blank_rows,
    without_coded_targets,
)
from .._containers import check_finite
from .._utils import RandomStateLike, as_seed, check_integer, check_share, child_seed
from ._blocks import Blocks
from ._fitting import fit_target
from ._kernel import check_sizes
from ._target import Target

_NARROW = 256  # sparse rows with no more columns are a table, and are made dense


class GPRegressor(RegressorMixin, BayesianEstimator):
    """A Gaussian process regressor that needs no tuning and learns from few labels.

    The kernel is the sum of a linear one, a curve for each column and a rational
    quadratic. Each column's weight, the noise, and a Box-Cox transform of the target
    are learnt from the data, so a skewed target gets skewed intervals. These are
    calibrated on held-out errors. Above 2,000 distinct rows, inducing points keep time
    and memory linear in the rows.

    Each of several targets gets a process of its own, and results gain a last axis.

    Parameters
    ----------
    n_samples : int, default=100
        The number of posterior draws that a prediction averages.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws. Global generators are never used.

    Attributes
    ----------
    n_samples_fit_ : int
        Rows given to `fit`.
    n_features_in_ : int
        Columns given to `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were strings.

    Notes
    -----
    A column's curve is the sum over m = 1 to 10 of ``cos(pi * m * rank) / m``, with
    Gaussian weights. The hyperparameters maximise the marginal likelihood times a
    prior, on at most 600 rows. Up to 256 columns get a weight of their own, and 48 a
    curve. Draws use random Fourier features and Matheron's rule. The fit itself is
    deterministic.

    - A label that lies over twice the others' range beyond them, and that no other row
      predicts, is down-weighted as an outlier. A true, isolated spike is understated.
    - The noise varies only with the prediction. If it varies with a column, intervals
      cover on average, and are too narrow where it is high.
    - Zero is the only bound that is detected, so an interval can pass 100%.
    - Near-duplicate rows, such as one patient's, leak their labels into the held-out
      errors. Intervals are then too narrow for a new patient.

    References
    ----------
    Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning".

    Wilson, Borovitskiy, Terenin, Mostowsky and Deisenroth (2020), "Efficiently sampling
    functions from Gaussian process posteriors".

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skbayes_al import GPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GPRegressor(random_state=0).fit(X[:100], y[:100])
    >>> low, high = model.predict_interval(X[100:]).T
    >>> bool(((low <= y[100:]) & (y[100:] <= high)).mean() > 0.9)
    True
    >>> model.predict_samples(X).shape
    (100, 442)
    """

    _posterior: list[Target]
    # Each training row's leave-one-out mean, deviation and 95% bounds.
    _loo: np.ndarray
    # Group codes. If set before a fit, it is calibrated for rows from new groups.
    _groups: np.ndarray | None = None
    # If set before a fit, these give each range of columns an initial weight.
    _blocks: Blocks = ()

    def __init__(
        self, *, n_samples: int = 100, random_state: RandomStateLike = None
    ) -> None:
        self.n_samples = n_samples
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the posterior. If this fails, the last fit stays in place.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers, in any units. Encode categories and impute NaN first.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Targets, in any units. An outlier of all nines is treated as a missing-value
            code: rare negative ones, such as -999, are left out, and others are
            refused.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts. Weights that sum to 1 are refused.

        Returns
        -------
        self
        """
        with restored_on_failure(self):
            self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_integer(self.n_samples, "n_samples")
        X = check_features(self, X, reset=True)
        check_finite(X)
        X = X.toarray() if sp.issparse(X) and X.shape[1] <= _NARROW else X
        X = (sp.csr_array(X) if sp.issparse(X) else np.asarray(X)).astype(np.float64)
        check_sizes(X)
        y = check_targets(y, X.shape[0], allow_several=True)
        for row in np.nonzero(abs(y) >= TOO_LARGE)[0]:
            raise ValueError(
                f"Row {row} of y (counting from 0) is too large to compute with: the "
                f"limit is {TOO_LARGE:.0e}. Rescale y."
            )
        weight = check_sample_weight(sample_weight, len(y))
        weight = without_blank_rows(X, without_coded_targets(y, weight))
        self._seed = as_seed(self.random_state)
        fits = [
            fit_target(X, column, weight, self._groups, self._blocks)
            for column in y.reshape(len(y), -1).T
        ]
        self._posterior = [target for target, _ in fits]
        self._loo = _by_target([held_out for _, held_out in fits])
        self.n_samples_fit_ = len(y)

    def predict_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return the values of functions drawn from the posterior, without the noise.

        A draw is the same for every row and call, and the first draws do not depend
        on ``n_samples``. Draws come in pairs, on opposite sides of the mean.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Features.
        n_samples : int, default=None
            Number of draws; by default the estimator's.
        random_state : int, RandomState or Generator, default=None
            Seeds new draws. By default, they are those that `fit` fixed.

        Returns
        -------
        ndarray of shape (n_samples, n_rows) or (n_samples, n_rows, n_outputs)
        """
        X = self._check_rows(X)
        seed, n_draws = self._draws(n_samples, random_state)
        samples = np.empty((len(self._posterior), n_draws, X.shape[0]))
        for i, target in enumerate(self._posterior):
            for draws, rows, values in target.draws(X, child_seed(seed, i), n_draws):
                samples[i, draws, rows] = values
        return _by_target(samples)

    def predict(
        self, X: Any, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the mean of `predict_samples`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Features.
        return_std : bool, default=False
            Whether to add the standard deviation of a new target: the root of the
            sum of `predict_variance`.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        X = self._check_rows(X)
        seed, n_draws = self._draws()
        targets = enumerate(self._posterior)
        mean = _by_target([t.mean(X, child_seed(seed, i), n_draws) for i, t in targets])
        if not return_std:
            return mean
        return mean, np.sqrt(self._each(X, Target.moments)[1:].sum(axis=0))

    def predict_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Split the variance of a new target by whether more labels would remove it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Features.

        Returns
        -------
        epistemic : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The posterior's variance, which that of many draws approaches.
        aleatoric : ndarray of the same shape
            The noise's variance.
        """
        _, epistemic, aleatoric = self._each(self._check_rows(X), Target.moments)
        return epistemic, aleatoric

    def predict_interval(self, X: Any, confidence_level: float = 0.95) -> np.ndarray:
        """Return bounds for a new observation of each row's target.

        They are calibrated on held-out errors, and need not be symmetric.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Features.
        confidence_level : float, default=0.95
            The share of new observations that should fall within their bounds.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, 2, n_outputs)
            The lower and the upper bound.
        """
        level = check_share(confidence_level, "confidence_level")
        return self._each(self._check_rows(X), Target.interval, level)

    def predict_log_density(self, X: Any, y: ArrayLike) -> np.ndarray:
        """Return the log density of each target under the predictive distribution.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Features.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Targets.

        Returns
        -------
        ndarray of shape (n_rows,)
            For several targets, their joint log density.
        """
        X = self._check_rows(X)
        y = check_targets(y, X.shape[0], allow_several=True)
        if len(columns := y.reshape(len(y), -1).T) != len(self._posterior):
            raise ValueError(
                f"y has shape {y.shape}, but the model was fitted on "
                f"{len(self._posterior)} target(s) a row."
            )
        pairs = zip(self._posterior, columns, strict=True)
        return np.sum([t.log_density(c, *t.latent(X)) for t, c in pairs], axis=0)

    def embed(self, X: Any) -> Any:
        """Return the rows with the kernel's weight on each column.

        Sparse rows stay sparse. Strategies measure distances between these.
        """
        X = self._check_rows(X)
        check_finite(X)
        metrics = [target.settings.metric for target in self._posterior]
        weights = np.linalg.norm([metric.weights for metric in metrics], axis=0)
        return replace(metrics[0], origin=None, weights=weights)(X)

    def _each(
        self, X: Any, method: Callable[..., np.ndarray], *more: Any
    ) -> np.ndarray:
        """Apply a method to each target's `Target.latent`."""
        return _by_target([method(t, *t.latent(X), *more) for t in self._posterior])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _by_target(results: Any) -> np.ndarray:
    return results[0] if len(results) == 1 else np.stack(results, axis=-1)
