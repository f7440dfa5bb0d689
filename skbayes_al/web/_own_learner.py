"""A session around a user's own ActiveLearner and pool."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.preprocessing import FunctionTransformer

from .._containers import (
    count_rows,
    from_tensor,
    inputs_of,
    stack_labels,
    stack_rows,
    take_rows,
)
from .._draws import unwrap
from ..labeling._answers import Answers
from ..labeling._audit import reserved
from ..labeling._data import Rows
from ..labeling._encoding import Encoding
from ..labeling._job import Job
from ..labeling._models import _FOLDS, Fit, Predictions
from ..labeling._session import _MAX_CANDIDATES, Session
from ..labeling._targets import _ROWS_AT_ONCE, Classes, Number, Tags, Target
from ..labeling._words import listing
from ..strategies._distances import is_fitted
from ._pool import Pool, fingerprint


def task_of(learner: ActiveLearner) -> str:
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


class LearnerSession(Session):
    """Fits copies of the learner, so that a failure or an undo leaves it untouched.

    ``values`` turns a class's name on the page into the learner's own label.
    """

    def __init__(
        self, job: Job, pool: Pool, learner: ActiveLearner, X: Any, classes: Any
    ) -> None:
        self.learner, self.X = learner, X
        self.values = _known_classes(learner, job.task, classes)
        super().__init__(job, data=pool)
        self._encoding = Encoding(FunctionTransformer(), pool, None)
        self._encoding.X = X
        self._encoding.ready[:], self._encoding.pending[:] = True, False
        self._seed_rows: np.ndarray | None = None
        self._find_seed()

    def _find_seed(self) -> None:
        """Set aside the training rows that an earlier call taught from this file."""
        X, rows = self.learner.X_training, np.flatnonzero(self.answers.training)
        if X is None or not len(rows):
            return

        def marks(X: Any, rows: Rows) -> list[str]:
            return [fingerprint(take_rows(inputs_of(X), int(row))) for row in rows]

        # Each filed row cancels one equal training row, newest first, as the learner's
        # own rows may include copies of the pool's.
        filed, is_seed = Counter(marks(self.X, rows)), np.ones(count_rows(X), bool)
        for at, mark in reversed(list(enumerate(marks(X, range(len(is_seed)))))):
            is_seed[at] = filed[mark] <= 0
            filed[mark] -= 1
        if not is_seed.all():
            self._seed_rows = np.flatnonzero(is_seed)

    # Labels

    def _value(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        example = next(iter(self.values.values()), "")
        if self.job.task == "classes":
            if isinstance(example, str):
                return name
            if type(example) is int and name.removeprefix("-").isdecimal():
                return int(name)
        raise ValueError(
            f"The learner can't be taught {name!r}: its labels are "
            f"{listing(map(repr, self.values.values()))}."
        )

    def _one_name(self, name: str) -> str:
        return str(self._value(super()._one_name(name)))

    def _check_size(self, answers: Answers) -> None:
        super()._check_size(answers)
        for name in self.kind.counts(set(answers.label) - {""}):
            self._value(name)

    def rename_class(self, old: str, new: str) -> np.ndarray:
        if old in self.values:
            raise ValueError(f"{old!r} is named in your code, so rename it there.")
        return super().rename_class(old, new)

    def y(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return labels as the learner takes them."""
        if self.job.task == "classes":
            return np.array([self._value(name) for name in labels])
        if self.job.task == "tags":
            return Tags(tuple(self.values)).y(list(labels))
        return np.array(labels, dtype=float)

    # The model

    def teach(self, learner: ActiveLearner, answers: Answers, rows: np.ndarray) -> None:
        """Add these rows to the learner's own, and refit it."""
        if not len(rows):
            return
        X, y = take_rows(self.X, rows), self.y(answers.label[rows])
        if (seed := self._seed_rows) is None:
            learner.teach(X, y)
        elif not len(seed):
            learner.fit(X, y)
        else:
            X = stack_rows([take_rows(learner.X_training, seed), X])
            y = stack_labels(take_rows(learner.y_training, seed), y)
            kept, ones = vars(learner).get("_weights", {}), np.ones(len(rows))
            learner.fit(X, y, **{key: np.r_[w[seed], ones] for key, w in kept.items()})

    def can_learn(self, answers: Answers, rows: np.ndarray) -> bool:
        """Tell whether these rows and the learner's own differ in their labels."""
        seed = self.learner.y_training
        if seed is not None and self._seed_rows is not None:
            seed = take_rows(seed, self._seed_rows)
        parts: list[Any] = [
            self.y(answers.label[rows]),
            [] if seed is None else from_tensor(seed),
        ]
        labels = {
            tuple(np.ravel(y).tolist()) for part in parts for y in np.asarray(part)
        }
        return len(labels) > 1

    def _fit(self, answers: Answers, rows: np.ndarray) -> Fit | None:
        if len(rows) and self.can_learn(answers, rows):
            self.teach(learner := copy.deepcopy(self.learner), answers, rows)
        elif is_fitted(self.learner):
            learner, rows = copy.deepcopy(self.learner), rows[:0]
        else:
            return None
        target: Target = _Number()
        if self.job.task == "tags":
            target = Tags(tuple(self.values), may_be_empty=True)
        elif self.job.task == "classes":
            found = np.asarray(learner.estimator.classes_).tolist()
            names = {value: name for name, value in self.values.items()}
            target = Classes(tuple(names.get(value, str(value)) for value in found))
        labels = list(answers.label[rows])
        return _Fit(learner, target, [], self.X, rows, labels, answers, session=self)

    def suggest(
        self, n_rows: int, exclude: Rows = (), *, asked: Rows = ()
    ) -> np.ndarray:
        """Query as modAL's own strategies expect: on a pool of the candidates alone."""
        available = self.answers.open
        available[np.array([*exclude, *asked], dtype=int)] = False
        spare = self._order[len(reserved(self._order)) :]
        rows = spare[available[spare]] if available[spare].any() else self._order
        # In random order: before a fit, modAL's strategies take the last rows given.
        rows = rows[available[rows]][:_MAX_CANDIDATES]
        if len(rows) <= n_rows and (len(rows) < 2 or self.fit is None):
            return rows
        learner = copy.deepcopy(self.learner) if self.fit is None else self.fit.learner
        try:
            n_instances = min(n_rows, len(rows) - 1)  # some refuse to pick them all
            return rows[
                learner.query(take_rows(self.X, rows), n_instances=n_instances)[0]
            ]
        except NotFittedError:
            return spare[available[spare]][::-1][:n_rows]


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

    def best(self, outputs: np.ndarray) -> np.ndarray:
        return np.array([f"{mean:.6g}" for mean in outputs[:, 0]], dtype=object)

    def describe(self, outputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        if np.isfinite(outputs).all():
            return super().describe(outputs, labels)
        return pd.DataFrame(np.nan, range(len(outputs)), ["confidence", "uncertainty"])


@dataclass(frozen=True)
class _Fit(Fit):
    session: Any = None

    def predict(self, rows: np.ndarray | Sequence[int]) -> Predictions:
        rows = np.asarray(rows, dtype=int)
        parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        outputs = [self._outputs(take_rows(self.X, part)) for part in parts]
        return Predictions(self.target, np.concatenate(outputs).astype(float))

    def _outputs(self, X: Any) -> np.ndarray:
        learner, task = self.learner, self.target.task
        if task == "number":
            try:
                return np.column_stack(learner.predict(X, return_std=True))
            except TypeError:
                mean = np.ravel(learner.predict(X))
                return np.c_[mean, np.full(len(mean), np.nan)]
        if not hasattr(learner.estimator, "predict_proba"):
            y = np.asarray(learner.predict(X))
            return y if task == "tags" else y[:, None] == learner.estimator.classes_
        proba = learner.predict_proba(X)
        if isinstance(proba, list):  # a forest's: for each tag, the values it has seen
            pairs = zip(proba, learner.estimator.classes_, strict=True)
            return np.column_stack([part @ seen for part, seen in pairs])
        return np.asarray(proba)

    def held_out(self) -> Predictions:
        names, n_rows = self.target.names, len(self.rows)
        outputs = self.predict(self.rows).outputs  # stands where a fold can't be fitted
        folds = KFold(min(_FOLDS, n_rows), shuffle=True, random_state=0)
        for kept, out in folds.split(self.rows):
            if (fit := self.session._fit(self.answers, self.rows[kept])) is not None:
                columns = [names.index(name) for name in fit.target.names] or [0, 1]
                outputs[out] = 0
                outputs[np.ix_(out, columns)] = fit.predict(self.rows[out]).outputs
        return Predictions(self.target, outputs)
