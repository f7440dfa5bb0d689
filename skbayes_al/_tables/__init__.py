"""Reading and writing tables, with every cell as text."""

# ruff: noqa: F401
from ._cells import as_text, filled, fold, from_western
from ._formulas import escape, unescape
from ._numbers import are_decimals, is_number, is_word, plain_numbers, read_number
from ._old_row_numbers import convert_row_numbers, unconfirmed_row_numbers
from ._reading import TOTAL, Table, read_table
from ._references import DOI, REFERENCE_TEXT, YEAR
from ._references_columns import is_bibliographic, reference_cells, reference_columns
from ._references_writing import check_can_write_ris, is_ris, ris_file
from ._text import first_bytes, import_extra, json_values, read_text
from ._units import column_unit, without_unit
from ._vectors import parse_vector
from ._writing import (
    BOM,
    as_cells,
    csv_lines,
    file_digest,
    frame_lines,
    is_free,
    refusal,
    spreadsheet_lock,
    write_file,
)
