"""The models of a job with ``--weak-label``, which learn from every row of the pool."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner

from ..._base import FarTargetError
from ..._containers import count_rows, take_rows
from ...gaussian_process import Blocks
from ...strategies import auto_sampling, relevance_sampling, ucb_sampling
from ...weak_supervision import WeakLabelClassifier, WeakLabelRegressor
from .._job import Job
from .._source import Encoding
from .._task import TASKS, Classes, Task
from ._base import MAX_CANDIDATES, Fit, Model, Predictions, Snapshot
from ._block_weights import weigh_blocks
from ._default import DefaultModel, uses_smoothing
from ._optimizing import most_promising
from ._ranking import likeliest_rows, one_vs_rest
from ._weak_inputs import FEATURES, WeakInputs, keys_of, shared_by_copies

_MIN_TO_WEIGH = 10  # labels
_LEAST_SHARE = 1e-4
_POWER = 4  # as in auto_sampling


def likeliest_wrong(
    learner: ActiveLearner,
    X_pool: Any,
    n_instances: int,
    task: Task,
    n_copies: np.ndarray,
    X_labeled: Any,
    seed: int,
) -> np.ndarray:
    """Pick where labels are likeliest to be wrong, of the rows with ``n_copies``.

    The most uncertain rows are alike, and would bias the fit, so picks are randomised.
    """
    rng = np.random.default_rng([seed, count_rows(X_labeled)])
    if not task.noun:
        rows = rng.permutation(np.flatnonzero(n_copies))[:MAX_CANDIDATES]
        deviation = task.outputs(learner.estimator, X_pool, rows)[:, 1]
        odds = n_copies[rows] * (deviation / (deviation.max() or 1)) ** _POWER
        return rows[np.argsort(-odds / rng.exponential(size=len(rows)))[:n_instances]]
    # One label corrects all of a row's copies, which can be worth more than any other.
    rows = np.flatnonzero(n_copies > 1)
    view = Predictions(task, task.outputs(learner.estimator, X_pool, rows)).frame()
    n_wrong = n_copies[rows] * (1 - view["confidence"].to_numpy())
    first = rows[np.argsort(-n_wrong)][: min((n_wrong > 1).sum(), n_instances // 2)]
    (taken := n_copies == 0)[first] = True
    if taken.all():
        return first
    others = auto_sampling(
        learner,
        X_pool,
        n_instances - len(first),
        exclude=taken,
        subsample=MAX_CANDIDATES,
        random_state=seed,
        X_labeled=X_labeled,
    )
    return np.r_[first, others]


class WeakModel(Model):
    strategy: Any = staticmethod(likeliest_wrong)

    def __init__(self, job: Job) -> None:
        self.job, self.task = job, TASKS[job.task]
        self._pool: Any = None  # the last fit's slow part, which the next may reuse

    def describe(self, now: Snapshot) -> str:
        smoothed = ", on features smoothed over similar rows"
        words = "Gaussian processes of the weak labels and of yours"
        return words + smoothed * (_features(now)[0] is not now.encoding.X)

    def fit(self, now: Snapshot, rows: np.ndarray) -> Fit | None:
        assert now.weak is not None
        encoding, weak = now.encoding, now.weak
        # Draws depend on the rows' order, so it must not be the file's.
        is_taught = np.isin(np.arange(len(now.order)), rows)
        in_pool = encoding.ready & ~now.answers.skipped & ~weak.withheld
        rows, pool = (now.order[mask[now.order]] for mask in (is_taught, in_pool))
        labels = list(self.as_trained(now.answers.label[rows], now))
        columns = self._columns(now)
        said = [columns[name] for name in weak.labels]
        if len({*labels}.union(*(x[np.r_[rows, pool]] for x in said)) - {""}) < 2:
            return None
        task = self._task(sorted({*labels}.union(*said) - {""}))
        features, steps = _features(now)
        step = WeakInputs(None, weak.columns, task.name, task.names, weak.meanings)
        X, y = step.beside(features, columns), task.y(labels)
        learner = ActiveLearner(self._estimator(task, X), self.strategy)
        groups = None if encoding.data.groups is None else encoding.data.groups[0]
        if len(encoding.blocks) > 1:
            first = np.select([x != "" for x in said], said, "")
            # Shares change only when the labels double, so the slow part is reused.
            n_used = 2 ** len(rows).bit_length() // 2
            some = np.argsort(now.answers.age[rows], kind="stable")[:n_used]
            views = [(rows[some], [labels[i] for i in some]), (pool, list(first[pool]))]
            shares = _shares(encoding, features, task, groups, views)
            learner.estimator.estimator._blocks = shares
        if groups is not None:
            learner.estimator._groups = pd.factorize(groups[np.r_[rows, pool]])[0]
        if task.noun:
            learner.estimator._pool = self._pool
        taught = learner if len(rows) else learner.estimator  # modAL needs a label
        try:
            taught.fit(take_rows(X, rows), y, X_unlabeled=take_rows(X, pool))
        except FarTargetError as error:
            raise ValueError(
                f"The label {error.value:g} is far from the others, and looks like a "
                "code for a missing value. Correct it, or skip that row."
            ) from error
        self._pool = getattr(learner.estimator, "_pool", None)
        vars(learner.estimator).pop("_groups", None)  # it may be refitted to other rows
        steps = [*steps, ("sources", step)]
        return Fit(learner, task, X, rows, labels, now.answers, steps)

    def _task(self, labels: list[str]) -> Task:
        return self.task.of(labels)

    def _columns(self, now: Snapshot) -> dict[str, np.ndarray]:
        """Return each source's labels as they are learnt, and its confidences."""
        assert now.weak is not None
        weak, columns = now.weak, dict[str, np.ndarray]()
        # A withheld row stands for a new one, which has only its own answers.
        copies = np.where(weak.withheld, -1, now.encoding.copies)
        copies[weak.withheld] = len(copies) + np.arange(weak.withheld.sum())
        for name, confidence in weak.columns:
            given = (labels := weak.labels[name].copy()) != ""
            labels[given] = self.as_trained(labels[given], now)
            sure = weak.confidences.get(name, np.full(len(labels), np.nan))
            labels, sure = shared_by_copies(labels, sure, copies, not self.task.noun)
            columns |= {name: labels} | ({confidence: sure} if confidence else {})
        return columns

    def _estimator(self, task: Task, X: dict[str, Any]) -> Any:
        keys = [keys_of(at) for at in range(len(self.job.weak_labels))]
        settings = {
            "estimator": task.estimator(self.job, on_pixels=False)[0],
            "weak_columns": [name for name, _ in keys],
            "confidence_columns": [name if name in X else None for _, name in keys],
            "random_state": self.job.seed,
        }
        if not task.noun:
            return WeakLabelRegressor(**settings)
        classes = list(task.names) if type(task) is Classes else None
        return WeakLabelClassifier(classes=classes, **settings)

    def query(
        self, now: Snapshot, n_rows: int, candidates: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        if (fit := now.fit) is None:
            return DefaultModel(self.job).query(now, n_rows, candidates, known)
        return self._query(now, fit, n_rows, candidates, known)

    def _query(
        self,
        now: Snapshot,
        fit: Fit,
        n_rows: int,
        candidates: np.ndarray,
        known: np.ndarray,
    ) -> np.ndarray:
        n_copies = np.bincount(now.copies)[now.copies] * candidates
        X_known, seed = take_rows(fit.X, known), self.job.seed
        return fit.learner.query(fit.X, n_rows, fit.task, n_copies, X_known, seed)[0]

    def held_out(self, now: Snapshot, fit: Fit) -> Predictions:
        estimator, names = fit.learner.estimator, fit.task.names
        if not len(fit.rows):
            return fit.predict(fit.rows)
        outputs = estimator._loo_proba[:, : len(names)] if names else estimator._loo
        return Predictions(fit.task, outputs)


class WeakRankingModel(WeakModel):
    """Ranks the rows by their chance to be of one class."""

    strategy = staticmethod(relevance_sampling)

    def __init__(self, job: Job, sought: str) -> None:
        super().__init__(job)
        self.sought = sought

    def as_trained(self, labels: Iterable[str], now: Snapshot) -> np.ndarray:
        return one_vs_rest(self.task, self.sought, labels, now)

    def _task(self, labels: list[str]) -> Task:
        return Classes.of(labels)

    def _columns(self, now: Snapshot) -> dict[str, np.ndarray]:
        """Count the abstentions of a rule for the class sought as votes against it."""
        assert now.weak is not None
        columns, (other,) = super()._columns(now), self.as_trained([""], now)
        for name in now.weak.labels:
            if {*columns[name]} == {self.sought, ""}:
                columns[name] = np.where(columns[name] == "", other, columns[name])
        return columns

    def _query(
        self,
        now: Snapshot,
        fit: Fit,
        n_rows: int,
        candidates: np.ndarray,
        known: np.ndarray,
    ) -> np.ndarray:
        return likeliest_rows(self.job, self.sought, fit, n_rows, candidates)


class WeakOptimizingModel(WeakModel):
    """Picks the rows that may have the best number, by a confidence bound."""

    strategy = staticmethod(ucb_sampling)

    def _query(
        self,
        now: Snapshot,
        fit: Fit,
        n_rows: int,
        candidates: np.ndarray,
        known: np.ndarray,
    ) -> np.ndarray:
        return most_promising(self.job, fit, n_rows, candidates, known)


def prediction_model(job: Job) -> Model:
    """Return the model that labels every row, and is not just for a search."""
    return WeakModel(job) if job.weak_labels else DefaultModel(job)


def without_sources(now: Snapshot, fit: Fit) -> tuple[Snapshot, Fit]:
    """Turn the withheld rows' answers into gaps, as in data that lacks the columns."""
    assert now.weak is not None
    weak, X = now.weak, {name: fit.X[name] for name in fit.X}
    for name in X.keys() - {FEATURES}:
        X[name] = X[name].copy()
        X[name][weak.withheld] = None
    labels = {name: np.where(weak.withheld, "", x) for name, x in weak.labels.items()}
    sure = {k: np.where(weak.withheld, np.nan, x) for k, x in weak.confidences.items()}
    weak = replace(weak, labels=labels, confidences=sure)
    return replace(now, weak=weak), replace(fit, X=X)


def _features(now: Snapshot) -> tuple[Any, list[tuple[str, Any]]]:
    """Return all the rows' features, and the steps that make them."""
    encoding = now.encoding
    steps = [("features", encoding.encoder)]
    if encoding.smoothed and uses_smoothing(now):
        return encoding.smoothed[1], [*steps, ("smoother", encoding.smoothed[0])]
    return encoding.X, steps


def _shares(
    encoding: Encoding,
    X: Any,
    task: Task,
    groups: np.ndarray | None,
    views: list[tuple[np.ndarray, list[str]]],
) -> Blocks:
    """Weigh the blocks of columns by the true labels and by the weak ones, equally.

    A language model may have read only the text, where other columns matter too.
    """
    blocks, found = sorted(encoding.blocks, key=lambda block: block.start), []
    for rows, labels in views:
        rows, labels = rows[np.array(labels) != ""], [x for x in labels if x]
        if len(labels) >= _MIN_TO_WEIGH and len(set(labels)) > 1:
            some = None if groups is None else groups[rows]
            step, kept = weigh_blocks(
                X[rows], task.y(labels), encoding.blocks, some, True
            )
            found.append(shares := np.zeros(len(blocks)))
            shares[step.weights[[x.start for x in blocks]] > 0] = [x for _, x in kept]
    mean = np.mean(found or [np.ones(len(blocks))], axis=0).clip(_LEAST_SHARE)
    return [
        (x.stop - x.start, s) for x, s in zip(blocks, mean / mean.sum(), strict=True)
    ]
