"""What the classifiers that need no torch share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._utils import RandomStateLike, as_seed, check_integer, child_seed, stamp, unstamp
from ._features import check_features
from ._targets import likeliest

TINY = np.finfo(float).tiny
TRAINING, _PREDICTION = range(2)  # the uses of a seed


class BayesianClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose ``_fit`` sets ``classes_``, ``_seed`` and ``_posterior``."""

    classes_: np.ndarray
    multilabel_ = False
    n_samples: int
    _seed: int

    def _fit_whole(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        """Fit a copy and take its state, so that a failure changes nothing."""
        scratch = object.__new__(type(self))
        scratch.__dict__.update(self.__dict__)
        scratch._fit(X, y, sample_weight)
        self.__dict__ = scratch.__dict__
        return self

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

    def _check_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return check_features(self, X, reset=False)

    def _draws(
        self, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> tuple[int, int]:
        """Return the seed and the number of the draws asked for."""
        seed = self._seed if random_state is None else as_seed(random_state)
        n_samples = self.n_samples if n_samples is None else n_samples
        return child_seed(seed, _PREDICTION), check_integer(n_samples, "n_samples")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_posterior")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return stamp(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unstamp(self, state))
