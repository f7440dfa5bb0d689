"""Fitting any classifier so that each row also gets a prediction made without it.

Shapes throughout: N rows, M sources, S draws, and Q questions with C answers each. One
class a row is one question; each tag is a question whose answers are no and yes.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._containers import count_rows, take_rows
from .._draws import class_or_tag_proba, nested_estimators
from .._modal import routed
from ..gaussian_process import GPClassifier

_FOLDS = 5


@dataclass(frozen=True)
class Fitted:
    """A classifier of the numbers of classes, or of tags. None predicts all alike."""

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
    kin: np.ndarray,
    by_groups: bool,
) -> tuple[Fitted, np.ndarray]:
    """Fit a copy to the answers (N, Q), and predict each row without its ``kin``."""
    shape = codes.shape[1], n_answers
    y = codes if shape[0] > 1 else codes[:, 0]
    if not len(y):
        return Fitted(None, shape), np.empty((0, *shape))
    if isinstance(template, GPClassifier):  # it leaves rows out in closed form
        model = clone(template)
        model.classes = None if shape[0] > 1 else np.arange(n_answers)
        model._blocks, model._groups = template._blocks, kin if by_groups else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(X, y, weight)
        return Fitted(model, shape), _by_question(model._loo_proba, shape)

    def fit(rows: np.ndarray) -> Fitted:
        if len(np.unique(y[rows], axis=0)) < 2:
            return Fitted(None, shape)
        model = clone(template)
        options = {"sample_weight": weight[rows]} if (weight != 1).any() else {}
        model.fit(take_rows(X, rows), y[rows], **routed(model, options))
        return Fitted(model, shape)

    kin = np.unique(kin, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(kin.max() + 1)[kin] % _FOLDS
    held_out = np.empty((len(y), *shape))
    for fold in np.unique(folds):
        out = np.flatnonzero(folds == fold)
        held_out[out] = fit(np.flatnonzero(folds != fold))(take_rows(X, out))
    return fit(np.arange(len(y))), held_out


def split_pipeline(estimator: Any) -> tuple[Pipeline | None, Any]:
    """Return the first steps that need no labels, to be fitted once, and the rest."""
    if not isinstance(estimator, Pipeline):
        return None, estimator
    steps, at = estimator.steps, 0
    while at < len(steps) - 1 and not _needs_labels(steps[at][1]):
        at += 1
    rest = estimator[at:] if at < len(steps) - 1 else steps[-1][1]
    return clone(estimator[:at]) if at else None, rest


def _needs_labels(step: Any) -> bool:
    if step is None or isinstance(step, str):
        return False
    return any(
        not hasattr(part, "__sklearn_tags__")
        or not hasattr(part, "transform")
        or get_tags(part).target_tags.required
        for part in nested_estimators(step)
    )
