"""What a session asks of a model, and what a fitted one predicts."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner

from .._source import Encoding, Positions
from .._store import Answers
from .._task import Task
from ._weak_labels import WeakAnswers

MAX_CANDIDATES = 50_000
_FOLDS = 5


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for some rows.

    ``label`` is its answer for each. ``outputs`` has a column of probabilities for each
    of ``task.names``, or for numbers the mean, the standard deviation, low and high.
    """

    task: Task
    outputs: np.ndarray

    @property
    def label(self) -> np.ndarray:
        return self.task.best(self.outputs)

    def frame(self, given: np.ndarray | None = None) -> pd.DataFrame:
        """Return the label, the confidence in it, and so on. A given label is kept."""
        labels = self.label
        if given is not None:
            labels = np.where(given != "", given, labels)
        frame = self.task.describe(self.outputs, labels)
        frame.insert(0, "label", labels)
        return frame


@dataclass(frozen=True)
class Fit:
    """A fitted learner, which never changes, and what it learnt from.

    ``X`` holds all the data's features, and a Pipeline of ``steps`` makes them from raw
    rows. The learner's training set is ``rows``, as labelled in ``answers``, and then
    any synthetic rows, of which ``n_named`` hold classes' names. ``labels`` covers all.
    """

    learner: ActiveLearner
    task: Task
    X: Any
    rows: np.ndarray
    labels: list[str]
    answers: Answers
    steps: list[tuple[str, Any]] = field(default_factory=list)
    n_named: int = 0

    def predict(self, rows: Positions) -> Predictions:
        estimator = self._estimator()
        return Predictions(self.task, self.task.outputs(estimator, self.X, rows))

    def _estimator(self) -> Any:
        return self.learner.estimator


@dataclass(frozen=True)
class Snapshot:
    """A session at one moment. ``order`` is the fixed random order of all the rows.

    With ``--group``, ``group_turns`` says when an audit reaches each row's group. With
    ``--weak-label``, ``weak`` holds the sources' answers.
    """

    answers: Answers
    listed_classes: dict[str, str]
    encoding: Encoding
    order: np.ndarray
    fit: Fit | None
    group_turns: np.ndarray | None = None
    weak: WeakAnswers | None = None

    @cached_property
    def copies(self) -> np.ndarray:
        """For each row, the one that stands for its copies, if their labels agree."""
        first, label = self.encoding.copies, self.answers.label
        rows = np.flatnonzero(np.bincount(first)[first] > 1)
        pairs = {(first[row], label[row]) for row in rows[label[rows] != ""]}
        n_labels = Counter(row for row, _ in pairs)
        differ = np.isin(first, [row for row, n in n_labels.items() if n > 1])
        return np.where(differ, np.arange(len(first)), first)

    @property
    def is_first_copy(self) -> np.ndarray:
        """Mask of one row from each set of copies, and of all rows with none."""
        return self.copies == np.arange(len(self.copies))

    def with_copies(self, mask: np.ndarray) -> np.ndarray:
        """Extend a mask to the copies of its rows."""
        (marked := np.zeros_like(mask))[self.copies[mask]] = True
        return marked[self.copies]

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's own label, or a copy's, or ""."""
        rows = np.flatnonzero(self.answers.label != "")
        shared = self.answers.label.copy()
        shared[self.copies[rows]] = shared[rows]
        return shared[self.copies]

    @property
    def unanswered(self) -> np.ndarray:
        """Mask of the rows that have no answer, even through a copy."""
        return ~self.with_copies(~self.answers.unanswered)

    @property
    def open(self) -> np.ndarray:
        """Mask of the rows that may be picked, as neither they nor a copy are taken."""
        return ~self.with_copies(~self.answers.open)

    @property
    def holdout_units(self) -> np.ndarray:
        """A code for each row, shared by rows that must be held out together."""
        groups = self.encoding.data.groups
        return self.copies if groups is None else groups[0]

    @property
    def readable_order(self) -> np.ndarray:
        return self.order[self.encoding.readable[self.order]]

    @property
    def training_rows(self) -> np.ndarray:
        return np.flatnonzero(self.answers.training & self.encoding.ready)


class Model(ABC):
    """Makes a new stock ``ActiveLearner`` for each fit, and queries it."""

    @abstractmethod
    def fit(self, now: Snapshot, rows: np.ndarray) -> Fit | None:
        """Learn from these labelled rows, unless they are too few."""

    @abstractmethod
    def query(
        self, now: Snapshot, n_rows: int, candidates: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """Pick among a mask of rows, keeping away from the ``known`` ones."""

    def describe(self, now: Snapshot) -> str:
        """Return words for the kind of model, once some features are ready."""
        return "your own learner"

    def as_trained(self, labels: Iterable[str], now: Snapshot) -> np.ndarray:
        """Return the labels as the model is taught them."""
        return np.array(labels, dtype=object)

    def held_out(self, now: Snapshot, fit: Fit) -> Predictions:
        """Predict each of a fit's rows by a model that has not learnt from it."""
        return self.out_of_fold(now, fit, fit.rows)

    def out_of_fold(self, now: Snapshot, fit: Fit, rows: np.ndarray) -> Predictions:
        """Predict each row by a model trained without it, its copies or its group."""
        names, units = fit.task.names, now.holdout_units
        now, outputs = replace(now, answers=fit.answers), fit.predict(rows).outputs
        seen = np.random.default_rng(0).permutation(
            np.intersect1d(units[rows], units[fit.rows])
        )
        if not len(seen):
            return Predictions(fit.task, outputs)
        n_folds = math.ceil(_FOLDS * np.isin(units[fit.rows], seen).mean())
        for fold in np.array_split(seen, min(n_folds, len(seen))):
            out = np.flatnonzero(np.isin(units[rows], fold))
            kept, outputs[out] = np.flatnonzero(~np.isin(units[fit.rows], fold)), 0
            if (part := self.fit(now, fit.rows[kept])) is not None:
                columns = [names.index(name) for name in part.task.names]
                places = (out[:, None], columns) if names else out
                outputs[places] = part.predict(rows[out]).outputs
            elif len(kept):  # the one label left is the answer
                label = fit.labels[kept[0]]
                if names:
                    outputs[out] = fit.task.matrix([label], names)
                else:  # with no deviation
                    outputs[out] = float(label) * np.array([1, 0, 1, 1])
        return Predictions(fit.task, outputs)
