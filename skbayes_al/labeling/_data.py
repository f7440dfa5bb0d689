"""DATA, opened: each row's id, and what a person needs to see to label it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from .._images import find_value_range, read_image
from ._files import MARKS, Table, are_statuses, read_table, shown_columns
from ._folder import find_images
from ._job import Job
from ._words import Notes, count, listing

Rows = np.ndarray | Sequence[int]


@dataclass
class Data:
    """A folder of images or, with ``table``, a table whose flags have been resolved."""

    path: Path
    ids: list[str]
    table: Table | None = None
    id_column: str | None = None
    label_column: str | None = None
    text: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def content(self, rows: Rows, beside: Sequence[str] = ()) -> pd.DataFrame:
        """Return the rows' cells, less the id and the label. Images have no columns.

        Headers that our files use, or that are in ``beside``, gain " (data)".
        """
        if self.table is None:
            return pd.DataFrame(index=range(len(rows)))
        frame = self.table.frame.iloc[np.asarray(rows, dtype=int)]
        hidden = {self.id_column, self.label_column, self.table.find("label")} - {None}
        frame = frame.reset_index(drop=True).drop(columns=list(hidden))
        return shown_columns(frame, taken=list(beside))

    def with_content(self, rows: Rows, columns: pd.DataFrame) -> pd.DataFrame:
        """Return the rows as our files list them: id, these columns, the content."""
        ids = pd.Series([self.ids[row] for row in rows], name="id", dtype=object)
        content = self.content(rows, list(columns))
        return pd.concat([ids, columns.reset_index(drop=True), content], axis=1)

    def image(self, row: int) -> Path:
        """Return the file of a folder's row."""
        return self.path / self.ids[row]

    @cached_property
    def value_range(self) -> tuple[float, float] | None:
        """One black and one white for all of a folder's images of over 8 bits."""
        return find_value_range(f"{self.path}/{name}" for name in self.ids)

    def thumbnail(self, row: int, side: int) -> Image.Image:
        """Return a row's image as the model sees it, or raise UnreadableImageError."""
        image = read_image(self.image(row), side, self.value_range)
        image.thumbnail((side, side))
        return image

    def as_labels(self) -> Table:
        """Return the table as a labels file: with its ids, however they were chosen."""
        assert self.table is not None
        frame, status = self.table.frame, self.table.find("status")
        if self.label_column is not None:
            labels = pd.DataFrame({"label": frame[self.label_column]})
            if status not in (None, self.label_column) and are_statuses(frame[status]):
                labels["status"] = frame[status]
            frame = labels
        elif status and not (
            are_statuses(frame[status])
            or frame[status].str.strip().str.lower().isin(MARKS).any()
        ):
            frame = frame.drop(columns=status)  # such as "open" and "closed"
        return replace(self.table, frame=frame.assign(id=self.ids), notes=[])


def open_data(job: Job, notes: Notes) -> Data:
    """Read DATA, and note what it holds. Images are only listed."""
    if not job.data.exists():
        raise FileNotFoundError(
            f"There is no file or folder {job.data}. DATA must be a folder of images "
            "or a table."
        )
    if job.data.is_dir():
        if any([job.id_column, job.text, job.ignore, job.label_column, job.header_row]):
            raise ValueError(
                "--id, --text, --ignore, --label and --header-row are for a table, and "
                f"{job.data} is a folder. Leave them out. Labels files go after "
                "--labels, and --from-folders takes labels from subfolders' names."
            )
        return Data(job.data, find_images(job.data, notes))
    if job.from_folders:
        raise ValueError(
            f"--from-folders is for a folder of images, and {job.data} is a file. If "
            "one of its columns holds labels, name that with --label."
        )

    table = read_table(job.data, encoding=job.encoding, header_row=job.header_row)
    n_rows, n_columns = table.frame.shape
    notes.add(
        f"Read {count(n_rows, 'row')} and {count(n_columns, 'column')} in {job.data}."
    )
    pass_on_notes(table, notes)
    if not n_rows:
        raise ValueError(f"{job.data} has a header and no rows.")
    id_column, label_column = table.find("id"), None
    if job.id_column is not None:
        id_column = _find(table, job.id_column, "--id")
    if job.label_column is not None:
        label_column = _find(table, job.label_column, "--label")
        if label_column == id_column:
            raise ValueError(
                f"--label {label_column}: that column holds the ids. Name another."
            )
    text = tuple(_find(table, name, "--text") for name in job.text)
    ignore = tuple(_find(table, name, "--ignore") for name in job.ignore)
    for name in text:
        if name in (id_column, label_column, table.find("label"), *ignore):
            raise ValueError(
                f"--text {name}: the id, the label and ignored columns are never "
                "features. Name another column."
            )
    if id_column is None:
        ids = [str(i + 1) for i in range(n_rows)]
    else:
        ids = _read_ids(table, id_column)
    return Data(job.data, ids, table, id_column, label_column, text, ignore)


def pass_on_notes(table: Table, notes: Notes) -> None:
    """Move the reader's new notes to the session's."""
    while table.notes:
        notes.add(f"{table.path}: {table.notes.pop(0)}")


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
