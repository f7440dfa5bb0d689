"""The random sample that the records form. Every figure from an audit is based on it.

The sample is not the rows that happen to have audit labels. It is all the rows up to
the last of them in the random order, since that is uniform whatever people have done.
A row in it that was skipped, left blank, deleted from a labels file or added to the
data later has an unknown label, and the claims assume the worst case.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from ..._containers import take_rows
from .._model import Snapshot
from .._source import new_share
from ._order import SIGNIFICANCE, drawing_order, drawn_in_order, is_by_groups

LARGE_DESIGN_EFFECT = 1.5  # above it, an audit needs more groups rather than more rows
_MIN_FRESH_START = 10
_FEW = 0.02  # of a sample: so many unknown rows cost less than a fresh start


@dataclass(frozen=True)
class Sample:
    """``rows`` are a uniform sample of the ``covered`` ones, a mask over the data.

    ``labels`` has each one's label, its own or a copy's, or "" if that is unknown. Some
    may be training rows. ``n_lost`` more belong to it and can't be identified: they
    were deleted or, ``n_added`` of them, stand for added rows. ``outside`` are the rows
    that the sample would hold of those not covered.

    ``is_in_order`` says that the rows are as they were drawn, so that each prefix of
    them is a random sample too. Otherwise they were marked by hand, or drawn under
    other ids or another seed. With a ``flaw`` they are not random, and no claim holds.

    If rows were drawn ``by_groups``, a mean over them has up to ``design_effect`` times
    the variance of one over independent rows.
    """

    covered: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    outside: np.ndarray
    n_lost: int = 0
    n_added: int = 0
    is_in_order: bool = True
    design_effect: float = 1.0
    by_groups: bool = False
    flaw: str = ""

    @property
    def unknown(self) -> np.ndarray:
        """The rows whose labels would complete the sample."""
        return self.rows[self.labels == ""]

    @property
    def is_complete(self) -> bool:
        """Whether it is a random sample of all the rows, with every label known."""
        return not (len(self.unknown) or len(self.outside) or self.n_lost or self.flaw)


def sample(now: Snapshot) -> Sample:
    """Find what the audit rows, and a search's random rows, are a sample of."""
    answers, order = now.answers, drawing_order(now)
    drawn = (answers.reason != "") & now.encoding.readable
    if not (drawn & (answered := ~answers.unanswered)).any():
        return _of_rows(now, order[:0], now.encoding.readable)
    unasked = ~drawn & now.unanswered & now.encoding.readable
    if (kept := drawn_in_order(now, order)) is not None and (kept & answered).any():
        return _with_groups(now, _in_order(now, order, kept), is_by_groups(now))
    # With no stamp, skip is typed over the status, and the row may have been drawn.
    drawn |= answers.skipped & (answers.round == 0) & now.encoding.readable
    # What suggest --audit has drawn since is at the front, and can be a new sample.
    start = order[np.logical_and.accumulate(~unasked[order])]
    (earlier := drawn.copy())[start] = False
    can_restart = answers.audited[start].sum() >= _MIN_FRESH_START
    found = _out_of_order(now, drawn, earlier if earlier.any() else drawn, unasked)
    lacks_many = found.n_added > _FEW * len(found.rows)
    if can_restart and (found.flaw or len(found.outside) or lacks_many):
        found = _in_order(now, order, drawn & ~earlier)
        return _with_groups(now, found, is_by_groups(now))
    return _with_groups(now, found, by_groups=True)


def design_effect(now: Snapshot, rows: np.ndarray, pool: np.ndarray) -> float:
    """Return Kish's factor for the worst case, in which a group's rows all agree.

    A large group of the ``pool``, a mask, counts even if the sample has missed it.
    """
    if (turns := now.group_turns) is None or not len(rows):
        return 1.0
    met = (np.bincount(now.holdout_units[rows]) ** 2).sum() / len(rows)
    _, firsts, sizes = np.unique(
        now.holdout_units[pool], return_index=True, return_counts=True
    )
    drawn_from = max(np.mean(turns[pool][firsts] <= turns[rows].max()), 1 / len(sizes))
    same_group = sizes @ (sizes - 1) / max(pool.sum() * (pool.sum() - 1), 1)
    expected = 1 + (len(rows) - 1) * min(float(same_group / drawn_from), 1)
    return max(float(met), expected)


def _with_groups(now: Snapshot, found: Sample, by_groups: bool) -> Sample:
    if now.group_turns is None or not by_groups:
        return found
    effect = design_effect(now, found.rows, found.covered)
    return replace(found, design_effect=effect, by_groups=True)


def _of_rows(now: Snapshot, rows: np.ndarray, covered: np.ndarray) -> Sample:
    inside = rows[covered[rows]]
    return Sample(covered, inside, now.labels[inside], rows[~covered[rows]])


def _in_order(now: Snapshot, order: np.ndarray, drawn: np.ndarray) -> Sample:
    # Rows asked for after the last answer are not part of the sample yet.
    answered = drawn & ~now.answers.unanswered
    rows = order[: np.flatnonzero(answered[order])[-1] + 1]
    (holes := np.zeros_like(drawn))[rows] = now.unanswered[rows]
    found = _of_rows(now, rows, now.encoding.readable & ~_unsampled(answered, holes))
    # An image that has become unreadable keeps its place.
    turns = 0 if now.group_turns is None else now.group_turns
    places = np.argsort(now.order) + len(now.order) * turns
    return replace(found, n_lost=_count_lost(now, places))


def _out_of_order(
    now: Snapshot, drawn: np.ndarray, checked: np.ndarray, unasked: np.ndarray
) -> Sample:
    """Assume that the drawn rows are random, unless the ``checked`` ones differ."""
    order, covered = now.readable_order, now.encoding.readable
    if now.group_turns is None:
        covered = covered & ~_unsampled(checked, unasked)
    # Rows that could not be drawn join at the rate at which the others were.
    rate = (drawn & covered).sum() / max(((drawn | unasked) & covered).sum(), 1)
    others = order[(~drawn & ~(unasked & covered))[order]]
    (taken := drawn.copy())[others[: round(rate * len(others))]] = True
    found = _of_rows(now, order[taken[order]], covered)
    # Added rows that were sorted in can't be told apart, but they can be counted.
    sizes = now.answers.drawn_from[now.answers.drawn_from > 0]
    n_rows = len(covered) - (now.encoding.readable & ~covered).sum()
    n_added = round((n_rows / sizes - 1).clip(0).sum())
    ready = now.encoding.ready & covered
    sides = [np.flatnonzero(mask & ready) for mask in (checked, unasked)]
    is_unlike = now.group_turns is None and new_share(
        *(take_rows(now.encoding.X, rows) for rows in sides)
    )
    return replace(
        found,
        n_lost=_count_lost(now, None) + n_added,
        n_added=n_added,
        is_in_order=False,
        flaw="The audit rows are unlike the other rows" if is_unlike else "",
    )


def _unsampled(drawn: np.ndarray, missed: np.ndarray) -> np.ndarray:
    """Mark stretches of the data with no drawn row, and too many missed for luck.

    That is how appended rows show, or a new subfolder.
    """
    n_drawn, n_missed = int(drawn.sum()), int(missed.sum())
    if not n_missed:
        return np.zeros_like(drawn)
    stretch = np.cumsum(drawn)
    sizes = np.bincount(stretch[missed], minlength=n_drawn + 1)
    chances = stats.hypergeom.pmf(sizes, n_drawn + n_missed, n_missed, sizes)
    chances[1:-1] *= n_drawn  # Bonferroni, over the stretches
    return ((chances < SIGNIFICANCE) & (sizes > 0))[stretch] & ~drawn


def _count_lost(now: Snapshot, places: np.ndarray | None) -> int:
    """Count the audit's questions that have no row, by their lines or their turns.

    Between two turns of a round, the order had a row for each turn that is missing.
    """
    questions = now.answers.audit_questions
    n_rowless = int((questions[:, 2] < 0).sum())
    rounds, turns, rows = questions[(questions[:, 0] > 0) & (questions[:, 2] >= 0)].T
    gaps = np.diff(turns) - (1 if places is None else np.abs(np.diff(places[rows])))
    return max(n_rowless, int(gaps[(np.diff(rounds) == 0) & (gaps > 0)].sum()))
