"""Annotators' names, and the fixed overlap: the rows that two of them label."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

from ..._tables import unescape
from .._job import Job

_MAX_NAME = 60
_OVERLAP = 10  # one row in so many
_MISSING = {"NA", "nan", "NaN", "<NA>", "#N/A", "NULL"}  # as R and pandas write no name
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"({_MONTH})(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[-. ]*\d[-. \d]*", re.I
)


@lru_cache(maxsize=1024)
def person(name: str) -> str:
    """Normalise a name, ignoring case and spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_name(cell: str) -> str:
    """Return the name in a cell of the column ``by``, or ""."""
    name = " ".join(unescape(cell).split())
    return "" if name in _MISSING else name


def check_team(job: Job) -> None:
    """Raise unless ``--by`` and ``--team`` agree, and their names are valid."""
    for name in filter(None, [job.by, *job.team]):
        _check_name(name)
    members = [*map(person, job.team)]
    for name in job.team:
        if members.count(person(name)) > 1:
            raise ValueError(
                f"--team names {name!r} twice. Names that differ only in case or "
                "spaces are one person, so give two people distinct names."
            )
    if job.by and members and person(job.by) not in members:
        raise ValueError(
            f"--by {job.by} is not in --team {','.join(job.team)}. Correct the name, "
            "or add it to everyone's --team."
        )


def check_has_name(job: Job) -> None:
    """Raise if there is a ``--team`` and no ``--by``."""
    check_team(job)
    if job.team and not job.by:
        raise ValueError(
            "With --team, each person gets other rows and a file of their own. Say "
            f"who you are, as in --by {job.team[0]}."
        )


def _check_name(name: str) -> None:
    if "," in name:
        raise ValueError(f"--by takes one name; got {name!r}. List all under --team.")
    is_plain = all(unicodedata.category(x)[0] in "LMN" or x in " ._@'-" for x in name)
    if not (is_plain and name[:1].isalpha() and len(name) <= _MAX_NAME):
        raise ValueError(
            f"The name {name[:80]!r} can't be used, since it goes into file names and "
            f"spreadsheets. Start with a letter, and use up to {_MAX_NAME} letters, "
            "digits, spaces and . _ @ ' -"
        )
    if name in _MISSING or _DATE.fullmatch(name):
        raise ValueError(
            f"A spreadsheet would take the name {name!r} for a date or an empty cell. "
            "Choose another."
        )


def row_key(id_: str) -> int:
    """Return a row's fixed random number, which is unrelated to the audit's order."""
    # Teams' stored files rely on this hash: it must never change.
    text = f"team/{id_}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest())


def is_overlap(key: int) -> bool:
    """Tell from its `row_key` whether a row is one of the blind overlap."""
    return key % _OVERLAP == 0
