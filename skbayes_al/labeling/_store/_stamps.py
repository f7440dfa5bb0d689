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
    rf"(?:/(checked|edited|withdrawn|unsaved)\.{_N})?(?:/renamed\.{_N})?(?:{SAVED})?"
)


class Saved(NamedTuple):
    """The round in which the page saved a file, and a random name for that file."""

    round: int
    file: str


class Stamp(NamedTuple):
    """``round`` is 0 where the first answer had no stamp, so that its order is unknown.

    ``change`` says how a later answer replaced the first, in the round ``changed_in``.
    ``renamed_in`` is set where the label has a name that once meant another class.
    One line of the page's file carries ``saved``, by which an older copy is known.
    """

    round: int
    turn: int
    reason: str
    checksum: str
    change: str = ""
    changed_in: int = 0
    renamed_in: int = 0
    saved: Saved | None = None

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        if found := _STAMP.fullmatch(text := text.strip().lower()):
            first, turn, reason, checksum, change, changed, renamed, saved, file = (
                found.groups("")
            )
            rounds = int(changed or 0), int(renamed or 0)
            last = Saved(int(saved), file) if saved else None
            return cls(int(first), int(turn), reason, checksum, change, *rounds, last)
        if re.match(r"v(?!1/)\d+/", text):
            raise ValueError(f"{where}: a newer skbayes-al wrote this record. Upgrade.")
        raise ValueError(
            f"{where}: the record {text[:60]!r} is damaged. Restore that cell, or "
            "empty it. Notes belong in a column of their own."
        )

    def __str__(self) -> str:
        parts = [
            f"v1/{self.round}.{self.turn}/{self.reason}/{self.checksum}",
            self.change and f"{self.change}.{self.changed_in}",
            self.renamed_in and f"renamed.{self.renamed_in}",
            self.saved and f"saved.{self.saved.round}.{self.saved.file}",
        ]
        return "/".join(str(part) for part in parts if part)

    @property
    def latest(self) -> int:
        """The last round in which this line was written."""
        return max(self.round, self.changed_in, self.renamed_in)
