"""Whether a search has found nearly all the rows of its class."""

from dataclasses import dataclass

import numpy as np

from ...stopping import GuaranteedRecall
from .._model import Snapshot
from .._task import Task

RECALL = 0.95


@dataclass(frozen=True)
class Search:
    """Where a search stands. Skipped and unreadable rows are no part of it.

    ``is_done`` says that, with 95% confidence, ``recall`` of the class's rows have been
    found. ``needs_random`` says to ask for random rows next, and
    ``n_random_left`` of those would end the search if none were of the class.
    """

    name: str
    n_found: int
    n_read: int
    n_rows: int
    is_done: bool
    needs_random: bool
    n_random_left: int
    recall: float = RECALL


def search(now: Snapshot, task: type[Task], name: str) -> Search:
    """Run the stopping rule over the labels, oldest first."""
    answers, order = now.answers, now.readable_order
    pool = order[~answers.skipped[order]]
    is_read = answers.label[pool] != ""
    # Random rows count up to the first gap, since people leave the hard ones blank.
    unbroken = np.zeros(len(answers.label), dtype=bool)
    unbroken[pool] = np.logical_and.accumulate(is_read)
    read = answers.oldest_first(pool[is_read])
    rule = GuaranteedRecall(max(len(pool), 1), recall=RECALL)
    at_random = (answers.reason == "random") & unbroken
    hits = task.has(answers.label[read], name)
    is_done = bool(len(read)) and rule.update(hits, at_random=at_random[read])
    return Search(
        name,
        rule.n_found,
        rule.n_read,
        len(pool),
        is_done,
        # With no fit, there is nothing to rank by.
        needs_random=not is_done and (rule.needs_random or now.fit is None),
        n_random_left=0 if is_done else rule.n_random_left,
    )
