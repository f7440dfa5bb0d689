"""A table as a source of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, combinations, islice

import numpy as np
import pandas as pd

from ..._tables import REFERENCE_TEXT, Table, fold, read_table
from ..._utils import count, listing
from .._job import Job, same_file
from .._notes import Notes
from ._base import Positions, Source
from ._checksums import CellChecksums, Checksums, checksums_beside_vectors
from ._headers import MARKS, are_statuses, shown_columns
from ._steps import CategoryColumns
from ._weak_columns import WeakColumn, weak_columns

_MAX_LAYOUTS = 64


@dataclass
class TableSource(Source):
    """A table, whose flags have been resolved to its columns."""

    table: Table
    text: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    weak: tuple[WeakColumn, ...] = ()

    @property
    def is_numbered(self) -> bool:
        return self.id_column is None

    @property
    def columns(self) -> list[str]:
        """The columns that make up a row's content, as a person sees it."""
        unseen = {*self.table.vector_columns, *self.hidden}
        return [name for name in self._cell_columns if name not in unseen]

    @property
    def hidden(self) -> list[str]:
        """The weak sources' columns, which would bias an annotator."""
        return [header for column in self.weak for header in column.headers]

    @property
    def vectors(self) -> dict[str, np.ndarray]:
        """The columns of vectors that are not ignored. Raises if one is faulty."""
        for name, fault in self.table.vector_faults.items():
            if name not in self.ignore:
                raise ValueError(fault)
        return {k: x for k, x in self.table.vectors.items() if k not in self.ignore}

    @property
    def _cell_columns(self) -> list[str]:
        hidden = {self.id_column, self.label_column, self.table.find("label")}
        return [name for name in self.table.frame.columns if name not in hidden]

    @cached_property
    def groups(self) -> tuple[np.ndarray, list[str]] | None:
        if self.group_column is None:
            return None
        cells = self.table.frame[[self.group_column]]
        names = CategoryColumns([self.group_column]).transform(cells)[:, 0]
        # A row with no group is one by itself.
        alone = np.array([f"row/{name}" for name in self.ids], dtype=object)
        codes, distinct = pd.factorize(np.where(names == "", alone, names))
        return codes, list(distinct)

    @cached_property
    def checksums(self) -> Checksums:
        cells, earlier = self._cell_columns, self._earlier_layouts()
        if not self.table.vector_columns:
            return CellChecksums(self.table, self.columns, *earlier)
        return checksums_beside_vectors(self.table, self.columns, cells, earlier)

    def _earlier_layouts(self) -> list[list[str]]:
        """Return what `columns` may have been, before some of today's were hidden."""
        hidden, vectors = self.hidden, self.table.vector_columns
        sets = chain.from_iterable(combinations(hidden, n) for n in range(len(hidden)))
        return [
            [name for name in self._cell_columns if name not in (*some, *vectors)]
            for some in islice(sets, _MAX_LAYOUTS)
        ]

    def content(self, rows: Positions, beside: Sequence[str] = ()) -> pd.DataFrame:
        frame = self.table.frame.iloc[np.asarray(rows, dtype=int)][self.columns]
        return shown_columns(frame.reset_index(drop=True), taken=beside)

    def given_labels(
        self, job: Job, classes: Iterable[str], notes: Notes
    ) -> list[Table]:
        is_named = any(same_file(path, self.path) for path in job.labels)
        return [self._as_labels()] if job.label_column or is_named else []

    def _as_labels(self) -> Table:
        """Return the table as a labels file: with its ids, however they were chosen."""
        table = replace(self.table, notes=[])
        frame, status = table.frame, table.find("status")
        if self.label_column is not None:
            labels = pd.DataFrame({"label": self.table.labels(self.label_column)})
            if status not in (None, self.label_column) and are_statuses(frame[status]):
                labels["status"] = frame[status]
            mark = self.table.find("predicted_by")
            if mark and self.label_column == self.table.find("label"):
                labels[mark] = frame[mark]  # so that a model's answers are refused
            frame, table.empty_lists = labels, {}
        elif status and not (
            are_statuses(frame[status])
            or frame[status].str.strip().str.lower().isin(MARKS).any()
        ):
            frame = frame.drop(columns=status)  # such as "open" and "closed"
        return replace(table, frame=frame.assign(id=self.ids))


def open_table(job: Job, notes: Notes) -> TableSource:
    """Read DATA, and note what it holds."""
    if job.from_folders:
        raise ValueError(
            f"--from-folders is for a folder of images, and {job.data} is a file. If "
            "one of its columns holds labels, name that with --label."
        )

    table = read_table(job.data, encoding=job.encoding, header_row=job.header_row)
    n_rows, n_columns = len(table.frame), len(table.headers)
    notes.add(
        f"Read {count(n_rows, 'row')} and {count(n_columns, 'column')} in {job.data}."
    )
    pass_on_notes(table, notes)
    if not n_rows:
        raise ValueError(f"{job.data} has a header and no rows.")
    id_column, label_column = table.find("id"), None
    if job.id_column is not None:
        id_column = _find(table, job.id_column, "--id")
    elif id_column and id_column in map(table.find, [*job.ignore, job.group or ""]):
        # Valid ids stay the ids, since labels files may already hold them.
        id_column = None if _id_fault(table, id_column) else id_column
    if job.label_column is not None:
        label_column = _find(table, job.label_column, "--label")
        if label_column == id_column:
            raise ValueError(
                f"--label {label_column}: that column holds the ids. Name another."
            )
    group = None if job.group is None else _find(table, job.group, "--group")
    if group is not None and group in (label_column, table.find("label")):
        raise ValueError(f"--group {group}: that column holds labels. Name another.")
    text = tuple(_find(table, name, "--text") for name in job.text)
    ignore = tuple(_find(table, name, "--ignore") for name in job.ignore)
    if tags := table.find_vectors("label"):  # one-hot, and never a feature
        ignore += (tags,)
    keep = tuple(_find(table, name, "--keep") for name in job.keep)
    for name in (*text, *keep):
        if name in (id_column, label_column, table.find("label"), group, *ignore):
            raise ValueError(
                f"{'--text' if name in text else '--keep'} {name}: the id, the label, "
                "the group and ignored columns are never features. Name another column."
            )
    taken = {group: "is named by --group", id_column: "holds the ids"}
    for flag, names in [("--text", text), ("--keep", keep)]:
        taken.update((name, f"is named by {flag}") for name in names)
    if label_column or any(same_file(path, job.data) for path in job.labels):
        taken[label_column or table.find("label")] = "holds the true labels"
    weak = weak_columns(job, partial(_find, table), taken)
    if table.references:  # authors, journal and the like are only shown
        text = (*(c for c in REFERENCE_TEXT if c not in (*ignore, *text)), *text)
        used = (*text, *keep, *ignore, id_column, label_column, group)
        ignore += tuple(c for c in table.frame if c not in used)
    if id_column is None:
        ids = [str(i + 1) for i in range(n_rows)]
    elif fault := _id_fault(table, id_column):
        advice = "leave out --id" if job.id_column else "add --ignore id"
        raise ValueError(
            f"{table.path}: the column {id_column!r} {fault}. Each row needs an id of "
            f"its own: correct that, name another column with --id, or {advice} to "
            "number the rows."
        )
    else:
        ids = table.frame[id_column].tolist()
    return TableSource(
        job.data,
        ids,
        table,
        text,
        ignore,
        keep,
        weak,
        id_column=id_column,
        label_column=label_column,
        group_column=group,
    )


def pass_on_notes(table: Table, notes: Notes) -> None:
    """Move the reader's new notes to the session's."""
    while table.notes:
        notes.add(f"{table.path}: {table.notes.pop(0)}")


def _find(table: Table, name: str, flag: str) -> str:
    advice = "Name another column."
    if flag in ("--label", "--weak-label"):
        advice += " If these mark tags, write the tags' names instead, as in a;b."
    if (found := table.find_vectors(name)) and flag not in ("--ignore", "--keep"):
        raise ValueError(
            f"{flag} {name}: that column holds vectors, which can only be features. "
            + advice
        )
    found = found or table.find(name)
    is_unread = fold(name) in map(fold, table.unread)
    if found is None and flag == "--ignore" and (is_unread or name == "id"):
        return name
    if found is None and is_unread:
        raise ValueError(
            f"{flag} {name}: that column holds bytes, or lists that are neither tags "
            f"nor vectors. {advice}"
        )
    if found is None:
        raise ValueError(
            f"{flag} {name}: {table.path} has no such column. It has "
            f"{listing(map(repr, table.headers), 30)}."
        )
    return found


def _id_fault(table: Table, column: str) -> str | None:
    keys, rows = table.frame[column].str.strip(), np.array(table.rows)
    if (keys == "").any():
        return f"is empty in row {listing(map(str, rows[keys == '']))}"
    if (again := keys[keys.duplicated()]).size:
        same = rows[keys == again.iloc[0]]
        return f"has {again.iloc[0]!r} in rows {listing(map(str, same))}"
    return None
