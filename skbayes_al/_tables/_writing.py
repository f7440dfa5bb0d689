"""Writing a table as CSV, and never over a file that someone has open."""

import codecs
import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from .._utils import write_atomically
from ._formulas import escape
from ._text import first_bytes

# Without it, Excel on Windows opens and saves a CSV file in the local code page.
BOM = codecs.BOM_UTF8


def is_free(path: Path) -> bool:
    """Tell whether nothing would be lost at ``path``; raise if it can't be a file."""
    empty = not path.exists() or not first_bytes(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise NotADirectoryError(f"Cannot write {path}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {path}: {folder} is read-only.")
    if path.exists() and (lock := spreadsheet_lock(path)):
        raise refusal(
            path,
            "is open in a spreadsheet, perhaps with unsaved labels",
            f"Close it (or delete {lock}), or choose another --out.",
        )
    return empty


def spreadsheet_lock(path: Path) -> str | None:
    """Name the lock file by which LibreOffice or Excel has ``path`` open, if any."""
    names = (f".~lock.{path.name}#", f"~${path.name}")
    return next((name for name in names if path.with_name(name).exists()), None)


def write_file(path: Path, content: str | bytes) -> None:
    """Write atomically, making the folder if need be, and keeping a link a link."""
    if path.is_symlink():
        path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def refusal(
    path: Path, why: str, advice: str = "Move it, or choose another --out."
) -> FileExistsError:
    """Return the error for a file that must not be replaced."""
    return FileExistsError(f"{path} {why}, so it will not be overwritten. {advice}")


def as_cells(frame: pd.DataFrame) -> list[list[str]]:
    """Return the header and the rows as text, with "" for a missing value."""
    cells = frame.astype(str).astype(object).where(frame.notna(), "")
    return [list(map(str, frame.columns)), *cells.to_numpy().tolist()]


def csv_lines(rows: Iterable[Iterable[str]]) -> bytes:
    """Return the rows as UTF-8 comma CSV, with formulas escaped."""
    lines = []
    for row in rows:
        # Under a plain \n ending, csv would leave a cell with a lone \r unquoted.
        csv.writer(line := io.StringIO()).writerow(map(escape, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines).encode(errors="backslashreplace")
