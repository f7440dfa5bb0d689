"""Writing references as RIS, and never over a file that is not ours and unchanged."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ._references import DOI, YEAR, cells_of
from ._references_columns import reference_cells, reference_columns
from ._references_records import fields_of, is_pubmed
from ._table import Table
from ._writing import BOM, file_digest, is_free, refusal

# RIS allows this header, and importers ignore it. The digest is of all that follows.
_PROVIDER = b"Provider: skbayes-al v1/"
_CONTENT = 'Content: text/plain; charset="utf-8"\n\n'
_FROM_CELLS = {
    "title": "TI",
    "abstract": "AB",
    "journal": "T2",
    "volume": "VL",
    "issue": "IS",
    "last page": "EP",
    "publisher": "PB",
    "issn": "SN",
    "url": "UR",
}
_FROM_PUBMED = {
    "PMID": "AN",
    "IP": "IS",
    "TA": "J2",
    "IS": "SN",
    "ISBN": "SN",
    "AD": "AD",
    "LA": "LA",
    "PB": "PB",
    "PL": "CY",
    "PT": "M3",
    "MH": "KW",
    "OT": "KW",
    "FED": "A2",
}

Pairs = list[tuple[str, str]]


def is_ris(path: Path) -> bool:
    """Tell whether a file to write is meant to be RIS."""
    return path.suffix.lower() == ".ris"


def ris_file(table: Table, rows: Sequence[int]) -> bytes:
    """Return these rows as RIS. A field that RIS has no tag for goes in a note."""
    if table.references:
        records = [table.references[row] for row in rows]
        records = [_from_pubmed(r) if is_pubmed(r) else r for r in records]
    else:
        records = _from_table(table, rows)
    text = _CONTENT + "".join(f"{record}\nER  - \n\n" for record in records)
    body = text.replace("\n", "\r\n").encode(errors="replace")
    return _header(body) + body


def check_can_write_ris(path: Path) -> None:
    """Raise unless ``path`` is free, or holds just what `ris_file` returned."""
    if is_free(path):
        return
    first, end, body = path.read_bytes().partition(b"\n")
    if first + end != _header(body):
        changed = "has changed since predict wrote it"
        raise refusal(
            path, changed if _PROVIDER in first else "was not written by predict"
        )


def _header(body: bytes) -> bytes:
    return BOM + _PROVIDER + file_digest(body).encode() + b"\r\n"


def _from_pubmed(record: str) -> str:
    fields, cells = fields_of(record), cells_of(record)
    names = fields.get("FAU") or fields.get("AU") or []
    pairs = [("AU", name) for name in [*names, *fields.get("CN", [])]]
    pairs += [
        (new, v) for old, new in _FROM_PUBMED.items() for v in fields.get(old, [])
    ]
    pairs += [
        ("UR", f"https://pubmed.ncbi.nlm.nih.gov/{n}/") for n in fields.get("PMID", [])
    ]
    used = {*_FROM_PUBMED, "TI", "AB", "FAU", "AU", "CN", "JT", "VI", "PG"}
    rest = [(tag, ", ".join(v)) for tag, v in fields.items() if tag not in used]
    kind = "JOUR" if "BTI" not in fields else "CHAP" if "TI" in fields else "BOOK"
    return _record(kind, cells, pairs, rest)


def _from_table(table: Table, rows: Sequence[int]) -> list[str]:
    used = reference_columns(table).values()
    others = table.frame.drop(columns=list(used)).iloc[list(rows)]
    records = []
    for cells, rest in zip(
        reference_cells(table, rows), others.to_numpy(), strict=True
    ):
        pairs = [("AU", name) for name in _names(cells["authors"])]
        pairs += [("KW", word) for word in cells["keywords"].split(";")]
        records.append(_record("JOUR", cells, pairs, zip(others, rest, strict=True)))
    return records


def _names(authors: str) -> list[str]:
    """Split a cell of authors. A comma separates them only after initials."""
    if authors.startswith(("['", '["')):  # a list, as pandas writes it
        return [m[2] for m in re.finditer(r"""(['"])(.+?)\1[,\]]""", authors)]
    if ";" in authors:
        return authors.split(";")
    return re.split(r" and |\||(?:(?<=[A-Z])|(?<=[A-Z]\.)), (?=\w\w)", authors)


def _record(
    kind: str, cells: dict[str, str], more: Pairs, rest: Iterable[tuple[str, str]]
) -> str:
    pairs = [("TY", kind), *((t, cells.get(n, "")) for n, t in _FROM_CELLS.items())]
    for tag, name, pattern in [("PY", "year", YEAR), ("DO", "doi", DOI)]:
        match = pattern.search(cells[name])
        pairs.append((tag, match[0] if match else cells[name]))
    pages = re.split("[-\u2010-\u2014]+", cells["pages"], maxsplit=1)
    pages = pages[: 1 if cells.get("last page") else 2]
    note = "; ".join(f"{name}: {value}" for name, value in rest if value.strip())
    pairs += [*zip(("SP", "EP"), pages, strict=False), *more, ("N1", note)]
    # On one line each, so that no cell can pass for a tag.
    return "\n".join(f"{t}  - {' '.join(v.split())}" for t, v in pairs if v.strip())
