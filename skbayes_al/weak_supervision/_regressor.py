"""The scikit-learn regressor that learns from numeric weak labels: its arguments."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import (
    TRAINING,
    BayesianEstimator,
    check_sample_weight,
    check_targets,
    restored_on_failure,
    without_coded_targets,
)
from .._utils import RandomStateLike, as_seed, check_integer, check_share, child_seed
from ..gaussian_process import Blocks
from ._columns import split_columns
from ._number_features import FeatureLearner
from ._number_sources import NumberRows, Sources
from ._number_stack import Stack, fit_stack


class WeakLabelRegressor(RegressorMixin, BayesianEstimator):
    """A regressor that starts from noisy numbers, and learns how far to trust them.

    With no true label it gives the sources' consensus, imputed from the features where
    they abstain. True labels teach it each source's offset, scale and curve, what the
    features add, and which rows have the largest errors. An outlying answer counts as
    missing.

    Parameters
    ----------
    estimator : regressor, default=None
        Learns from the features; by default `GPRegressor`. Copies of it are fitted to
        each source's answers, to the true labels, and to the sources' errors.
    weak_columns : list
        The keys or columns of ``X`` that hold the sources' numbers, on any scale, with
        NaN where a source abstains. The rest of ``X`` is the features.
    confidence_columns : list, default=None
        For each source, the column of its confidence on any scale, or None.
    n_samples : int, default=100
        Posterior draws that `predict_samples` gives.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws, and the choice of the pool's rows to learn from.

    Attributes
    ----------
    n_samples_fit_ : int
        Labelled rows given to `fit`.
    """

    _posterior: Stack
    # Each training row's leave-one-out mean, deviation and 95% bounds.
    _loo: np.ndarray
    # Group codes for X and then X_unlabeled. If set, a fit holds out whole groups.
    _groups: np.ndarray | None = None
    # If set before a fit, these replace the estimator's own.
    _blocks: Blocks = ()

    def __init__(
        self,
        estimator: Any = None,
        *,
        weak_columns: Any,
        confidence_columns: Any = None,
        n_samples: int = 100,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.weak_columns = weak_columns
        self.confidence_columns = confidence_columns
        self.n_samples = n_samples
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: Any = None,
    ) -> Self:
        """Fit the posterior. If this fails, the last fit stays in place.

        Parameters
        ----------
        X : dict of arrays, DataFrame or matrix
            The features and the sources' columns of the labelled rows, if any.
        y : array-like of shape (n_rows,)
            Their true labels.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts.
        X_unlabeled : like X, default=None
            The pool. The features learn from 1,000 of each source's answers.

        Returns
        -------
        self
        """
        with restored_on_failure(self):
            self._fit(X, y, sample_weight, X_unlabeled)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, X_unlabeled: Any) -> None:
        check_integer(self.n_samples, "n_samples")
        parts = [self._split(rows) for rows in (X, X_unlabeled) if rows is not None]
        y = check_targets(y, n_rows := len(parts[0]))
        weight = np.ones(0)
        if n_rows:
            weight = check_sample_weight(sample_weight, n_rows)
            weight = without_coded_targets(y, weight)
        groups, n_all = self._groups, sum(map(len, parts))
        if groups is not None and len(groups) != n_all:
            raise ValueError(f"Got {len(groups)} group codes for {n_all} rows.")
        self._seed = as_seed(self.random_state)
        blocks = self._blocks or getattr(self.estimator, "_blocks", ())
        learner = FeatureLearner(
            self.estimator, blocks, child_seed(self._seed, TRAINING)
        )
        sources = Sources.of(parts, groups, learner)
        if not n_rows and not sources.shares.any():
            raise ValueError(
                "There is nothing to learn from: X has no rows, and no source has an "
                "answer. Label some rows, or pass X_unlabeled with weak labels."
            )
        groups = None if groups is None else groups[:n_rows]
        self._posterior, self._loo = fit_stack(
            sources, parts[0], y, weight, groups, learner
        )
        self.n_samples_fit_ = n_rows

    def _split(self, X: Any) -> NumberRows:
        return NumberRows.of(
            *split_columns(X, self.weak_columns, self.confidence_columns)
        )

    def _check_rows(self, X: Any) -> NumberRows:
        check_is_fitted(self)
        return self._split(X)

    def predict(
        self, X: Any, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return each row's mean, and with ``return_std`` a new target's deviation."""
        rows = self._check_rows(X)
        if not return_std:
            return self._posterior.mean(rows)
        mean, deviation, *_ = self._posterior.summary(rows, 0.95).T
        return mean, deviation

    def predict_interval(self, X: Any, confidence_level: float = 0.95) -> np.ndarray:
        """Return bounds (n_rows, 2) for new targets, calibrated on held-out errors."""
        level = check_share(confidence_level, "confidence_level")
        rows = self._check_rows(X)
        return self._posterior.summary(rows, level)[:, 2:]

    def predict_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Split a new target's variance into what labels would remove, and the rest."""
        rows = self._check_rows(X)
        total = self._posterior.summary(rows, 0.95)[:, 1] ** 2
        epistemic = np.minimum(self._posterior.epistemic_variance(rows), total)
        return epistemic, total - epistemic

    def predict_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return the values (n_samples, n_rows) of functions drawn from the posterior.

        They lack the noise. A draw is the same for every row and call, unless
        ``random_state`` seeds others than those that `fit` fixed.
        """
        rows = self._check_rows(X)
        seed, n_draws = self._draws(n_samples, random_state)
        return self._posterior.draws(rows, n_draws, seed)

    def embed(self, X: Any) -> Any:
        """Return the features as the estimator embeds them, and then the answers.

        Sparse rows stay sparse. Strategies measure distances between these.
        """
        rows = self._check_rows(X)
        features, answers = self._posterior.embedding(rows)
        if features is None:
            return answers
        if sp.issparse(features):
            return sp.hstack([features, sp.csr_array(answers)], "csr")
        return np.c_[np.reshape(features, (len(rows), -1)), answers]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.dict = True
        return tags
