"""The lines of one labels file, as records."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..._tables import Table, fold, unescape
from ..._utils import listing
from .._source import STATUSES
from ._class_list import class_key
from ._people import person
from ._stamps import (
    CHECKED,
    RECORD,
    RULED,
    RULINGS,
    START,
    UNRULED,
    UNSAVED,
    WITHDRAWN,
    Correction,
    Saved,
    Stamp,
    digest,
)

PREDICTED_BY = "predicted_by"
WRITER = "skbayes-al/"
MAIN_TEXT = ""  # the header of a Label Studio task's main text, which has none


class OtherDataError(ValueError):
    """A labels file was made for other rows than these."""


@dataclass(eq=False, slots=True)
class Record:
    """One line of a labels file. It does not change once the file has been read."""

    id: str
    label: str
    status: str
    place: str  # in its file, such as "row 5"
    shown: dict[str, str]  # the line's other cells, by header
    stamp: Stamp | None = None
    row: int | None = None  # of the data
    file: int = 0  # its file's index
    where: str = ""  # the file's name and the place
    in_review: bool = False
    was_asked: bool = False  # in a batch that a command wrote, even with no stamps
    written_in: float = 0  # the round whose class names the label uses
    former: tuple[str, float] | None = None  # the label and its round, before renames
    by: str = ""  # who was asked, if that is known
    origin: str = ""  # a digest of the page's file or, with no stamp, of the label
    is_given: bool = False  # by the data itself
    is_ground_truth: bool = False  # in Label Studio

    @property
    def person(self) -> str:
        return person(self.by)

    @property
    def answer(self) -> str:
        """The label, unless the row is skipped."""
        return "" if self.status == "skip" else self.label

    @property
    def reason(self) -> str:
        reason = self.stamp.reason if self.stamp else self.status
        return reason if reason in ("audit", "random") else ""

    @property
    def checksum(self) -> str:
        return self.stamp.checksum if self.stamp else ""

    @property
    def round(self) -> int:
        return self.stamp.round if self.stamp else 0

    @property
    def correction(self) -> Correction | None:
        return self.stamp.correction if self.stamp else None

    @property
    def change(self) -> str:
        return self.correction.kind if self.correction else ""

    @property
    def time(self) -> int:
        """The round of this answer, or 0 if that is unknown."""
        return self.correction.round if self.correction else self.round

    def replaces(self, other: "Record") -> bool:
        """Tell whether this corrects another answer, and did not merely follow it."""
        span = self.correction
        if self.is_ruling:  # the answers that it settles stay on record
            return bool(span and span.saw) and other.is_ruling and self._saw(other)
        if self.by and (other.is_ruling or other.person not in ("", self.person)):
            return False
        if self.is_withdrawal and other._has_own_name and not (self.by or self._ask):
            return False  # as when someone forgot --by
        if self.change != UNSAVED and other.change == UNSAVED:
            # The server never saw that answer, so it may have asked again.
            return other.person in ("", self.person) and self.time >= other.time
        return self._saw(other)

    def _saw(self, other: "Record") -> bool:
        if (span := self.correction) is None or not (
            span.first <= other.time <= span.last
        ):
            return False
        if not span.saw or (other.by and f"n{digest(other.person)}" in span.saw):
            return True
        if other._has_own_name:
            return bool(self.by) and self.person == other.person and not self.is_ruling
        # Lines that were pasted into one file have lost their origins.
        is_unsure = not other.origin or (other.stamp and other.file == self.file)
        return any(
            mark[:5] == other._kind and (is_unsure or mark[5:] in ("", other.origin))
            for mark in span.saw
        )

    @property
    def _kind(self) -> str:
        if self.stamp:
            return f"q{digest(self.stamp.round, self.stamp.turn)}"
        return "d0000" if self.is_given else "t0000"

    @property
    def marks(self) -> set[str]:
        """The digests by which a correction identifies this answer within its round."""
        named = {f"n{digest(self.person)}"} if self.by else set()
        return named if self._has_own_name else named | {self._kind + self.origin}

    @property
    def _has_own_name(self) -> bool:
        """Whether the name was there from the start, and not typed in later."""
        return bool(self.by and (self.is_ruling or self._ask))

    @property
    def _ask(self) -> str:
        return self.stamp.ask if self.stamp else ""

    @property
    def is_ruling(self) -> bool:
        """Whether this overrides everyone's answers to a row, or undoes that."""
        return self.is_ground_truth or self.change in RULINGS

    @property
    def is_withdrawal(self) -> bool:
        is_blank = not self.label and self.status != "skip"
        return is_blank and self.change in (WITHDRAWN, UNSAVED, UNRULED)

    @property
    def has_response(self) -> bool:
        """Whether this is a label, a skip or an undo, and not a blank question."""
        return bool(self.label) or self.status == "skip" or self.is_withdrawal

    @property
    def overrides(self) -> bool:
        """Whether this is a review's answer that has no round of its own."""
        return self.in_review and not self.change

    @property
    def is_checked(self) -> bool:
        """Whether this is a label that was reviewed."""
        cells = (cell for h, cell in self.shown.items() if fold(h) == "suggested")
        was_asked = self.overrides and bool(next(cells, "").strip())
        return bool(self.answer) and (self.change in (CHECKED, RULED) or was_asked)


@dataclass
class Sheet:
    """One labels file."""

    path: Path
    records: list[Record]
    notes: list[str]
    table: Table | None = None  # unless Label Studio exported it
    is_ours: bool = True  # written by a command, so its other cells are the data's
    is_review: bool = False
    warnings: list[str] = field(default_factory=list)
    stamp_columns: list[str] = field(default_factory=list)
    saved: Saved | None = None  # if the page wrote it
    backed_up: list[Record] = field(default_factory=list)  # if ``saved`` is missing
    is_older: bool = False  # than what the page last saved, which has been added
    has_replaced: bool = False  # and that replaced answers in it


def read_stamps(sheet: Sheet) -> None:
    """Take the stamps out of the records' cells, whatever their column is called."""
    records = sheet.records
    headers = sheet.table.frame if sheet.table is not None else ()
    found = {
        h: None for r in records for h, cell in r.shown.items() if START.match(cell)
    }
    cells = [record.shown.get(RECORD, "").strip() for record in records]
    if RECORD in headers and all(re.match(r"v\d+/|$", cell) for cell in cells):
        found[RECORD] = None  # emptied, or of a later version
    sheet.stamp_columns = [name for name in found if not name.endswith(" (data)")]
    ignored = []
    for record in records:
        record.where = f"{sheet.path}, {record.place}"
        record.in_review = sheet.is_review
        texts = [record.shown.pop(name, "").strip() for name in sheet.stamp_columns]
        if any(texts):
            stamp = record.stamp = Stamp.parse([*filter(None, texts)][-1], record.where)
            sheet.saved = max(filter(None, [sheet.saved, stamp.saved]), default=None)
            if record.status in ("audit", "random") and record.status != stamp.reason:
                ignored.append(record.place)
    for record in records:
        saved = sheet.saved.round if sheet.saved else 0
        record.written_in = max(saved, record.stamp.names_round if record.stamp else 0)
    if ignored:
        sheet.warnings.append(
            f"the status in {listing(ignored)} is not used, since its record cell says "
            "that the row was selected for another reason. To override that, empty the "
            "record cell."
        )


def read_origins(sheet: Sheet, is_given: bool, may_be_renamed: bool) -> None:
    """Set each ``origin``, which separates answers of one round in different files."""
    files = {r.stamp.saved.file for r in sheet.records if r.stamp and r.stamp.saved}
    page = digest(*files) if len(files) == 1 else ""
    for record in sheet.records:
        record.is_given = is_given
        if record.stamp:
            record.origin = page
        elif record.has_response and not may_be_renamed:
            record.origin = digest(class_key(record.answer).lstrip("0"))


def in_lines(title: str, lines: list[str]) -> str:
    return f"{title}\n  " + listing(lines, 20, "\n  ")


def table_sheet(table: Table, with_cells: bool = True) -> Sheet:
    """Return the rows of a table with the columns id, label and perhaps status."""
    _check_columns_were_split(table)
    path, frame = table.path, table.frame
    ids, labels, statuses = map(table.find, ["id", "label", "status"])
    if ids is None or labels is None:
        missing = "id" if ids is None else "label"
        if table.find_vectors(missing) or missing in map(fold, table.unread):
            raise ValueError(
                f"{path}: the column {missing!r} holds vectors or lists of numbers, "
                "not names. Write each row's tags by name, as in a;b."
            )
        raise ValueError(
            f"{path} has no column {missing!r}. A labels file needs 'id' and 'label', "
            f"and this one has {listing([repr(name) for name in frame.columns])}."
        )
    stamps = table.find(PREDICTED_BY)
    if stamps and frame[stamps].str.startswith(WRITER).any():
        raise ValueError(
            f"{path} holds a model's predictions, not people's labels. To use rows "
            f"that you have checked, copy them to a labels file without {stamps!r}."
        )
    for other in frame.columns.drop(labels):
        if re.fullmatch(r"label( \(\d+\))?", fold(other)):
            differs = (frame[other].str.strip() != "") & (frame[other] != frame[labels])
            if differs.any():
                raise ValueError(
                    f"{path} has two label columns, which differ in row "
                    f"{table.rows[differs.argmax()]}. Rename one of them."
                )
    marks = frame[statuses] if statuses else [""] * len(frame)
    others = [
        h for h in frame.columns if with_cells and h not in (ids, labels, statuses)
    ]
    records = []
    for id_, label, mark, row, cells in zip(
        frame[ids],
        table.labels(labels),
        marks,
        table.rows,
        frame[others].to_numpy(),
        strict=True,
    ):
        place, shown = f"row {row}", dict(zip(others, cells, strict=True))
        status = read_status(mark, path, place)
        records.append(Record(id_, unescape(label), status, place, shown))
    headers = list(map(fold, frame.columns))
    # Anywhere else, "suggested" may be a column of the data.
    is_review = ["id", "label", "suggested"] in (headers[:3], headers[:-4:-1])
    is_ours = is_review or headers[:3] == ["id", "label", "status"]
    return Sheet(path, records, list(table.notes), table, is_ours, is_review)


def read_status(text: str, path: Path, place: str) -> str:
    """Return "", "skip", "audit" or "random"."""
    if (status := STATUSES.get(fold(text))) is None:
        raise ValueError(
            f"{path}, {place}: the status is {text[:40]!r}, but must be 'skip', "
            "'audit' or empty. If that column means something else, rename it."
        )
    return status


def _check_columns_were_split(table: Table) -> None:
    """Refuse comma CSV that was edited where spreadsheets split at semicolons."""
    headers, last = table.frame.columns, table.frame.iloc[:, -1]
    if fold(headers[0]).startswith("id,label") or (
        ";" in headers[-1] and last.str.contains(";").mean() >= 0.5
    ):
        raise ValueError(
            f"{table.path} looks as if a spreadsheet opened it as one column. Import "
            "it with commas as the separator, and put the labels under 'label'."
        )
