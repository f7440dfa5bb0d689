"""What people have said about each row so far."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..._tables import Table
from .._job import Job, same_file
from .._notes import Notes
from .._source import Source, TableSource
from ._reading import read_labels


@dataclass(frozen=True)
class Answers:
    """Arrays with an entry for each row of the data. A change makes a new object.

    ``label`` and ``status`` ("skip" or "audit") are "" where there is none. ``listed``
    tells whether a labels file names the row, ``reviewed`` whether its label has had
    a second look, and ``at_random`` whether a search drew it at random. ``age`` sorts
    the labels from oldest to newest, and ``place`` says where a row's label was read.
    """

    label: np.ndarray
    status: np.ndarray
    listed: np.ndarray
    reviewed: np.ndarray
    at_random: np.ndarray
    age: np.ndarray
    place: dict[int, str] = field(default_factory=dict)

    @classmethod
    def none(cls, n_rows: int) -> Self:
        """Return the answers before any is given."""
        label, status = np.full((2, n_rows), "", dtype=object)
        listed, reviewed, at_random = np.zeros((3, n_rows), dtype=bool)
        return cls(label, status, listed, reviewed, at_random, np.zeros(n_rows, int))

    def changed(self, row: int, label: str, status: str, drawn: bool = False) -> Self:
        """Return these answers with another for one row."""
        labels, statuses, age = self.label.copy(), self.status.copy(), self.age.copy()
        reviewed, at_random = self.reviewed.copy(), self.at_random.copy()
        at_random[row] = bool(label) and (drawn or at_random[row])
        reviewed[row] = bool(label and labels[row])
        if not labels[row]:
            age[row] = age.max() + 1
        labels[row], statuses[row] = label, status
        arrays = labels, statuses, self.listed, reviewed, at_random, age
        return type(self)(*arrays, self.place)

    @property
    def training(self) -> np.ndarray:
        """Mask of the rows to learn from."""
        return (self.label != "") & (self.status == "")

    @property
    def audited(self) -> np.ndarray:
        """Mask of the audit rows that have their label."""
        return (self.label != "") & (self.status == "audit")

    @property
    def open(self) -> np.ndarray:
        """Mask of the rows that may be asked for."""
        return (self.label == "") & (self.status == "")

    @property
    def unanswered(self) -> np.ndarray:
        """Mask of the open rows, and of the audit rows that await their label."""
        return (self.label == "") & (self.status != "skip")

    def oldest_first(self, rows: np.ndarray) -> np.ndarray:
        """Sort labelled rows by when they were labelled."""
        return rows[np.argsort(self.age[rows], kind="stable")]


def read_answers(
    job: Job, data: Source, classes: Iterable[str], notes: Notes
) -> Answers:
    """Gather the labels in a column, in subfolders' names and in labels files."""
    files: list[Path | Table] = [*data.given_labels(job, classes, notes)]
    for path in sorted(job.labels, key=round_number):
        if not path.exists():
            raise FileNotFoundError(
                f"There is no labels file {path}. Check its name or, if there are "
                "no labels yet, run suggest without --labels. For labels in a column "
                "of the data, use --label."
            )
        if not same_file(path, job.data):
            files.append(path)
    return answers_in(files, job, data, notes)


def answers_in(
    files: list[Path | Table], job: Job, data: Source, notes: Notes
) -> Answers:
    """Read labels files, and refuse those that were made for other rows."""
    found = read_labels(
        files,
        data.ids,
        task=job.task,
        encoding=job.encoding,
        data=data.table if isinstance(data, TableSource) else None,
        id_column=data.id_column,
        moved=data.moved,
    )
    if found.misfits:
        raise ValueError("\n".join(found.misfits))
    for note in found.notes:
        notes.add(note)
    answers = replace(Answers.none(len(data.ids)), place=found.place)
    answers.label[list(found.label)] = list(found.label.values())
    answers.status[list(found.status)] = list(found.status.values())
    answers.listed[list(found.listed)] = True
    answers.reviewed[list(found.reviewed)] = True
    answers.at_random[list(found.at_random)] = True
    by_age = sorted(found.label, key=found.source.__getitem__)
    answers.age[by_age] = range(len(by_age))
    return answers


def round_number(path: Path) -> tuple[bool, int]:
    """Order the default names by round, which a shell's ``next*.csv`` does not."""
    match = re.fullmatch(r"(next|review)(?:-([0-9]+))?\.(csv|xlsx)", path.name)
    return (match[1] == "review", int(match[2] or 1)) if match else (False, 0)
