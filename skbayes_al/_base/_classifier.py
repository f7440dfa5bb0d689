"""The prediction methods of the classifiers that need no torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._draws import CachesDraws
from .._utils import RandomStateLike
from ._estimator import BayesianEstimator
from ._targets import likeliest

TINY = np.finfo(float).tiny
#: Some draws and some rows, with their probabilities (S, N, K).
Block = tuple[slice, slice, np.ndarray]


class Functions(CachesDraws, ABC):
    """A fitted distribution over functions from rows to K probabilities."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of probabilities a row, K."""

    @abstractmethod
    def at_mean(self, X: Any) -> np.ndarray:
        """Return the probabilities (N, K) under the mean function."""

    @abstractmethod
    def _blocks(self, X: Any, seed: int, n_draws: int) -> Iterator[Block]: ...

    def sample(self, X: Any, seed: int, n_draws: int) -> np.ndarray:
        """Return the probabilities (S, N, K) under each draw."""
        samples = np.empty((n_draws, X.shape[0], self.width))
        for draws, rows, block in self._blocks(X, seed, n_draws):
            samples[draws, rows] = block
        return samples

    def average(self, X: Any, seed: int, n_draws: int) -> np.ndarray:
        """Return the mean of `sample` without holding all of it."""
        total = np.zeros((X.shape[0], self.width))
        for _, rows, block in self._blocks(X, seed, n_draws):
            total[rows] += block.sum(axis=0)
        total /= n_draws
        return total


def by_class(proba: np.ndarray) -> np.ndarray:
    """Expand a binary classifier's one column of probabilities to two."""
    return proba if proba.shape[-1] > 1 else np.concatenate([1 - proba, proba], -1)


class BayesianClassifier(ClassifierMixin, BayesianEstimator):
    """A classifier whose ``_fit`` sets ``classes_``, ``_seed`` and ``_posterior``."""

    classes_: np.ndarray
    multilabel_ = False
    _posterior: Functions

    def predict_proba_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return probabilities under functions drawn from the posterior.

        A draw is the same for every row and call, and the first draws do not depend
        on ``n_samples``. Draws come in pairs mirrored about the posterior mean.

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
        ndarray of shape (n_samples, n_rows, n_classes)
            For tags, the last axis has each tag's own probability.
        """
        X = self._check_rows(X)
        draws = self._draws(n_samples, random_state)
        return by_class(self._posterior.sample(X, *draws))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of `predict_proba_samples`, of shape (n_rows, n_classes)."""
        X = self._check_rows(X)
        return by_class(self._posterior.average(X, *self._draws()))

    def predict_proba_point(self, X: Any) -> np.ndarray:
        """Return probabilities (n_rows, n_classes) under the posterior mean alone."""
        X = self._check_rows(X)
        return by_class(self._posterior.at_mean(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, kept finite."""
        return np.log(np.maximum(self.predict_proba(X), TINY))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `predict_log_proba`, or the log odds for two classes and for tags."""
        logs = self.predict_log_proba(X)
        if self.multilabel_:
            return logs - np.log(np.maximum(-np.expm1(logs), TINY))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable label, or for tags a 0/1 matrix."""
        return likeliest(self.predict_proba(X), self.classes_, self.multilabel_)
