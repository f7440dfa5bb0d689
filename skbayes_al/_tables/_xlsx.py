"""Reading the cells of an xlsx workbook."""

import re
import zipfile
from pathlib import Path
from typing import Any

from .._utils import listing
from ._cells import as_text, is_empty, is_value
from ._table import Record, Records, Table, find_named
from ._text import check_size, import_extra

# Real sheets pack about 10 to 1, and ones of a single repeated value about 100 to 1.
_MAX_PACKING, _ALWAYS_UNPACKED = 200, 10_000_000
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F)_")  # as xlsx stores control codes


def read_xlsx(table: Table, file: Any, names: Record) -> Records:
    """Read the sheet with the headers ``names``, or else the first with a table."""
    path, members = table.path, zipfile.ZipFile(file).infolist()
    if not any(re.search(r"workbook\w*\.xml$", m.filename) for m in members):
        raise ValueError(f"{path} is an archive, but not an xlsx workbook. Unpack it.")
    check_size(path, bytes=(size := sum(member.file_size for member in members)))
    if size > max(_ALWAYS_UNPACKED, _MAX_PACKING * path.stat().st_size):
        raise ValueError(
            f"{path} is too large: it unpacks to over {_MAX_PACKING} times its size, "
            "which is the limit. Save it as CSV."
        )
    load = import_extra("openpyxl", path).load_workbook
    book = load(file, read_only=True, keep_links=False)
    titles = [s.title for s in book.worksheets if s.sheet_state == "visible"]
    sheets, tables, named = {}, [], []
    for title in titles:
        records, _, _ = sheets[title] = _read_sheet(path, book[title], set())
        tables += [title] * (sum(not is_empty(record[1:]) for record in records) > 1)
        named += [title] * (find_named(records, names) is not None)
        if tables and not names:
            break
    if len(named) > 1:
        raise ValueError(f"{path} has labels on several sheets: {listing(named)}.")
    title = [*named, *tables, max(sheets, key=lambda t: len(sheets[t][0]))][0]
    records, table.typed, formulas = sheets[title]
    if formulas:
        book = load(file, read_only=True, data_only=True, keep_links=False)
        records, table.typed, _ = _read_sheet(path, book[title], formulas)
    if not named and (others := [repr(other) for other in titles if other != title]):
        table.notes.append(f"read the sheet {title!r}, not {listing(others)}")
    return records


def _read_sheet(path: Path, sheet: Any, formulas: set[Any]) -> tuple[Records, Any, Any]:
    """Return the cells, the columns of numbers, and where formulas are."""
    sheet.reset_dimensions()  # some programs declare the wrong ones
    records, found, numeric, spelt, n_cells, n_bytes = [], set(), set(), set(), 0, 0
    for row, cells in enumerate(sheet.iter_rows()):
        record: list[str] = []
        for column, cell in enumerate(cells):
            if cell.value is None:
                if (row, column) in formulas and cell.data_type != "str":
                    raise ValueError(
                        f"{path}, row {row + 1}: the formula in column {column + 1} "
                        "has no result. Open the file in a spreadsheet and save it."
                    )
                continue
            text = as_text(cell.value)
            if cell.data_type == "f":
                found.add((row, column))
            elif cell.data_type == "b":
                text = text.upper()  # as shown, and as saved in CSV
            elif cell.data_type == "n":
                numeric.add(column)
                if text.isdigit() and not cell.number_format.strip("0"):
                    text = text.zfill(len(cell.number_format))  # shown as 007
            elif "_x00" in text:
                text = _ESCAPED.sub(lambda code: chr(int(code[1], 16) or 0xFFFD), text)
            elif is_value(text):
                spelt.add(column)
            record += [*[""] * (column - len(record)), text]
        records.append(record)
        n_cells, n_bytes = n_cells + len(cells), n_bytes + sum(map(len, record))
        check_size(path, rows=row, cells=n_cells, bytes=n_bytes)
    return records, numeric - spelt, found
