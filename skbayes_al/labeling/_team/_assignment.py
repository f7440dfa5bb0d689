"""Assigning rows to people by hashing ids and names, which needs no coordination."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._claims import reserved_prefix
from .._job import Job
from .._model import Snapshot
from .._store import Answers, is_overlap, person, row_key


class Assignment:
    """Each row ranks the members at random, and belongs to the first.

    So when one joins or leaves, the others keep their rows (rendezvous hashing). Rows
    reserved for audits are assigned round-robin instead, which keeps an audit balanced.
    """

    def __init__(self, job: Job, ids: Sequence[str], order: np.ndarray) -> None:
        self.names = {person(name): name for name in sorted(job.team, key=person)}
        self.members, self.me = list(self.names), person(job.by or "")
        self._ids, self._order = ids, order

    @property
    def is_shared(self) -> bool:
        """Whether this person labels as one of a team."""
        return bool(self.members and self.me)

    @cached_property
    def keys(self) -> np.ndarray:
        return np.array([*map(row_key, self._ids)], dtype=np.uint64)

    @cached_property
    def overlap(self) -> np.ndarray:
        """Mask of the rows that two people answer, whatever the first one says."""
        return np.array([*map(is_overlap, self.keys.tolist())], dtype=bool)

    def _scores(self, keys: np.ndarray) -> np.ndarray:
        salts = np.array([*map(row_key, self.members)], dtype=np.uint64)
        x = keys[:, None] ^ salts  # mixed as in SplitMix64
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return x ^ (x >> np.uint64(31))

    @cached_property
    def _owners(self) -> np.ndarray:
        owners, kept = (
            self._scores(self.keys).argmax(axis=1),
            reserved_prefix(self._order),
        )
        owners[kept] = np.arange(len(kept)) % len(self.members)
        return owners

    def ranking(self, row: int) -> list[str]:
        """Return the members in the order in which they are asked for a row."""
        places = np.argsort(self._scores(self.keys[[row]])[0])[::-1].tolist()
        return [self.members[i] for i in dict.fromkeys([self._owners[row], *places])]

    def is_in_pair(self, rows: np.ndarray) -> np.ndarray:
        """Tell which rows have this person first or second in their `ranking`."""
        scores, owners = self._scores(self.keys[rows]), self._owners[rows]
        scores[np.arange(len(rows)), owners] = 0
        me = self.members.index(self.me)
        return (owners == me) | (scores.argmax(axis=1) == me)

    def pending(self, answers: Answers, row: int) -> list[str]:
        """Return the members who have a row, still blank, in a file of theirs."""
        return [name for name in answers.waits_for[row] if name in self.names]

    def pending_picks(self, now: Snapshot) -> np.ndarray:
        """Return the picks that colleagues have been given, and not yet answered."""
        if not self.is_shared:
            return np.empty(0, dtype=int)
        answers = now.answers
        rows = _asked(answers, answers.open & now.encoding.ready)
        theirs = [row for row in rows if {*self.pending(answers, row)} - {self.me}]
        return np.array(theirs, dtype=int)

    def owners(self, now: Snapshot) -> np.ndarray:
        """Return who is to give each row's first answer, as places in ``members``.

        A row stays with a member who has been asked for it, and so do its copies.
        """
        answers, first = now.answers, now.encoding.copies
        owners = self._owners.copy()
        for row in _asked(answers, answers.unanswered):
            if asked := self.pending(answers, row):
                name = self.me if self.me in asked else asked[0]
                owners[first[row]] = self.members.index(name)
        return owners[first]

    def share(self, now: Snapshot) -> np.ndarray:
        """Return a mask of the unanswered rows assigned to this person."""
        if not self.is_shared:
            return now.unanswered
        return now.unanswered & (self.owners(now) == self.members.index(self.me))

    def askable(self, now: Snapshot, mine: Answers) -> np.ndarray:
        """Return a mask of the rows that this person could still answer blind."""
        if not self.is_shared:
            return now.unanswered
        answers = now.answers
        return now.unanswered | (answers.training & ~answers.ruled & mine.unanswered)

    def abandoned_audit_rows(self, now: Snapshot) -> np.ndarray:
        """Return this person's part of the audit rows that ex-members left blank."""
        answers, order = now.answers, now.readable_order
        rows = order[(self.share(now) & (answers.reason == "audit"))[order]]
        if not self.is_shared:
            return rows[:0]
        return rows[[self.me not in answers.waits_for[row] for row in rows]]


def _asked(answers: Answers, mask: np.ndarray) -> list[int]:
    """Return those of the rows that someone has in a file, still blank."""
    rows = np.flatnonzero(answers.listed & mask)
    return rows[answers.waits_for[rows].astype(bool)].tolist()
