"""Writing rows to label as an Excel workbook, with a drop-down of the classes."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._tables import file_digest, import_extra
from .._source import MARKS
from ._records import WRITER

_MAX_CELL = 32_767  # characters, in Excel
# xlsx escapes what XML can't hold, and what looks like such an escape.
_BY_CODE = re.compile("[\0-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")
_NOT_TEXT = re.compile("[\ud800-\udfff\ufffe\uffff]")


def to_workbook(
    path: Path, rows: Sequence[Sequence[str]], classes: Mapping[str, str], task: str
) -> bytes:
    """Return a workbook of the rows, the first of which is the header."""
    openpyxl = import_extra("openpyxl", path)
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "labels"
    _fill(openpyxl, sheet, rows)
    lists = {"status": f'"{",".join(MARKS)}"'}
    if classes and task != "number":
        # On a sheet, since a list inside the rule holds 255 characters and no comma.
        described = [("class", "description"), *classes.items()]
        _fill(openpyxl, book.create_sheet("classes"), described)
        lists["label"] = f"classes!$A$2:$A${len(described)}"
    for name, *cells in sheet.iter_cols(max_col=4):
        if name.value in lists and cells:
            rule = openpyxl.worksheet.datavalidation.DataValidation(
                "list",
                formula1=lists[name.value],
                allow_blank=True,
                showErrorMessage=False,  # so that a new class can be typed
            )
            rule.add(f"{cells[0].coordinate}:{cells[-1].coordinate}")
            sheet.add_data_validation(rule)
        if name.value == "label":
            width = min(max([18, *map(len, classes)]) + 4, 60)
            sheet.column_dimensions[name.column_letter].width = width
            for cell in cells if task == "number" else []:
                cell.number_format = "General"
    book.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = _stamp(archive)
    return buffer.getvalue()


def _fill(openpyxl: Any, sheet: Any, rows: Sequence[Sequence[str]]) -> None:
    wrapped = openpyxl.styles.Alignment(wrap_text=True, vertical="top")
    for i, row in enumerate(rows, 1):
        for j, text in enumerate(row, 1):
            text = _BY_CODE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
            cell = sheet.cell(i, j, _NOT_TEXT.sub("\ufffd", text)[:_MAX_CELL] or None)
            # As text, = starts no formula, and a typed 007 or 1-2 stays as it is.
            cell.data_type, cell.number_format = "s", "@"
            cell.alignment = wrapped
    for name, column in zip(sheet[1], zip(*rows, strict=True), strict=True):
        name.font = openpyxl.styles.Font(name="Calibri", size=11, bold=True)
        width = min(max(8, *map(len, column)) + 2, 70)
        sheet.column_dimensions[name.column_letter].width = width
    sheet.freeze_panes = "A2"


def _stamp(archive: zipfile.ZipFile) -> bytes:
    """Return the format's version, and a digest of what the workbook holds."""
    content = b"".join(map(archive.read, archive.namelist()))
    return f"{WRITER}1/{file_digest(content)}".encode()


def is_untouched(path: Path) -> bool:
    """Tell whether a workbook is just as `to_workbook` made it."""
    with zipfile.ZipFile(path) as archive:
        return bool(archive.comment) and archive.comment == _stamp(archive)
