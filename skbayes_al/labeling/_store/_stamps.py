"""The stamp in the last column of a labels file: which row, when and why.

``v1/3.12/audit/4-9f2c01ab7e`` is the twelfth question of round 3, drawn for the audit,
about the row with that checksum. Rounds come from a logical clock: each is one more
than the highest in the files at hand. So they need no agreement on the time of day.
"""

import re
from typing import NamedTuple, Self

RECORD, BY = "record", "by"  # the columns
PICKED = "picked"
CHECKED, EDITED, WITHDRAWN, UNSAVED = "checked", "edited", "withdrawn", "unsaved"

_N = r"(\d{1,15})"
START = re.compile(r"\s*v\d+/\d+\.\d+/(picked|audit|random)/", re.IGNORECASE)
SAVED = rf"/saved\.{_N}\.([0-9a-f]{{8}})"
_STAMP = re.compile(
    rf"v1/{_N}\.{_N}/(picked|audit|random)/(\d{{1,15}}-[0-9a-f]{{10}})"
    rf"(?:/of\.{_N})?(?:/(checked|edited|withdrawn|unsaved)\.{_N}\.{_N}-{_N})?"
    rf"(?:/renamed\.{_N})?(?:{SAVED})?"
)


class Saved(NamedTuple):
    """The round in which the page saved a file, and a random name for that file."""

    round: int
    file: str


class Correction(NamedTuple):
    """A later answer, which replaces those of the rounds ``first`` to ``last``."""

    kind: str
    round: int
    first: int
    last: int


class Stamp(NamedTuple):
    """``round`` is 0 where the first answer had no stamp, so that its order is unknown.

    ``renamed_in`` is set where the label has a name that once meant another class.
    One line of the page's file carries ``saved``, by which an older copy is known.
    An audit row was drawn from ``n_rows`` rows, where that is known.
    """

    round: int
    turn: int
    reason: str
    checksum: str
    correction: Correction | None = None
    renamed_in: int = 0
    saved: Saved | None = None
    n_rows: int = 0

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        if found := _STAMP.fullmatch(text := text.strip().lower()):
            (
                round,
                turn,
                reason,
                checksum,
                n_rows,
                kind,
                *spans,
                renamed,
                saved,
                file,
            ) = found.groups()
            return cls(
                *(int(round), int(turn), reason, checksum),
                Correction(kind, *map(int, spans)) if kind else None,
                int(renamed or 0),
                Saved(int(saved), file) if saved else None,
                int(n_rows or 0),
            )
        if re.match(r"v(?!1/)\d+/", text):
            raise ValueError(f"{where}: a newer skbayes-al wrote this record. Upgrade.")
        raise ValueError(
            f"{where}: the record {text[:60]!r} is damaged. Restore that cell, or "
            "empty it. Notes belong in a column of their own."
        )

    def __str__(self) -> str:
        parts = [
            f"v1/{self.round}.{self.turn}/{self.reason}/{self.checksum}",
            self.n_rows and f"of.{self.n_rows}",
            self.correction and "{}.{}.{}-{}".format(*self.correction),
            self.renamed_in and f"renamed.{self.renamed_in}",
            self.saved and f"saved.{self.saved.round}.{self.saved.file}",
        ]
        return "/".join(str(part) for part in parts if part)

    @property
    def latest(self) -> int:
        """The last round in which this line was written."""
        corrected = self.correction.round if self.correction else 0
        return max(self.round, corrected, self.renamed_in)

    @property
    def names_round(self) -> float:
        """The round whose names of classes the label uses."""
        # A question that shares a rename's round was written without knowing of it.
        return max(self.latest - 0.5, self.renamed_in)
