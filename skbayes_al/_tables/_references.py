"""A RIS or PubMed export as a table, with a row for each record.

Labels files hold the ids and checksums of these cells, so the cells must not change.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

import pandas as pd

from .._utils import count
from ._references_records import fields_of, is_pubmed, split_records
from ._table import Table
from ._text import check_size

REFERENCE_TEXT = ("title", "abstract")  # the model reads these, and the rest are shown
_SHOWN = [*REFERENCE_TEXT, "authors", "year", "journal", "doi", "keywords"]
DOI = re.compile(r"\b10\.\d{4,9}/\S+")
YEAR = re.compile(r"(?<!\d)[12]\d{3}")
_OTHER_LINK = re.compile(r"https?://(?![^/]*doi[.-]org)")
# The decisions that ASReview and Rayyan store in a record's notes.
_DECISION = re.compile(r"(?m)^N1  - .*(?:ASReview_|RAYYAN-INCLUSION).*")
_VERDICT = re.compile(r'ASReview_((?:ir)?relevant)|=>"(\w+)"')
_RAYYAN = {"Included": "relevant", "Excluded": "irrelevant"}
# For each cell, the tags that may hold it in RIS and in PubMed's format, best first.
_TAGS = {
    "title": ("TI T1 CT TT BT ST", "TI BTI TT"),
    "abstract": ("AB N2", "AB OAB"),
    "authors": ("AU A1", "FAU AU CN"),
    "year": ("PY Y1 DA", "DP"),
    "journal": ("JF T2 JO JA J2 J1 BT", "JT TA BTI"),
    "doi": ("DO DI M3 L3 UR", "AID LID"),
    "keywords": ("KW", "OT MH"),
    "volume": ("VL", "VI"),
    "pages": ("SP", "PG"),
}


def read_references(table: Table, text: str) -> bool:
    """Fill the table if ``text`` is RIS or PubMed's, and refuse other exports."""
    if not (records := split_records(table.path, text, table.notes)):
        return False
    check_size(table.path, rows=len(records))
    frame = pd.DataFrame(map(cells_of, records), columns=list(_TAGS), dtype=object)
    if not (frame["title"].any() or frame["abstract"].any()):
        raise ValueError(
            f"{table.path} holds references with no titles or abstracts. Export them "
            "again with those fields."
        )
    frame.insert(0, "id", pd.Series(_ids(frame), dtype=object))
    table.frame, table.references = frame[["id", *_SHOWN]].copy(), records
    table.rows = list(range(1, len(records) + 1))
    kinds = sorted({"PubMed" if is_pubmed(record) else "RIS" for record in records})
    phrase = f"{count(len(records), 'reference')} in {' and '.join(kinds)} format"
    if n_bare := int((frame["abstract"] == "").sum()):
        phrase += f", {n_bare:,} with no abstract"
    if any(labels := list(map(_label, records))):
        table.frame["label"] = pd.Series(labels, dtype=object)
        n_labels = sum(map(bool, labels))
        phrase += f", {n_labels:,} with a decision in their notes (for --label label)"
    table.notes.append(phrase)
    return True


def _label(record: str) -> str:
    """Return the decision in a record's notes, unless its screeners disagree."""
    verdicts = _VERDICT.findall(" ".join(_DECISION.findall(record)))
    labels = {ours or _RAYYAN.get(theirs, "") for ours, theirs in verdicts}
    return labels.pop() if len(labels) == 1 else ""


def cells_of(record: str, names: Iterable[str] = _TAGS) -> dict[str, str]:
    """Return a record's title, abstract and so on, with "" for what it lacks."""
    wanted, cells = {n: _TAGS[n][is_pubmed(record)].split() for n in names}, {}
    every = tuple(tag for tags in wanted.values() for tag in tags)
    fields = fields_of(unicodedata.normalize("NFC", record), every)
    for name, tags in wanted.items():
        found = [fields[tag] for tag in tags if tag in fields]
        if pattern := {"year": YEAR, "doi": DOI}.get(name):
            # In a publisher's link, it is unclear where a DOI ends.
            plain = (v for x in found for v in x if not _OTHER_LINK.match(v))
            match = pattern.search(" ".join(plain))
            cells[name] = match[0] if match else ""
            continue
        if name == "abstract" and not is_pubmed(record):  # the other may be a remark
            found.sort(key=lambda values: -sum(map(len, values)))
        values = found[0] if found else []
        values = values if name == "authors" else list(dict.fromkeys(values))
        cells[name] = (" " if name in REFERENCE_TEXT else "; ").join(values)
    return cells


def _ids(frame: pd.DataFrame) -> list[str]:
    """Name the records by their content, so that exports can be sorted and extended.

    Release 0.1.0 numbered an export's lines, and those ids must match none of these.
    """
    ids, seen = [], Counter[str]()
    for cells in frame.drop(columns="keywords").itertuples(index=False):
        content = "\n".join(cells).encode(errors="replace")
        seen[name := f"ref-{blake2b(content, digest_size=5).hexdigest()}"] += 1
        ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids
