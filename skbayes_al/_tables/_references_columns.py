"""Recognising references in any table, by the headers that databases export."""

import re
from collections.abc import Iterable

from ._numbers import is_number
from ._references import cells_of
from ._table import Table

# As Scopus, Web of Science, Embase, PubMed, Zotero, Rayyan and ASReview name them.
_HEADERS = {
    "title": "title|(article|document|item|primary) title|ti|t1",
    "abstract": "abstracts?|abstract note|notes abstract|ab|n2",
    "authors": "authors?|author names|author s|first authors|au",
    "year": "year|publi(cation|shed) year|year of publication|pub ?year|py",
    "journal": "journal( name| book| title)?|(source|publication|container) title|so",
    "doi": "(item )?doi|di|do",
    "keywords": "keywords|author keywords|manual tags|kw|de",
    "volume": "(journal )?volume|vl",
    "issue": "(journal )?issue|is",
    "pages": "pages|page start|start page|first page|bp|sp",
    "last page": "page end|end page|last page|ep",
    "publisher": "publisher|pu|pb",
    "issn": "issn|sn",
    "url": "url|link|ur",
}
_ABOUT_THE_PAPER = re.compile(
    r"^[a-z][a-z\d]$|title|abstract|author|editor|year|month|day|date|journal|source"
    r"|publi|volume|issue|page|is[sb]n|doi|url|link|key|tag|note|type|language|access"
    r"|database|librar|catalog|archive|cit(ed|ation)|affiliation|address|fund|mesh|term"
    r"|conference|venue|series|edition|number|place|location|country|rights|extra|file"
    r"|references|\b(pmc?|e|pubmed ?)?id\b|\bno\b|coden"
)


def _words(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", header.casefold()))


def reference_columns(table: Table) -> dict[str, str]:
    """Return the header of each field, or nothing unless the rows are references."""
    found, headers = {}, {header: _words(header) for header in table.frame}
    for name, pattern in _HEADERS.items():
        fits = re.compile(pattern).fullmatch
        fitting = (header for header, words in headers.items() if fits(words))
        if (header := next(fitting, None)) is not None:
            found[name] = header
    if "title" not in found or not {"abstract", "doi"} & set(found):
        return {}
    # Ti, Ab and T1 also name measurements.
    titles = table.frame[found["title"]].head(100).tolist()
    return {} if 2 * sum(map(is_number, titles)) > len(titles) else found


def is_bibliographic(header: str) -> bool:
    """Tell a column that describes a paper from one such as a query or a review."""
    return bool(_ABOUT_THE_PAPER.search(_words(header)))


def reference_cells(table: Table, rows: Iterable[int]) -> list[dict[str, str]]:
    """Return these rows' titles, abstracts and so on, with "" for what they lack."""
    blank = dict.fromkeys(_HEADERS, "")
    if table.references:
        shown = table.frame.iloc[rows := list(rows)].to_dict("records")
        more = (cells_of(table.references[row], ["volume", "pages"]) for row in rows)
        return [blank | a | b for a, b in zip(shown, more, strict=True)]
    columns = reference_columns(table)
    cells = table.frame.iloc[list(rows)][list(columns.values())].to_numpy()
    # R and pandas write these for a missing value.
    cells = [["" if c.strip() in ("NA", "nan") else c for c in row] for row in cells]
    return [blank | dict(zip(columns, row, strict=True)) for row in cells]
