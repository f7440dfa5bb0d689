"""CSV and its relatives, whatever their separator and encoding."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ._grid import LIMITS, Grid, check_size
from ._header import SAMPLE, find_header, find_named, is_empty, is_value
from ._text import read_text

# Ties go to the first: commas are common inside cells, tabs and semicolons are not.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_PEEK = 2_000_000  # characters


def read_delimited(path: Path, names: Sequence[str] = ()) -> Grid:
    """Read a text table. ``names`` are headers that it is expected to have."""
    text, notes = read_text(path)
    text = text.removesuffix("\x1a")  # the end mark of old Windows programs
    if not re.search(r"[^\s,;]", text):
        return Grid([])
    check_size(path, rows=max(text.count("\n"), text.count("\r")) - 1)
    limit = csv.field_size_limit(LIMITS["bytes"])
    try:
        if declared := re.match(r'"?sep=([^\r\n"])"?[,;\t]*(\r\n?|\n)', text, re.I):
            text = text[declared.end() :]  # a spreadsheet does not show this line
        first_line = re.split("[\r\n]", text[:_PEEK], maxsplit=1)[0]
        separator = declared[1] if declared else _find_separator(text, names)
        check_size(
            path, cells=text.count(separator), columns=first_line.count(separator)
        )
        records = _parse(path, text, separator)
    finally:
        csv.field_size_limit(limit)
    if separator not in ",\0":
        notes.append(f"separated by {_SEPARATORS.get(separator, repr(separator))}")
    return Grid(records, notes, separator)


def _split(text: str, separator: str, **options: object) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, **options)  # type: ignore[arg-type]


def _sample(text: str, separator: str) -> list[list[str]]:
    records = _split(text[:_PEEK], separator, skipinitialspace=True)
    return list(itertools.islice(filter(None, records), SAMPLE))


def _find_separator(text: str, names: Sequence[str]) -> str:
    """Return the separator that fits most rows to their header, or NUL for none."""
    best, best_score = "\0", 0.0
    for separator in _SEPARATORS:
        records = _sample(text, separator)
        start = named = find_named(records, names)
        if named is None:
            start = find_header(records)
        if start is None or (width := len(records[start])) < 2:
            continue
        fits = [
            1.0 if len(record) == width else 0.5 * (len(record) > 1)
            for record in records[start:]
            if not is_empty(record)
        ]
        # One column of sentences or of decimal commas is not a table under a title.
        poor = len(fits) < 2 or sum(fits) < 0.75 * len(fits)
        decimals = separator == "," and width == 2 and is_value("".join(records[start]))
        if named is None and start and (poor or decimals):
            continue
        score = sum(fits) / (start + len(fits)) + (named is not None)
        if score > best_score:
            best, best_score = separator, score
    return best


def _parse(path: Path, text: str, separator: str) -> list[list[str]]:
    sample = list(itertools.islice(_split(text[:_PEEK], separator), SAMPLE))
    start = find_header(sample)
    header = [] if start is None else sample[start]
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    records: list[list[str]] = []
    try:
        records.extend(_split(text, separator, strict=True, skipinitialspace=padded))
    except csv.Error as error:
        # Many programs write TSV with no quoting, so a quote is just a character.
        if separator == "\t" and not text.startswith('"'):
            plain = list(_split(text, separator, quoting=csv.QUOTE_NONE))
            if all(len(row) == len(header) for row in plain[start:] if row):
                return plain
        raise ValueError(
            f"{path}, row {len(records) + 1}: a quotation mark opens a cell and does "
            "not close it. Put quotes around the whole cell, and double those inside."
        ) from error
    return records
