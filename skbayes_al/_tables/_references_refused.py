"""Refusing the exports of references that are not read, with what to export instead."""

import re
from pathlib import Path

# Each is matched at the start of a line, and spans enough that prose doesn't fit it.
_LAYOUTS = {
    "BibTeX": r"@[A-Za-z]+ ?[{(]\s*[^\n=]*,\s*[\w-]+\s*=",
    "EndNote's tagged format": r"%[0A] .+\n+%\S .*\n+%\S ",
    "Web of Science's plain text": r"FN .+\n+VR \d|PT [A-Z] *\n+[A-Z]{2} \S",
    "RefWorks' tagged format": r"RT [A-Z].+\n+(?:[A-Z][A-Z\d] .*\n+)*?(?:A1|T1) \S",
    "Cochrane's plain text": r"Record #\d+ of \d+\s+[A-Z]{2}: ",
    "Embase's plain text": r"RECORD \d+\s+TITLE\s",
    "Scopus's plain text": r"Scopus\s+EXPORT DATE:",
    "Ovid's plain text": (
        r"<\d+\.? ?>\s+(?:[A-Z]{2} +- |(?:Unique Identifier|Accession Number|Title)\n)"
    ),
    "PubMed's text for reading": (
        r"1[.:] .+\n(?:.*\n){0,150}?(?:.*\. )?(?:PubMed )?PMID:\s\d+[ .;\n]"
    ),
}
_XML = {
    "EndNote XML": r"<records>\s*<record>",
    "PubMed XML": r"<PubmedArticle",
    "an XML bibliography": r"<mods|<b:Sources|<rdf:RDF[^>]+(?:zotero|biblio)",
}
PEEK = 100_000  # characters: Ovid puts the whole search strategy before the records


def is_outside_quotes(text: str, at: int) -> bool:
    """Tell that this place is not inside a cell of a CSV file."""
    return not re.search(r'(?:^|[,;\t|\n]) ?"(?:[^"]|"")*+\Z', _unquoted(text[:at]))


def _unquoted(text: str) -> str:
    return re.sub(r'"(?:[^"]|"")*+"', "", text)


def refuse_other_references(path: Path, text: str) -> None:
    """Raise if ``text`` starts as a bibliography that is neither RIS nor PubMed's."""
    text = re.sub(r"\r+\n?", "\n", text[:PEEK]).lstrip("\ufeff \n")
    for kind, pattern in _XML.items():
        if text.startswith("<") and re.search(pattern, text):
            raise other_format(path, kind)
    for kind, pattern in _LAYOUTS.items():
        found = re.search(rf"(?m)^[ \t]*(?:{pattern})", text)
        if found and is_outside_quotes(text, found.start()):
            raise other_format(path, kind)


def other_format(path: Path, kind: str) -> ValueError:
    """Return the error for references in a format that is not read."""
    return ValueError(
        f"{path} holds references as {kind}, which is not read. Export them as RIS "
        "with their abstracts, or from PubMed with Save > Format: PubMed. Zotero "
        "and EndNote can import most formats and export RIS."
    )
