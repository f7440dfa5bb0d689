"""DATA, opened: each row's id, and what a person needs to see to label it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ._files import Table, read_table
from ._files._exports import is_json
from ._files._formulas import unescape
from ._folder import find_images
from ._job import Job
from ._words import count, listing, say

_OUR_HEADERS = ("id", "label", "status")


@dataclass
class Data:
    """A folder of images or, with ``table``, a table whose flags have been resolved."""

    ids: list[str]
    table: Table | None = None
    id_column: str | None = None
    text: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def context(self, rows: np.ndarray | slice) -> pd.DataFrame:
        """Return the rows' cells, under headers that a labels file does not use."""
        assert self.table is not None
        frame = self.table.frame.iloc[rows].reset_index(drop=True)
        hidden = {self.id_column, self.table.find("label")} - {None}
        return frame.drop(columns=list(hidden)).rename(
            columns=lambda h: f"{h} (data)" if h.casefold() in _OUR_HEADERS else h
        )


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
    data = Data([str(i + 1) for i in range(n_rows)], table, None, text, ignore)
    for path in job.labels:
        _check_rows_stayed(data, path)
    return data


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


def _check_rows_stayed(data: Data, path: Path) -> None:
    """Refuse labels whose row numbers now mean other rows, as after a sort.

    A file of suggestions repeats each row's cells. Cells that are no longer at their
    number, but are elsewhere, have moved; edited cells are nowhere, and so pass.
    """
    if is_json(path):
        return
    sheet = read_table(path, names=("id", "label"))
    context, ids = data.context(slice(None)), sheet.find("id")
    headers = list(context.columns)
    if ids is None or not headers or not set(headers) <= set(sheet.frame.columns):
        return
    changed = {}
    for name, row, cells in zip(
        sheet.frame[ids], sheet.rows, sheet.frame[headers].to_numpy(), strict=True
    ):
        shown = tuple(map(unescape, cells))
        at = int(name) - 1 if name.isdecimal() and len(name) < 10 else -1
        if 0 <= at < len(context) and tuple(context.iloc[at]) != shown:
            changed[shown] = f"{path}, row {row}: the id {name}"
    near = context[context[headers[0]].isin([cells[0] for cells in changed])]
    places = defaultdict(list)
    for at, *cells in near.itertuples(name=None):
        if tuple(cells) in changed:
            places[tuple(cells)].append(at)
    for shown, found in places.items():
        # Where rows repeat, one or two that were edited would look as if they moved.
        if len(found) == 1 or len(places) > 2:
            raise ValueError(
                f"{changed[shown]} is a row's number, but that row is now number "
                f"{found[0] + 1} of the data, so labels would go to the wrong rows. "
                "Restore the old order, with new rows at the end. If the ids came from "
                "a column, name it with --id."
            )
