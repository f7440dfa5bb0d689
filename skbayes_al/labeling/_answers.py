"""What people have said about each row so far."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ._data import Data
from ._earlier import check_ids_still_fit
from ._files import Table, read_labels
from ._job import Job, same_file
from ._words import count, listing, say

_MAX_CLASSES = 1000


@dataclass
class Answers:
    """Arrays with an entry for each row of the data.

    ``label`` and ``status`` are "" where there is none. ``listed`` tells whether a
    labels file names the row, and ``age`` sorts the labels from oldest to newest.
    """

    label: np.ndarray
    status: np.ndarray
    listed: np.ndarray
    age: np.ndarray

    @classmethod
    def read(cls, job: Job, data: Data) -> Self:
        """Read labels files, and print the reader's notes."""
        ids = data.ids
        files: list[Path | Table] = []
        for path in sorted(job.labels, key=round_number):
            if not path.exists():
                raise FileNotFoundError(
                    f"There is no labels file {path}. Check its name or, if there are "
                    "no labels yet, run suggest without --labels."
                )
            if data.table is not None and same_file(path, job.data):
                files.append(data.as_labels())
            else:
                check_ids_still_fit(data, path)
                files.append(path)
        found = read_labels(files, ids)
        for note in found.notes:
            say(note)
        label, status = np.full((2, len(ids)), "", dtype=object)
        listed, age = np.zeros(len(ids), dtype=bool), np.zeros(len(ids), dtype=int)
        label[list(found.label)] = list(found.label.values())
        status[list(found.status)] = list(found.status.values())
        listed[list(found.listed)] = True
        age[sorted(found.label, key=found.source.__getitem__)] = range(len(found.label))
        answers = cls(label, status, listed, age)
        if len(answers.classes) > _MAX_CLASSES:
            raise ValueError(
                f"The labels name {len(answers.classes):,} classes, and the limit is "
                f"{_MAX_CLASSES:,}. A label must be a class, not an amount or a remark."
            )
        return answers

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
    def classes(self) -> list[str]:
        """The sorted labels of the rows to learn from."""
        return sorted(set(self.label[self.training]))

    def report(self) -> None:
        """Print the counts of each kind of answer, and of each class."""
        counts = Counter(self.label[self.training])
        text = f"{count(counts.total(), 'label')} to learn from"
        if counts:
            ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            each = listing((f"{name} {n:,}" for name, n in ranked), len(ranked))
            text += f", in {count(len(counts), 'class')}: {each}"
        say(f"{text}.")
        waiting = (self.status == "audit") & ~self.audited
        for mask, noun, fate in [
            (
                self.status == "skip",
                "row",
                "marked skip: not learnt from, or asked for",
            ),
            (
                self.open & self.listed,
                "row",
                "left blank under label: fill in at any time",
            ),
            (waiting, "audit row", "left blank: the accuracy is sound once all are in"),
        ]:
            if mask.any():
                say(f"{count(mask.sum(), noun)} {fate}.")


def round_number(path: Path) -> int:
    """Order the default names by round, which a shell's ``next*.csv`` does not."""
    match = re.fullmatch(r"next(?:-([0-9]+))?\.csv", path.name)
    return int(match[1] or 1) if match else 0
