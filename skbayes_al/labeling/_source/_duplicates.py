"""Deduplicating references: finding one paper's records from different databases.

Asking twice costs a minute, and a wrong match can lose a paper. So a match needs
evidence beyond the title, and any sign of two papers forbids it.
"""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ..._tables import DOI, YEAR

# Lengths are in bytes of UTF-8 letters, so that a Chinese character counts as three.
_SPECIFIC_TITLE = 30  # longer than "Letter to the editor" and its like
_REAL_ABSTRACT = 80  # longer than "[No abstract available]"
# Shares of the shorter abstract. Under one title in three public reviews, duplicates
# shared 0.97 or more, a revised review 0.83, and different papers 0.4 or less.
_SAME_TEXT, _OTHER_TEXT = 0.9, 0.5
_MAX_ALIKE = 200  # more records with one title or DOI are not compared in pairs
_MARKUP = re.compile(r"</?[a-zA-Z][\w:]*(?: [^<>]*=[^<>]*)?/?>|\\[a-z]+(?=\{)")
# What Ovid and Embase add to a title.
_REMARK = re.compile(
    r"(?i)(?<=.)\[(?:review|\d+ refs|see comments?|erratum appears.*"
    r"|(?:in )?[a-z]+(?:ish|ese|ian|rman|ench|utch))\]"
)
# A first article, British or American spelling, and spaces.
_VARIABLE = re.compile(
    r"^(?:an?|the) |(?<=\w{3}o)u(?=r)|(?<=\w{3}i)[sz](?=[aei])|[ao](?=e\w\w)| "
)
_GREEK = {
    code: unicodedata.name(chr(code)).split()[-1].lower().replace("lamda", "lambda")
    for code in range(ord("\u03b1"), ord("\u03c9") + 1)
}
_LATIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "&": "and"})
_NOT_SURNAMES = {"van", "von", "de", "der", "den", "la", "al", "anonymous", "anon"}
_NOT_SURNAMES |= {
    "no",
    "author",
    "name",
    "available",
    "unknown",
}  # Scopus's placeholder
_PLAIN = _GREEK | _LATIN


def _words(text: str) -> list[str]:
    """Return the words, without case, markup, punctuation or accents."""
    text = _MARKUP.sub("", html.unescape(text))
    text = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    # Other scripts' combining marks are vowels, and stay.
    text = re.sub("[\u0300-\u036f]", "", text)
    return re.findall(r"(?:[^\W_]|[+#\u0900-\u0eff\u3099\u309a])+", text)


@dataclass
class _Paper:
    """A record's fields as they are compared. Each is empty if it is not known."""

    cells: dict[str, str]

    @cached_property
    def title_words(self) -> str:
        return " ".join(_words(_REMARK.sub("", self.cells["title"])))

    @cached_property
    def title(self) -> bytes:
        return _VARIABLE.sub("", self.title_words).encode(errors="replace")

    @cached_property
    def doi(self) -> str:
        match = DOI.search(unquote(self.cells["doi"]))
        return match[0].casefold().rstrip(".,;") if match else ""

    @cached_property
    def year(self) -> int:
        return int(match[0]) if (match := YEAR.search(self.cells["year"])) else 0

    @cached_property
    def abstract(self) -> np.ndarray:
        """Each run of eight bytes of its letters, as one number."""
        text = "".join(_words(self.cells["abstract"])).encode(errors="replace")
        n_runs = len(text) - 7 if len(text) >= _REAL_ABSTRACT else 0
        return pd.unique(np.ndarray(n_runs, np.uint64, text, strides=(1,)))

    @cached_property
    def first_author(self) -> set[str]:
        """The words of the name, without initials and particles."""
        name = re.split(r"[;,|]| and ", self.cells["authors"])[0]
        words = _words(re.sub(r"(?<=\S) [A-Z]{1,3}\b", "", name))
        return {w for w in words if len(w.encode()) > 1} - _NOT_SURNAMES

    def number(self, name: str) -> str:
        return "".join(re.findall(r"\d+", self.cells[name])[:1]).lstrip("0")


def _agree(a: Hashable, b: Hashable) -> bool | None:
    return a == b if a and b else None


def _compare(a: _Paper, b: _Paper) -> bool | None:
    """Return True for one paper, False for two, and None if nothing shows which."""
    doi, title = _agree(a.doi, b.doi), _agree(a.title, b.title)
    if doi is False:
        return False
    names = a.first_author, b.first_author
    author = bool(names[0] & names[1]) if all(names) else None
    is_specific = title and len(a.title) >= _SPECIFIC_TITLE
    # One DOI may serve a whole supplement, or a letter and its reply.
    if doi and is_specific and author is not False:
        return True
    text = _same_abstract(a, b)
    if doi and text and (title or (author is not False and _marks(a) == _marks(b))):
        return True
    # A paper may come out online in the year before its issue.
    years_apart = abs(a.year - b.year) if a.year and b.year else None
    places = [_agree(a.number(n), b.number(n)) for n in ("volume", "pages")]
    if False in (title, text, author, *places) or (years_apart or 0) > 1:
        return False
    if title and (text or (author and (doi or all(places)))):
        return True
    return True if is_specific and author and years_apart == 0 else None


def _same_abstract(a: _Paper, b: _Paper) -> bool | None:
    if not (shorter := min(len(a.abstract), len(b.abstract))):
        return None
    shared = len(np.intersect1d(a.abstract, b.abstract, assume_unique=True)) / shorter
    return None if _OTHER_TEXT < shared < _SAME_TEXT else shared >= _SAME_TEXT


def _marks(paper: _Paper) -> list[str]:
    """Return what tells the parts of a series apart, and an erratum from its paper."""
    marks = r"part \w+|\d+|[ivx]+|errat\w+|corr(?:ection|igendum)|reply|comment\w*"
    return re.findall(rf"\b(?:{marks})\b", paper.title_words)


def paper_codes(
    references: Sequence[dict[str, str]], order: Sequence[int], apart: np.ndarray
) -> np.ndarray:
    """Give one code to the references of one paper, unless their ``apart`` differs.

    They are taken in ``order``, which should put the fullest first. A reference that
    fits two different papers joins neither.
    """
    papers = list(map(_Paper, references))
    keys = [
        [(apart[row], key) for key in (p.title, p.doi, (p.title, p.doi)) if key]
        for row, p in enumerate(papers)
    ]
    seen: dict[Hashable, list[int]] = defaultdict(list)
    codes, members = np.arange(len(papers)), defaultdict[int, list[int]](list)
    for row in order:
        paper = papers[row]
        alike = [seen[key] for key in keys[row] if len(seen[key]) <= _MAX_ALIKE]
        fitting = []
        for code in {codes[other] for rows in alike for other in rows}:
            verdicts = [_compare(paper, papers[other]) for other in members[code]]
            if any(verdicts) and False not in verdicts:
                fitting.append(code)
        if len(fitting) == 1:
            codes[row] = fitting[0]
        members[codes[row]].append(row)
        for key in keys[row]:
            seen[key].append(row)
    return codes
