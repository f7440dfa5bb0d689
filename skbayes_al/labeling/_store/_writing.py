"""Writing suggestions and predictions, never over people's work."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from ..._tables import (
    Table,
    as_cells,
    csv_lines,
    escape,
    first_bytes,
    import_extra,
    is_free,
    read_table,
    refusal,
    write_file,
)
from .._source import match_columns
from ._label_studio_exports import is_json, unfilled_tasks
from ._records import STAMP_COLUMN, STAMP_START, Entry, table_sheet
from ._workbook import is_untouched, to_workbook

_STAMP = f"{STAMP_START}1/"  # with the format's version; a digest follows
_NOT_CSV = {".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".tsv", ".json", ".jsonl"}


def write_rows(
    path: str | os.PathLike[str],
    frame: pd.DataFrame,
    classes: Iterable[str] | Mapping[str, str] = (),
    task: str = "classes",
) -> None:
    """Write UTF-8 comma CSV, or xlsx. Check first that ``path`` may be replaced.

    ``classes`` are names, perhaps with descriptions, for a workbook's drop-down.
    """
    if _is_xlsx(path := Path(path)):
        named = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, "")
        write_file(path, to_workbook(path, as_cells(frame), named, task))
    else:
        _check_suffix(path, _NOT_CSV)
        write_file(path, _to_csv(frame))


def _is_xlsx(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def write_predictions(path: str | os.PathLike[str], frame: pd.DataFrame) -> None:
    """Write predictions, with a last column that shows whether they were edited."""
    check_can_write_predictions(path)
    # The digest is that of the whole file with the digest left out.
    unsigned = _to_csv(frame.assign(**{STAMP_COLUMN: _STAMP}))
    stamp = _STAMP + _digest(unsigned)
    write_file(Path(path), _to_csv(frame.assign(**{STAMP_COLUMN: stamp})))


def check_can_write_predictions(path: str | os.PathLike[str]) -> None:
    """Raise unless ``path`` is free, or just as `write_predictions` left it."""
    path = Path(path)
    if not is_free(path):
        content = path.read_bytes()
        match = re.search(rb",(%b)(\w{12})\n\Z" % _STAMP.encode(), content[-100:])
        if not match:
            stamped = _STAMP.encode() in content
            raise refusal(path, _EDITED if stamped else "was not written by predict")
        if _digest(content.replace(match[1] + match[2], match[1])) != match[2].decode():
            raise refusal(path, _EDITED)
    _check_suffix(path, _NOT_CSV)


_EDITED = "has changed since predict wrote it, and may hold corrected labels"


def check_can_write_suggestions(path: str | os.PathLike[str]) -> None:
    """Raise unless ``path`` is free, or holds suggestions that nobody has filled in."""
    path = Path(path)
    if not is_free(path):
        try:
            entries, ours = _read_suggestions(path)
        except ValueError:
            entries, ours = [], False
        for entry in entries:
            if entry.label.strip() or entry.status == "skip":
                raise refusal(
                    path,
                    f"holds labels or skips (the first in {entry.place})",
                    "Rename it and pass it with --labels, or choose another --out.",
                )
        if not ours:
            raise refusal(path, "is not a file of suggestions that is still unfilled")
    _check_suffix(path, _NOT_CSV - {".json", ".xlsx"})
    if _is_xlsx(path):
        import_extra("openpyxl", path)  # before the work, and not after it


def _read_suggestions(path: Path) -> tuple[list[Entry], bool]:
    """Return the file's rows, and whether it is laid out as we write it."""
    if is_json(path):
        return unfilled_tasks(path)
    table = read_table(path, names=("id", "label"))
    entries = table_sheet(table).entries
    if table.separator is None:  # a workbook can hold work anywhere, as in a comment
        return entries, first_bytes(path).startswith(b"PK") and is_untouched(path)
    # A title, another separator or a nameless column is someone's work.
    ours = list(table.frame.columns[:3]) == ["id", "label", "status"]
    return entries, ours and not table.notes


def find_typing(path: Path, ids: Sequence[str], data: Table | None) -> str | None:
    """Name a cell of unfilled suggestions that is not the data's: it may be a label."""
    if not path.exists() or not path.stat().st_size or is_json(path) or _is_xlsx(path):
        return None
    sheet = read_table(path, names=("id", "label"))
    names = set(sheet.frame["id"])
    places = {escape(id_): at for at, id_ in enumerate(ids) if escape(id_) in names}
    columns = {} if data is None else match_columns(sheet.frame.columns, data)
    for header in sheet.frame.columns[3:]:
        written = {}
        if data is not None and header in columns:
            cells = data.frame[columns[header]].iloc[list(places.values())]
            written = dict(zip(places, map(escape, cells), strict=True))
        rows = zip(sheet.frame["id"], sheet.frame[header], sheet.rows, strict=True)
        for id_, cell, row in rows:
            if cell.strip() and cell != written.get(id_):
                return f"{cell[:40]!r} in row {row}, under {header!r}"
    return None


def _check_suffix(path: Path, refused: set[str]) -> None:
    if path.suffix.lower() in refused:
        raise ValueError(
            f"{path} would be written as CSV. Name it {path.with_suffix('.csv')}."
        )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _to_csv(frame: pd.DataFrame) -> bytes:
    return csv_lines(as_cells(frame))
