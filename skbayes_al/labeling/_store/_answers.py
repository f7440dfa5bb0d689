"""Resolving the records into one answer for each row."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._utils import listing
from .._notes import Notes
from ._records import Record, in_lines
from ._stamps import RULINGS
from ._votes import (
    Vote,
    active_records,
    consensus,
    deciding_votes,
    first_asked,
    votes_of,
)

_TOLERANCE = 0.5  # standard deviations of all answers, within which numbers agree


@dataclass(frozen=True)
class Answers:
    """Arrays with an entry for each row of the data. A change makes a new object.

    ``label`` is "" where there is none. ``reason`` is "audit" or "random" for a
    randomly drawn row, and otherwise "". ``listed`` tells whether a labels file asks
    for the row, and ``reviewed`` whether its label has been reviewed. ``age`` sorts the
    answers from oldest to newest, though that is a guess where ``round`` is 0.
    ``place`` says where each was read. ``is_own`` marks labels that came with the data,
    or in a file that no command wrote, and ``own_file`` is the first such file that
    labels the row, or -1. An audit row was drawn from ``drawn_from`` rows, or 0 if
    unknown.

    ``audit_questions`` holds the round, turn and row of each line that was drawn for
    the audit, sorted. The row is -1 if the data no longer has it.

    ``votes`` holds a tuple of `Vote` for each row that named people answered, or whose
    answers differ. Such a row is ``disputed`` until it is ``ruled``. Meanwhile it has
    the commonest label or, in the audit, none. ``answered_by`` and ``waits_for`` hold
    tuples of the people who have answered or skipped it, and who have left it blank.
    Numbers that differ by no more than ``tolerance`` are not disputed.
    """

    label: np.ndarray
    reason: np.ndarray
    place: np.ndarray
    skipped: np.ndarray
    listed: np.ndarray
    reviewed: np.ndarray
    age: np.ndarray
    round: np.ndarray
    is_own: np.ndarray
    own_file: np.ndarray
    drawn_from: np.ndarray
    audit_questions: np.ndarray
    disputed: np.ndarray
    ruled: np.ndarray
    votes: np.ndarray
    answered_by: np.ndarray
    waits_for: np.ndarray
    tolerance: float | None = None

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        ids: Sequence[str],
        notes: Notes,
        are_numbers: bool = False,
        may_conflict: bool = False,
    ) -> Self:
        """Resolve records, given in the order of their files.

        Raise if two answers with no names differ, unless they ``may_conflict``.
        """
        by_row: dict[int, list[Record]] = defaultdict(list)
        order: dict[Record, tuple[int, float, int]] = {}
        file = before = highest = 0
        for line, record in enumerate(records):
            if record.file != file:
                file, before = record.file, highest
            highest = max(highest, record.round)
            if record.row is not None:
                by_row[record.row].append(record)
                # With no stamp, an answer comes after the rounds of earlier files.
                order[record] = (
                    (record.round, record.stamp.turn, record.row)
                    if record.stamp and record.round
                    else (before, np.inf, line)
                )
        label, reason, place = np.full((3, len(ids)), "", dtype=object)
        skipped, listed, reviewed, is_own = np.zeros((4, len(ids)), dtype=bool)
        age, round, drawn_from = np.zeros((3, len(ids)), dtype=int)
        (tuples := np.empty((3, len(ids)), dtype=object)).fill(())
        votes, answered_by, waits_for = tuples
        disputed, ruled = np.zeros((2, len(ids)), dtype=bool)
        answers = cls(
            *(label, reason, place, skipped, listed, reviewed, age, round, is_own),
            np.full(len(ids), -1),
            drawn_from,
            _audit_questions(records, ids),
            *(disputed, ruled, votes, answered_by, waits_for),
            _tolerance(records) if are_numbers else None,
        )
        firsts, conflicts, changes = [], [], []
        for row, group in by_row.items():
            if not (active := answers._set(row, group)):
                continue
            first = next(r for r in group if r.answer or r is active[0])
            oldest = first_asked(active)
            firsts.append((order[oldest if oldest.round else first], row))
            labelled = [record for record in active if record.answer]
            places = {r.answer: r.where for r in labelled if not (r.by or r.is_ruling)}
            if len(places) > 1 and not may_conflict:
                each = (f"{name!r} ({where})" for name, where in places.items())
                conflicts.append(f"{ids[row]!r} is {' and '.join(each)}")
            elif len({record.answer for record in labelled}) > 1:
                continue
            elif old := next(
                (r.answer for r in group if r.answer not in ("", label[row])), ""
            ):
                new = label[row]
                now = repr(new) if new else "no label"
                changes.append(f"{ids[row]!r} from {old!r} to {now} ({place[row]})")
        if conflicts:
            raise ValueError(
                in_lines("Labels conflict. Keep one for each id:", conflicts)
                + "\nOr run review with the same files, to choose a label for each."
            )
        if changes:
            notes.add(f"Corrections change {listing(changes, 3)}.")
        age[[row for _, row in sorted(firsts)]] = range(len(firsts))
        return answers

    def changed(self, row: int, records: Sequence[Record]) -> Self:
        """Return these answers, with one row's recomputed from all of its records."""
        new = self.refreshed({row: records})
        if not self.label[row]:
            new.age[row] = self.age.max() + 1
        return new

    def refreshed(self, records: Mapping[int, Sequence[Record]]) -> Self:
        """Recompute several rows from their records, and keep their ages."""
        arrays: Any = {k: x for k, x in vars(self).items() if isinstance(x, np.ndarray)}
        new = replace(self, **{name: x.copy() for name, x in arrays.items()})
        for row, group in records.items():
            new._set(row, group)
        return new

    def _set(self, row: int, records: Sequence[Record]) -> list[Record]:
        active = active_records(records)
        reasons = {record.reason for record in records}
        self.reason[row] = next((r for r in ("audit", "random") if r in reasons), "")
        self.listed[row] = not (active and active[0].is_withdrawal)
        self.place[row] = (active or records)[0].where
        self.is_own[row] = not any(r.round or r.was_asked for r in records)
        own = (r.file for r in records if r.answer and not (r.round or r.was_asked))
        self.own_file[row] = min(own, default=-1)
        sizes = (r.stamp.n_rows for r in records if r.stamp and r.stamp.n_rows)
        self.drawn_from[row] = min(sizes, default=0)
        if active:
            self.label[row], self.round[row] = active[0].answer, active[0].round
            self.skipped[row] = active[0].status == "skip"
            self.reviewed[row] = any(record.is_checked for record in active)
        if len(records) > 1 or records[0].by or self.votes[row]:
            self._set_people(row, records, active)
        return active

    def _set_people(
        self, row: int, records: Sequence[Record], active: list[Record]
    ) -> None:
        labels = {record.answer for record in active} - {""}
        is_ruled = bool(active) and not active[0].is_withdrawal
        is_ruled = is_ruled and active[0].is_ruling
        named = [record for record in records if record.by]
        votes = votes_of(records, active) if named or len(labels) > 1 else ()
        self.votes[row], self.disputed[row] = votes, False
        if len(labels) > 1:
            self.label[row], self.disputed[row] = consensus(
                [vote.label for vote in deciding_votes(votes)], self.tolerance
            )
            # A majority can be wrong, and letting the model decide would bias the
            # audit.
            if self.disputed[row] and self.reason[row] == "audit":
                self.label[row] = ""
        self.ruled[row] = is_ruled and not self.disputed[row]
        self.reviewed[row] |= self.ruled[row]
        responses = [r for r in named if r.has_response and not r.is_ruling]
        people = {record.person for record in responses}
        last = (active_records([r for r in responses if r.person == x]) for x in people)
        names = (found[0].person for found in last if not found[0].is_withdrawal)
        self.answered_by[row] = tuple(sorted(names))
        asked = {r.person for r in named if not (r.has_response or r.change)}
        self.waits_for[row] = tuple(sorted(asked - people))

    def status(self, row: int) -> str:
        """Return a row's status as a labels file has it."""
        return "skip" if self.skipped[row] else self.reason[row]

    @property
    def training(self) -> np.ndarray:
        """Mask of the rows to learn from."""
        return (self.label != "") & (self.reason != "audit")

    @property
    def given(self) -> np.ndarray:
        """Mask of the training rows that neither a model nor a draw asked for."""
        return self.is_own & self.training

    @property
    def audited(self) -> np.ndarray:
        """Mask of the audit rows that have their label."""
        return (self.label != "") & (self.reason == "audit")

    @property
    def unanswered(self) -> np.ndarray:
        """Mask of the rows that have no label, no skip and no dispute."""
        return (self.label == "") & ~self.skipped & ~self.disputed

    @property
    def open(self) -> np.ndarray:
        """Mask of the rows that may be picked: unanswered, and not the audit's."""
        return self.unanswered & (self.reason != "audit")

    @property
    def voted(self) -> np.ndarray:
        """The rows that have ``votes``."""
        rows = np.flatnonzero(~self.unanswered)
        return rows[self.votes[rows].astype(bool)]

    def contenders(self, row: int) -> list[Vote]:
        """Return the answers, or the rulings, that a row's label is chosen from."""
        return deciding_votes(self.votes[row])

    def commonest(self, row: int) -> str:
        """Return the commonest of those or, for numbers, their median."""
        return consensus([x.label for x in self.contenders(row)], self.tolerance)[0]

    def oldest_first(self, rows: np.ndarray) -> np.ndarray:
        """Sort answered rows by when they were answered."""
        return rows[np.argsort(self.age[rows], kind="stable")]


def _tolerance(records: Sequence[Record]) -> float:
    distinct = {(r.row, r.answer) for r in records if r.answer and r.row is not None}
    values = np.sort([float(label) for _, label in distinct] or [0.0])
    # From the interquartile range, so that one outlier does not inflate it.
    return _TOLERANCE * float(np.ptp(np.quantile(values, [0.25, 0.75]))) / 1.349


def _audit_questions(records: Sequence[Record], ids: Sequence[str]) -> np.ndarray:
    drawn = [r for r in records if r.reason == "audit" and r.change not in RULINGS]
    # Two people may have a round of the same number, each with turns of its own.
    people = sorted({"", *(r.person for r in drawn if r.stamp and r.stamp.ask)})
    rounds = {
        r: r.round * len(people) + people.index(r.person if r.stamp.ask else "")
        for r in drawn
        if r.stamp and r.round
    }
    # A line whose row has only been edited is asked for again, so it is not lost.
    present = set(ids) if any(record.row is None for record in drawn) else set()
    questions = {
        (
            rounds.get(r, 0),
            r.stamp.turn if r.stamp else -at,
            -1 if r.row is None else r.row,
        )
        for at, r in enumerate(drawn)
        if r.row is not None or r.id not in present
    }
    return np.array(sorted(questions), dtype=int).reshape(-1, 3)
