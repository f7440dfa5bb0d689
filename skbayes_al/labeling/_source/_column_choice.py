"""Which columns to learn from as labels arrive, and what to tell the user of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._tables import REFERENCE_TEXT, is_bibliographic, reference_columns
from ..._utils import listing
from .._job import Job
from .._notes import Note, Notes
from ._columns import Columns, note_roles, read_columns
from ._leaks import find_leaks, is_only_labelled
from ._likely_groups import GroupFinder, check_groups
from ._table import TableSource
from ._weak_hints import check_not_repeated, flag_with, weak_label_hints


class ColumnChoice:
    """Leaves out columns that leak the label, and says so when that changes."""

    def __init__(
        self,
        job: Job,
        data: TableSource,
        split: Callable[[str], list[str]],
        notes: Notes,
    ) -> None:
        if job.sought:
            data = _by_text_alone(data)
        self._job, self._data, self._split, self._notes = job, data, split, notes
        check_groups(data, notes)
        check_not_repeated(data)
        self._has_features = job.features is not None
        self._all = self._chosen = read_columns(data, notes, self._has_features)
        self._finder = None if data.groups else GroupFinder(job, data, self._all)
        self._labels: np.ndarray | None = None
        self._warnings: dict[str, Note] = {}  # for each column that is left out

    def choose(self, labels: np.ndarray) -> Columns:
        """Return the columns for these labels: the same object, until they change.

        Give the audit's labels too. A model can learn a leak from fewer labels than it
        takes to prove one, and the audit would then overstate its accuracy.
        """
        if self._labels is None or not np.array_equal(labels, self._labels):
            found = find_leaks(self._job, self._all, labels, self._split)
            leaks = sorted(set(found) - {*self._data.keep, *self._data.text})
            if leaks != sorted(self._warnings):
                self._chosen = self._all.without(leaks)
            if self._labels is None:
                note_roles(self._data, self._chosen.by_role, self._notes)
                if self._all.counters:
                    self._notes.add(f"  {self._how_to_keep_a_counter()}")
                for hint in weak_label_hints(self._data, self._job.task):
                    self._notes.warn(hint)
            self._note_leaks(leaks, labels)
            self._note_groups(labels)
            self._labels = labels
        has_vectors = self._has_features or self._chosen.vectors
        if self._chosen.frame.columns.empty and not has_vectors:
            cause = "If one holds text, name it with --text."
            if self._all.counters:
                cause = f"{self._how_to_keep_a_counter()} {cause}"
            if leaks := list(self._warnings):
                cause = (
                    f"All that it has, {listing(leaks)}, gives the answer away (target "
                    "leakage). If new rows will have it before they are labelled, add "
                    f"{_keep(leaks[0])}."
                )
            raise ValueError(f"{self._data.path} has no column to learn from. {cause}")
        return self._chosen

    def _how_to_keep_a_counter(self) -> str:
        return " ".join(
            f"The column {name} goes up in steps of 1, like a row counter. If it is a "
            f"setting or a measurement, add {_keep(name)}."
            for name in self._all.counters
        )

    def _note_leaks(self, leaks: list[str], labels: np.ndarray) -> None:
        for name in [name for name in self._warnings if name not in leaks]:
            self._notes.remove(self._warnings.pop(name))  # the page shows all warnings
            self._notes.add(
                f"The column {name} no longer matches the labels, and is used again."
            )
        for name in leaks:
            if name not in self._warnings:
                sign, cells = "it matches the labels so far", self._all.frame.get(name)
                is_checked = self._job.task == "number" and cells is not None
                if is_checked and is_only_labelled(cells, labels != ""):
                    sign = "only labelled rows have it"
                text = (
                    f"The column {name} is left out, since it gives the answer away: "
                    f"{sign}. If new rows will have it before they are labelled, add "
                    f"{_keep(name)}."
                )
                self._warnings[name] = Note(text, is_warning=True)
                self._notes.warn(text)

    def _note_groups(self, labels: np.ndarray) -> None:
        if self._finder and (name := self._finder.find(labels)):
            self._finder = None
            self._notes.warn(
                f"The column {name} seems to mark groups of related rows, such as one "
                "patient's. An audit may then overstate how well the model does on new "
                f"groups. To measure that, add {flag_with('--group', name)}."
            )


def _by_text_alone(data: TableSource) -> TableSource:
    """Leave authors, year and the like out of a search in a table of references."""
    fields = reference_columns(data.table)
    if "abstract" not in fields:
        return data
    used = {*(fields[name] for name in REFERENCE_TEXT), *data.text, *data.keep}
    others = [c for c in data.columns if c not in used and is_bibliographic(c)]
    return replace(data, ignore=(*data.ignore, *others))


def _keep(name: str) -> str:
    return flag_with("--keep", name)
