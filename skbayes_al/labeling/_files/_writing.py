"""Writing suggestions and predictions, never over people's work."""

import csv
import hashlib
import io
import os
import re
from pathlib import Path

import pandas as pd

from ..._atomic import write_atomically
from ._entries import STAMP_COLUMN, STAMP_START, Entry, table_entries
from ._exports import is_json, unfilled_tasks
from ._formulas import escape
from ._grid import first_bytes
from ._table import read_table

_STAMP = f"{STAMP_START}1/"  # with the format's version; a digest follows
_NOT_CSV = {".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".tsv", ".json"}


def write_rows(path: str | os.PathLike[str], frame: pd.DataFrame) -> None:
    """Write UTF-8 comma CSV. Check first that ``path`` may be replaced."""
    write_file(Path(path), _to_csv(frame))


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
            raise _refusal(path, _EDITED if stamped else "was not written by predict")
        if _digest(content.replace(match[1] + match[2], match[1])) != match[2].decode():
            raise _refusal(path, _EDITED)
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
                raise _refusal(
                    path,
                    f"holds labels or skips (the first in {entry.place})",
                    "Rename it and pass it with --labels, or choose another --out.",
                )
        if not ours:
            raise _refusal(path, "is not a file of suggestions that is still unfilled")
    _check_suffix(path, _NOT_CSV - {".json"})


def _read_suggestions(path: Path) -> tuple[list[Entry], bool]:
    """Return the file's rows, and whether it is laid out as we write it."""
    if is_json(path):
        return unfilled_tasks(path)
    table = read_table(path, names=("id", "label"))
    # A note means a title, another separator or a nameless column: someone's work.
    ours = list(table.frame.columns[:3]) == ["id", "label", "status"]
    return table_entries(table), ours and not table.notes


def is_free(path: Path) -> bool:
    """Tell whether nothing would be lost at ``path``; raise if it can't be a file."""
    empty = not path.exists() or not first_bytes(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise NotADirectoryError(f"Cannot write {path}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {path}: {folder} is read-only.")
    # LibreOffice's and Excel's lock files. What is typed there is not on disk yet.
    for lock in (f".~lock.{path.name}#", f"~${path.name}"):
        if path.exists() and path.with_name(lock).exists():
            raise _refusal(
                path,
                "is open in a spreadsheet, perhaps with unsaved labels",
                f"Close it (or delete {lock}), or choose another --out.",
            )
    return empty


def write_file(path: Path, content: str | bytes) -> None:
    """Write atomically, making the folder if need be, and keeping a link a link."""
    if path.is_symlink():
        path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def _check_suffix(path: Path, refused: set[str]) -> None:
    if path.suffix.lower() in refused:
        raise ValueError(
            f"{path} would be written as CSV. Name it {path.with_suffix('.csv')}."
        )


def _refusal(
    path: Path, why: str, advice: str = "Move it, or choose another --out."
) -> FileExistsError:
    return FileExistsError(f"{path} {why}, so it will not be overwritten. {advice}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def as_cells(frame: pd.DataFrame) -> list[list[str]]:
    """Return the header and the rows as text, with "" for a missing value."""
    cells = frame.astype(str).astype(object).where(frame.notna(), "")
    return [list(map(str, frame.columns)), *cells.to_numpy().tolist()]


def _to_csv(frame: pd.DataFrame) -> bytes:
    lines = []
    for row in as_cells(frame):
        # Under a plain \n ending, csv would leave a cell with a lone \r unquoted.
        csv.writer(line := io.StringIO()).writerow(map(escape, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines).encode(errors="backslashreplace")
