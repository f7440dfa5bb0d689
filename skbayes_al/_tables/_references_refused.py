"""Refusing the exports of references that are not read, with what to export instead."""

import re
from pathlib import Path

PEEK = 100_000  # characters: Ovid puts the whole search strategy before the records
# Each is matched at the start of a line, and spans enough that prose doesn't fit it.
_LAYOUTS = {
    "BibTeX": r"@[A-Za-z]+ ?\{(?:[^\n=]{0,200}?,)?\s*[\w-]+\s*=",
    "EndNote's tagged format": r"%[0A] .+\n+%\S .*\n+%\S ",
    "Web of Science's plain text": r"FN .+\n+VR \d|PT [A-Z][a-z]* *\n+(?:AU|TI) \S",
    "RefWorks' tagged format": (
        r"RT [A-Z].+\n+(?:[A-Z][A-Z\d] .*\n+){0,30}?(?:A1|T1) [^\s-]"
    ),
    "Cochrane's plain text": r"Record #\d+ of \d+\s+[A-Z]{2}: ",
    "Embase's plain text": r"RECORD \d+\s+TITLE\s",
    "Scopus's plain text": r"Scopus\s+EXPORT DATE:",
    "ProQuest's plain text": r"_{40,}\n+.+\n+(?:.*\n){0,6}?(?:Abstract|Author): ",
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
_QUOTED = re.compile(r'(?m)(?:^|[,;\t|]) *"')


def is_outside_quotes(text: str, at: int) -> bool:
    """Tell that this place is not inside a cell of a CSV file."""
    return text.count('"', 0, at) % 2 == 0 or not _QUOTED.search(text, 0, at)


def refuse_other_references(path: Path, text: str) -> None:
    """Raise if ``text`` is a bibliography that is neither RIS nor PubMed's."""
    text = re.sub(r"\r+\n?", "\n", text[:PEEK]).lstrip("\ufeff \n")
    text = re.sub(r"\A(?:(?:%(?![0A] )|(?i:@comment|@preamble)).*\n\s*)+", "", text)
    for kind, pattern in _XML.items():
        if text.startswith("<") and re.search(pattern, text):
            raise other_format(path, kind)
    for kind, pattern in _LAYOUTS.items():
        starts = (m.start() for m in re.finditer(rf"(?m)^ ?(?:{pattern})", text))
        # A single one further down may be a row of text that quotes a reference.
        found = [at for at in starts if is_outside_quotes(text, at)]
        if len(found) > 1 or found == [0]:
            raise other_format(path, kind)


def other_format(path: Path, kind: str) -> ValueError:
    """Return the error for references in a format that is not read."""
    return ValueError(
        f"{path} holds references as {kind}, which is not read. Export them as RIS "
        "with their abstracts, or from PubMed with Save > Format: PubMed. Zotero "
        "can import most formats and export RIS."
    )
