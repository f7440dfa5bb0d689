"""Reading a table, from CSV, TSV, JSON, xlsx or Parquet, as a frame of text.

Where DATA has no ids, labels name rows by number. So any change to which rows count
must set `Table.recounted` for the files that it touches.
"""

import csv
import io
import os
import re
import statistics
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._utils import listing
from ._cells import filled, fold, from_western, is_empty, is_value
from ._numbers import is_number, is_word, read_number
from ._references import read_references
from ._references_refused import refuse_other_references
from ._table import SAMPLE, Record, Records, Table, find_named
from ._text import PARQUET, check_size, first_bytes, read_text
from ._typed import read_json_lines, read_parquet
from ._vectors import read_vector_cells
from ._xlsx import read_xlsx

_PEEK = 2_000_000  # characters used to detect the layout
_MAX_SHARED = 2**16
# Ties go to the first: commas are common inside cells, tabs and semicolons are not.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
TOTAL = re.compile(r"((grand )?total[es]?|sum(me)?|gesamt):?")
_UNIT = re.compile(r"[(\[]\D+[)\]]|[$€£¥%]|°[CF]|[kcm][gml]|g|EUR|USD|GBP")
_YEAR = re.compile(r"(19|20)\d\d")
_OTHER_KINDS = {
    rb"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-": "a picture or a PDF",
    rb"\x93NUMPY|\x80[\x02-\x05]|SQLite format|ARROW1|\{\\rtf": "in another format",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "a web page or XML",
}


def read_table(
    path: str | os.PathLike[str],
    names: Sequence[str] = (),
    *,
    encoding: str | None = None,
    header_row: int | None = None,
) -> Table:
    """Read a table, whatever its extension.

    ``names`` are lower-case headers that the table is expected to have. They help to
    find the sheet, the separator and the header row, and need not be there.
    """
    start = first_bytes(path := Path(path))
    table = Table(path, pd.DataFrame(), [], [], header_row=header_row)
    for pattern, kind in _OTHER_KINDS.items():
        if re.match(pattern, start):
            refuse_other_references(path, start.decode(errors="replace"))
            raise ValueError(f"{path} is {kind}. Save the table as CSV or xlsx.")
    if binary := re.match(rb"(PK\x03\x04)|" + PARQUET, start):
        kind, read = ("xlsx", read_xlsx) if binary[1] else ("Parquet", read_parquet)
        try:
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                records = read(table, file, names)
        except Exception as error:  # damage surfaces as nearly any type
            if (why := str(error).partition("\n")[0]).startswith(str(path)):
                raise
            raise ValueError(f"{path} is a damaged {kind} file: {why}") from error
    else:
        text, table.notes = read_text(path, encoding)
        if read_references(table, text):
            return table
        check_size(path, rows=max(text.count("\n"), text.count("\r")) - 1)
        if fenced := re.fullmatch(r"(?s)```\w*([\r\n].*[\r\n])```\s*", text):
            text = fenced[1]  # pasted from Markdown
        is_json = re.match(r'\s*(\[\s*)?\{\s*"|//.*\s+\{"', text)
        records = (read_json_lines if is_json else _read_csv)(table, text, names)
        table.recounted |= bool(fenced) and table.separator == "\0"
    if names and records and "".join(records[0][:1]).startswith("\xef\xbb\xbf"):
        table.notes.append(
            "repaired UTF-8 text that a spreadsheet had opened as Windows-1252"
        )
        records = [list(map(from_western, record)) for record in records]
    _fill(table, records, names)
    read_vector_cells(table)
    return table


def _fill(table: Table, records: Records, names: Record) -> None:
    """Make the frame. A format that has a header of its own has set the rows."""
    path, notes, rows = table.path, table.notes, table.rows
    known = 0 if rows else find_named(records, names)
    start = guess = _under_titles(records) if known is None else known
    if known is None:
        start = row - 1 if (row := table.header_row) else _step_back(records, guess)
        if row is not None and (row < 1 or not _used(records[start:row])):
            raise ValueError(f"--header-row {row}: that row of {path} is empty.")
        table.recounted |= start != guess
    if start >= len(records) or not (records[start] or table.vector_columns):
        raise ValueError(f"{path} is empty.")
    if not table.header_row and _used(records[:start]):
        notes.append(f"the header is row {start + 1} (--header-row names another)")
    header, table.header_at = records[start], start + 1
    key = list(map(fold, header))
    body = [index for index in _used(records) if index > start]
    if len(key) > 1 and not is_value(key[-1]):  # joined files repeat their header
        alike = (i for i in body if fold(records[i][0]) == key[0])
        if again := [i for i in alike if list(map(fold, records[i])) == key]:
            notes.append(f"skipped the header again in row {again[0] + 1}")
            body = sorted(set(body).difference(again))
    if table.vectors:
        body = _with_vectors(table, records, body)
    if known is None and body and not table.header_row:
        _check_header(table, records, start, body)
    for check in (_check_last, _check_first):
        if known is None and len(body) > 2:
            check(table, records, body)
    cells = _cells(table, records, start, body)
    kept = {i: column[0] for i, column in enumerate(cells.T) if not is_empty(column)}
    named = _name_columns(kept, notes)
    cells = cells[1:, list(kept)]
    table.frame = pd.DataFrame(cells, None, list(named), dtype=object, copy=False)
    table.typed = {name for name, index in named.items() if index in table.typed}
    table.rows = [rows[index - 1] if rows else index + 1 for index in body]


def _cells(table: Table, records: Records, start: int, body: list[int]) -> np.ndarray:
    """Return the header and the body as one array, with the short rows filled up."""
    used = [records[index] for index in [start, *body]]
    width, n_named = max(map(len, used)), len(used[0])
    check_size(table.path, columns=width, cells=width * len(body))
    if table.separator and width > n_named:
        for index in body:
            if not is_empty((record := records[index])[n_named:]):
                raise ValueError(
                    f"{table.path}, row {index + 1}: there are {len(record)} cells, "
                    f"but the header in row {start + 1} has {n_named}. Name every "
                    f"column, put quotes around cells with {table.separator!r}, or "
                    "give --header-row."
                )
    full = (r if len(r) == width else [*r, *[""] * (width - len(r))] for r in used)
    cells = np.fromiter(chain.from_iterable(full), object, len(used) * width)
    return cells.reshape(len(used), width)


def _with_vectors(table: Table, records: Records, body: list[int]) -> list[int]:
    """Add the rows that hold only a vector, and drop the skipped rows' vectors."""
    has_one = np.any([~np.isnan(x[:, 0]) for x in table.vectors.values()], axis=0)
    bare = [i + 1 for i in np.flatnonzero(has_one).tolist() if is_empty(records[i + 1])]
    # Release 0.1.0 skipped such rows, but refused a table of only labels and vectors.
    if body and bare and bare[0] < body[-1]:
        table.recounted |= list(map(fold, records[0])) != ["label"]
    if len(body := sorted(body + bare)) < len(has_one):
        rows = np.array(body, dtype=int) - 1
        table.vectors = {name: x[rows] for name, x in table.vectors.items()}
    return body


def _used(records: Records) -> list[int]:
    return [index for index, record in enumerate(records) if not is_empty(record)]


def _name_columns(header: dict[int, str], notes: list[str]) -> dict[str, int]:
    """Trim the headers, fill in the empty ones and number the repeats."""
    given = {i: " ".join(c.replace("\ufeff", "").split()) for i, c in header.items()}
    names, taken, counts = dict[str, int](), set(given.values()), Counter[str]()
    for index, cell in given.items():
        name = stem = cell or f"column {index + 1}"
        while name in names or (name != cell and name in taken):
            counts[stem] += 1
            name = f"{stem} ({counts[stem] + 1})"
        if name != cell:
            which = f"a repeat of {cell!r}" if cell else "a nameless column"
            notes.append(f"{which} is called {name!r}")
        names[name] = index
    return names


def _under_titles(records: Records) -> int:
    """Return the first record that is neither empty nor short enough for a title."""
    sample = list(islice((i for i, r in enumerate(records) if not is_empty(r)), SAMPLE))
    rows = [filled(records[index]) for index in sample]
    for k, index in enumerate(sample[:-1]):
        cells, below = rows[k], [len(row) for row in rows[k + 1 :]]
        # The next row counts too: a header is full even where the data is sparse.
        width = max(statistics.median_high(below), below[0])
        has_index = not records[index][0].strip() and records[sample[-1]][0].strip()
        apart = sample[k + 1] > index + 1 and not any(map(is_value, rows[k + 1]))
        if apart and len(cells) == 2 and is_value(cells[1]):  # Exported:, a date
            continue
        remark = cells[0][0] == "#" or ":" in cells[0] or any(map(is_value, cells))
        full = len(cells) + bool(has_index and len(cells) == width - 1) >= width
        if full or not (apart or remark or len(cells) == 1 or 2 * len(cells) < width):
            return index
    return sample[-1] if sample else len(records)


def _step_back(records: Records, start: int) -> int:
    """If this row is data, take the row above as a header with nameless columns."""
    titles, blank = _used(records[:start]), not _used(records[start + 1 : start + 2])
    if not titles or titles[-1] < start - 1 - blank:  # some files double all line ends
        return start
    record, names = records[start], filled(records[titles[-1]])
    below = [r for r in records[start + 1 : start + SAMPLE] if r != record]
    by_column = map(filled, zip_longest(*below, fillvalue=""))
    columns = list(zip(record, by_column, strict=False))
    if any(is_word(name) and c and all(map(is_value, c)) for name, c in columns):
        return start
    signs = (
        any(is_value(cell) and not _YEAR.fullmatch(cell) for cell in record)
        or (len(record) == 2 and any(len(cell.split()) > 3 for cell in record))
        or (len(names) == 1 and any(cell[:1] == " " for cell in record))  # prose
        or (len(names) > 1 and all(":" in name[:-1] for name in names))  # Q1: why
    )
    return titles[-1] if signs or any(n.strip() in c for n, c in columns) else start


def _is_data(cells: Record, below: str) -> bool:
    """Tell a first row of data from headers such as 0, 1, 2, years or wavelengths."""
    found = [cell for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    numbers = np.array([float(cell.replace(",", ".")) for cell in found])
    steps, mixed = np.diff(numbers), len(found) < len(cells)
    numbered = mixed and cells[0].isdecimal() and below.isdecimal()
    if numbered and float(below) == numbers[0] + 1:
        return True
    years = steps.all() and all(map(_YEAR.fullmatch, found))
    series = len(found) >= 5 and ((steps > 0).all() or (steps < 0).all())
    count = (steps > 0).all() and not (numbers % 1).any() and (mixed or not numbers[0])
    return 2 * len(found) >= len(cells) and not (years or series or count)


def _is_series(columns: list[tuple[str, list[str]]]) -> bool:
    """Tell headers such as 900, 850, 800 by their order, and the decimals below."""
    found = {x: c for x, c in columns if re.fullmatch(r"-?\d+([.,]\d+)?", x)}
    numbers = np.array([float(x.replace(",", ".")) for x, _ in columns if x in found])
    if len(steps := np.diff(numbers)) < 1 or not (all(steps > 0) or all(steps < 0)):
        return False
    cells = [cell for column in found.values() for cell in column if is_number(cell)]
    n_decimals = sum(bool(re.search(r"[.,]\d*[1-9]", cell)) for cell in cells)
    is_even = len(steps) > 2 and np.allclose(steps, steps[0])
    return n_decimals > 0.8 * len(cells) and (is_even or not (numbers % 1).any())


def _is_like_its_cells(name: str, cells: list[str]) -> bool:
    """Tell whether a header looks like one more cell of its column."""
    if not name or not cells:
        return False
    if len(name.split()) > 3 and not re.search("[?:]", name):  # not a survey's question
        return statistics.median(len(cell.split()) for cell in cells) > 3
    shape = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", name))))
    return name in cells or 2 * len([*filter(shape.fullmatch, cells)]) > len(cells)


def _check_header(table: Table, records: Records, start: int, body: list[int]) -> None:
    """Refuse a guessed header of values, and point out one that may be a title."""
    names = filled(records[start])
    phrase = f"row {start + 1} ({listing(names, 4)})"
    below = zip_longest(*(records[index] for index in body[:SAMPLE]), fillvalue="")
    columns = [
        (x.strip(), filled(c)) for x, c in zip(records[start], below, strict=False)
    ]
    is_series = _is_series(columns)
    if not is_series and _is_data(names, records[body[0]][0].strip()):
        raise ValueError(
            f"{table.path} has no header: {phrase} holds values. Add a row of column "
            f"names above them, or give --header-row {start + 1}."
        )
    add = "if it is data, add a row of column names above it"
    wordy = len(" ".join(names).split()) > 1 or body[0] > start + 1
    if wordy and all(is_empty(records[index][1:]) for index in body[:SAMPLE]):
        advice = f"if that is a title, give --header-row {body[0] + 1}"
        table.notes.append(f"the header is {phrase}; {advice}; {add}")
    elif not is_series and any(
        _is_like_its_cells(name, cells)
        for name, cells in columns
        # Several whole numbers that passed for a header are years or a count.
        if not name.isdecimal() or sum(map(str.isdecimal, names)) == 1
    ):
        table.notes.append(f"the header is {phrase}; {add}")


def _check_last(table: Table, records: Records, body: list[int]) -> None:
    """Leave out totals that add up. Keep and name other totals, and a footnote."""
    *rows, last = (records[index] for index in body)
    if TOTAL.fullmatch(fold(word := filled(last)[0])) and any(map(is_number, last)):
        sure = fold(word) != "sum" and not any(word in row for row in rows)
        for column in zip_longest(last, *rows, fillvalue=""):
            if column[0].strip() not in ("", word):
                values = np.array(list(map(read_number, column)), dtype=float)
                sure &= np.isclose(values[0], np.nansum(values[1:], axis=0)).any()
        _drop_or_note(table, body, body[-1], "totals", sure)
    elif body[-1] > body[-2] + 1 and is_empty(last[1:]) and not is_empty(rows[0][1:]):
        _drop_or_note(table, body, body[-1], "a footnote", False)


def _check_first(table: Table, records: Records, body: list[int]) -> None:
    """Leave out known units. Keep and name other words over columns of numbers."""
    rows = [records[index] for index in body[:SAMPLE]]
    words = [c for c in zip_longest(*rows, fillvalue="") if is_word(c[0])]
    odd = [c for c in words if any(map(is_number, c))]
    odd = [c for c in odd if not any(map(is_word, c[1:-6]))]  # totals and footnotes
    if odd and not any(map(is_number, rows[0])):
        sure = all(_UNIT.fullmatch(column[0].strip()) for column in words)
        sure &= not any(is_word(cell) for column in words for cell in column[1:])
        table.recounted |= not sure and odd == words
        _drop_or_note(table, body, body[0], "units or headers", sure)


def _drop_or_note(
    table: Table, body: list[int], at: int, kind: str, drop: bool
) -> None:
    if drop:
        body.remove(at)
    phrase = "skipped row {} as {}" if drop else "kept row {}; remove it if it is {}"
    table.notes.append(phrase.format(at + 1, kind))


def _read_csv(table: Table, text: str, names: Record) -> Records:
    text, path = text.removesuffix("\x1a"), table.path  # old Windows's end mark
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path} is damaged: line {line} holds a zero byte.")
    if not re.search(r"[^\s,;]", text):
        return []
    limit = csv.field_size_limit(len(text))
    try:
        if declared := re.match(r'"?sep=([^\r\n"])"?[,;\t]*(\r\n?|\n)', text, re.I):
            text = text[declared.end() :]  # a spreadsheet does not show this line
        mark = declared[1] if declared else _find_separator(table, text[:_PEEK], names)
        top = re.split("[\r\n]", text[:_PEEK], maxsplit=1)[0]
        n_cells = text.count(mark) - top.count(mark)  # below the header
        if mark in top and '"' not in text:  # each row has one more than its separators
            n_cells += min(n_cells // top.count(mark), text.count("\n"))
        check_size(path, cells=n_cells, columns=top.count(mark))
        if mark not in ",\0":
            table.notes.append(f"separated by {_SEPARATORS.get(mark, repr(mark))}")
        table.separator = mark
        return _parse(table, text, mark)
    finally:
        csv.field_size_limit(limit)


def _split(text: str, separator: str, **options: Any) -> Any:
    # StringIO would take four bytes a character.
    content = io.BytesIO(text.encode(errors="surrogatepass"))
    lines = io.TextIOWrapper(content, "utf-8", "surrogatepass", newline="")
    return csv.reader(lines, delimiter=separator, **options)


def _sharing_cells(records: Iterable[list[str]]) -> Iterator[list[str]]:
    """Intern repeated cells, since each string takes over 50 bytes."""
    known: dict[str, str] = {}
    for record in records:
        if len(known) > _MAX_SHARED:
            known.clear()
        yield [*map(known.setdefault, record, record)]


def _find_separator(table: Table, text: str, names: Record) -> str:
    """Return the separator that fits most rows to their header, or NUL for none."""
    scores, allowed, row = {"\0": 0.0}, {"\0": 0.0}, table.header_row
    for mark in _SEPARATORS:
        if mark not in text:
            continue
        whole = list(islice(_split(text, mark), SAMPLE + (row or 0)))
        parsed = filter(None, _split(text, mark, skipinitialspace=True))
        named = find_named(records := list(islice(parsed, SAMPLE)), names)
        start = _under_titles(records) if named is None else named
        top = records[start] if 0 < start < len(records) and mark == "," else []
        decimal = len(top) == 2 and is_value("".join(top))  # such as 1,5
        scores[mark] = 0 if decimal else _fit(records, start, named is not None)
        at = _step_back(whole, _under_titles(whole)) if scores[mark] else 0
        if row:
            allowed[mark] = _fit(whole[row - 1 :], 0, False)
        elif named is not None or not start or mark == "\t" or len(whole[at]) > 1:
            allowed[mark] = scores[mark]
    best = max(allowed, key=allowed.__getitem__)
    table.recounted |= best != max(scores, key=scores.__getitem__)
    return best


def _fit(records: Records, start: int, named: bool) -> float:
    lengths = [len(record) for record in records[start:] if not is_empty(record)]
    fits = [1.0 if length == lengths[0] else 0.5 * (length > 1) for length in lengths]
    # One column of sentences is not a table under a title.
    poor = start and not named and (len(fits) < 2 or sum(fits) < 0.75 * len(fits))
    if poor or not lengths or lengths[0] < 2:
        return 0.0
    return sum(fits) / (start + len(fits)) + named


def _parse(table: Table, text: str, mark: str) -> Records:
    sample: list[list[str]] = [*islice(_split(text[:_PEEK], mark), SAMPLE), []]
    header = sample[start := min(_under_titles(sample), len(sample) - 1)]
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    tidy, edge, records = text, rf"{re.escape(mark)}\r\n", list[list[str]]()
    if re.search(rf'" +([{edge}]|$)', text):  # drop spaces after a closing quote
        quoted = rf'(?<![^{edge}])({" *" * padded}"(?:[^"]+|"")*+") *'
        tidy = re.sub(quoted, r"\1", text)
    reader, failed = _split(tidy, mark, strict=True, skipinitialspace=padded), False
    try:
        records.extend(_sharing_cells(reader))
    except csv.Error:
        failed = True
    if (failed or reader.line_num > len(records)) and not text.startswith('"'):
        # Many programs write TSV with no quoting, so a quote is just a character.
        plain = list(_split(text, mark, quoting=csv.QUOTE_NONE))
        if all(len(line) == len(header) for line in plain[start:] if line):
            counted = all(is_value(line[0]) for line in plain[start + 1 :] if line)
            if mark == "\t" or (mark == "\0" if failed else counted):
                table.notes.append("each line is a row, and its quotes are text")
                table.recounted |= not failed
                return plain
            table.notes.append("lines between quotation marks are read as one cell")
    if failed:
        raise ValueError(
            f"{table.path}, row {len(records) + 1}: a quotation mark opens a cell and "
            "does not close it. Put quotes around the cell, and double those inside."
        )
    top, *rest = [*filter(None, records)] or [[]]
    is_r = top == header and len(top) > 1 and (mark == "\t" or text.startswith('"'))
    if is_r and {len(r) for r in rest} == {len(top) + 1} and any(r[-1] for r in rest):
        top.insert(0, "")  # R gives its row names no header, not even an empty one
    return records
