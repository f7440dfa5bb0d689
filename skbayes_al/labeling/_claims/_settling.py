"""Whether more labels have stopped changing the predictions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...stopping import _PATIENCE, _THRESHOLD, _agreement, _next_check
from .._model import Fit, Snapshot
from ._accuracy import Audit
from ._sample import Sample

_SAMPLE = 2000
_CORRECTED = 0.1  # of the latest labels: with more corrections, labelling still helps


class Check(NamedTuple):
    """How far the predictions agree between two numbers of labels.

    Weak labels make predictions stable from the start, right or wrong. So with them,
    ``n_corrected`` counts the labels in between that differ from the earlier answer.
    """

    n_before: int
    n_after: int
    agreement: float
    threshold: float = _THRESHOLD
    n_corrected: int = 0

    @property
    def has_many_corrections(self) -> bool:
        return self.n_corrected > _CORRECTED * (self.n_after - self.n_before)

    @property
    def passed(self) -> bool:
        return self.agreement >= self.threshold and not self.has_many_corrections


class Settling(NamedTuple):
    """The stopping rule's last checks, newest first, up to the first that failed.

    Predictions can't change for a class that the model has never learnt. ``unlearnt``
    names those that are known to exist, and an unknown one may hold up to the share
    ``unseen`` of the rows, with 95% confidence.
    """

    checks: list[Check]
    unlearnt: tuple[str, ...] = ()
    unseen: float = 0.0

    @property
    def is_settled(self) -> bool:
        n_passed = sum(check.passed for check in self.checks)
        return n_passed == _PATIENCE and not self.unlearnt

    @property
    def caveat(self) -> str:
        if self.unseen >= 0.5:
            return "A rare class may not have come up yet."
        share = f"{math.ceil(100 * self.unseen)}%"
        text = f"A class of up to {share} of the rows may not have come up yet."
        return text * bool(self.unseen)

    def can_stop(self, audit: Audit | None) -> bool:
        """Tell whether labelling can stop, which also needs a measured accuracy."""
        return self.is_settled and audit is not None and audit.is_informative


def replay_checks(
    now: Snapshot, earlier_fit: Callable[[int], Fit | None]
) -> list[Check]:
    """Replay `SettledPredictions`'s last checks, by up to two more fits."""
    checks: list[Check] = []
    if (later := now.fit) is None:
        return checks
    task, sample = later.task, now.order[now.encoding.ready[now.order]][:_SAMPLE]
    after = later.predict(sample).label
    while len(checks) < _PATIENCE and all(check.passed for check in checks):
        n_after = len(later.rows)
        n = next((n for n in range(n_after, 0, -1) if _next_check(n) <= n_after), 0)
        if not n or (earlier := earlier_fit(n)) is None:
            break
        before = earlier.predict(sample).label
        pair = task.y(list(before)), task.y(list(after))
        check = Check(n, n_after, _agreement(*pair, not task.names))
        if now.weak is not None and task.noun:
            new = later.rows[~np.isin(later.rows, earlier.rows)]
            differ = earlier.predict(new).label != later.answers.label[new]
            check = check._replace(n_corrected=int(differ.sum()))
        checks.append(check)
        later, task, after = earlier, earlier.task, before
    return checks


def settling(now: Snapshot, drawn: Sample, checks: list[Check]) -> Settling:
    """Combine the checks with the classes that the model has no label of."""
    if (fit := now.fit) is None or not fit.task.noun:
        return Settling(checks)
    audited = now.answers.label[now.answers.audited]
    known = {*now.listed_classes, *fit.task.counts(audited)}
    learnt = {*fit.task.counts(fit.labels[: len(fit.rows)])}
    learnt.update(now.weak.names if now.weak else ())
    n_random = len(drawn.rows) / drawn.design_effect if drawn.is_complete else 0
    # A class list is assumed to be complete. Otherwise, by the rule of three:
    unseen = 0.0 if now.listed_classes else 3 / max(n_random, 3)
    return Settling(checks, tuple(sorted(known - learnt)), unseen)
