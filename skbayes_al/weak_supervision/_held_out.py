"""Fitting any classifier, with a cross-validated prediction for each row.

Shapes throughout: N rows, M sources, S draws, and Q questions with C answers each. One
class a row is one question; each tag is a question whose answers are no and yes.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._base import find_recurring
from .._containers import count_rows, renumbering, take_rows
from .._draws import class_or_tag_proba
from .._modal import routed
from ..gaussian_process import GPClassifier

_FOLDS = 5
_MAX_COPIES = 100_000


@dataclass(frozen=True)
class Fitted:
    """A classifier of the numbers of classes, or of tags. None predicts uniformly."""

    estimator: Any
    shape: tuple[int, int]  # Q and C

    def __call__(self, X: Any) -> np.ndarray:
        """Return probabilities (N, Q, C)."""
        if (estimator := self.estimator) is None:
            return np.full((count_rows(X), *self.shape), 1 / self.shape[1])
        if self.shape[0] > 1:
            return _by_question(class_or_tag_proba(estimator, X), self.shape)
        proba = np.zeros((count_rows(X), self.shape[1]))
        proba[:, np.asarray(estimator.classes_, dtype=int)] = estimator.predict_proba(X)
        return proba[:, None]


def _by_question(proba: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.stack([1 - proba, proba], axis=2) if shape[0] > 1 else proba[:, None]


def fit_held_out(
    template: Any,
    X: Any,
    codes: np.ndarray,
    weight: np.ndarray,
    n_answers: int,
    groups: np.ndarray,
    by_groups: bool,
) -> tuple[Fitted, np.ndarray]:
    """Fit a copy to the answers (N, Q), and predict each row without its ``groups``."""
    shape = codes.shape[1], n_answers
    y = codes if shape[0] > 1 else codes[:, 0]
    if len(np.unique(y, axis=0)) < 2:  # a classifier needs two classes
        return Fitted(None, shape), np.full((len(y), *shape), 1 / n_answers)
    if isinstance(template, GPClassifier):  # it leaves rows out in closed form
        model = clone(template)
        model.classes = None if shape[0] > 1 else np.arange(n_answers)
        model._blocks, model._groups = template._blocks, groups if by_groups else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(X, y, weight)
        return Fitted(model, shape), _by_question(model._loo_proba, shape)

    # Whole weights become copies, which any estimator takes.
    rows, recurs = np.arange(len(y)), find_recurring(np.bincount(groups, weight))[0]
    if is_whole := not (weight % 1).any() and weight.sum() <= len(y) + _MAX_COPIES:
        rows = np.repeat(rows, weight.astype(int))

    def fit(some: np.ndarray) -> Fitted:
        if len(np.unique(y[some], axis=0)) < 2:
            return Fitted(None, shape)
        model = clone(template)
        options = {} if is_whole else routed(model, {"sample_weight": weight[some]})
        with renumbering(some):
            model.fit(take_rows(X, some), y[some], **options)
        return Fitted(model, shape)

    # A frequent row will recur in new data, so its copies go to all the folds.
    is_apart = recurs[groups[rows]] & (not by_groups)
    units = np.where(is_apart, len(y) + np.arange(len(rows)), groups[rows])
    units = np.unique(units, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS
    held_out = np.empty((len(y), *shape))
    for fold in np.unique(folds):
        part, out = fit(rows[folds != fold]), np.unique(rows[folds == fold])
        with renumbering(out):
            held_out[out] = part(take_rows(X, out))
    return fit(rows), held_out


def fit_first_steps(estimator: Any, X: Any) -> tuple[list[Any], Any, Any]:
    """Fit a Pipeline's first steps that need no labels, once for all the fits.

    Return those, the rest of the estimator, and the rows as that takes them.
    """
    fitted: list[Any] = []
    while isinstance(estimator, Pipeline):
        (_, step), *rest = estimator.steps
        if rest and step not in (None, "passthrough"):
            try:
                X = (copy := clone(step)).fit_transform(X)
            except (TypeError, ValueError, AttributeError):
                break  # it needs labels, or else the real fit raises the error again
            fitted.append(copy)
        estimator = estimator[1:] if rest else step
    return fitted, estimator, X
