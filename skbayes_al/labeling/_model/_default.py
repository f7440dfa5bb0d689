"""The commands' model: the task's own, helped by smoothing and the classes' names."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from modAL.models import ActiveLearner
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize

from ..._base import FarTargetError
from ..._containers import stack_rows, take_rows
from ...gaussian_process import Blocks, GPClassifier, GPRegressor
from ...strategies import auto_sampling
from .._job import Job
from .._source import Encoding
from .._task import TASKS, Classes, Task
from ._base import MAX_CANDIDATES, Fit, Model, Predictions, Snapshot
from ._block_weights import weigh_blocks
from ._class_names import (
    GOOD_MATCH,
    POOR_MATCH,
    name_match_score,
    texts_of,
    toward_pool,
)
from ._neighbors import neighbors_vote
from ._self_training import self_train

# With more labels, smoothing gains nothing and harms calibration.
_MAX_SMOOTHED_LABELS = 999
# With more labels per class, self-training gains nothing. The other limits, on labels
# and names together and on the pool's rows, keep it within a second.
_MAX_LABELS_A_CLASS, _MAX_TAUGHT, _MAX_SORTED = 5, 800, 5000
_PROCESSES = GPClassifier, GPRegressor


class DefaultModel(Model):
    strategy: Callable[..., np.ndarray] = staticmethod(auto_sampling)

    def __init__(self, job: Job) -> None:
        self.job, self.task = job, TASKS[job.task]
        self._names: tuple[tuple[Any, ...], Any, Any] | None = None

    def _learner(self, encoding: Encoding) -> tuple[ActiveLearner, str]:
        estimator, words = self.task.estimator(self.job, encoding.has_pixels)
        return ActiveLearner(estimator, self.strategy), words

    def describe(self, now: Snapshot) -> str:
        smoothed = ", on features smoothed over similar rows"
        return self._learner(now.encoding)[1] + smoothed * uses_smoothing(now)

    def fit(self, now: Snapshot, rows: np.ndarray) -> Fit | None:
        encoding, labels = now.encoding, list(now.answers.label[rows])
        if not encoding.ready.any():
            return None
        names, X_names, X_taught = self._named_rows(now)
        X = take_rows(encoding.X, rows)
        match = name_match_score(X_names, names, X, labels, self.task)
        if match < POOR_MATCH:
            names = []
        steps, X_all = [("features", encoding.encoder)], encoding.X
        if names:
            X = stack_rows([X, X_taught])
        if uses_smoothing(now) and (smoothed := encoding.smoothed) and X.shape[0]:
            smoother, X_all = smoothed
            steps, X = [*steps, ("smoother", smoother)], smoother.transform(X)
        X, labels, task = self._training_set(now, X, labels + names)
        if len(set(labels)) < 2:
            return None
        learner, y = self._learner(encoding)[0], task.y(labels)
        groups, blocks = _groups(encoding, rows, len(labels)), encoding.blocks
        try:
            if len(blocks) == 1:
                teach(learner, X, y, groups)
            else:
                _teach_weighted(learner, X, y, groups, blocks)
        except FarTargetError as error:
            at = abs(y - error.value).argmin()
            raise ValueError(
                f"Row {encoding.data.ids[rows[at]]!r} has the label {labels[at]}, "
                "which is far from the others and looks like a code for a missing "
                "value. Correct it, or skip that row."
            ) from error
        fit = Fit(learner, task, X_all, rows, labels, now.answers, steps, len(names))
        if match >= GOOD_MATCH:
            self._learn_from_pool(now, fit)
        return fit

    def _learn_from_pool(self, now: Snapshot, fit: Fit) -> None:
        """Refine a new fit of many classes that have few labels each."""
        estimator, weigh = _unwrapped(fit.learner.estimator)
        n_classes = len(fit.task.names)
        if not isinstance(estimator, GPClassifier) or self.task is not Classes:
            return
        few = len(fit.rows) <= _MAX_LABELS_A_CLASS * n_classes
        if n_classes > 2 and few and len(fit.labels) <= _MAX_TAUGHT:
            pool = now.order[now.encoding.ready[now.order]][-_MAX_SORTED:]
            X_pool = weigh(take_rows(fit.X, pool)) if uses_smoothing(now) else None
            X, y = weigh(fit.learner.X_training), fit.learner.y_training
            self_train(estimator, X, y, now.holdout_units[fit.rows], X_pool)

    def _training_set(
        self, now: Snapshot, X: Any, labels: list[str]
    ) -> tuple[Any, list[str], Task]:
        return X, labels, self.task.of(labels)

    def _named_rows(self, now: Snapshot) -> tuple[list[str], Any, Any]:
        """Return the names that can be taught, their features, and those to teach."""
        encoding, texts = now.encoding, texts_of(now.listed_classes)
        if not texts or not encoding.text_columns:
            return [], None, None
        key = texts, encoding, (is_smoothed := uses_smoothing(now))
        if self._names is None or self._names[0] != key:
            X = encoding.of_texts(list(texts.values()))
            self._names = key, X, toward_pool(X, encoding.X) if is_smoothed else X
        return list(texts), *self._names[1:]

    def query(
        self, now: Snapshot, n_rows: int, candidates: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        encoding, fit = now.encoding, now.fit
        learner = self._learner(encoding)[0] if fit is None else fit.learner
        X = fit.X if fit else encoding.smoothed[1] if encoding.smoothed else encoding.X
        if fit is None and len(blocks := encoding.blocks) > 1:
            X = X[:, blocks[0]]  # no label shows a use for the others yet
        return learner.query(
            X,
            n_instances=n_rows,
            exclude=~candidates,
            subsample=MAX_CANDIDATES,
            random_state=self.job.seed,
            X_labeled=take_rows(X, known) if len(known) else None,
        )[0]

    def held_out(self, now: Snapshot, fit: Fit) -> Predictions:
        estimator, weigh = _unwrapped(fit.learner.estimator)
        if isinstance(estimator, GPRegressor):
            return Predictions(fit.task, estimator._loo)
        if not isinstance(estimator, GPClassifier):
            return super().held_out(now, fit)
        outputs = estimator._loo_proba[:, : len(fit.task.names)]
        # A row's nearest neighbours would be its own group.
        groups = _groups(now.encoding, fit.rows, len(fit.labels))
        if self.task is Classes and groups is None:
            codes = np.searchsorted(
                estimator.classes_, np.array(fit.labels, dtype=object)
            )
            X = weigh(fit.learner.X_training)
            votes = neighbors_vote(estimator.embed(X), codes, outputs.shape[1])
            outputs = normalize(np.sqrt(outputs * votes), "l1")
        return Predictions(fit.task, outputs[: len(fit.rows)])


def _unwrapped(estimator: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return the estimator behind any block weights, and the function applying them."""
    if "weights" in getattr(estimator, "named_steps", ()):
        return estimator[-1], estimator[0].transform
    return estimator, lambda X: X


def uses_smoothing(now: Snapshot) -> bool:
    """Tell whether to use the smoothed features."""
    few = now.answers.training.sum() <= _MAX_SMOOTHED_LABELS
    return now.encoding.smoothed is not None and bool(few)


def _groups(encoding: Encoding, rows: np.ndarray, n_taught: int) -> np.ndarray | None:
    """Return the training set's groups, if any has two rows. Each name has its own."""
    if encoding.data.groups is None:
        return None
    codes = np.r_[encoding.data.groups[0][rows], -1 - np.arange(n_taught - len(rows))]
    distinct, groups = np.unique(codes, return_inverse=True)
    return groups if len(distinct) < n_taught else None


def _teach_weighted(
    learner: ActiveLearner,
    X: Any,
    y: np.ndarray,
    groups: np.ndarray | None,
    blocks: list[slice],
) -> None:
    """Fit the learner behind a step that weighs the blocks of columns."""
    is_process = isinstance(learner.estimator, _PROCESSES)
    weights, shares = weigh_blocks(X, y, blocks, groups, is_process)
    teach(learner, weights.transform(X), y, groups, shares)
    steps = [("weights", weights), ("classifier", learner.estimator)]
    learner.estimator, learner.X_training = Pipeline(steps), X


def teach(
    learner: ActiveLearner,
    X: Any,
    y: np.ndarray,
    groups: np.ndarray | None = None,
    blocks: Blocks = (),
) -> None:
    """Fit the learner from scratch, calibrated for new ``groups`` if any are given."""
    estimator = learner.estimator
    if isinstance(estimator, _PROCESSES):
        estimator._groups, estimator._blocks = groups, blocks
    with warnings.catch_warnings():
        # Early rounds of a task with many classes do have about one label each.
        warnings.filterwarnings("ignore", "The number of unique classes")
        learner.fit(X, y)
    for name in ("_groups", "_blocks"):  # a saved model may be refitted to other rows
        vars(estimator).pop(name, None)
