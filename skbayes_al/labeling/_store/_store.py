"""The answers and the classes so far."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._job import Job
from .._notes import Notes
from .._source import Source
from .._task import MAX_CLASSES, TASKS
from ._answers import Answers, read_answers
from ._classes_file import read_classes


class Store:
    """``admit`` returns a class's name, or raises if the model can't be taught it."""

    def __init__(
        self, job: Job, source: Source, notes: Notes, admit: Callable[[str], str] = str
    ) -> None:
        self.job, self.source, self.task, self._admit = (
            job,
            source,
            TASKS[job.task],
            admit,
        )
        self.listed_classes: dict[str, str] = {}
        if job.classes is not None:
            self.listed_classes = read_classes(job.classes, encoding=job.encoding)
        self.answers = read_answers(job, source, self.listed_classes, notes)
        self.check_size(self.answers)
        self._editing = threading.RLock()

    @property
    def classes(self) -> list[str]:
        """The classes or tags to choose from: those listed, then the others used."""
        labels = self.answers.label
        used = self.task.counts(set(labels[labels != ""]))
        return [*self.listed_classes, *sorted(used.keys() - self.listed_classes.keys())]

    def label(
        self, row: int, label: str, *, audit: bool = False, at_random: bool = False
    ) -> str:
        """Give or change a row's label, and return it as it is kept.

        ``audit`` is for `audit_rows`, and ``at_random`` for `random_rows`. A row
        keeps that mark until `forget`.
        """
        if not (label := self.task.tidy(label)):
            raise ValueError("A label can't be empty. Skip the row, or forget it.")
        with self._editing:
            audit = audit or self.answers.status[row] == "audit"
            answers = self.answers.changed(
                row, label, "audit" if audit else "", at_random
            )
            self.check_size(answers)
            self.answers = answers
        return label

    def skip(self, row: int) -> None:
        """Leave a row out: it is neither learnt from nor asked for."""
        with self._editing:
            self.answers = self.answers.changed(row, "", "skip")

    def forget(self, row: int) -> None:
        """Remove a row's label or mark, so that it may be asked for again."""
        with self._editing:
            self.answers = self.answers.changed(row, "", "")

    def add_class(self, name: str, description: str = "") -> None:
        """List a class or a tag that no row need have yet."""
        name = self.one_name(name)
        with self._editing:
            self.listed_classes = self.listed_classes | {name: description}

    def rename_class(self, old: str, new: str) -> np.ndarray:
        """Rename a class or tag, or merge it into another. Return the changed rows."""
        new = self.one_name(new)
        with self._editing:
            old_labels = self.answers.label
            rename = lambda name: new if name == old else name  # noqa: E731
            labels = np.array(
                [self.task.renamed(x, rename) for x in old_labels], object
            )
            rows = np.flatnonzero(labels != old_labels)
            self.answers = replace(self.answers, label=labels)
            listed = self.listed_classes
            self.listed_classes = {
                new if name == old else name: listed.get(new, text)
                if name == old
                else text
                for name, text in listed.items()
            }
        return np.array(rows, dtype=int)

    def one_name(self, name: str) -> str:
        if len(names := self.task.split(self.task.tidy(name))) != 1 or not names[0]:
            raise ValueError(f"{name[:40]!r} is not the name of one class or tag.")
        return self._admit(names[0])

    def check_size(self, answers: Answers) -> None:
        for name in self.task.counts(set(answers.label) - {""}):
            self._admit(name)
        n_classes = len(self.task.counts(set(answers.label[answers.training])))
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"The labels name {n_classes:,} classes, and the limit is "
                f"{MAX_CLASSES:,}. For amounts, add --task number, and for several "
                "tags a row, --task tags."
            )
