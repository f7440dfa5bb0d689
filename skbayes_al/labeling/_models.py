"""Which model learns from the features, and what a fitted one predicts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from .._containers import take_rows
from ..gaussian_process import GPClassifier
from ._answers import Answers
from ._encoding import Encoding
from ._job import Job
from ._neighbors import neighbors_vote
from ._search import ranker
from ._steps import Flatten
from ._targets import Target

_FOLDS = 5


def choose_estimator(job: Job, encoding: Encoding) -> tuple[Any, str]:
    """Return an unfitted model for the task and the features, and words for it."""
    on_pixels = encoding.frame is None and not encoding.is_pretrained
    if job.find is not None:
        sample = take_rows(encoding.X, np.flatnonzero(encoding.ready)[:100])
        model = ranker(Flatten().transform(sample) if on_pixels else sample, job.seed)
        words = "logistic regression, to rank the rows"
        return make_pipeline(Flatten(), model) if on_pixels else model, words
    if job.task == "number" or (on_pixels and job.task == "classes"):
        kind = "convolutional" if on_pixels else "neural"
        return _net(job), f"a small Bayesian {kind} network"
    model = GPClassifier(random_state=job.seed)
    return make_pipeline(Flatten(), model) if on_pixels else model, "a Gaussian process"


def _net(job: Job) -> Any:
    # Only now: torch is slow to load.
    from ..neural_network import BNNClassifier, BNNRegressor

    net = BNNRegressor if job.task == "number" else BNNClassifier
    return net(random_state=job.seed, device=job.device)


@dataclass(frozen=True)
class Predictions:
    """A model's view of some rows.

    ``label`` is its answer for each. ``outputs`` has a column of probabilities for each
    of ``target.names``, or for numbers the mean and the standard deviation.
    """

    target: Target
    outputs: np.ndarray

    @property
    def label(self) -> np.ndarray:
        return self.target.best(self.outputs)

    def frame(self, given: np.ndarray | None = None) -> pd.DataFrame:
        """Return the label, the confidence in it, and so on. A given label stands."""
        labels = self.label
        if given is not None:
            labels = np.where(given != "", given, labels)
        frame = self.target.describe(self.outputs, labels)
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
    target: Target
    steps: list[tuple[str, Any]]
    X: Any
    rows: np.ndarray
    labels: list[str]
    answers: Answers
    n_named: int = 0

    def predict(self, rows: np.ndarray | Sequence[int]) -> Predictions:
        X = take_rows(self.X, np.asarray(rows, dtype=int))
        return Predictions(self.target, self.target.outputs(self.learner.estimator, X))

    def held_out(self) -> Predictions:
        """Predict each of ``rows`` by a model that has not learnt from it."""
        X, labels = self.learner.X_training, np.array(self.labels, dtype=object)
        names, n_rows = self.target.names, len(self.rows)
        if isinstance(estimator := self.learner.estimator, GPClassifier):
            outputs = estimator._loo_proba[:, : len(names)]
            if self.target.task == "classes":
                codes = np.searchsorted(estimator.classes_, labels)
                votes = neighbors_vote(estimator.embed(X), codes, len(names))
                outputs = normalize(np.sqrt(outputs * votes), "l1")
            return Predictions(self.target, outputs[:n_rows])
        outputs = np.zeros((n_rows, len(names) or 2))
        folds = KFold(min(_FOLDS, n_rows), shuffle=True, random_state=0)
        for _, out in folds.split(self.rows):
            kept = np.delete(np.arange(len(labels)), out)
            target = self.target.of(list(labels[kept]))
            columns = [names.index(name) for name in target.names] or [0, 1]
            if len(set(labels[kept])) < 2:  # the one label left is the answer
                outputs[np.ix_(out, columns)] = (
                    1 if names else [float(labels[kept[0]]), 0]
                )
                continue
            learner = ActiveLearner(clone(estimator))
            teach(learner, take_rows(X, kept), target.y(list(labels[kept])))
            found = target.outputs(learner.estimator, take_rows(X, out))
            outputs[np.ix_(out, columns)] = found
        return Predictions(self.target, outputs)


def teach(learner: ActiveLearner, X: Any, y: np.ndarray) -> None:
    """Fit the learner afresh."""
    with warnings.catch_warnings():
        # Early rounds of a task with many classes do have about one label each.
        warnings.filterwarnings("ignore", "The number of unique classes")
        learner.fit(X, y)
