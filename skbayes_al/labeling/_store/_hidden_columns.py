"""Stamps record the weak columns, so that a forgotten ``--weak-label`` is noticed.

Rows are picked where a source is likely wrong. A model that takes the source for a
feature learns from those rows to contradict it.
"""

from collections.abc import Iterable

from ..._tables import fold
from ..._utils import listing
from .._job import Job
from .._source import Source, TableSource, flag_with
from ._records import Record, Sheet
from ._stamps import Hidden, digest


def hidden_marks(source: Source) -> Hidden:
    """Return the digests of the weak columns' headers, for a stamp."""
    columns = source.weak if isinstance(source, TableSource) else ()
    return tuple(tuple(map(_mark, column.headers)) for column in columns)


def _mark(header: str) -> str:
    return digest(fold(header), n_bytes=3)


def check_still_hidden(sheets: Iterable[Sheet], source: Source, job: Job) -> None:
    """Refuse a column that was hidden from these answers, unless a flag names it."""
    if not isinstance(source, TableSource):
        return
    table, hidden = source.table, source.hidden
    named = {*map(table.find, job.ignore), *hidden, *source.keep, *source.text}
    named |= {source.id_column, source.label_column, source.group_column}
    headers = {_mark(header): header for header in table.frame}
    for sheet in sheets:
        last = {r.stamp.weak: r for r in sheet.records if r.stamp and r.row is not None}
        for weak, record in last.items():
            marks = [mark for pair in weak for mark in pair]
            found = [headers[mark] for mark in marks if mark in headers]
            if forgotten := [header for header in found if header not in named]:
                raise ValueError(
                    f"{sheet.path} was made with {_flags(weak, headers)}, and this "
                    f"command leaves out {listing(forgotten)}. These rows were picked "
                    "where that column is likely wrong, so using it as a feature would "
                    "bias the model. Give those flags again. To stop using the column, "
                    f"remove it from {source.path} or, if annotators may see it, add "
                    f"{' '.join(flag_with('--ignore', x) for x in forgotten)}."
                )
            if len(found) + len({*hidden} - {*found}) >= len(marks):
                continue
            if new := [x for x in _added_since(record, source) if x not in named]:
                raise ValueError(
                    f"{sheet.path} was made with a weak column that {source.path} no "
                    f"longer has under that name, and the column {new[0]} is new since "
                    "then. If it is that column, name it with --weak-label or "
                    f"--weak-confidence. If not, add {flag_with('--keep', new[0])} to "
                    f"learn from it, or {flag_with('--ignore', new[0])}."
                )


def _flags(weak: Hidden, headers: dict[str, str]) -> str:
    return " ".join(
        flag_with(flag, headers.get(mark, "COLUMN"))
        for pair in weak
        for flag, mark in zip(("--weak-label", "--weak-confidence"), pair, strict=False)
    )


def _added_since(record: Record, source: TableSource) -> list[str]:
    assert record.row is not None
    covered = source.checksums.covered(record.checksum, record.row)
    return [name for name in source.columns if covered and name not in covered]
