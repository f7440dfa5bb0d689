"""Checking an earlier file of suggestions, which repeats cells, against the data."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ._data import Data
from ._files import Table, read_table
from ._files._exports import is_json
from ._files._formulas import escape, unescape
from ._files._ids import IdMatcher


def find_typing(data: Data, path: Path) -> str | None:
    """Name a cell of unfilled suggestions that is not the data's: it may be a label."""
    if not path.exists() or not path.stat().st_size or is_json(path):
        return None
    sheet = read_table(path, names=("id", "label"))
    names = set(sheet.frame["id"])
    places = {
        escape(name): at for at, name in enumerate(data.ids) if escape(name) in names
    }
    written = {}
    if data.table is not None:
        context = data.context(list(places.values())).set_axis(list(places))
        written = {escape(str(h)): cells.to_dict() for h, cells in context.items()}
    for header in sheet.frame.columns[3:]:
        cells = zip(sheet.frame["id"], sheet.frame[header], sheet.rows, strict=True)
        for name, cell, row in cells:
            if cell.strip() and cell != escape(written.get(header, {}).get(name, "")):
                return f"{cell[:40]!r} in row {row}, under {header!r}"
    return None


def check_ids_still_fit(data: Data, path: Path) -> None:
    """Refuse labels whose ids now mean other rows, as after a sort or a new --id."""
    if data.table is None or is_json(path):
        return
    sheet = read_table(path, names=("id", "label"))
    context, columns = data.context(slice(None)), list(sheet.frame.columns)
    headers = [header for header in context.columns if header in columns]
    ids, labels = sheet.find("id"), sheet.find("label")
    if ids is None or labels is None:
        return
    if (header := data.id_header_in_context()) in columns and header not in context:
        _check_ids_are_the_column(data, sheet, [ids, labels, header])
    # A person's own file may share a header or two with the data by chance.
    needed = context.shape[1] / (2 if columns[:3] == ["id", "label", "status"] else 1)
    if len(headers) < max(needed, 1):
        return
    context = context[headers]
    shown = {
        name: (f"{path}, row {row}: the id {name}", tuple(map(unescape, cells)))
        for row, (name, label, *cells) in zip(
            sheet.rows, sheet.frame[[ids, labels, *headers]].to_numpy(), strict=True
        )
        if label.strip() and name.isdecimal() and len(name) < 10
    }

    def holds(at: int, cells: tuple[str, ...]) -> bool:
        return 0 <= at < len(context) and tuple(context.iloc[at]) == cells

    if data.id_column is not None:
        matcher = IdMatcher(data.ids)
        numbered = [
            where
            for name, (where, cells) in shown.items()
            if holds(int(name) - 1, cells)
            and not any(holds(at, cells) for at in matcher.match(name))
        ]
        if len(numbered) > len(shown) / 2:
            raise ValueError(
                f"{numbered[0]} is a row's number, but ids now come from the column "
                f"{data.id_column!r}, so labels would go to the wrong rows. Put that "
                "column's values under id, or go on with row numbers."
            )
        return

    # Cells that are no longer at their number, but are elsewhere, have moved. Edited
    # cells are nowhere, and so pass.
    changed = {
        cells: where
        for name, (where, cells) in shown.items()
        if not holds(int(name) - 1, cells)
    }
    near = context[context[headers[0]].isin([cells[0] for cells in changed])]
    moved = defaultdict(list)
    for at, *cells in near.itertuples(name=None):
        if tuple(cells) in changed:
            moved[tuple(cells)].append(at)
    for cells, found in moved.items():
        # Where rows repeat, one or two that were edited would look as if they moved.
        if len(found) == 1 or len(moved) > 2:
            raise ValueError(
                f"{changed[cells]} is a row's number, but that row is now number "
                f"{found[0] + 1} of the data, so labels would go to the wrong rows. "
                "Restore the old order, with new rows at the end. If the ids came from "
                "a column, name it with --id."
            )


def _same_id(first: str, second: str) -> bool:
    """Match both ways, as a spreadsheet may reformat either column alone."""
    a, b = unescape(first).strip(), unescape(second).strip()
    return bool(IdMatcher([a]).match(b) or IdMatcher([b]).match(a))


def _check_ids_are_the_column(data: Data, sheet: Table, headers: list[Any]) -> None:
    """Refuse a file that shows today's id column beside other ids."""
    for row, (name, label, cell) in zip(
        sheet.rows, sheet.frame[headers].to_numpy(), strict=True
    ):
        if label.strip() and cell.strip() and not _same_id(name, cell):
            raise ValueError(
                f"{sheet.path}, row {row}: the id is {name}, but ids now come from the "
                f"column {data.id_column!r}, which there holds {cell}, so labels would "
                "go to the wrong rows. Put that column's values under id, or give "
                "--id as in that round."
            )
