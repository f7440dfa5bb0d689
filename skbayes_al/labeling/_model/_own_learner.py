"""A user's own ActiveLearner, as a session's model."""

import copy
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError

from ..._containers import (
    count_rows,
    fingerprint,
    from_tensor,
    inputs_of,
    is_dict,
    stack_labels,
    stack_rows,
    take_rows,
)
from ..._draws import unwrap
from ..._utils import listing
from ...strategies import is_fitted
from .._store import Answers
from .._task import Classes, Number, Tags, Task
from ._base import MAX_CANDIDATES, Fit, Model, Snapshot

_TAUGHT = "_taught_from_files"  # on a learner: the pool's rows that each file taught


def _task_of(learner: ActiveLearner) -> str:
    """Tell from the estimator and any training set what a label is."""
    estimator = unwrap(learner, allow_unfitted=True)[1]
    is_number = isinstance(estimator, BaseEstimator) and is_regressor(estimator)
    y = np.asarray(from_tensor(learner.y_training))
    if y.ndim < 2 or y.shape[1] == 1:
        return "number" if is_number else "classes"
    if is_number or not np.isin(y, (0, 1)).all():
        raise ValueError(
            "The page takes a class, tags or one number for each row, and the "
            f"learner's targets have {y.shape[1]} columns that are not tags."
        )
    return "tags"


class OwnLearner(Model):
    """Fits copies of the learner, so that a failure or an undo leaves it untouched.

    ``values`` turns a class's name on the page into the learner's own label.
    """

    def __init__(self, learner: ActiveLearner, X: Any, classes: Any) -> None:
        self.learner, self.X, self.task = learner, X, _task_of(learner)
        self.values = _known_classes(learner, self.task, classes)
        if learner.X_training is None and is_fitted(learner):
            raise ValueError(
                "The learner's estimator is fitted, but the learner does not hold the "
                "rows that it learnt from, so teaching it would make it forget them. "
                "Pass them: ActiveLearner(estimator, strategy, X_training=X, "
                "y_training=y). To start from scratch, use "
                "sklearn.base.clone(estimator)."
            )
        self._initial_rows: np.ndarray | None = None

    def find_initial_rows(self, answers: Answers, path: Path) -> None:
        """Set aside the training rows that an earlier call taught from this file."""
        self._file = os.path.realpath(path)
        rows = set(np.flatnonzero(answers.training).tolist())
        if path.exists():  # labels may have been removed from it since
            taught = vars(self.learner).get(_TAUGHT, {}).get(self._file, {})
            rows |= {
                row
                for row, key in taught.items()
                if row < len(answers.label) and _key(self.X, row) == key
            }
        if (X := self.learner.X_training) is None or not rows:
            return
        # Each row in the file cancels one equal training row, newest first, as the
        # learner's own rows may include copies of the pool's.
        filed = Counter(_key(self.X, row) for row in rows)
        is_seed = np.ones(count_rows(X), bool)
        for at in reversed(range(len(is_seed))):
            is_seed[at] = filed[key := _key(X, at)] <= 0
            filed[key] -= 1
        if not is_seed.all():
            self._initial_rows = np.flatnonzero(is_seed)

    def is_outdated(self, rows: np.ndarray) -> bool:
        """Tell whether the learner must be taught, to hold just these pool rows."""
        return len(rows) > 0 or self._initial_rows is not None

    # Labels

    def _value(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        example = next(iter(self.values.values()), "")
        if self.task == "classes":
            if isinstance(example, str):
                return name
            if type(example) is int and (
                found := re.fullmatch(r"(-?\d+)(\.0+)?", name)
            ):
                return int(found[1])
        raise ValueError(
            f"The learner can't be taught {name!r}: its labels are "
            f"{listing(map(repr, self.values.values()))}."
        )

    def admit(self, name: str) -> str:
        """Return a class's name, or raise if the learner can't be taught it."""
        return str(self._value(name))

    def y(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return labels as the learner takes them."""
        if self.task == "classes":
            return np.array([self._value(name) for name in labels])
        if self.task == "tags":
            return Tags(tuple(self.values)).y(list(labels))
        return np.array(labels, dtype=float)

    # The model

    def teach(self, learner: ActiveLearner, answers: Answers, rows: np.ndarray) -> None:
        """Make the learner hold its own rows and these, and refit it."""
        X, y = take_rows(self.X, rows), self.y(answers.label[rows])
        if (seed := self._initial_rows) is None:
            learner.teach(X, y)
        elif not len(seed):
            learner.fit(X, y)
        else:
            X_seed, y_seed = (
                take_rows(x, seed) for x in (learner.X_training, learner.y_training)
            )
            X, y = (
                (stack_rows([X_seed, X]), stack_labels(y_seed, y))
                if len(rows)
                else (X_seed, y_seed)
            )
            kept, ones = vars(learner).get("_weights", {}), np.ones(len(rows))
            learner.fit(X, y, **{key: np.r_[w[seed], ones] for key, w in kept.items()})

    def finish(self, answers: Answers, rows: np.ndarray) -> None:
        """Teach the user's learner itself, and note on it which rows the file gave."""
        self.teach(self.learner, answers, rows)
        taught = {row: _key(self.X, row) for row in rows.tolist()}
        setattr(
            self.learner,
            _TAUGHT,
            vars(self.learner).get(_TAUGHT, {}) | {self._file: taught},
        )

    def can_learn(self, answers: Answers, rows: np.ndarray) -> bool:
        """Tell whether these rows and the learner's own differ in their labels."""
        seed = self.learner.y_training
        if seed is not None and self._initial_rows is not None:
            seed = take_rows(seed, self._initial_rows)
        parts: list[Any] = [
            self.y(answers.label[rows]),
            [] if seed is None else from_tensor(seed),
        ]
        labels = {
            tuple(np.ravel(y).tolist()) for part in parts for y in np.asarray(part)
        }
        return len(labels) > 1

    def fit(self, now: Snapshot, rows: np.ndarray) -> Fit | None:
        answers = now.answers
        if self.is_outdated(rows) and self.can_learn(answers, rows):
            self.teach(learner := copy.deepcopy(self.learner), answers, rows)
        elif is_fitted(self.learner):
            learner, rows = copy.deepcopy(self.learner), rows[:0]
        else:
            return None
        task: Task = _Number()
        if self.task == "tags":
            task = Tags(tuple(self.values), may_be_empty=True)
        elif self.task == "classes":
            found = np.asarray(unwrap(learner)[1].classes_).tolist()
            names = {value: name for name, value in self.values.items()}
            task = Classes(tuple(names.get(value, str(value)) for value in found))
        labels = list(answers.label[rows])
        return _Fit(learner, task, self.X, rows, labels, answers)

    def query(
        self, now: Snapshot, n_rows: int, candidates: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """Query as modAL's own strategies expect: on a pool of the candidates alone."""
        # In random order: before a fit, modAL's strategies take the last rows given.
        rows = now.order[candidates[now.order]][:MAX_CANDIDATES]
        if len(rows) <= n_rows and (len(rows) < 2 or now.fit is None):
            return rows
        learner = copy.deepcopy(self.learner) if now.fit is None else now.fit.learner
        n_instances = min(n_rows, len(rows) - 1)  # some refuse to pick them all
        try:
            found = learner.query(take_rows(self.X, rows), n_instances=n_instances)[0]
        except NotFittedError:
            return rows[::-1][:n_rows]
        return np.r_[rows[found], np.delete(rows, found)[: n_rows - n_instances]]


def _key(X: Any, row: int) -> str:
    """Return a digest of a row that stays the same when stacking changes its types."""

    def plain(values: Any) -> Any:
        if is_dict(values):
            return {name: plain(part) for name, part in values.items()}
        if (
            sparse.issparse(values)
            or (cells := np.asarray(from_tensor(values))).dtype != object
        ):
            return values
        numbers = [
            np.float32(x) if isinstance(x, Real | np.bool_) else x for x in cells.flat
        ]
        numbers = [np.float32("nan") if pd.isna(x) is True else x for x in numbers]
        return np.array(
            numbers
            if all(isinstance(x, np.float32) for x in numbers)
            else [*map(str, numbers)]
        )

    return fingerprint(plain(take_rows(inputs_of(X), row)))


def _known_classes(learner: ActiveLearner, task: str, classes: Any) -> dict[str, Any]:
    if isinstance(classes, str):
        raise TypeError(f"classes must be a list of labels; got the text {classes!r}.")
    given = [] if classes is None else np.asarray(list(classes)).tolist()
    if task == "number":
        if given:
            raise ValueError("A regressor has no classes. Leave classes out.")
        return {}
    if task == "tags":
        n_tags = np.shape(learner.y_training)[1]
        names = list(map(str, given or range(n_tags)))
        if len(set(names)) != n_tags or any(Tags.split(x) != [x] for x in names):
            raise ValueError(
                f"classes must give each of the learner's {n_tags} tags a name of its "
                f"own, without a ';'; got {names}."
            )
        return {name: name for name in names}
    estimator = unwrap(learner, allow_unfitted=True)[1]
    own = [getattr(estimator, name, None) for name in ("classes", "classes_")]
    known = [x for part in own if part is not None for x in np.asarray(part).tolist()]
    if given and known and isinstance(given[0], str) != isinstance(known[0], str):
        raise ValueError(
            f"classes must be labels like the learner's own, such as {known[0]!r}; got "
            f"{given[0]!r}."
        )
    return {str(value).strip(): value for value in dict.fromkeys(given + known)}


@dataclass(frozen=True)
class _Number(Number):
    """The outputs of a regressor that may give no standard deviation."""

    def _moments(self, estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
        try:
            mean, deviation = estimator.predict(X, return_std=True)
        except TypeError:
            deviation = np.full(np.size(mean := estimator.predict(X)), np.nan)
        return np.ravel(mean), np.ravel(deviation)

    def best(self, outputs: np.ndarray) -> np.ndarray:
        return np.array([f"{mean:.6g}" for mean in outputs[:, 0]], dtype=object)

    def describe(self, outputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        if np.isfinite(outputs).all():
            return super().describe(outputs, labels)
        return pd.DataFrame(np.nan, range(len(outputs)), ["confidence", "uncertainty"])


class _Fit(Fit):
    def _estimator(self) -> Any:
        return (
            _ProbaAdapter(self.learner, self.task) if self.task.noun else self.learner
        )


@dataclass
class _ProbaAdapter:
    """Gives any classifier's probabilities in the shapes that our estimators use."""

    learner: ActiveLearner
    task: Task

    def predict_proba(self, X: Any) -> np.ndarray:
        learner = self.learner
        if not hasattr(learner.estimator, "predict_proba"):
            y = np.asarray(learner.predict(X))
            is_tags = isinstance(self.task, Tags)
            return (y if is_tags else y[:, None] == learner.estimator.classes_) * 1.0
        proba = learner.predict_proba(X)
        if isinstance(proba, list):  # a forest's: for each tag, the values it has seen
            pairs = zip(proba, learner.estimator.classes_, strict=True)
            return np.column_stack([part @ seen for part, seen in pairs])
        return np.asarray(proba, dtype=float)
