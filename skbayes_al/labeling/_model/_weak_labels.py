"""The weak columns' answers as labels, under the classes' current names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._tables import is_number
from ..._utils import count, listing
from .._notes import Notes
from .._source import (
    NameMatcher,
    TableSource,
    find_classes,
    is_refusal,
    name_key,
    weak_numbers,
)
from .._store import Store
from .._task import MAX_CLASSES, Tags, Task, join_tags

_FREE_TEXT = 100, 5  # over 100 names with under 5 rows each are not classes
_MIN_NUMBERS = 6  # from this many distinct numbers, fractions are not classes
_ALIKE = 0.85  # difflib's ratio, as for typos
_MIN_LABELS = 5  # that share no class with a column, before it is refused


@dataclass(frozen=True, eq=False)
class WeakAnswers:
    """Each source's label for each row, or "", and any confidences, by its column.

    ``meanings`` has the class that each name in an answer stands for. A fit does not
    learn the answers of the ``withheld`` rows, a mask.
    """

    task: type[Task]
    columns: list[tuple[str, str | None]]
    labels: dict[str, np.ndarray]
    confidences: dict[str, np.ndarray]
    meanings: dict[str, str]
    withheld: np.ndarray

    @cached_property
    def distinct(self) -> list[str]:
        """The different labels that the sources give."""
        return sorted(set().union(*self.labels.values()) - {""})

    @property
    def names(self) -> list[str]:
        """The classes or tags that some source names."""
        return sorted(self.task.counts(self.distinct))


def as_labels(
    answers: Sequence[str] | np.ndarray, task: type[Task], meanings: Mapping[str, str]
) -> np.ndarray:
    """Return the label that each answer gives, or "" for a gap."""
    if not task.noun:
        values = weak_numbers(list(answers)).tolist()
        return np.array([repr(x) if x == x else "" for x in values], dtype=object)
    matcher = NameMatcher(meanings)

    def label(answer: str) -> str:
        if task is not Tags:
            return matcher.one(answer)
        return "" if (tags := matcher.several(answer)) is None else join_tags(tags)

    codes, distinct = pd.factorize(np.asarray(answers, dtype=object))
    return np.array([answer and label(answer) for answer in distinct], object)[codes]


def describe_matches(name: str, answers: np.ndarray, labels: np.ndarray) -> str:
    """Count a column's matches and gaps. No answer is tied to its row."""
    unread = Counter(answers[(labels == "") & (answers != "")])
    text = (
        f"Weak labels in {name}: {int((labels != '').sum()):,} matched, and "
        f"{count(int((labels == '').sum()), 'gap')}"
    )
    if not unread:
        return f"{text}."
    # A long answer may quote its row, and so tell a person what the source made of it.
    short = [repr(x) for x, _ in unread.most_common() if len(x) <= 30][:3]
    such = f", such as {listing(short)}" if short else ""
    return f"{text}, of which {unread.total():,} could not be read as one answer{such}."


class WeakLabels:
    """Reads a job's weak columns, and matches them again when the classes change.

    Unless the classes are listed, it offers the store those that the columns name.
    """

    def __init__(self, store: Store, notes: Notes) -> None:
        data = store.source
        assert isinstance(data, TableSource)
        self._store, self._task = store, store.task
        self._columns = [(x.name, x.confidence) for x in data.weak]
        self._answers = {
            x.name: x.answers(data.table, not store.task.noun) for x in data.weak
        }
        self._confidences: dict[str, np.ndarray] = {}
        self._cache: tuple[Any, WeakAnswers] | None = None
        for column in data.weak:
            if not any(self._answers[column.name]):
                raise ValueError(f"--weak-label {column.name}: that column is empty.")
            if (values := column.confidences(data.table)) is None:
                continue
            if np.isnan(values).all():
                raise ValueError(
                    f"--weak-confidence {column.confidence}: that column holds no "
                    "numbers, nor words such as low and high. Name another column."
                )
            self._confidences[column.name] = values
        found = self._offer() if self._task.noun and not store.is_listed else []
        for name, labels in self.now().labels.items():
            self._check(name, labels, notes)
        if found:
            notes.add(
                f"Took {count(len(found), self._task.noun)} from the weak labels: "
                f"{listing(sorted(found), 12)}. To set the list yourself, give "
                "--classes."
            )
        self._check_can_learn(notes)
        self._note_near_misses(notes)

    def now(self) -> WeakAnswers:
        """Return the answers: the same object, until the classes change."""
        store = self._store
        key = store.classes, store.renames
        if (kept := self._cache) is None or kept[0] != key:
            meanings = self._meanings()
            labels = {
                name: as_labels(answers, self._task, meanings)
                for name, answers in self._answers.items()
            }
            none = np.zeros(len(store.source.ids), dtype=bool)
            weak = WeakAnswers(
                self._task, self._columns, labels, self._confidences, meanings, none
            )
            kept = self._cache = key, weak
        return kept[1]

    def _meanings(self) -> dict[str, str]:
        """Map each name that a column may use to its class, after all the renames."""
        store, classes = self._store, self._store.classes
        former = [old for _, old, _ in store.renames if old.isprintable()]
        names = dict.fromkeys([*classes, *former, *sorted(store.removed_classes)])
        used = self._task.counts(set(store.answers.label) - {""})
        typed = {name_key(name): name for name in used}
        meanings = {}
        for name in names:
            today = store.today(name, 0)
            if today not in used and not store.is_listed:  # a person's spelling wins
                today = typed.get(name_key(today), today)
            meanings[name] = today if today in classes else ""
        return meanings

    def _offer(self) -> list[str]:
        store, known = self._store, self._meanings()
        if (sought := store.job.sought) is not None:
            known = {sought: sought} | known
        answers = Counter(x for cells in self._answers.values() for x in cells if x)
        found = find_classes(answers, known, self._task is Tags)
        flag = f"--weak-label {listing(self._answers)}"
        n_names, n_each = _FREE_TEXT
        is_thin = n_names < len(found) > answers.total() / n_each
        are_codes = not is_thin and all(x.lstrip("+-").isdecimal() for x in found)
        if len(found) >= _MIN_NUMBERS and all(map(is_number, found)) and not are_codes:
            raise ValueError(
                f"{flag}: the answers are numbers, such as {listing(found[:3])}. Add "
                "--task number or, if they are classes, list them in --classes."
            )
        if is_thin or len(found) + len(store.classes) > MAX_CLASSES:
            raise ValueError(self._free_text(flag, len(answers)))
        store.offer([*found, *filter(None, [sought])])
        return found

    def _free_text(self, flag: str, n_distinct: int) -> str:
        return (
            f"{flag}: with {count(n_distinct, 'different answer')}, it looks like free "
            f"text, and not like one {self._task.noun} per row. If the answers name "
            "the classes, list those in a file, and give it as --classes. For numbers, "
            "add --task number, and for several tags per row, --task tags."
        )

    def _check(self, name: str, labels: np.ndarray, notes: Notes) -> None:
        answers, store = self._answers[name], self._store
        flag = f"--weak-label {name}"
        tried = Counter(answers[answers != ""])
        n_tried = sum(n for answer, n in tried.items() if not is_refusal(answer))
        are_few = 2 * (labels != "").sum() < n_tried
        if are_few and self._task.noun and not store.is_listed:
            raise ValueError(self._free_text(flag, len(tried)))
        such = listing(repr(answer[:40]) for answer, _ in tried.most_common(3))
        if not any(labels):
            wanted = "is one clear number"
            if self._task.noun:
                wanted = f"names one {self._task.noun}"
                wanted += f" of {listing(map(repr, store.classes))}" * store.is_listed
            raise ValueError(
                f"{flag}: no answer in that column {wanted}. The commonest are {such}."
            )
        own = self._task.counts(given := store.answers.label[store.answers.label != ""])
        is_apart = not own.keys() & self._task.counts(set(labels) - {""})
        if is_apart and len(own) > 1 and len(given) >= _MIN_LABELS:
            raise ValueError(
                f"{flag}: its answers, such as {such}, share no {self._task.noun} with "
                f"your labels, {listing(map(repr, own))}. Use the same names in both."
            )
        notes.add(describe_matches(name, answers, labels), is_warning=bool(are_few))

    def _check_can_learn(self, notes: Notes) -> None:
        store, weak = self._store, self.now()
        given = store.answers.label[store.answers.training]
        sought = store.job.sought and store.class_named(store.job.sought)
        if sought and sought not in weak.names:
            notes.warn(
                f"No weak label is {sought!r}, so they can't help to find it. They are "
                f"{listing(map(repr, weak.names))}."
            )
        elif not sought and len({*weak.distinct, *given}) < 2:
            text = f"--weak-label {listing(weak.labels)}: every answer is "
            text += repr(weak.distinct[0])
            if all(map(all, weak.labels.values())):
                raise ValueError(
                    f"{text}, so there is nothing to learn from it. Name another "
                    "column."
                )
            # As with a rule for one class, which is silent on the other rows.
            notes.add(f"{text}, so the model starts once you have given another label.")

    def _note_near_misses(self, notes: Notes) -> None:
        """Name a person's class that no source has, if one has nearly that name."""
        store, theirs = self._store, self.now().names
        own = self._task.counts(set(store.answers.label) - {""})
        for name in sorted(own.keys() - {*theirs, *store.listed_classes}):
            like = get_close_matches(name, theirs, 1, _ALIKE)
            if like and not re.search(r"\d", name):
                notes.warn(
                    f"Your labels have {name!r}, and the weak labels {like[0]!r}. They "
                    f"count as two. If they are one {self._task.noun}, spell yours "
                    "that way, or merge them on the page."
                )
