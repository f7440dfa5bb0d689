"""The records and the class list at one moment, and each change that they can take."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .._task import Task
from ._answers import Answers, still_standing
from ._class_list import ClassList
from ._records import Record
from ._stamps import CHECKED, EDITED, PICKED, WITHDRAWN, Correction, Stamp

Lines = Mapping[int, list[Record]]  # by row; lines that name none have negative keys


@dataclass(frozen=True)
class State:
    """``own`` holds the lines that a change may rewrite, and ``others`` all the rest.

    ``answers`` is what they come to, and ``round`` the highest in any of them.
    """

    task: type[Task]
    others: Lines
    own: Lines
    classes: ClassList
    round: int
    answers: Answers

    def records(self, row: int) -> list[Record]:
        both = self.others.get(row, []) + self.own.get(row, [])
        return sorted(both, key=lambda record: record.file)

    def n_rows_with(self, name: str) -> int:
        labels = self.answers.label
        return self.task.counts(labels[labels != ""])[name]

    def change_to(self, row: int, label: str, is_skip: bool) -> str:
        """Say how an answer would change a row's earlier one, if it has any."""
        if not still_standing(self.records(row)):
            return ""
        if label and self.answers.label[row]:
            return CHECKED
        return EDITED if label or is_skip else WITHDRAWN

    def stamp(self, row: int, checksum: str, change: str, reason: str = "") -> Stamp:
        """Stamp a row's next answer. A corrected label keeps its place in the order."""
        first = (round := self.round + 1), 1
        said = [record for record in self.records(row) if record.is_said]
        if self.answers.label[row]:
            old = still_standing(said)[0].stamp
            first = (old.round, old.turn) if old else (0, 0)
        reason = self.answers.reason[row] or reason or PICKED
        asked = [r.stamp.n_rows for r in self.records(row) if r.stamp and r.reason]
        n_rows = min(asked, default=len(self.answers.label)) * (reason == "audit")
        stamp = Stamp(*first, reason, checksum, n_rows=n_rows)
        if not change:
            return stamp
        seen = [r.correction.first if r.correction else r.time for r in said]
        last = max(record.time for record in said)
        return stamp._replace(correction=Correction(change, round, min(seen), last))

    def with_answer(self, row: int, lines: list[Record]) -> Self:
        """Replace a row's own lines, or raise if another file would override them."""
        new = replace(self, own={**self.own, row: lines}, round=self.round + 1)
        if (standing := still_standing(records := new.records(row))[0]) not in lines:
            raise ValueError(
                f"That label was settled in {standing.where}, which overrides "
                f"{lines[0].where}. Change it there."
            )
        classes = self.classes
        for name in self.task.counts(filter(None, [lines[0].label])):
            classes = classes.added(name)
        return replace(new, classes=classes, answers=self.answers.changed(row, records))

    def with_classes(self, classes: ClassList) -> Self:
        """Take an edited class list. The edit is a round of its own."""
        round = self.round + 1
        return replace(self, classes=replace(classes, round=round), round=round)

    def with_rename(self, old: str, new: str) -> Self:
        def renamed(label: str) -> str:
            return self.task.renamed(label, lambda name: new if name == old else name)

        def each(lines: Lines) -> Lines:
            return by_row(
                [
                    replace(r, label=renamed(r.label)) if old in r.answer else r
                    for r in flat(lines)
                ]
            )

        codes, labels = pd.factorize(self.answers.label)
        labels = np.array([*map(renamed, labels)], dtype=object)[codes]
        return replace(
            self.with_classes(self.classes.renamed(old, new, self.round + 1)),
            others=each(self.others),
            own=each(self.own),
            answers=replace(self.answers, label=labels),
        ).with_reuse_marked()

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


def flat(lines: Lines) -> Iterator[Record]:
    return (record for group in lines.values() for record in group)


def by_row(records: list[Record]) -> Lines:
    lines = defaultdict(list)
    for number, record in enumerate(records, 1):
        lines[-number if record.row is None else record.row].append(record)
    return dict(lines)
