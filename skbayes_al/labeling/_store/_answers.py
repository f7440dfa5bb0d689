"""What the records come to: one answer for each row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._utils import listing
from .._notes import Notes
from ._records import Record, in_lines


@dataclass(frozen=True)
class Answers:
    """Arrays with an entry for each row of the data. A change makes a new object.

    ``label`` is "" where there is none. ``reason`` is "audit" or "random" for a drawn
    row, and otherwise "". ``listed`` tells whether a labels file asks for the row, and
    ``reviewed`` whether its label has had a second look. ``age`` sorts the answers
    from oldest to newest, though that is a guess where ``round`` is 0. ``place`` says
    where each was read. ``is_own`` marks labels that came with the data, or in a file
    that no command laid out, and ``own_file`` is the first such file that labels the
    row, or -1. An audit row was drawn from ``drawn_from`` rows, or 0 if unknown.

    ``audit_questions`` holds the round, turn and row of each line that was drawn for
    the audit, sorted. The row is -1 if the data no longer has it.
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

    @classmethod
    def of(cls, records: Sequence[Record], ids: Sequence[str], notes: Notes) -> Self:
        """Gather records, given in the order of their files, or raise at conflicts."""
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
        answers = cls(
            *(label, reason, place, skipped, listed, reviewed, age, round, is_own),
            np.full(len(ids), -1),
            drawn_from,
            _audit_questions(records, ids),
        )
        firsts, conflicts, changes = [], [], []
        for row, group in by_row.items():
            if not (standing := answers._set(row, group)):
                continue
            first = next(r for r in group if r.answer or r is standing[0])
            firsts.append((order[standing[0] if standing[0].round else first], row))
            places = {r.answer: r.where for r in standing if r.answer}
            if len(places) > 1:
                each = (f"{name!r} ({where})" for name, where in places.items())
                conflicts.append(f"{ids[row]!r} is {' and '.join(each)}")
            elif old := next(
                (r.answer for r in group if r.answer not in ("", label[row])), ""
            ):
                new = label[row]
                now = repr(new) if new else "no label"
                changes.append(f"{ids[row]!r} from {old!r} to {now} ({place[row]})")
        if conflicts:
            raise ValueError(
                in_lines("Labels conflict. Keep one for each id:", conflicts)
            )
        if changes:
            notes.add(f"Corrections change {listing(changes, 3)}.")
        age[[row for _, row in sorted(firsts)]] = range(len(firsts))
        return answers

    def changed(self, row: int, records: Sequence[Record]) -> Self:
        """Return these answers, with one row's taken from all of its records anew."""
        new = replace(self, **{name: x.copy() for name, x in vars(self).items()})
        new._set(row, records)
        if not self.label[row]:
            new.age[row] = self.age.max() + 1
        return new

    def _set(self, row: int, records: Sequence[Record]) -> list[Record]:
        standing = still_standing(records)
        reasons = {record.reason for record in records}
        self.reason[row] = next((r for r in ("audit", "random") if r in reasons), "")
        self.listed[row] = not (standing and standing[0].is_withdrawal)
        self.place[row] = (standing or records)[0].where
        self.is_own[row] = not any(r.round or r.was_asked for r in records)
        own = (r.file for r in records if r.answer and not (r.round or r.was_asked))
        self.own_file[row] = min(own, default=-1)
        sizes = (r.stamp.n_rows for r in records if r.stamp and r.stamp.n_rows)
        self.drawn_from[row] = min(sizes, default=0)
        if standing:
            self.label[row], self.round[row] = standing[0].answer, standing[0].round
            self.skipped[row] = standing[0].status == "skip"
            self.reviewed[row] = any(record.is_checked for record in standing)
        return standing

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
        """Mask of the rows that have neither a label nor a skip."""
        return (self.label == "") & ~self.skipped

    @property
    def open(self) -> np.ndarray:
        """Mask of the rows that may be picked: unanswered, and not the audit's."""
        return self.unanswered & (self.reason != "audit")

    def oldest_first(self, rows: np.ndarray) -> np.ndarray:
        """Sort answered rows by when they were answered."""
        return rows[np.argsort(self.age[rows], kind="stable")]


def _audit_questions(records: Sequence[Record], ids: Sequence[str]) -> np.ndarray:
    drawn = [record for record in records if record.reason == "audit"]
    # A line whose row has only been edited is asked for again, so it is not lost.
    present = set(ids) if any(record.row is None for record in drawn) else set()
    questions = {
        (r.round, r.stamp.turn if r.stamp else -at, -1 if r.row is None else r.row)
        for at, r in enumerate(drawn)
        if r.row is not None or r.id not in present
    }
    return np.array(sorted(questions), dtype=int).reshape(-1, 3)


def still_standing(records: Sequence[Record]) -> list[Record]:
    """Return a row's answers that no correction has replaced, the deciding one first.

    Answers that knew nothing of each other all stand, and a label goes before a skip.
    """
    said = [record for record in records if record.is_said]
    if len(said) < 2:
        return said
    if reviews := [record.file for record in said if record.overrides]:
        last = max(reviews)  # with no round to go by, the order of the files decides
        if not any(record.change and record.file >= last for record in said):
            said = [r for r in said if r.overrides and r.file == last]
        else:
            said = [record for record in said if not record.overrides]
    said = [r for r in said if not any(other.replaces(r) for other in said)] or said
    # Of two reviews that were made from the same labels, the later file counts.
    last = max((record.file for record in said if record.in_review), default=0)
    said = [record for record in said if not record.in_review or record.file == last]
    return sorted(said, key=lambda r: (not r.answer, r.is_withdrawal, -r.time))
