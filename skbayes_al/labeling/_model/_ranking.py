"""A search's model, which ranks the rows by their relevance to one class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from modAL.models import ActiveLearner
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.extmath import row_norms

from ..._containers import stack_rows, take_rows
from ...strategies import relevance_sampling
from .._job import Job
from .._source import Encoding, Flatten
from .._task import Classes, Task
from ._base import Fit, Snapshot
from ._default import DefaultModel

_C = 10.0  # for rows of length 1, from trials on literature reviews
_PSEUDO_NEGATIVES = 100


class RankingModel(DefaultModel):
    def __init__(self, job: Job, sought: str) -> None:
        super().__init__(job)
        self.sought = sought

    def _learner(self, encoding: Encoding) -> tuple[ActiveLearner, str]:
        X = take_rows(encoding.X, np.flatnonzero(encoding.ready)[:100])
        # Any other blocks are scaled to the first one's size.
        X = Flatten().transform(X) if encoding.has_pixels else X[:, encoding.blocks[0]]
        model = LogisticRegression(
            C=_C / (float(row_norms(X, squared=True).mean()) or 1.0),
            class_weight="balanced",
            solver="liblinear",
            dual=sparse.issparse(X),
            random_state=self.job.seed,
        )
        model = make_pipeline(Flatten(), model) if encoding.has_pixels else model
        words = "logistic regression, to rank the rows"
        return ActiveLearner(model, relevance_sampling), words

    def as_trained(self, labels: Iterable[str], now: Snapshot) -> np.ndarray:
        return one_vs_rest(self.task, self.sought, labels, now)

    def _training_set(
        self, now: Snapshot, X: Any, labels: list[str]
    ) -> tuple[Any, list[str], Task]:
        labels = list(self.as_trained(labels, now))
        if set(labels) == {self.sought}:  # it is rare, so random rows are negatives
            others = now.order[now.encoding.ready[now.order]][::-1][:_PSEUDO_NEGATIVES]
            X = stack_rows([X, take_rows(now.encoding.X, others)])
            labels += [f"not {self.sought}"] * len(others)
        return X, labels, Classes.of(labels)

    def query(
        self, now: Snapshot, n_rows: int, candidates: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        assert now.fit is not None
        return likeliest_rows(self.job, self.sought, now.fit, n_rows, candidates)


def one_vs_rest(
    task: type[Task], sought: str, labels: Iterable[str], now: Snapshot
) -> np.ndarray:
    """Return the class sought, or one name for all else."""
    named = () if now.weak is None else now.weak.names
    others = {*now.listed_classes, *now.answers.label, *named} - {sought, ""}
    plain = len(others) == 1 and task is Classes
    names = np.array([others.pop() if plain else f"not {sought}", sought], object)
    return names[task.has(labels, sought).astype(int)]


def likeliest_rows(
    job: Job, sought: str, fit: Fit, n_rows: int, candidates: np.ndarray
) -> np.ndarray:
    """Query a learner that has `relevance_sampling`."""
    options = {"exclude": ~candidates, "random_state": job.seed}
    return fit.learner.query(fit.X, n_rows, target=sought, **options)[0]
