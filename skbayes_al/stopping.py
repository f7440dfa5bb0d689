"""Knowing when to stop labelling, without test labels."""

import math
from typing import Any

import numpy as np
from modAL.models.base import BaseCommittee
from sklearn.base import is_regressor

from ._models import check_method, unwrap
from ._pickling import stamp, unstamp
from ._rows import copy_rows, count_rows, take_rows
from ._validation import RowError, check_integer, check_number, from_tensor

__all__ = ["SettledPredictions"]

_THRESHOLD = 0.97
_PATIENCE = 2
_MAX_ROWS = 5000
# A few labels change little however poor the model is, so checks are spaced by
# labels and not by rounds.
_MIN_GROWTH = 0.2
_MIN_NEW_LABELS = 10


class SettledPredictions:
    """Say when more labels have stopped changing a classifier's predictions.

    Each check compares the predictions on fixed, unlabelled rows with those at the
    check before, by Cohen's kappa (Bloodgood and Vijay-Shanker 2009). A check is made
    once the labels have grown by a fifth, and by at least 10, so small batches do not
    bring the stop forward. Settled predictions need not be right ones.

    Parameters
    ----------
    X : array-like of shape (n_rows, ...)
        Rows like those to be predicted, such as the pool. A copy of at most 5,000
        is kept, chosen at random but the same each time.
    threshold : float, default=0.97
        The agreement at which a check passes, above 0 and at most 1.
    patience : int, default=2
        The number of checks in a row that must pass.

    Attributes
    ----------
    history : list of (int, float)
        The number of labels and the agreement at each check. The agreement is 0 if
        either model predicted a single class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.utils import shuffle
    >>> X, y = shuffle(*load_iris(return_X_y=True), random_state=0)
    >>> rule = SettledPredictions(X)
    >>> for n in range(10, 150, 5):
    ...     if rule.update(GaussianNB().fit(X[:n], y[:n]), n_labels=n):
    ...         break
    >>> n < 100
    True
    """

    def __init__(
        self, X: Any, *, threshold: float = _THRESHOLD, patience: int = _PATIENCE
    ) -> None:
        self.threshold = check_number(threshold, "threshold")
        if self.threshold > 1:
            raise ValueError(f"threshold must be at most 1; got {threshold!r}.")
        self.patience = check_integer(patience, "patience")
        self.history: list[tuple[int, float]] = []
        n_rows = count_rows(X)
        if n_rows < 2:
            raise ValueError(
                f"X needs at least 2 rows, and hundreds are better; got {n_rows}."
            )
        rng = np.random.default_rng(0)
        self._rows = np.sort(rng.choice(n_rows, min(n_rows, _MAX_ROWS), replace=False))
        self._X = take_rows(X, self._rows)
        self._last: tuple[int, np.ndarray] | None = None

    def update(self, model: Any, *, n_labels: int | None = None) -> bool:
        """Look at the newly fitted model, and tell whether to stop.

        Parameters
        ----------
        model : ActiveLearner or estimator
            A fitted classifier, however it is wrapped.
        n_labels : int, default=None
            The number of rows that it has learnt from. A learner and this package's
            estimators know theirs. If it falls, the history starts afresh.

        Returns
        -------
        bool
            Whether the last ``patience`` checks passed. Between checks the answer
            stays as it was.
        """
        _check_classifier(model)
        if n_labels is None:
            n_labels = self._count_labels(model)
        n_labels = check_integer(n_labels, "n_labels")
        if self._last is None or n_labels < self._last[0]:
            self._last, self.history = (n_labels, self._predict(model)), []
        elif n_labels >= _next_check(self._last[0]):
            predictions = self._predict(model)
            self.history.append((n_labels, _agreement(self._last[1], predictions)))
            self._last = n_labels, predictions
        passed = [kappa >= self.threshold for _, kappa in self.history]
        return sum(passed[-self.patience :]) == self.patience

    def _count_labels(self, model: Any) -> int:
        if isinstance(model, BaseCommittee):
            return max(map(self._count_labels, model))
        if getattr(model, "y_training", None) is not None:
            return count_rows(model.y_training, "y")
        estimator = unwrap(model)[1]
        if hasattr(estimator, "n_samples_fit_"):
            return int(estimator.n_samples_fit_)
        self._predict(model)  # an unfitted model says so itself
        raise ValueError(
            f"{type(estimator).__name__} does not record how many rows it was fitted "
            "on. Pass n_labels, or the ActiveLearner that holds the model."
        )

    def _predict(self, model: Any) -> np.ndarray:
        try:
            # A step such as StandardScaler(copy=False) would write to the rows.
            predictions = np.array(from_tensor(model.predict(copy_rows(self._X))))
        except RowError as error:
            error.renumber(self._rows)
            raise
        if predictions.shape not in (self._rows.shape, (len(self._rows), 1)):
            raise ValueError(
                f"The model must predict one label a row; for {len(self._rows)} rows "
                f"it gave shape {predictions.shape}."
            )
        return predictions.ravel()

    def __getstate__(self) -> dict[str, Any]:
        return stamp(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(unstamp(state))


def _check_classifier(model: Any) -> None:
    estimator = unwrap(model)[1]
    check_method(estimator, "predict")
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise TypeError(
            "SettledPredictions compares predicted classes, and "
            f"{type(estimator).__name__} is a regressor."
        )


def _next_check(n_labels: int) -> int:
    """Return the fewest labels at which a comparison with ``n_labels`` is telling."""
    return n_labels + max(_MIN_NEW_LABELS, math.ceil(_MIN_GROWTH * n_labels))


def _agreement(before: np.ndarray, after: np.ndarray) -> float:
    """Return Cohen's kappa of two label arrays, or 0 if either has a single class."""
    classes, codes = np.unique(np.concatenate([before, after]), return_inverse=True)
    old, new = codes.reshape(2, -1)
    if np.ptp(old) == 0 or np.ptp(new) == 0:
        return 0.0
    counts = [np.bincount(side, minlength=len(classes)) for side in (old, new)]
    by_chance = counts[0] @ counts[1] / len(old) ** 2
    return float(1 - np.mean(old != new) / (1 - by_chance))
