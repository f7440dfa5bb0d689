"""Cutting RIS and PubMed (MEDLINE) text into records, and those into fields.

rispy alone would drop a last record that lacks ``ER``, and join one that lacks it to
the next. So the records are cut here, which also keeps their text for writing out.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import rispy

from .._utils import count
from ._references_refused import (
    PEEK,
    is_outside_quotes,
    other_format,
    refuse_other_references,
)

Fields = dict[str, list[str]]

_RIS_TAG = r"[A-Z][A-Z\d]  -(?:\s|$)"
_TAG = rf"(?:{_RIS_TAG}|(?:[A-Z]{{3}} |[A-Z]{{4}})-(?:\s|$))"
_START = r"(?:TY  -(?: .*)?|PMID- *\d+ *|OWN - ERIC *)$"  # ERIC's nbib has no PMID
_TITLE = r"(?m)^(?:TI|T1)  - +(\S.*)"
# What Ovid, Cochrane, publishers and our own files put between records.
_FILLER = re.compile(
    r"<?\d+\.? ?>?|Record #\d.*|(Provider|Database|Content|Tagformat|Link to).*|EF.{,3}"
    r"|Search Strategy:|-+|\*+|\d+\s.* \(\d+\)"
)
_MAX_STRAY = 1000  # characters outside the records: about one abstract


class _Parser(rispy.RisParser):
    """Reads either format. With no tag known, rispy keeps every value under its tag."""

    DEFAULT_MAPPING = {"TY": "type", "UK": "fields"}  # noqa: RUF012

    def parse_line(self, line: str) -> tuple[str, str]:
        tag, _, value = line.partition("-")
        if tag == "KW  ":  # EndNote gives one a line, under a single tag
            value = value.strip().replace("\n", "; ")
        return tag.strip(), " ".join(value.split())


def is_pubmed(record: str) -> bool:
    """Tell a record in PubMed's format from one in RIS."""
    return not record.startswith("TY")


def fields_of(record: str, tags: tuple[str, ...] = ("",)) -> Fields:
    """Return the values of a record's tags, or of these, without the empty ones."""
    # A wrapped value goes in whole, or rispy would count each line as a value.
    lines = re.split(rf"\n(?={_TAG if is_pubmed(record) else _RIS_TAG})", record)
    lines = [x for x in lines if x.startswith(tags) and x[:3] not in ("TY ", "UK ")]
    (entry,) = _Parser().parse_lines(iter(["TY  - GEN", *lines, "ER  -"]))
    fields = {tag: [*filter(None, v)] for tag, v in entry.get("fields", {}).items()}
    return {tag: values for tag, values in fields.items() if values}


def split_records(path: Path, text: str, notes: list[str]) -> list[str]:
    """Return each record's lines without ``ER``, or none if this is another format."""
    head = _tidy(text[:PEEK])
    first = re.search(rf"(?m)^{_START}\s+{_TAG}|^{_RIS_TAG}.*\n+ER  -", head)
    if not first or not is_outside_quotes(head, first.start()):
        refuse_other_references(path, head)
        is_tagged = re.match(rf"\s*(?:{_TAG}.*\n+(?: .*\n)*){{3}}", head)
        if is_tagged and re.search(_TITLE, head):
            raise other_format(path, "tagged text with no TY or PMID lines")
        return []
    if "\0" in (text := _tidy(text)):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path} is damaged: line {line} holds a zero byte.")
    if re.search(rf'(?m)^"{_TAG}', text):
        raise ValueError(
            f"{path} was saved by a spreadsheet, which put quotes around its lines. "
            "Give the export as it was downloaded."
        )
    records, strays = list[str](), list[str]()
    *blocks, rest = re.split(r"(?m)^ER  -", text)
    for block, is_closed in [*((block, True) for block in blocks), (rest, False)]:
        for record, between in _cut(block, is_closed):
            if lines := [x for x in map(str.strip, between.split("\n")) if x]:
                lines = [line for line in lines if not _FILLER.fullmatch(line)]
            if lines:
                refuse_other_references(path, between + record)
                strays += lines
            if record:
                _check_is_one(path, record, len(records) + 1)
                records.append(re.sub(r"\n\s*\n", "\n", record).strip())
    if sum(map(len, strays)) > _MAX_STRAY:
        raise ValueError(
            f"{path} has {count(len(strays), 'line')} outside its records, such as "
            f"{strays[0][:50]!r}, and papers there would be lost. Join only RIS and "
            "PubMed exports of one encoding, or delete those lines."
        )
    if strays:
        notes.append(
            f"skipped {count(len(strays), 'line')} outside the records, such as "
            f"{strays[0][:50]!r}"
        )
    return records


def _tidy(text: str) -> str:
    """Unify line ends and tags, and split files that were joined with no line end."""
    text = re.sub(r"\r+\n?", "\n", text.replace("\x1a", ""))
    text = text.replace("\ufeff", "").replace("\xef\xbb\xbf", "")
    # A word processor makes other spaces and dashes.
    text = re.sub(
        r"(?m)^([A-Z][A-Z\d])[ \xa0]{2}[-\u2013](?:[ \xa0]|$)", r"\1  - ", text
    )
    if re.search(r"(?m)^ *TY - \w+ *$", text):  # as copied from a web page
        text = re.sub(
            r"(?m)^ *(?!ER - (?!TY)\S)([A-Z][A-Z\d]) -(?= |$)", r"\1  -", text
        )
    text = re.sub(r"(?m)^(?: {1,5}|(ER  -) *)(?=TY  - |PMID- |ER  -)", r"\1\n", text)
    # Ovid puts some tags, such as NL, after the record's end.
    late = r"(?:\n+NL  -.*)+|(?:\n(?!T[IY1]|ER)[A-Z][A-Z\d]  -.*)++(?=\n *$|\Z)"
    text = re.sub(rf"(?m)\n(ER  -.*)((?:{late})+)", r"\2\n\1", text)
    return re.sub(
        r"(?<=\S)(PMID- \d+\nOWN - |TY  - [A-Z]+\n(?=\w\w  - ))", r"\n\1", text
    )


def _cut(block: str, is_closed: bool) -> Iterator[tuple[str, str]]:
    """Yield the records up to an ``ER``, each with the text that lies outside it."""
    lead, *records = re.split(rf"(?m)^(?={_START})", block)
    if is_closed and not all(map(is_pubmed, records)):
        while is_pubmed(records[-1]):  # quoted in a note of the RIS record
            records[-2:] = [f"{records[-2]} {records[-1]}"]
    if tag := re.search(rf"(?m)^{_RIS_TAG}", lead):
        lead, tags = lead[: tag.start()], lead[tag.start() :]
        rest = records[0] if records and not is_pubmed(records[0]) else ""
        if rest and not (re.search(_TITLE, tags) and re.search(_TITLE, rest)):
            records[0] = rest.replace("\n", f"\n{tags}", 1)  # TY was not its first tag
        else:
            records.insert(0, f"TY  - GEN\n{tags}")
    yield "", lead
    for number, record in enumerate(records, 1):
        end = len(record)
        if not is_closed or number < len(records):
            last_tag = [*re.finditer(rf"(?m)^(?:{_TAG}|PMID-)", record)][-1].start()
            # PubMed's last tag is SO, and no blank line need follow it.
            blank = "" if record.startswith("SO  -", last_tag) else r" *\n"
            gap = re.compile(rf"\n{blank}(?=\S)").search(record, last_tag)
            end = gap.start() if gap else end
        yield record[:end], record[end:]


def _check_is_one(path: Path, record: str, number: int) -> None:
    """Refuse two records that have lost the lines between them."""
    titles = [*re.finditer(_TITLE, record)]
    tags = [title[0][:2] for title in titles]
    if len(set(tags)) == len(tags) or len({title[1] for title in titles}) == 1:
        return
    if "\n\n" in record[titles[0].end() : titles[-1].start()] or is_pubmed(record):
        raise ValueError(
            f"{path} is damaged: record {number} runs into another, with the title "
            f"{titles[-1][1][:50]!r}. Export the references again, as RIS."
        )
