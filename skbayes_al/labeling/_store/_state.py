"""The records and the class list at one moment, and each change that they can take."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from .._task import Task
from ._answers import Answers
from ._class_list import ClassList, Rename
from ._people import is_overlap, person, row_key
from ._records import Record
from ._stamps import (
    CHECKED,
    EDITED,
    PICKED,
    RULED,
    RULINGS,
    UNRULED,
    WITHDRAWN,
    Correction,
    Stamp,
)
from ._votes import active_records, first_asked

Lines = Mapping[int, list[Record]]  # by row; lines that name none have negative keys


@dataclass(frozen=True)
class State:
    """``own`` holds the lines that a change may rewrite, and ``others`` all the rest.

    ``answers`` is resolved from both, and ``round`` the highest in any of them. Changes
    are made ``by`` someone, or "". If they are named, ``blind`` holds the answers
    without other people's, and without rulings.
    """

    task: type[Task]
    others: Lines
    own: Lines
    classes: ClassList
    round: int
    answers: Answers
    by: str = ""
    blind: Answers | None = None

    @property
    def mine(self) -> Answers:
        return self.answers if self.blind is None else self.blind

    def records(self, row: int) -> list[Record]:
        both = self.others.get(row, []) + self.own.get(row, [])
        return sorted(both, key=lambda record: record.file)

    def visible(self, row: int) -> list[Record]:
        return visible_to(self.by, self.records(row))

    def rulings(self, row: int) -> list[Record]:
        """Return this person's rulings on a row that still count."""
        return [
            record
            for record in active_records(self.records(row))
            if record.change == RULED and record.person == person(self.by)
        ]

    def n_rows_with(self, name: str) -> int:
        """Count the rows that have a class, including in an outvoted answer."""
        answers = self.answers
        (has := np.zeros_like(answers.skipped))[answers.label != ""] = self.task.has(
            answers.label[answers.label != ""], name
        )
        for row in answers.voted:
            has[row] |= self.task.has([x.label for x in answers.votes[row]], name).any()
        return int(has.sum())

    def change_to(self, row: int, label: str, is_skip: bool) -> str:
        """Say how an answer would change a row's earlier one, if it has any."""
        if not self.by and self.answers.votes[row] and (label or is_skip):
            return RULED  # so that named people's answers stay on record
        if not active_records(self.visible(row)):
            return ""
        if label and self.mine.label[row]:
            return CHECKED
        return EDITED if label or is_skip else WITHDRAWN

    def stamp(
        self, row: int, id_: str, checksum: str, change: str, reason: str = ""
    ) -> Stamp:
        """Stamp a row's next answer. A corrected label keeps its place in the order."""
        first = (round := self.round + 1), 1
        is_ruling = change in RULINGS
        responses = [
            r
            for r in (self.records if is_ruling else self.visible)(row)
            if r.has_response
        ]
        if responses and (old := first_asked(active_records(responses))).answer:
            first = (old.stamp.round, old.stamp.turn) if old.stamp else (0, 0)
        reason = self.answers.reason[row] or reason or PICKED
        asked = [r.stamp.n_rows for r in self.records(row) if r.stamp and r.reason]
        n_rows = min(asked, default=len(self.answers.label)) * (reason == "audit")
        stamp = Stamp(*first, reason, checksum, n_rows=n_rows)
        if self.by and not is_ruling:
            stamp = stamp.asked(self.is_second_opinion(row, id_))
        if not change:
            return stamp
        if change == UNRULED:
            responses = self.rulings(row)
        elif change == RULED:
            responses = [record for record in responses if record.is_ruling]
        return stamp._replace(correction=_correction(change, round, responses))

    def is_second_opinion(self, row: int, id_: str) -> bool:
        """Tell whether an answer now would be asked for because of other people's."""
        me = person(self.by)
        for record in self.records(row):  # as when it was first asked
            if record.person == me and record.stamp and record.stamp.ask:
                return record.stamp.is_second_opinion
        if me in self.answers.answered_by[row]:
            return False
        n_others = len({vote.person for vote in self.answers.votes[row]} - {me})
        return n_others >= (2 if is_overlap(row_key(id_)) else 1)

    def with_answer(self, row: int, line: Record) -> Self:
        """Replace this person's line, or raise if another file would override it.

        Rulings, and lines of other people that were pasted in, stay beside it.
        """
        old = self.own.get(row, [])
        like = [
            record
            for record in old
            if record.is_ruling == line.is_ruling and record.person in ("", line.person)
        ]
        # People's own columns in the file are kept.
        lines = [replace(line, shown=x.shown | line.shown) for x in like or [line]]
        kept = [record for record in old if record not in like]
        new = replace(self, own={**self.own, row: kept + lines}, round=self.round + 1)
        records, visible = new.records(row), new.visible(row)
        active = active_records(records if line.is_ruling else visible)[0]
        is_overridden = active.overrides if line.is_ruling else active not in lines
        if is_overridden and not (like and line.is_withdrawal and active.by):
            raise ValueError(
                f"That label was settled in {active.where}, which overrides "
                f"{line.where}. Change it there."
            )
        classes = self.classes
        for name in self.task.counts(filter(None, [line.label])):
            classes = classes.added(name)
        blind = self.blind
        if blind is not None and not line.is_ruling:
            blind = blind.changed(row, visible)
        answers = self.answers.changed(row, records)
        return replace(new, classes=classes, answers=answers, blind=blind)

    def with_votes_recounted(self) -> Self:
        """Recompute the votes, after their classes have changed."""
        rows = self.answers.voted.tolist()
        answers = self.answers.refreshed({row: self.records(row) for row in rows})
        blind = self.blind
        if blind is not None:
            rows = np.flatnonzero(~blind.unanswered).tolist()
            blind = blind.refreshed({row: self.visible(row) for row in rows})
        return replace(self, answers=answers, blind=blind)

    def with_classes(self, classes: ClassList) -> Self:
        """Take an edited class list. The edit is a round of its own."""
        round = self.round + 1
        return replace(self, classes=replace(classes, round=round), round=round)

    def with_rename(self, old: str, new: str) -> Self:
        step = Rename(round := self.round + 1, old, new)
        state = self.with_classes(self.classes.renamed(old, new, round))
        news = ClassList(renames=(step,))
        codes, labels = pd.factorize(self.answers.label)
        labels = np.array(
            [self.task.renamed(x, news.current) for x in labels], dtype=object
        )
        state = replace(
            state,
            others=self.renamed(self.others, news),
            own=self.renamed(self.own, news),
            answers=replace(self.answers, label=labels[codes]),
        )
        return state.with_votes_recounted().with_reuse_marked()

    def renamed(self, lines: Lines, news: ClassList) -> Lines:
        """Apply further renames to lines. Each keeps its original label."""
        if not news.renames:
            return lines
        today = cache(lambda label: self.task.renamed(label, news.current))

        def each(record: Record) -> Record:
            if (label := today(record.answer)) == record.answer:
                return record
            former = record.former or (record.label, news.renames[0].round - 0.5)
            return replace(record, label=label, former=former)

        return by_row([*map(each, flat(lines))])

    def retraced(self, lines: Lines, classes: ClassList) -> Lines:
        """Rename lines again from their original labels, after an undo."""

        def each(record: Record) -> Record:
            if record.former is None:
                return record
            label, round = record.former
            today = self.task.renamed(label, lambda name: classes.current(name, round))
            return replace(record, label=today)

        return by_row([*map(each, flat(lines))])

    def with_reuse_marked(self) -> Self:
        """Mark the own labels that would be taken for an older use of their name."""

        def marked(record: Record) -> Record:
            if (stamp := record.stamp) is None or not self.classes.renames:
                return record
            names = self.task.split(record.answer)
            if all(self.classes.current(x, stamp.names_round) == x for x in names):
                return record
            return replace(record, stamp=stamp._replace(renamed_in=self.round))

        return replace(self, own=by_row([*map(marked, flat(self.own))]))


def visible_to(by: str, records: Sequence[Record]) -> list[Record]:
    """Return the records that someone may see, and correct."""
    if not by:
        return list(records)
    return [r for r in records if r.person in ("", person(by)) and not r.is_ruling]


def _correction(kind: str, round: int, responses: list[Record]) -> Correction:
    """Name the answers that are replaced, with all that those had replaced."""
    if not responses:
        return Correction(kind, round, 0, 0)
    earlier = [
        r.correction for r in responses if r.correction and r.change not in RULINGS
    ]
    if kind == RULED:
        earlier = [r.correction for r in responses if r.correction and r.correction.saw]
    first = min([*(r.time for r in responses), *(span.first for span in earlier)])
    saw = {x for r in responses for x in r.marks} | {
        x for one in earlier for x in one.saw
    }
    if not all(span.saw for span in earlier):  # version 1, which replaced all it spans
        saw = set()
    return Correction(
        kind, round, first, max(r.time for r in responses), tuple(sorted(saw))
    )


def flat(lines: Lines) -> Iterator[Record]:
    return (record for group in lines.values() for record in group)


def by_row(records: list[Record]) -> Lines:
    lines = defaultdict(list)
    for number, record in enumerate(records, 1):
        lines[-number if record.row is None else record.row].append(record)
    return dict(lines)
