"""Writing a table as CSV, and never over a file that someone has open."""

import codecs
import csv
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from .._utils import check_not_in_use, write_atomically
from ._formulas import escape, escape_all
from ._text import first_bytes

# Without it, Excel on Windows opens and saves a CSV file in the local code page.
BOM = codecs.BOM_UTF8
_CELLS_AT_ONCE, _MIN_ROWS_AT_ONCE = 2**18, 100


def is_free(path: Path) -> bool:
    """Tell whether nothing would be lost at ``path``; raise if it can't be a file."""
    check_not_in_use(path)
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


def file_digest(content: bytes) -> str:
    """Return the short hash by which a file that we wrote is known to be unedited."""
    return hashlib.sha256(content).hexdigest()[:12]


def refusal(
    path: Path, why: str, advice: str = "Move it, or choose another --out."
) -> FileExistsError:
    """Return the error for a file that must not be replaced."""
    return FileExistsError(f"{path} {why}, so it will not be overwritten. {advice}")


def as_cells(frame: pd.DataFrame) -> list[list[str]]:
    """Return the header and the rows as text, with "" for a missing value."""
    rows = zip(*_columns(frame), strict=True)
    return [list(map(str, frame.columns)), *map(list, rows)]


def _columns(frame: pd.DataFrame) -> Iterator[list[str]]:
    for _, column in frame.items():
        if column.dtype == np.float64:  # rounded ones repeat, and repr is slow
            codes, bits = pd.factorize(column.to_numpy().view(np.int64))
            texts = [repr(x) if x == x else "" for x in bits.view(float).tolist()]
            cells = np.array(texts, dtype=object)[codes].tolist()
        elif set(map(type, cells := column.tolist())) != {str}:
            cells = column.astype(str).astype(object).where(column.notna(), "").tolist()
        yield cells


def csv_lines(rows: Iterable[Iterable[str]]) -> bytes:
    """Return the rows as UTF-8 comma CSV, with formulas escaped."""
    return b"".join(line + b"\n" for line in _lines(map(escape, row) for row in rows))


def frame_lines(frame: pd.DataFrame) -> list[bytes]:
    """Return the `csv_lines` of a frame's `as_cells`, one by one and without ends."""
    lines = _lines([map(escape, map(str, frame.columns))])
    step = max(_CELLS_AT_ONCE // max(frame.shape[1], 1), _MIN_ROWS_AT_ONCE)
    for start in range(0, len(frame), step):
        columns = [*map(escape_all, _columns(frame.iloc[start : start + step]))]
        rows = zip(*columns, strict=True)
        if len(columns) < 2 or any(map(_needs_quotes, columns)):
            lines += _lines(rows)
        else:
            text = "\n".join(map(",".join, rows))
            lines += text.encode(errors="backslashreplace").split(b"\n")
    return lines


def _needs_quotes(cells: list[str]) -> bool:
    text = "".join(cells)
    return any(mark in text for mark in ',"\r\n')


def _lines(rows: Iterable[Iterable[str]]) -> list[bytes]:
    lines: list[str] = []
    # Under a plain \n ending, csv would leave a cell with a lone \r unquoted.
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)
    return [line[:-2].encode(errors="backslashreplace") for line in lines]
