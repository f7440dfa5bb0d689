"""Excel workbooks."""

import contextlib
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ._grid import Grid, as_text, check_size, import_extra, some
from ._header import find_named, is_empty, is_value

# Real sheets pack about 10 to 1, and ones of a single repeated value about 100 to 1.
_MAX_PACKING = 200
_ALWAYS_UNPACKED = 10_000_000


def read_xlsx(path: Path, names: Sequence[str] = ()) -> Grid:
    """Read the sheet with the headers ``names``, or else the first with a table."""
    _check_archive(path)
    with _open(path, values=False) as book:
        titles = [s.title for s in book.worksheets if s.sheet_state == "visible"]
        sheets = {}
        for title in titles:
            sheets[title] = _read_sheet(path, book[title])
            if not names and _is_table(sheets[title][0].records):
                break
    named = [t for t in sheets if find_named(sheets[t][0].records, names) is not None]
    if len(named) > 1:
        raise ValueError(
            f"{path} has labels on several sheets: {some(named)}. Put them on one "
            "sheet, or save each sheet as a file of its own."
        )
    if not sheets:
        return Grid([])
    tables = [t for t in sheets if _is_table(sheets[t][0].records)]
    title = (named or tables or [max(sheets, key=lambda t: len(sheets[t][0].records))])[
        0
    ]
    grid, formulas = sheets[title]
    if formulas:
        with _open(path, values=True) as book:
            grid, _ = _read_sheet(path, book[title], formulas)
    if others := [repr(other) for other in titles if other != title]:
        grid.notes.append(f"read the sheet {title!r}, not {some(others)}")
    return grid


def _is_table(records: Sequence[Sequence[str]]) -> bool:
    return sum(not is_empty(record[1:]) for record in records) > 1


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise ValueError(f"{path} is a damaged xlsx or zip file: {error}.") from error
    if not any(re.search(r"workbook\w*\.xml$", m.filename) for m in members):
        raise ValueError(
            f"{path} is an archive, but not an xlsx workbook. Unpack it, or save the "
            "table as xlsx or CSV."
        )
    # zipfile never unpacks more than a member declares.
    size = sum(member.file_size for member in members)
    check_size(path, bytes=size)
    if size > max(_ALWAYS_UNPACKED, _MAX_PACKING * path.stat().st_size):
        raise ValueError(
            f"{path} is too large: it unpacks to over {_MAX_PACKING} times its size, "
            "which is the limit. Save it as CSV."
        )


@contextlib.contextmanager
def _open(path: Path, values: bool) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", path)
    # Given a name and not a file, openpyxl would judge it by its extension.
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and validation that it drops
        try:
            yield openpyxl.load_workbook(
                file, read_only=True, data_only=values, keep_links=False
            )
        except Exception as error:  # damage surfaces as nearly any type
            if str(error).startswith(str(path)):
                raise
            reason = str(error).partition("\n")[0]
            raise ValueError(f"{path} is a damaged xlsx file: {reason}") from error


def _read_sheet(
    path: Path, sheet: Any, formulas: set[tuple[int, int]] | None = None
) -> tuple[Grid, set[tuple[int, int]]]:
    """Return the cells, and where formulas are. Those given must have a result."""
    sheet.reset_dimensions()  # some programs declare the wrong ones
    records: list[list[str]] = []
    found: set[tuple[int, int]] = set()
    numeric, spelt, n_cells, n_bytes = set(), set(), 0, 0
    for row, cells in enumerate(sheet.iter_rows()):
        record: list[str] = []
        for column, cell in enumerate(cells):
            if cell.value is None:
                if formulas and (row, column) in formulas and cell.data_type != "str":
                    raise ValueError(
                        f"{path}, row {row + 1}: the formula in column {column + 1} "
                        "has no result. Open the file in a spreadsheet and save it."
                    )
                continue
            text = as_text(cell.value)
            if cell.data_type == "f":
                found.add((row, column))
            elif cell.data_type == "n":
                numeric.add(column)
                if text.isdigit() and not cell.number_format.strip("0"):
                    text = text.zfill(len(cell.number_format))  # shown as 007
            elif "_x00" in text:  # how xlsx stores a carriage return and the like
                text = re.sub(r"_x(00[01][0-9A-F]|005F)_", _unescape, text)
            elif is_value(text):
                spelt.add(column)
            record += [""] * (column - len(record))
            record.append(text)
        records.append(record)
        n_cells, n_bytes = n_cells + len(cells), n_bytes + sum(map(len, record))
        check_size(path, rows=row, cells=n_cells, bytes=n_bytes)
    return Grid(records, typed=numeric - spelt), found


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16))
