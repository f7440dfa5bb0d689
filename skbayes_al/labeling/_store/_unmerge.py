"""Undoing a merge of classes: which labels it changed, and restoring them."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from ._class_list import ClassList
from ._records import Record
from ._state import State, by_row, flat
from ._votes import active_records


class MergedLines:
    """Remembers the lines that name the class ``old``, just before it is merged.

    ``names`` holds every class or tag on them.
    """

    def __init__(self, state: State, old: str) -> None:
        def has_it(label: str) -> bool:
            return old in state.task.split(label)

        self._round = state.round
        others = {
            row: [record.answer for record in lines]
            for row, lines in state.others.items()
            if row >= 0 and any(has_it(record.answer) for record in lines)
        }
        own = [record for record in flat(state.own) if has_it(record.answer)]
        self._own = {_key(record): record.answer for record in own}
        labels = {
            row: state.mine.label[row] for row in {*others, *state.own} if row >= 0
        }
        self._labels = {row: label for row, label in labels.items() if has_it(label)}
        self.names = set(
            state.task.counts(
                {
                    *self._own.values(),
                    *(x for labels in others.values() for x in labels),
                }
            )
        )

    def restore(self, state: State, classes: ClassList) -> State:
        """Split the labels again, given the class list without the merge."""
        round = state.round + 1

        @cache
        def today(label: str, is_merged: bool = False) -> str:
            current = (state.classes if is_merged else classes).current
            return state.task.renamed(label, lambda name: current(name, self._round))

        def own(record: Record) -> Record:
            # A label that was changed and changed back counts as never changed.
            row = -1 if record.row is None else record.row
            was = self._own.get(_key(record)) or self._labels.get(row)
            if not was or record.answer != today(was, is_merged=True):
                return record
            # By this mark, the line outranks that of an older copy of the file.
            stamp = record.stamp and record.stamp._replace(renamed_in=round)
            return replace(record, label=today(was), stamp=stamp)

        new = replace(
            state.with_classes(classes),
            others=state.retraced(state.others, classes),
            own=by_row([*map(own, flat(state.own))]),
        )
        labels = state.answers.label.copy()
        moved = (
            row for row, lines in new.others.items() if any(x.former for x in lines)
        )
        for row in {*moved, *new.own}:
            if row >= 0 and labels[row]:
                labels[row] = active_records(new.records(row))[0].answer
        new = replace(new, answers=replace(state.answers, label=labels))
        return new.with_votes_recounted()


def _key(record: Record) -> Hashable:
    """Identify a line of the page's file, even after that is read again."""
    where = (record.id, record.checksum) if record.row is None else record.row
    return where, record.time
