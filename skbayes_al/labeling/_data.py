"""DATA, opened: each row's id, and what a person needs to see to label it."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ._files import MARKS, Table, are_statuses, read_table
from ._folder import find_images
from ._job import Job
from ._words import count, listing, say

# Headers that mean something in a labels file.
_TAKEN = re.compile(r"id|status|label( \(\d+\))?|predicted_by|annotation[ _]id", re.I)


@dataclass
class Data:
    """A folder of images or, with ``table``, a table whose flags have been resolved."""

    ids: list[str]
    table: Table | None = None
    id_column: str | None = None
    text: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def context(self, rows: np.ndarray | list[int] | slice) -> pd.DataFrame:
        """Return the rows' cells, under headers that a labels file does not use."""
        assert self.table is not None
        frame = self.table.frame.iloc[rows].reset_index(drop=True)
        hidden = {self.id_column, self.table.find("label")} - {None}
        frame = frame.drop(columns=list(hidden))
        for header in filter(_TAKEN.fullmatch, list(frame.columns)):
            name = header
            while name in frame:
                name += " (data)"
            frame = frame.rename(columns={header: name})
        return frame

    def id_header_in_context(self) -> str | None:
        """Return the id column's header in `context`, were another column the id."""
        name = self.id_column
        return f"{name} (data)" if name and _TAKEN.fullmatch(name) else name

    def as_labels(self) -> Table:
        """Return the table as a labels file: with its ids, however they were chosen."""
        assert self.table is not None
        frame, status = self.table.frame, self.table.find("status")
        if status and not (
            are_statuses(frame[status])
            or frame[status].str.strip().str.lower().isin(MARKS).any()
        ):
            frame = frame.drop(columns=status)  # such as "open" and "closed"
        return replace(self.table, frame=frame.assign(id=self.ids), notes=[])


def open_data(job: Job) -> Data:
    """Read DATA, and say what it holds. Images are only listed."""
    if not job.data.exists():
        raise FileNotFoundError(
            f"There is no file or folder {job.data}. DATA must be a folder of images "
            "or a table."
        )
    if job.data.is_dir():
        if job.id_column or job.text or job.ignore:
            raise ValueError(
                f"--id, --text and --ignore name columns of a table, and {job.data} is "
                "a folder. Leave them out."
            )
        return Data(find_images(job.data))

    table = read_table(job.data)
    n_rows, n_columns = table.frame.shape
    say(f"Read {count(n_rows, 'row')} and {count(n_columns, 'column')} in {job.data}.")
    say_notes(table)
    if not n_rows:
        raise ValueError(f"{job.data} has a header and no rows.")
    id_column = table.find("id")
    if job.id_column is not None:
        id_column = _find(table, job.id_column, "--id")
    text = tuple(_find(table, name, "--text") for name in job.text)
    ignore = tuple(_find(table, name, "--ignore") for name in job.ignore)
    for name in text:
        if name in (id_column, table.find("label"), *ignore):
            raise ValueError(
                f"--text {name}: the id, the label and ignored columns are never "
                "features. Name another column."
            )
    if id_column is not None:
        return Data(_read_ids(table, id_column), table, id_column, text, ignore)
    return Data([str(i + 1) for i in range(n_rows)], table, None, text, ignore)


def say_notes(table: Table) -> None:
    """Print the reader's notes that have not been printed yet."""
    while table.notes:
        say(f"{table.path}: {table.notes.pop(0)}")


def _find(table: Table, name: str, flag: str) -> str:
    if (found := table.find(name)) is None:
        raise ValueError(
            f"{flag} {name}: {table.path} has no such column. It has "
            f"{listing(map(repr, table.frame.columns), 30)}."
        )
    return found


def _read_ids(table: Table, column: str) -> list[str]:
    ids = table.frame[column]
    keys, rows = ids.str.strip(), np.array(table.rows)
    if (keys == "").any():
        fault = f"is empty in row {listing(map(str, rows[keys == '']))}"
    elif (again := keys[keys.duplicated()]).size:
        same = rows[keys == again.iloc[0]]
        fault = f"has {again.iloc[0]!r} in rows {listing(map(str, same))}"
    else:
        return ids.tolist()
    raise ValueError(
        f"{table.path}: the column {column!r} {fault}. Each row needs an id of its "
        "own: put that right, or name another column with --id."
    )
