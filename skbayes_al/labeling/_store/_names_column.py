"""Reading who answered from the column ``by``, unless that is one of the data's."""

from ..._tables import fold
from .._source import Source, TableSource
from ._people import read_name
from ._records import Record, Sheet
from ._stamps import BY


def read_names(sheet: Sheet, source: Source) -> None:
    """Set each record's ``by``, once its row is known."""
    assert sheet.table is not None
    if (header := sheet.table.find(BY)) is None:
        return
    filled = [r for r in sheet.records if read_name(r.shown.get(header, ""))]
    # Files with stamps always call the data's column "by (data)".
    if _is_data(sheet, [r for r in filled if r.stamp is None], header, source):
        filled = [record for record in filled if record.stamp]
    for record in filled:
        record.by = read_name(record.shown[header])


def _is_data(sheet: Sheet, records: list[Record], header: str, source: Source) -> bool:
    """Tell whether these lines repeat a column of the data, under whatever name."""
    assert sheet.table is not None
    matched = [record for record in records if record.row is not None]
    if not matched or not isinstance(source, TableSource):
        return False
    data = source.table
    has_both = sheet.table.find(f"{BY} (data)") is not None
    is_laid_out = sheet.is_ours and not sheet.stamp_columns
    if data.find(BY) and is_laid_out and not has_both:
        return True
    cells = [fold(read_name(record.shown[header])) for record in matched[:200]]
    rows = data.frame.iloc[[record.row for record in matched[:200]]]
    # A column that the file also shows under its own name is accounted for.
    shown = {fold(name) for name in sheet.table.frame} - {BY}
    return any(
        2 * sum(a == fold(b) for a, b in zip(cells, column, strict=True)) > len(cells)
        for name, column in rows.items()
        if fold(str(name)) not in shown or fold(str(name)) == BY
    )
