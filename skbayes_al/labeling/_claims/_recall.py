"""Whether a search has found nearly all the rows of its class."""

from dataclasses import dataclass, replace

import numpy as np

from ..._utils import count
from ...stopping import GuaranteedRecall
from .._model import Snapshot
from .._task import Task
from ._sample_warnings import where

RECALL = 0.95


@dataclass(frozen=True)
class Search:
    """A search's status. A row is read with its copies, and a skipped one is not.

    ``is_done`` says that, with 95% confidence, ``recall`` of the class's distinct rows
    have been found. ``needs_random`` says to ask for random rows next, and
    ``n_random_left`` of those would end the search if none were of the class. An
    ``obstacle`` says what to label before random rows count again.
    """

    name: str
    n_found: int
    n_read: int
    n_rows: int
    is_done: bool
    needs_random: bool
    n_random_left: int
    obstacle: str = ""
    recall: float = RECALL
    n_copies_found: int = 0  # among ``n_found``


@dataclass(frozen=True)
class _Reading:
    """For each row in the random order: whether it was read, why, and when."""

    is_read: np.ndarray
    is_hit: np.ndarray
    at_random: np.ndarray
    time: np.ndarray  # NaN for a label with no stamp


def search(now: Snapshot, task: type[Task], name: str) -> Search:
    """Run the stopping rule over the labels, whatever their order in the files."""
    answers, order = now.answers, now.readable_order
    pool = order[now.copies[order] == order]
    is_read = now.labels[pool] != ""
    is_hit = np.zeros_like(is_read)
    is_hit[is_read] = task.has(now.labels[pool[is_read]], name)
    times = np.full(len(now.copies), np.nan)
    stamped = np.flatnonzero((answers.label != "") & (answers.round > 0))
    np.fmin.at(times, now.copies[stamped], answers.age[stamped])
    # Random rows count up to the first gap, since people pass over the hard ones.
    unbroken = np.logical_and.accumulate(is_read)
    was_drawn = answers.reason[pool] == "random"
    reading = _Reading(is_read, is_hit, was_drawn & unbroken, times[pool])

    advice = _replay(reading, [_as_read(reading)])
    rules = [advice] if _is_timed(reading) else _without_order(reading)
    is_done = bool(is_read.any()) and any(rule.update([]) for rule in rules)
    n_copies = np.bincount(now.copies)[pool]
    return Search(
        name,
        int(n_copies[is_hit].sum()),
        int(n_copies[is_read].sum()),
        len(order),
        is_done,
        # With no fit, there is nothing to rank by.
        needs_random=not is_done and (advice.needs_random or now.fit is None),
        n_random_left=0 if is_done else min(rule.n_random_left for rule in rules),
        obstacle="" if is_done else _obstacle(now, pool[~is_read], name),
        n_copies_found=int((n_copies[is_hit] - 1).sum()),
    )


def _replay(
    reading: _Reading, parts: list[np.ndarray], confidence_level: float = 0.95
) -> GuaranteedRecall:
    n_rows = max(len(reading.is_read), 1)
    rule = GuaranteedRecall(n_rows, recall=RECALL, confidence_level=confidence_level)
    for rows in parts:
        rule.update(reading.is_hit[rows], at_random=reading.at_random[rows])
    return rule


def _is_timed(reading: _Reading) -> bool:
    """Tell whether all labels have stamps, and the random rows came in their order."""
    rises = (np.diff(reading.time[reading.at_random]) > 0).all()
    return bool(rises and not np.isnan(reading.time[reading.is_read]).any())


def _without_order(reading: _Reading) -> list[GuaranteedRecall]:
    """Return tests that need no more of the order than is known. Any one may pass."""
    is_timed = ~np.isnan(reading.time)
    if is_timed[reading.at_random].all():
        return [_replay(reading, _least_favourable(reading))]
    # Random hits at unknown times can cost more evidence than the random misses give,
    # so a second test leaves them out. The two split the 5% (Bonferroni).
    afresh = replace(reading, at_random=reading.at_random & is_timed)
    return [_replay(one, _least_favourable(one), 0.975) for one in (reading, afresh)]


def _as_read(reading: _Reading) -> np.ndarray:
    """Order the rows as they were read. A guess at that only guides the picks."""
    time = reading.time.copy()
    untimed = np.isnan(time) & reading.is_read
    time[untimed] = np.where(reading.is_hit | reading.at_random, -2, -1)[untimed]
    # Take half of the ranking's misses to have come since its last find.
    time[np.flatnonzero(time == -1)[::2]] = -3
    return np.argsort(time, kind="stable")[: reading.is_read.sum()]


def _least_favourable(reading: _Reading) -> list[np.ndarray]:
    """Order the rows so that they show no more than they did in their true order.

    A random find costs the more evidence, the fewer rows of the class are left, so it
    goes as late as it can have come. A random miss gives the more, the fewer other rows
    are left. So ranked misses go first only as far as the draws passed over their like.
    """
    drawn = np.flatnonzero(reading.at_random)
    ranked = reading.is_read & ~reading.at_random
    finds, misses = (
        np.flatnonzero(ranked & side) for side in (reading.is_hit, ~reading.is_hit)
    )
    is_other = ~(ranked & reading.is_hit)
    reach = is_other[: drawn[-1] + 1].sum() / is_other.sum() if len(drawn) else 1
    n_first = max(int(is_other.sum() - len(drawn) / reach), 0)
    times = np.r_[
        np.nan_to_num(reading.time[finds], nan=-np.inf),
        np.maximum.accumulate(np.nan_to_num(reading.time[drawn], nan=np.inf)),
    ]
    middle = np.r_[finds, drawn][np.argsort(times, kind="stable")]
    return [misses[:n_first], middle, misses[n_first:]]


def _obstacle(now: Snapshot, unread: np.ndarray, name: str) -> str:
    """Return a message if the next row in the random order was skipped."""
    skipped = now.answers.skipped & (now.labels == "")
    if not len(unread) or not now.with_copies(skipped)[unread[0]]:
        return ""
    # All of them: to label only those that the draw has met would bias it.
    rows = np.flatnonzero(skipped)
    return (
        f"{count(len(rows), 'skipped row')} may be {name!r}, so the search can't be "
        f"shown to be complete until you label {where(now, rows)}. If in doubt, label "
        f"it {name!r}."
    )
