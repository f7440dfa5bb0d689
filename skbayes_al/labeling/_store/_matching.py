"""Finding the row of the data that each record is for."""

from ..._tables import unescape
from ..._utils import count, listing
from .._source import Source, TableSource
from ._by_checksum import Moves, StampMatcher
from ._ids import IdMatcher
from ._records import OtherDataError, Record, Sheet, in_lines
from ._shown_cells import ShownCells


class RowMatcher:
    """Matches files to one source. ``problems`` collects the errors."""

    def __init__(self, source: Source) -> None:
        self.source, self.problems = source, list[str]()
        self._ids = IdMatcher(source.ids)
        self._moves = Moves()

    def match(self, sheet: Sheet, is_given: bool) -> None:
        """Set each record's ``row``. ``is_given`` marks labels from the data itself."""
        source = self.source
        if isinstance(source, TableSource) and source.table.references:
            self._check_references(sheet)
        plain = [record for record in sheet.records if record.stamp is None]
        cells = (
            ShownCells(sheet, plain, source)
            if plain and not is_given and isinstance(source, TableSource)
            else None
        )
        if cells and (mismatch := cells.renumber()):
            raise ValueError(mismatch)
        named = {r: self._candidates(r) for r in sheet.records if r.stamp}
        changed = StampMatcher(sheet, named, source, self._moves).match()
        self._match_ids(sheet, plain + changed)
        if cells and (mismatch := cells.mismatch(plain)):
            raise OtherDataError(mismatch)

    def _check_references(self, sheet: Sheet) -> None:
        """Refuse labels for references whose ids a new export has changed."""
        asked = (r for r in sheet.records if r.answer and r.id.startswith("ref-"))
        if gone := [record for record in asked if not self._candidates(record)]:
            title = gone[0].shown.get("title", gone[0].id)[:60]
            raise OtherDataError(
                f"{sheet.path} has {count(len(gone), 'label')} for references that "
                f"{self.source.path} lacks or spells differently, such as {title!r} in "
                f"{gone[0].place}. If this is a new export of the same search, append "
                "it to the earlier export and give that as DATA: duplicates share "
                "their labels. Otherwise remove those lines, or give this search a "
                "labels file of its own."
            )

    def _candidates(self, record: Record) -> list[int]:
        if not record.id.strip():
            return []
        if rows := self._ids.match(record.id):
            return rows
        rows, checksum = self.source.moved(record.id, record.label), record.checksum
        return [
            r for r in rows if not checksum or self.source.checksums.fits(checksum, r)
        ]

    def _match_ids(self, sheet: Sheet, records: list[Record]) -> None:
        """Match by id alone, and note what does not fit."""
        matcher, notes = self._ids, sheet.notes
        repaired, unknown, idle = [], [], []
        for record in records:
            found, where = self._candidates(record), f"{record.id!r} in {record.place}"
            if len(found) == 1:
                record.row = found[0]
                id_ = matcher.ids[record.row]
                if id_ not in (record.id, unescape(record.id)):
                    repaired.append(f"{where} as {id_!r}")
            elif not record.answer and not (found and record.status):
                idle.append(where)
            elif found:
                options = listing([repr(matcher.ids[i]) for i in found], 3, " or ")
                unknown.append(f"{where} could be {options}")
            else:
                unknown.append(
                    where if record.id.strip() else f"{record.place} has no id"
                )
        if unknown:
            title = (
                f"{sheet.path} has ids that match no single row of the data, whose "
                f"ids are like {listing(map(repr, matcher.ids[:2]))}. Correct or "
                "remove them. (A spreadsheet keeps ids intact if imported as text.)"
            )
            self.problems.append(in_lines(title, unknown))
        if repaired:
            notes.append(f"read the id {listing(repaired, 1)}")
        if idle:
            notes.append(
                f"ignored unlabelled ids that are not in the data: {listing(idle)}"
            )
        written = {record.id: record.place for record in records}
        if not unknown and matcher.were_cut(list(written)):
            self.problems.append(
                f"{sheet.path}: every long id ends in zeros, as when a spreadsheet "
                "keeps only 15 digits, so they could be other rows. Import the column "
                "of ids as text."
            )
        if written and (twins := matcher.have_twins(list(written))):
            notes.append(
                "the data also has these ids with zeros added, so check that a "
                "spreadsheet did not strip them: "
                + listing([f"{twin!r} in {written[twin]}" for twin in twins])
            )
