"""One run of a command: the fitted learner, and how good it is."""

import warnings

import numpy as np
from modAL.models import ActiveLearner
from sklearn.base import clone

from ..stopping import _PATIENCE, SettledPredictions, _next_check
from ..strategies import auto_sampling
from ._answers import Answers
from ._audit import audit_order, interval, passed_over, reserved
from ._data import Data
from ._features import make_features
from ._job import Job
from ._words import count, say

_SETTLING_ROWS = 2000


class Round:
    """Features, and a learner that is fitted if the labels hold two classes."""

    def __init__(self, job: Job, data: Data, answers: Answers) -> None:
        self.job, self.data, self.answers = job, data, answers
        self.features = make_features(job, data, answers)
        self.X, self.readable = self.features.X, self.features.readable
        self.order = audit_order(data.ids, job.seed)
        self.order = self.order[self.readable[self.order]]
        answers.report()
        if n_lost := (answers.training & ~self.readable).sum():
            say(f"Not learnt from: {count(n_lost, 'label')} of unreadable images.")
        self.trained = np.flatnonzero(answers.training & self.readable)
        self.learner = self._fit(self.trained)

    @property
    def is_fitted(self) -> bool:
        return self.learner.y_training is not None

    def _fit(self, rows: np.ndarray) -> ActiveLearner:
        learner = ActiveLearner(clone(self.features.classifier), auto_sampling)
        y = self.answers.label[rows]
        with warnings.catch_warnings():
            # Early rounds of a task with many classes do have about one label each.
            warnings.filterwarnings("ignore", "The number of unique classes")
            return learner.fit(self.X[rows], y) if len(set(y)) > 1 else learner

    def report_quality(self) -> None:
        """Say whether predictions have settled, and how accurate they are."""
        if self.is_fitted:
            say(self._settling())
            if self.answers.audited.any() or (self.answers.open & self.readable).any():
                say(self._accuracy())
        elif len(self.trained):
            say("The model starts to learn once the labels hold two classes.")

    def _settling(self) -> str:
        """Replay the stopping rule's last checks, by leaving out the newest labels."""
        by_age = self.trained[np.argsort(self.answers.age[self.trained])]
        sample = self.X[self.order[:_SETTLING_ROWS]]
        later, n_later = self.learner, len(by_age)
        for _ in range(_PATIENCE):
            n = next((n for n in range(n_later, 0, -1) if _next_check(n) <= n_later), 0)
            earlier = self._fit(np.sort(by_age[:n]))
            if earlier.y_training is None:
                return "It is too early to tell whether predictions have settled."
            rule = SettledPredictions(sample, patience=1)
            rule.update(earlier)
            if not rule.update(later):
                agreement = np.floor(100 * rule.history[0][1]) / 100
                return (
                    f"Predictions have not settled: from {n:,} labels to {n_later:,} "
                    f"their agreement is {agreement:.2f}, under {rule.threshold}."
                )
            later, n_later = earlier, n
        return (
            f"Predictions have settled: the last {len(by_age) - n_later:,} labels "
            "changed few of them."
        )

    def _accuracy(self) -> str:
        audit = self.answers.audited & self.readable
        n_rows = int(audit.sum())
        if not n_rows:
            size = min(100, max(1, len(reserved(self.order))))
            return f"To measure accuracy, ask for random rows: suggest --audit {size}."
        predicted = self.learner.predict(self.X[np.flatnonzero(audit)])
        n_right = int((predicted == self.answers.label[audit]).sum())
        low, high = interval(n_right, n_rows)
        text = (
            f"Accuracy on new rows like these: {n_right / n_rows:.1%} (95% interval "
            f"{low}% to {high}%), from {n_right:,} of {count(n_rows, 'audit row')}."
        )
        if passed_over(self.order, audit, self.answers.training) > n_rows / 20:
            text += (
                " Some rows that a random audit would hold were already labelled for "
                "training, so this speaks only of the others."
            )
        elif len(self.trained) > len(self.order) / 20:
            text += " The rows that the picks have left are probably easier."
        return text
