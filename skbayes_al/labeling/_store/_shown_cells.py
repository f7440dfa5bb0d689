"""The cells of the data that a labels file shows, and whether they still fit its ids.

Ids alone can't tell this week's table from last week's, or a sorted one from the
original. The cells beside them can, though spreadsheets reformat them.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd

from ..._tables import (
    Table,
    convert_row_numbers,
    is_number,
    read_number,
    unconfirmed_row_numbers,
    unescape,
)
from ..._utils import listing
from .._source import Source, TableSource, match_columns
from ._ids import IdMatcher
from ._records import MAIN_TEXT, OtherDataError, Record, Sheet
from ._stamps import BY

_DATE = re.compile(
    r"(?=.{3,32}$)(\w{3,9},? )?(\d+[-/.:, ]+\w+|\w{3,4}[- ]\d+\b)[-/.:,+\w ]*"
)
_GARBLED = re.compile("\\?\\?|\ufffd|[\xc2-\xf4][\x80-\xbf\u0152-\u02dc\u2013-\u2122]")
_REVIEW_COLUMNS = "suggested", "confidence", "low", "high", "answers"
# Unrelated sentences score about 0.4, and a five-letter word with a typo 0.8.
_SIMILAR = 0.7
# These bound the time: columns compared, changed rows checked, and rows tried for each.
_COLUMNS, _CHANGED, _RIVALS = 30, 100, 20


class ShownCells:
    """What some records of one labels file show of the data.

    Those that ``is_stamped`` have a checksum that did not fit, so only distinctive
    columns are compared.
    """

    def __init__(
        self,
        sheet: Sheet,
        records: list[Record],
        source: TableSource,
        is_stamped: bool = False,
    ) -> None:
        data, id_column = source.table, source.id_column
        self.sheet, self.records = sheet, records
        self.data, self.id_column, self.is_stamped = data, id_column, is_stamped
        headers = dict.fromkeys(h for record in records for h in record.shown)
        columns = match_columns(headers, data)
        hidden = {id_column, data.find("label"), *source.hidden}
        others = [name for name in data.frame.columns if name not in hidden]
        if MAIN_TEXT in headers and (left := set(others) - set(columns.values())):
            texts = {record.shown.get(MAIN_TEXT) for record in records}
            columns[MAIN_TEXT] = max(
                sorted(left),
                key=lambda n: (data.frame[n].isin(texts).sum(), _weight(data.frame[n])),
            )
        if is_stamped:
            own = {BY, *_REVIEW_COLUMNS} if sheet.is_review else {BY}
            old = [h for h in headers if h not in columns and h not in own]
            new = [name for name in source.columns if name not in columns.values()]
            if len(old) == len(new):  # they were renamed
                columns |= zip(old, new, strict=True)
            others = [name for name in source.columns if _is_distinctive(data, name)]
        self.id_header = next((h for h in columns if columns[h] == id_column), None)
        weights = {name: _weight(data.frame[name]) for name in others if columns}
        shown = {h: weights[name] for h, name in columns.items() if name in weights}
        self.tells_rows_apart = 2 * sum(shown.values()) >= sum(weights.values()) > 0
        # A person's own file may share a header or two with the data by chance.
        if not sheet.is_ours and not self.tells_rows_apart:
            shown = {}
        self.headers = sorted(shown, key=lambda header: -shown[header])[:_COLUMNS]
        self.weights = [shown[header] for header in self.headers]
        self.names = [columns[header] for header in self.headers]
        self.cells = data.frame[self.names].to_numpy()
        self.others = others

    def renumber(self) -> str | None:
        """Convert old row numbers, or return an error message."""
        sheet, data, records = self.sheet, self.data, self.records
        if self.id_column is not None or not data.recounted:
            return None
        values = enumerate(read_number(record.id)[0] for record in records)
        numbers = {i: int(v) for i, v in values if v and v % 1 == 0}
        answered = [i for i in numbers if records[i].label or records[i].status]
        if not answered:
            return None
        new = convert_row_numbers(
            numbers, answered, lambda i, position: self._holds(position, records[i])
        )
        if new is not None:
            for i, number in new.items():
                records[i].id = str(number)
            if changes := [f"{numbers[i]} as {number}" for i, number in new.items()]:
                sheet.notes.append(
                    f"its ids count the rows of {data.path} as skbayes-al 0.1.0 did; "
                    f"going by the cells beside them, read {listing(changes, 3)}"
                )
            return None
        caveat = unconfirmed_row_numbers(data)
        if data.header_row is not None:
            sheet.notes.append(caveat)
            return None
        return (
            f"{sheet.path}: {caveat}. Labels could go to the wrong rows. Check the ids "
            f"against that count, then confirm it with --header-row {data.header_at}."
        )

    def _holds(self, position: int, record: Record) -> bool:
        if not 0 <= position < len(self.cells):
            return False
        if self.headers:
            return set(self._compare(record, position)) - {None} == {1}
        # Under another header row the columns had other names, and perhaps other ends.
        row = _letters("".join(self.data.frame.iloc[position][self.others]))
        return bool(row) and row == _letters("".join(record.shown.values()))

    def _compare(self, record: Record, position: int) -> list[float | None]:
        shown = (record.shown.get(header, "") for header in self.headers)
        return list(map(_cell_likeness, shown, self.cells[position]))

    def likeness(self, record: Record, position: int | None) -> float | None:
        """Return the similarity of a record's cells to a row, or None with no cells."""
        if position is None:
            return None
        pairs = zip(self._compare(record, position), self.weights, strict=True)
        known = [(value, weight) for value, weight in pairs if value is not None]
        total = sum(weight for _, weight in known)
        return sum(value * weight for value, weight in known) / total if known else None

    def n_different(self, record: Record, position: int) -> int:
        return sum(value not in (1, None) for value in self._compare(record, position))

    def _score(self, record: Record, position: int) -> float:
        return 1 if (score := self.likeness(record, position)) is None else score

    def mismatch(self, records: Sequence[Record]) -> str | None:
        """Say why these answers would go to the wrong rows, if they would."""
        labelled = [(r.row, r) for r in records if r.row is not None and r.has_response]
        for at, record in labelled if self.id_header else []:
            cell = record.shown.get(self.id_header or "", "")
            if cell.strip() and not _same_id(cell, self.data.frame[self.id_column][at]):
                return (
                    f"{self.sheet.path}, {record.place}: the id is {record.id}, but "
                    f"ids now come from the column {self.id_column!r}, which there "
                    f"holds {cell}, so labels would go to the wrong rows. Put that "
                    "column's values under id, or give --id as in that round."
                )
        changed = [
            (at, record) for at, record in labelled if self._score(record, at) < 1
        ]
        rng, suspect, reworded = np.random.default_rng(0), [], []
        for at, record in changed[:_CHANGED]:
            score, twins = self._score(record, at), self._twins(record)
            if score < 0.5 or (len(twins) == 1 and self.id_column is None):
                return self._explain(at, record, len(changed), len(labelled))
            # An edited row is still more like itself than like other rows.
            rivals = [*twins[:1], *rng.integers(len(self.cells), size=_RIVALS)]
            if any(self._score(record, rival) > score for rival in rivals):
                suspect.append((at, record))
            is_prose = _is_prose(self.cells[at, 0])
            if is_prose and self._compare(record, at)[0] not in (1, None):
                reworded.append((at, record))
        # Allow two rows that seem to have moved: among near-duplicates, an edit looks
        # like a move. But if most rows seem edited, they are other texts that share a
        # template.
        half = len(labelled) / 2
        share = len(reworded) / max(len(changed[:_CHANGED]), 1)
        if len(suspect) > min(2, half) or share * len(changed) > max(2, half):
            return self._explain(*[*suspect, *reworded][0], len(changed), len(labelled))
        if suspect:
            places = listing([record.place for _, record in suspect])
            self.sheet.notes.append(f"the data has changed since: check {places}")
        return None

    def _twins(self, record: Record) -> np.ndarray:
        """Return the positions of the rows that hold just what the record shows."""
        found = np.arange(len(self.cells))
        for column, header in enumerate(self.headers):
            found = found[
                self.cells[found, column] == unescape(record.shown.get(header, ""))
            ]
        return found

    def _explain(self, at: int, record: Record, n_changed: int, n_labelled: int) -> str:
        column = int(
            np.argmin([1 if v is None else v for v in self._compare(record, at)])
        )
        twins = self._twins(record)
        moved = (
            f" What it shows is now in row {self.data.rows[twins[0]]}."
            if twins.size
            else ""
        )
        return (
            f"{self.sheet.path} does not fit {self.data.path}: {n_changed:,} of its "
            f"{n_labelled:,} labelled rows show other content, so labels would go to "
            f"the wrong rows. In {record.place}, the id {record.id} has "
            f"{record.shown.get(self.headers[column], '')[:60]!r} under "
            f"{self.names[column]!r}, and the data has "
            f"{self.cells[at, column][:60]!r}.{moved}\n"
            "  If the labels are of another table, give that one as DATA, save the "
            "model with predict --save-model, and run it on this one with apply.\n"
            "  If the rows were sorted, restore their order. If --id changed, give it "
            "as before.\n"
            "  If you rewrote those cells in the data, empty them in the labels file"
            + (", and the record beside them." if self.is_stamped else ".")
        )


def check_shares_a_column(records: list[Record], path: Path, source: Source) -> None:
    """Refuse unstamped records that show another table's columns, not this one's."""
    if not isinstance(source, TableSource) or any(record.stamp for record in records):
        return
    headers = {h for record in records for h in record.shown} - {"suggested", BY}
    columns = match_columns(headers, source.table)
    foreign = sorted(headers - set(columns))
    if foreign and not any(
        _is_distinctive(source.table, name) for name in columns.values()
    ):
        raise OtherDataError(
            f"{path} seems to be for other rows: it has the columns "
            f"{listing(map(repr, foreign))}, and none of this data's. If it is for "
            "this data, delete those columns."
        )


def _is_distinctive(data: Table, name: str) -> bool:
    """Tell whether a column is neither a constant nor a counter, as in any table."""
    sample = data.frame[name].iloc[:: 1 + len(data.frame) // 1000]
    steps = set(pd.to_numeric(sample, errors="coerce").diff().iloc[1:].fillna(-0.5))
    return sample.nunique() > 1 and steps != {1 + len(data.frame) // 1000}


def _is_prose(cell: str) -> bool:
    return len(cell.split()) > 2 or len(cell) > 25


def _weight(column: pd.Series) -> float:
    """Score how well a column identifies rows. Prose does so best."""
    sample = column.head(1000)
    return math.log(1 + sample.nunique()) * (1 + 2 * sample.map(_is_prose).mean())


def _same_id(first: str, second: str) -> bool:
    """Match both ways, as a spreadsheet may reformat either column alone."""
    a, b = unescape(first).strip(), unescape(second).strip()
    return bool(IdMatcher([a]).match(b) or IdMatcher([b]).match(a))


def _letters(text: str) -> str:
    """Drop accents, case, spacing and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _cell_likeness(shown: str, cell: str) -> float | None:
    """Return 1 for one value in two formats, less for an edit, and 0 for another value.

    None means unknown, as when a spreadsheet left "#NAME?".
    """
    if shown == cell:
        return 1
    shown, cell = unescape(shown).strip(), cell.strip()
    if is_number(shown) and is_number(cell):
        return float(_same_number(shown, cell))
    if math.isnan(read_number(shown)[0] or 0) or shown.startswith(("###", "Err:")):
        return None
    if all(_is_date(text) or is_number(text) for text in (shown, cell)):
        if re.sub(r"\d", "0", shown) != re.sub(r"\d", "0", cell):
            return None
        return float(
            sorted(re.findall(r"\d+", shown)) == sorted(re.findall(r"\d+", cell))
        )
    if _GARBLED.search(shown) and not cell.isascii():  # saved in another encoding
        shown, cell = (
            text.encode("ascii", "ignore").decode() for text in (shown, cell)
        )
    a, b = _letters(shown), _letters(cell)
    if not a:
        return None
    if a == b or (
        b.startswith(a) and (len(shown) >= 255 or shown.endswith(("…", "...")))
    ):
        return 1
    # What the two ends share is counted apart, as SequenceMatcher takes quadratic time.
    head = _shared(a, b)
    tail = _shared(a[head:][::-1], b[head:][::-1])
    rest = [text[head : len(text) - tail] for text in (a, b)]
    ratio = SequenceMatcher(None, rest[0][:150], rest[1][:150], autojunk=False).ratio()
    value = 1 - (1 - min(ratio, 0.99)) * sum(map(len, rest)) / (len(a) + len(b))
    return value if value >= _SIMILAR else 0


def _shared(a: str, b: str) -> int:
    """Return the length of the start that two texts share."""
    ends = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(ends, min(len(a), len(b)))


def _is_date(text: str) -> bool:
    """Tell what may be a date or a time: mostly digits, or a month and a number."""
    n_letters = sum(map(str.isalpha, text))
    return (
        bool(_DATE.fullmatch(text)) and n_letters <= 2 * sum(map(str.isdigit, text)) + 1
    )


def _same_number(shown: str, cell: str) -> bool:
    """Allow for either decimal mark, and for a spreadsheet's rounding."""
    relative = 0.05 if "e" in shown.lower() else 1e-13
    for x in (x for x in read_number(shown) if x is not None):
        half = 0.501 * 10.0 ** -len(np.format_float_positional(x).partition(".")[2])
        for y in (y for y in read_number(cell) if y is not None):
            if math.isclose(x, y, rel_tol=relative, abs_tol=half):
                return True
    return False
