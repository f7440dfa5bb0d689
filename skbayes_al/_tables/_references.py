"""Reading RIS and PubMed (MEDLINE) exports, with a row for each record.

Labels files hold the ids and checksums of the cells, so neither may change.
"""

import re
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import rispy

from .._utils import count
from ._references_refused import (
    PEEK,
    is_outside_quotes,
    refuse_other_references,
)
from ._text import check_size

if TYPE_CHECKING:
    from ._table import Table

Fields = dict[str, list[str]]

REFERENCE_TEXT = ("title", "abstract")  # the model reads these, and the rest are shown
_COLUMNS = [*REFERENCE_TEXT, "authors", "year", "journal", "doi", "keywords"]
# For each column, the tags that may hold it. The first that a record has is taken.
_RIS = {
    "title": "TI T1 CT TT ST BT",
    "abstract": "AB N2",
    "authors": "AU A1 A2 ED",
    "year": "PY Y1 DA",
    "journal": "JF T2 JO JA J2 J1 BT",
    "doi": "DO DI M3 L3 UR",
    "keywords": "KW",
}
_PUBMED = {
    "title": "TI BTI TT",
    "abstract": "AB OAB",
    "authors": "FAU AU CN FED",
    "year": "DP",
    "journal": "JT TA BTI",
    "doi": "AID LID",
    "keywords": "OT MH",
}
_TAG = r"(?:[A-Z][A-Z\d]  ?|[A-Z]{3} |[A-Z]{4})-(?: |$)"
_RIS_START, _PUBMED_START = r"TY  ?- +\w[\w ]*$", r"PMID- *\d+ *$"
_END = r"ER  ?-? *$|ER  - "
DOI = re.compile(r"\b10\.\d{4,9}/\S+")


class _Parser(rispy.RisParser):
    """Gathers every value under its own tag, since rispy keeps unknown tags whole."""

    DEFAULT_MAPPING = {"TY": "type", "UK": "fields"}  # noqa: RUF012

    def parse_line(self, line: str) -> tuple[str, str]:
        tag, _, value = line.partition("-")
        return tag.strip(), " ".join(value.split())


def fields_of(record: str) -> Fields:
    """Return the values of each tag of one record, without the empty ones."""
    # rispy would take a wrapped line for one more value.
    lines = re.split(rf"(?m)\n(?={_TAG})", record)
    lines = [line for line in lines if not line.startswith(("TY ", "UK "))]
    (entry,) = _Parser().parse_lines(iter(["TY  - GEN", *lines, "ER  -"]))
    fields = {tag: [*filter(None, v)] for tag, v in entry.get("fields", {}).items()}
    return {tag: values for tag, values in fields.items() if values}


def is_pubmed(record: str) -> bool:
    """Tell a PubMed record from one in RIS."""
    return record.startswith("PMID-")


def cells_of(record: str) -> dict[str, str]:
    """Return what a person is shown of a record."""
    fields, cells = fields_of(record), {}
    for column, tags in (_PUBMED if is_pubmed(record) else _RIS).items():
        found = [fields[tag] for tag in tags.split() if tag in fields]
        if column in ("year", "doi"):
            pattern = DOI if column == "doi" else r"(?<!\d)[12]\d{3}"
            match = re.search(pattern, " ".join(" ".join(v) for v in found))
            cells[column] = match[0] if match else ""
        else:
            if column == "abstract":  # one of AB and N2 may be a short note
                found.sort(key=lambda values: -sum(map(len, values)))
            joint = " " if column in REFERENCE_TEXT else "; "
            cells[column] = joint.join(dict.fromkeys(found[0] if found else []))
    return cells


def read_references(table: "Table", text: str) -> bool:
    """Fill the table if ``text`` is RIS or PubMed's, and refuse other exports."""
    head = _tidy(text[:PEEK])
    first = re.search(rf"(?m)^(?:{_RIS_START}|{_PUBMED_START})\s+{_TAG}", head)
    first = first or re.search(rf"(?m)^{_TAG}.*\n+ER  -", head)
    if not first or not is_outside_quotes(head, first.start()):
        refuse_other_references(table.path, head)
        return False
    if "\0" in (text := _tidy(text)):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{table.path} is damaged: line {line} holds a zero byte.")
    table.references = records = list(_split(table.path, text, table.notes))
    check_size(table.path, rows=len(records))
    frame = pd.DataFrame(map(cells_of, records), columns=_COLUMNS, dtype=object)
    frame.insert(0, "id", pd.Series(_ids(frame), dtype=object))
    table.frame, table.rows = frame, list(range(1, len(records) + 1))
    kinds = sorted({"PubMed" if is_pubmed(record) else "RIS" for record in records})
    told = f"{count(len(records), 'reference')} in {' and '.join(kinds)} format"
    if n_bare := int((frame["abstract"] == "").sum()):
        told += f", {n_bare:,} with no abstract"
    table.notes.append(told)
    return True


def _tidy(text: str) -> str:
    """Unify the line ends, and part files that were joined with none between them."""
    text = re.sub(r"\r+\n?", "\n", text.removesuffix("\x1a"))
    text = re.sub("(?:\ufeff|\xef\xbb\xbf)", "", text)
    text = re.sub(r"(?m)^(?:(ER  ?-) *| +)(?=TY  ?- |PMID- )", r"\1\n", text)
    return re.sub(r"(?<=\S)(?=PMID- \d+\nOWN - )", "\n", text)


def _split(path: Path, text: str, notes: list[str]) -> Iterator[str]:
    """Yield each record's lines, without ``ER``. rispy would lose one that lacks it."""
    for block in re.split(rf"(?m)^(?:{_END})", text):
        lead, *records = re.split(rf"(?m)^(?={_RIS_START}|{_PUBMED_START})", block)
        tagged = re.search(rf"(?m)^{_TAG}", lead)
        refuse_other_references(path, lead[: tagged.start() if tagged else None])
        yield from (record.strip() for record in records)


def _ids(frame: pd.DataFrame) -> list[str]:
    """Name the records by their content, so that exports can be sorted and extended.

    An earlier release numbered the lines, and its ids must match none of these.
    """
    ids, seen = [], Counter[str]()
    for cells in frame.drop(columns="keywords").itertuples(index=False):
        content = "\n".join(cells).encode(errors="replace")
        seen[name := f"ref-{blake2b(content, digest_size=5).hexdigest()}"] += 1
        ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids
