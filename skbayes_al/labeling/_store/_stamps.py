"""The stamp in the last column of a labels file: which row, when and why.

``v1/3.12/audit/4-9f2c01ab7e`` is the twelfth question of round 3, drawn for the audit,
about the row with that checksum. Rounds come from a logical clock: each is one more
than the highest in the files at hand. So computers' clocks need not agree.

Version 2 adds the parts ``weak``, ``ask`` and ``saw``, and rulings. A stamp that needs
none of them is written as version 1.
"""

import re
from hashlib import blake2b
from typing import NamedTuple, Self

RECORD, BY = "record", "by"  # the columns
PICKED = "picked"
CHECKED, EDITED, WITHDRAWN, UNSAVED = "checked", "edited", "withdrawn", "unsaved"
RULINGS = RULED, UNRULED = "ruled", "unruled"
Hidden = tuple[tuple[str, ...], ...]  # digests of each source's one or two headers

_N = r"(\d{1,15})"
START = re.compile(r"\s*v\d+/\d+\.\d+/(picked|audit|random)/", re.IGNORECASE)
SAVED = rf"/saved\.{_N}\.([0-9a-f]{{8}})"
_STAMP = re.compile(
    rf"v[12]/{_N}\.{_N}/(picked|audit|random)/(\d{{1,15}}-[0-9a-f]{{10}})"
    rf"(?:/of\.{_N})?(?:/weak((?:\.[0-9a-f]{{6}}(?:-[0-9a-f]{{6}})?)+))?"
    rf"(?:/ask\.([0-9a-f]{{4}}))?"
    rf"(?:/(checked|edited|withdrawn|unsaved|ruled|unruled)\.{_N}\.{_N}-{_N}"
    r"(?:/saw((?:\.[dnqt][0-9a-f]{4}(?:[0-9a-f]{4})?)+))?)?"
    rf"(?:/renamed\.{_N})?(?:{SAVED})?"
)


class Saved(NamedTuple):
    """The round in which the page saved a file, and a random id for that file."""

    round: int
    file: str


class Correction(NamedTuple):
    """A later answer, which replaces those of the rounds ``first`` to ``last``.

    Rounds repeat from file to file, so ``saw`` has the marks of the answers that are
    meant. Version 1 has none, and replaces them all.
    """

    kind: str
    round: int
    first: int
    last: int
    saw: tuple[str, ...] = ()


def digest(*parts: object, n_bytes: int = 2) -> str:
    text = "/".join(map(str, parts)).encode(errors="surrogatepass")
    return blake2b(text, digest_size=n_bytes).hexdigest()


class Stamp(NamedTuple):
    """``round`` is 0 where the first answer had no stamp, so that its order is unknown.

    ``renamed_in`` is set where the label has a name that once meant another class. One
    line of the page's file carries ``saved``, which identifies an older copy. An audit
    row was drawn from ``n_rows`` rows, where that is known. A named person's stamp has
    ``ask``, which holds `is_second_opinion` in a form that they can't read. ``weak``
    marks the columns that were hidden as weak labels.
    """

    round: int
    turn: int
    reason: str
    checksum: str
    correction: Correction | None = None
    renamed_in: int = 0
    saved: Saved | None = None
    n_rows: int = 0
    ask: str = ""
    weak: Hidden = ()

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        if found := _STAMP.fullmatch(text := text.strip().lower()):
            (
                round,
                turn,
                reason,
                checksum,
                n_rows,
                weak,
                ask,
                kind,
                changed,
                first,
                last,
                saw,
                renamed,
                saved,
                file,
            ) = found.groups()
            marks = tuple(saw.split(".")[1:]) if saw else ()
            span = (int(changed or 0), int(first or 0), int(last or 0))
            return cls(
                *(int(round), int(turn), reason, checksum),
                Correction(kind, *span, marks) if kind else None,
                int(renamed or 0),
                Saved(int(saved), file) if saved else None,
                int(n_rows or 0),
                ask or "",
                tuple(tuple(x.split("-")) for x in (weak or "").split(".")[1:]),
            )
        if re.match(r"v(?![12]/)\d+/", text):
            raise ValueError(f"{where}: a newer skbayes-al wrote this record. Upgrade.")
        raise ValueError(
            f"{where}: the record {text[:60]!r} is damaged. Restore that cell, or "
            "empty it. Notes belong in a column of their own."
        )

    def __str__(self) -> str:
        change = self.correction
        is_new = change and (change.saw or change.kind in RULINGS)
        parts = [
            "v2" if is_new or self.ask or self.weak else "v1",
            f"{self.round}.{self.turn}/{self.reason}/{self.checksum}",
            self.n_rows and f"of.{self.n_rows}",
            self.weak and ".".join(["weak", *map("-".join, self.weak)]),
            self.ask and f"ask.{self.ask}",
            change and "{}.{}.{}-{}".format(*change),
            change and change.saw and ".".join(["saw", *change.saw]),
            self.renamed_in and f"renamed.{self.renamed_in}",
            self.saved and f"saved.{self.saved.round}.{self.saved.file}",
        ]
        return "/".join(str(part) for part in parts if part)

    def asked(self, is_second_opinion: bool) -> Self:
        code = int(digest(self.round, self.turn, self.checksum), 16)
        return self._replace(ask=f"{code ^ 0xA5C3 * is_second_opinion:04x}")

    @property
    def is_second_opinion(self) -> bool:
        """Whether the row was asked for because of its earlier answers."""
        return bool(self.ask) and self.ask == self.asked(True).ask

    @property
    def latest(self) -> int:
        """The last round in which this line was written."""
        corrected = self.correction.round if self.correction else 0
        return max(self.round, corrected, self.renamed_in)

    @property
    def names_round(self) -> float:
        """The round whose class names the label uses."""
        # A question that shares a rename's round was written without knowing of it.
        return max(self.latest - 0.5, self.renamed_in)
