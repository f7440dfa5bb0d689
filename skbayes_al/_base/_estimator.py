"""The base class of the estimators that need no torch."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._utils import RandomStateLike, Versioned, as_seed, check_integer, child_seed
from ._features import check_features

TRAINING, _PREDICTION = range(2)  # keys for `child_seed`


class BayesianEstimator(Versioned, BaseEstimator):
    """An estimator whose ``_fit`` sets ``_seed`` and ``_posterior``."""

    n_samples: int
    _seed: int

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
