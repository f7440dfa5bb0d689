"""The rows of one labels file, before they are matched to the data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..._tables import Table, fold, unescape
from ..._utils import listing
from .._source import STATUSES

STAMP_COLUMN = "predicted_by"
STAMP_START = "skbayes-al/"
MAIN_TEXT = ""  # stands for the header of a task's running text, which has none


class Entry(NamedTuple):
    id: str
    label: str
    status: str
    place: str  # such as "row 5"
    shown: Mapping[str, str]  # the row's other cells, by header


@dataclass
class Sheet:
    """One labels file."""

    path: Path
    entries: list[Entry]
    notes: list[str]
    table: Table | None = None  # unless Label Studio exported it
    is_ours: bool = (
        True  # laid out by a command, so that its other cells are the data's
    )
    is_review: bool = False


def table_sheet(table: Table, with_cells: bool = True) -> Sheet:
    """Return the rows of a table with the columns id, label and perhaps status."""
    _check_columns_were_split(table)
    path, frame = table.path, table.frame
    ids, labels, statuses = map(table.find, ["id", "label", "status"])
    if ids is None or labels is None:
        missing = "id" if ids is None else "label"
        raise ValueError(
            f"{path} has no column {missing!r}. A labels file needs 'id' and 'label', "
            f"and this one has {listing([repr(name) for name in frame.columns])}."
        )
    stamps = table.find(STAMP_COLUMN)
    if stamps and frame[stamps].str.startswith(STAMP_START).any():
        raise ValueError(
            f"{path} holds a model's predictions, not people's labels. To use rows "
            f"that you have checked, copy them to a labels file without {stamps!r}."
        )
    for other in frame.columns.drop(labels):
        if re.fullmatch(r"label( \(\d+\))?", fold(other)):
            differs = (frame[other].str.strip() != "") & (frame[other] != frame[labels])
            if differs.any():
                raise ValueError(
                    f"{path} has two label columns, which differ in row "
                    f"{table.rows[differs.argmax()]}. Rename one of them."
                )
    marks = frame[statuses] if statuses else [""] * len(frame)
    others = [
        h for h in frame.columns if with_cells and h not in (ids, labels, statuses)
    ]
    entries = []
    for id_, label, mark, row, cells in zip(
        frame[ids],
        frame[labels],
        marks,
        table.rows,
        frame[others].to_numpy(),
        strict=True,
    ):
        place, shown = f"row {row}", dict(zip(others, cells, strict=True))
        status = read_status(mark, path, place)
        entries.append(Entry(id_, unescape(label), status, place, shown))
    headers = list(map(fold, frame.columns))
    # Anywhere else, "suggested" may be a column of the data.
    is_review = ["id", "label", "suggested"] in (headers[:3], headers[:-4:-1])
    is_ours = is_review or headers[:3] == ["id", "label", "status"]
    return Sheet(path, entries, list(table.notes), table, is_ours, is_review)


def read_status(text: str, path: Path, place: str) -> str:
    """Return "", "skip", "audit" or "random"."""
    if (status := STATUSES.get(fold(text))) is None:
        raise ValueError(
            f"{path}, {place}: the status is {text[:40]!r}, but must be 'skip', "
            "'audit' or empty. If that column means something else, rename it."
        )
    return status


def _check_columns_were_split(table: Table) -> None:
    """Refuse comma CSV that was edited where spreadsheets split at semicolons."""
    headers, last = table.frame.columns, table.frame.iloc[:, -1]
    if fold(headers[0]).startswith("id,label") or (
        ";" in headers[-1] and last.str.contains(";").mean() >= 0.5
    ):
        raise ValueError(
            f"{table.path} looks as if a spreadsheet opened it as one column. Import "
            "it with commas as the separator, and put the labels under 'label'."
        )
