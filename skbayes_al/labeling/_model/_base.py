"""What a session asks of a model, and what a fitted one predicts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from sklearn.model_selection import KFold

from .._source import Encoding, Positions
from .._store import Answers
from .._task import Task

MAX_CANDIDATES = 50_000
_FOLDS = 5


@dataclass(frozen=True)
class Predictions:
    """A model's view of some rows.

    ``label`` is its answer for each. ``outputs`` has a column of probabilities for each
    of ``task.names``, or for numbers the mean and the standard deviation.
    """

    task: Task
    outputs: np.ndarray

    @property
    def label(self) -> np.ndarray:
        return self.task.best(self.outputs)

    def frame(self, given: np.ndarray | None = None) -> pd.DataFrame:
        """Return the label, the confidence in it, and so on. A given label stands."""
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
    any made-up rows, of which ``n_named`` hold classes' names. ``labels`` covers all.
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
    """A session at one moment. ``order`` is the fixed random order of all the rows."""

    answers: Answers
    listed_classes: dict[str, str]
    encoding: Encoding
    order: np.ndarray
    fit: Fit | None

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

    def as_learnt(self, labels: Iterable[str], now: Snapshot) -> np.ndarray:
        """Return the labels as the model is taught them."""
        return np.array(labels, dtype=object)

    def held_out(self, now: Snapshot, fit: Fit) -> Predictions:
        """Predict each of a fit's rows by a model that has not learnt from it."""
        names, now = fit.task.names, replace(now, answers=fit.answers)
        outputs = np.zeros((len(fit.rows), len(names) or 2))
        folds = KFold(min(_FOLDS, len(fit.rows)), shuffle=True, random_state=0)
        for kept, out in folds.split(fit.rows):
            if (part := self.fit(now, fit.rows[kept])) is not None:
                columns = [names.index(name) for name in part.task.names] or [0, 1]
                outputs[np.ix_(out, columns)] = part.predict(fit.rows[out]).outputs
            else:  # the one label left is the answer
                label = fit.labels[kept[0]]
                outputs[out] = (
                    fit.task.matrix([label], names) if names else [float(label), 0]
                )
        return Predictions(fit.task, outputs)
