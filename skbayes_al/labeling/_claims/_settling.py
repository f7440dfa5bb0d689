"""Whether more labels have stopped changing the predictions."""

from collections.abc import Callable
from typing import NamedTuple

from ...stopping import _PATIENCE, _THRESHOLD, _agreement, _next_check
from .._model import Fit, Snapshot

_SAMPLE = 2000


class Check(NamedTuple):
    """How far the predictions agree between two numbers of labels."""

    n_before: int
    n_after: int
    agreement: float
    threshold: float = _THRESHOLD

    @property
    def passed(self) -> bool:
        return self.agreement >= self.threshold


class Settling(NamedTuple):
    """The stopping rule's last checks, newest first, up to the first that failed."""

    checks: list[Check]

    @property
    def is_settled(self) -> bool:
        return sum(check.passed for check in self.checks) == _PATIENCE


def settling(now: Snapshot, earlier_fit: Callable[[int], Fit | None]) -> Settling:
    """Replay `SettledPredictions`'s last checks, by up to two more fits."""
    checks: list[Check] = []
    if (later := now.fit) is None:
        return Settling(checks)
    task, sample = later.task, now.order[now.encoding.ready[now.order]][:_SAMPLE]
    after = later.predict(sample).label
    while len(checks) < _PATIENCE and all(check.passed for check in checks):
        n_after = len(later.rows)
        n = next((n for n in range(n_after, 0, -1) if _next_check(n) <= n_after), 0)
        if not n or (earlier := earlier_fit(n)) is None:
            break
        before = earlier.predict(sample).label
        pair = task.y(list(before)), task.y(list(after))
        checks.append(Check(n, n_after, _agreement(*pair, not task.names)))
        later, task, after = earlier, earlier.task, before
    return Settling(checks)
