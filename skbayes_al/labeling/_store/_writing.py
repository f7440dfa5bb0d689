"""Writing suggestions and predictions, never over people's work."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from ..._tables import (
    BOM,
    Table,
    as_cells,
    escape,
    file_digest,
    first_bytes,
    frame_lines,
    import_extra,
    is_free,
    read_table,
    refusal,
    write_file,
)
from .._source import cut_short, match_columns
from ._label_studio_exports import is_json, unfilled_tasks
from ._people import person
from ._records import PREDICTED_BY, WRITER, Record, table_sheet
from ._stamps import BY, START
from ._workbook import is_untouched, to_workbook

_STAMP = f"{WRITER}1/"  # with the format's version; a digest follows
_NOT_CSV = {".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".tsv", ".json", ".jsonl"}
_NOT_CSV |= {".ris", ".nbib", ".bib", ".enw"}


def write_rows(
    path: str | os.PathLike[str],
    frame: pd.DataFrame,
    classes: Iterable[str] | Mapping[str, str] = (),
    task: str = "classes",
) -> None:
    """Write comma CSV, or xlsx. Check first that ``path`` may be replaced.

    ``classes`` are names, perhaps with descriptions, for a workbook's drop-down.
    """
    if _is_xlsx(path := Path(path)):
        named = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, "")
        try:
            content = to_workbook(path, as_cells(frame), named, task)
        except OSError as error:  # openpyxl works through temporary files
            raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from error
        write_file(path, content)
    else:
        _check_suffix(path, _NOT_CSV)
        write_file(path, _to_csv(frame))


def _is_xlsx(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def write_predictions(path: str | os.PathLike[str], frame: pd.DataFrame) -> None:
    check_can_write_predictions(path)
    write_file(Path(path), predictions_csv(frame))


def predictions_csv(frame: pd.DataFrame) -> bytes:
    return signed_csv(frame, PREDICTED_BY)


def check_can_write_predictions(path: str | os.PathLike[str]) -> None:
    """Raise unless ``path`` is free, or just as `write_predictions` left it."""
    check_is_unedited(path := Path(path), PREDICTED_BY, "predict", "corrected labels")
    _check_suffix(path, _NOT_CSV)


def signed_csv(frame: pd.DataFrame, column: str) -> bytes:
    """Return the file, with the format's version and a checksum in a last column."""
    header, *lines = frame_lines(frame.assign(**{column: _STAMP}))

    def signed(digest: str) -> bytes:
        return BOM + header + b"\n" + f"{digest}\n".encode().join([*lines, b""])

    return signed(file_digest(signed("")))  # of the whole file, without the digest


def check_is_unedited(path: Path, column: str, command: str, edits: str) -> None:
    """Raise unless ``path`` is free, or holds what `signed_csv` returned."""
    if is_free(path):
        return
    content = path.read_bytes()
    if not (column.encode() in content and _STAMP.encode() in content):
        raise refusal(path, f"was not written by {command}")
    match = re.search(rb",(%b)(\w{12})\n\Z" % _STAMP.encode(), content[-100:])
    digest = match and file_digest(content.replace(match[1] + match[2], match[1]))
    if not match or digest != match[2].decode():
        raise refusal(
            path, f"has changed since {command} wrote it, and may hold {edits}"
        )


def check_can_write_suggestions(path: str | os.PathLike[str]) -> None:
    """Raise unless ``path`` is free, or holds suggestions that nobody has filled in."""
    path = Path(path)
    if not is_free(path):
        try:
            records, ours = _read_suggestions(path)
        except ValueError:
            records, ours = [], False
        for record in records:
            if record.label.strip() or record.status == "skip":
                raise refusal(
                    path,
                    f"holds labels or skips (the first in {record.place})",
                    "Rename it and pass it with --labels, or choose another --out.",
                )
        if not ours:
            raise refusal(path, "is not a file of suggestions that is still unfilled")
    _check_suffix(path, _NOT_CSV - {".json", ".xlsx"})
    if _is_xlsx(path):
        import_extra("openpyxl", path)  # before the work, and not after it


def _read_suggestions(path: Path) -> tuple[list[Record], bool]:
    """Return the file's rows, and whether it is laid out as we write it."""
    if is_json(path):
        return unfilled_tasks(path)
    table = read_table(path, names=("id", "label"))
    records = table_sheet(table).records
    if table.separator is None:  # a workbook can hold work anywhere, as in a comment
        return records, first_bytes(path).startswith(b"PK") and is_untouched(path)
    # A title, another separator or a nameless column is someone's work.
    ours = list(table.frame.columns[:3]) == ["id", "label", "status"]
    return records, ours and not table.notes


def find_typing(
    path: Path, ids: Sequence[str], data: Table | None, by: str = ""
) -> str | None:
    """Name a cell of unfilled suggestions that is not the data's: it may be a label."""
    if not path.exists() or not path.stat().st_size or is_json(path) or _is_xlsx(path):
        return None
    sheet = read_table(path, names=("id", "label"))
    names = set(sheet.frame["id"])
    places = {escape(id_): at for at, id_ in enumerate(ids) if escape(id_) in names}
    columns = {} if data is None else match_columns(sheet.frame.columns, data)
    for header in sheet.frame.columns[3:]:
        if header == BY and by and {*map(person, sheet.frame[BY])} == {person(by)}:
            continue
        written = {}
        if data is not None and header in columns:
            cells = data.frame[columns[header]].iloc[list(places.values())]
            forms = ((escape(cell), escape(cut_short(cell))) for cell in cells)
            written = dict(zip(places, forms, strict=True))
        rows = zip(sheet.frame["id"], sheet.frame[header], sheet.rows, strict=True)
        for id_, cell, row in rows:
            is_ours = cell in written.get(id_, ()) or START.match(cell)
            if cell.strip() and not is_ours:
                return f"{cell[:40]!r} in row {row}, under {header!r}"
    return None


def _check_suffix(path: Path, refused: set[str]) -> None:
    if path.suffix.lower() in refused:
        raise ValueError(
            f"{path} would be written as CSV. Name it {path.with_suffix('.csv')}."
        )


def _to_csv(frame: pd.DataFrame) -> bytes:
    return BOM + b"\n".join([*frame_lines(frame), b""])
