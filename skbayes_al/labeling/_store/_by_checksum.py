"""Matching stamped records to rows, which may have moved or changed since."""

from dataclasses import dataclass, field

from ..._utils import count, listing
from .._source import Source, TableSource
from ._records import OtherDataError, Record, Sheet
from ._shown_cells import ShownCells

_ALIKE = 0.5  # of a changed row's cells, by weight, for it to count as the same row


@dataclass
class Moves:
    """The new rows of moved records, so that all files agree among duplicates."""

    rows: dict[tuple[str, str], int] = field(default_factory=dict)
    taken: set[int] = field(default_factory=set)


class StampMatcher:
    """Matches one file's stamped records. ``named`` has the rows that each id names."""

    def __init__(
        self, sheet: Sheet, named: dict[Record, list[int]], source: Source, moves: Moves
    ) -> None:
        self.sheet, self.named, self.source, self.moves = sheet, named, source, moves
        self.at_id = {r: rows[0] for r, rows in named.items() if len(rows) == 1}
        self.cells: ShownCells | None = None

    def match(self) -> list[Record]:
        """Match by checksum, and return the other records that may match by id."""
        source = self.source
        if missed := self._match_in_place(list(self.named)):
            headers = dict.fromkeys(header for r in missed for header in r.shown)
            tried = [(r.checksum, self.at_id[r]) for r in missed if r in self.at_id]
            source.checksums.learn(headers, tried)
            missed = self._match_in_place(missed)
        if not missed:
            return []
        in_place = [record for record in self.named if record.row is not None]
        if isinstance(source, TableSource) and not source.has_images:
            self.cells = ShownCells(self.sheet, missed, source, is_stamped=True)
        moved = self._follow(self._found_elsewhere(missed, in_place), in_place)
        # Once rows have moved, row numbers are unreliable. A single apparent move may
        # just be a duplicate row.
        ids_hold = not source.is_numbered or (
            len(moved) < 2 and all(map(self._may_be_an_edit, moved))
        )

        # Where a changed row has been answered again, its old line no longer matters.
        again = {record.id for record in in_place if record.has_response}
        changed = [r for r in missed if r.row is None and r.id not in again]
        # People delete the rows that they skipped.
        suspect = [
            r for r in changed if r.answer or (r.has_response and r in self.at_id)
        ]
        n_fitting = sum(r.has_response and r.row is not None for r in self.named)
        if len(suspect) > n_fitting:
            self._check_same_data(suspect, n_fitting)
            return changed
        kept = {r: None for r in changed if ids_hold and self._may_be_an_edit(r)}
        if places := [r.place for r in kept if r.has_response and r in self.at_id]:
            self.sheet.notes.append(
                f"the data has changed since: check {listing(places)}"
            )
        if unused := [r for r in changed if r.answer and r not in kept]:
            self.sheet.warnings.append(
                "the data no longer holds what was labelled in "
                f"{listing([record.place for record in unused], 5)}, so "
                f"{count(len(unused), 'label')} went unused. Remove those lines. To "
                "use one anyway, check its id and empty every cell except id, label "
                "and status."
            )
        if not ids_hold:  # once saved, these stale numbers would look current
            for record in changed:
                record.id = ""
        return list(kept)

    def _match_in_place(self, records: list[Record]) -> list[Record]:
        """Match the records whose id and checksum agree, and return the others."""
        for record in records:
            fits = self.source.checksums.fits
            rows = (row for row in self.named[record] if fits(record.checksum, row))
            record.row = next(rows, None)
            if record.row is not None and record.has_response and not record.change:
                self.moves.taken.add(record.row)
        return [record for record in records if record.row is None]

    def _likeness(self, record: Record, row: int | None = None) -> float | None:
        """Compare the cells that a record shows with a row's, by default its id's."""
        row = self.at_id.get(record) if row is None else row
        return None if self.cells is None else self.cells.likeness(record, row)

    def _may_be_an_edit(self, record: Record) -> bool:
        source, row = self.source, self.at_id.get(record)
        if row is None:
            return not source.is_numbered  # a real id is reported as unknown
        if self.cells is None:
            return False  # other bytes under an image's name may well be another photo
        # A neighbour that took a deleted row's number is often much like it.
        if source.is_numbered and self.cells.n_different(record, row) > 1:
            return False
        return (likeness := self._likeness(record)) is None or likeness >= _ALIKE

    def _found_elsewhere(
        self, missed: list[Record], in_place: list[Record]
    ) -> dict[Record, list[int]]:
        """Return the rows that have each record's content under another id."""
        source, found = self.source, {}
        stamps = {record.stamp for record in in_place}
        for record in missed:
            here = self._likeness(record)
            # Trust an id that is not a row number, unless the cells contradict it.
            is_edit = here is None or (here >= _ALIKE and len(missed) < len(in_place))
            if not source.is_numbered and record in self.at_id and is_edit:
                continue
            rows = source.checksums.find(record.checksum)
            if self.cells is not None and len(rows) > 1:  # its id may now be a cell
                frame = self.cells.data.frame.iloc[rows].drop(columns=self.cells.names)
                holders = frame.index[(frame == record.id).any(axis=1)].tolist()
                rows = holders if len(holders) == 1 else rows
            if not rows or (len(rows) > 1 and not source.is_numbered):
                continue
            there = self._likeness(record, rows[0])
            if record.stamp not in stamps and (here or 0) <= (there or 0):
                found[record] = rows
            elif record.has_response:
                raise ValueError(
                    f"{record.where}: the record cell belongs to the row "
                    f"{source.ids[rows[0]]!r}, not to {record.id!r}. Was it copied, or "
                    "left out of a sort? Restore it, or empty that cell."
                )
        ids, rows_now = map(self.at_id.get, found), (x[0] for x in found.values())
        is_blind = all(self._likeness(record) is None for record in found)
        if is_blind and len(found) > 2 and set(ids) == set(rows_now):
            raise ValueError(
                f"{self.sheet.path}: its id and record columns name the same rows in "
                "different orders. If the record column was left out of a sort, delete "
                "it. If the data was sorted, empty the id column instead."
            )
        return found

    def _follow(
        self, found: dict[Record, list[int]], in_place: list[Record]
    ) -> list[Record]:
        """Give moved records their rows, and return them."""
        n_unsure = sum(len(rows) > 1 for rows in found.values())
        if 2 * n_unsure > len(found) > len(in_place):
            return []  # if most rows are duplicated, another table could match too
        moves = self.moves
        for record, rows in found.items():
            if (key := (record.id, record.checksum)) not in moves.rows:
                moves.rows[key] = next(
                    (r for r in rows if r not in moves.taken), rows[0]
                )
                moves.taken.add(moves.rows[key])
            record.row = moves.rows[key]
            record.id = self.source.ids[record.row]
        if n_responses := sum(record.has_response for record in found):
            self.sheet.notes.append(
                f"rows have moved, so their content was used to place "
                f"{count(n_responses, 'answer')}"
            )
        return list(found)

    def _check_same_data(self, changed: list[Record], n_fitting: int) -> None:
        """Most checksums fit no row, so raise unless the shown cells fit instead."""
        source, cells, first = self.source, self.cells, changed[0]
        if cells is not None:
            for record in changed:
                record.row = self.at_id.get(record)
            if mismatch := cells.mismatch(changed):
                raise OtherDataError(mismatch)
            likeness = sum(self._likeness(r) or 0 for r in changed) / len(changed)
            if cells.tells_rows_apart and likeness > _ALIKE:
                return
        noun = "images" if source.has_images else "rows"
        raise OtherDataError(
            f"{self.sheet.path} is for other data than {source.path}: {len(changed):,} "
            f"of its {count(len(changed) + n_fitting, 'answer')} are for other {noun}, "
            f"such as {first.id!r} in {first.place}, so labels would go to the wrong "
            "rows. Give each data set a labels file of its own.\n"
            f"  If these are the same {noun} under the same ids, and you have only "
            "edited them since, delete the file's record column."
            + " Ids are row numbers, so no row may have moved."
            * source.is_numbered
        )
