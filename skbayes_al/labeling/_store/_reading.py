"""Reading one labels file of any kind, as records that know their rows."""

import math
import re
from contextlib import suppress
from pathlib import Path

from ..._tables import Table, read_table
from ..._utils import count
from .._job import Job
from .._notes import Notes
from .._source import Source
from .._task import TASKS, Tags
from ._class_list import ClassList
from ._class_list_file import class_list_path, read_class_lists
from ._label_studio_exports import csv_export_sheet, is_csv_export, is_json, json_sheet
from ._matching import RowMatcher
from ._names_column import read_names
from ._placeholders import drop_placeholders
from ._records import Record, Sheet, read_origins, read_stamps, table_sheet
from ._spelling import tidy_labels
from ._stamps import SAVED, Saved
from ._tag_lists import read_lists, split_joined


def read_sheet(
    file: Path | Table, job: Job, matcher: RowMatcher, classes: ClassList
) -> Sheet:
    """Read a file or the data's own labels, and bring an older copy up to date."""
    sheet = _read(file, job, matcher, classes)
    if isinstance(file, Table):
        return sheet
    for record in sheet.records:
        record.was_asked = sheet.is_ours and not sheet.is_review
    if sheet.saved is None and class_list_path(file).exists():
        for record in sheet.records:  # the page keeps its own file's names current
            record.written_in = math.inf
    if (last := last_saved(file)) is None or last == sheet.saved:
        return sheet
    with suppress(ValueError):  # the file is then read as it is
        backup = _read(backup_path(file), job, RowMatcher(matcher.source), classes)
        if sheet.saved is None or sheet.saved.file != last.file:
            sheet.backed_up = backup.records
        elif sheet.saved < last:
            _add_later(sheet, backup)
    return sheet


def apply_missed_renames(sheet: Sheet, classes: ClassList, source: Source) -> None:
    """Apply to a person's labels the renames that their page had not yet seen.

    Its rounds may have passed a colleague's rename before that was synced.
    """
    if not (classes.renames and sheet.saved and any(r.by for r in sheet.records)):
        return
    with suppress(ValueError, OSError):
        if (known := read_class_lists([sheet.path], source, Notes())).names:
            missing_edits = [
                step.round for step in known.missing_edits(classes).renames
            ]
            for record in sheet.records if missing_edits else []:
                record.written_in = min(record.written_in, missing_edits[0] - 0.5)


def backup_path(path: Path) -> Path:
    """Return where the page keeps a copy of what it last wrote to a labels file."""
    return path.with_name(f".{path.name}.saved")


def last_saved(path: Path) -> Saved | None:
    """Return the round and file name of the page's last save to a labels file."""
    with suppress(OSError):
        if found := re.search(SAVED.encode() + b"\n", backup_path(path).read_bytes()):
            return Saved(int(found[1]), found[2].decode())
    return None


def _read(
    file: Path | Table, job: Job, matcher: RowMatcher, classes: ClassList
) -> Sheet:
    tags = TASKS[job.task] is Tags
    if isinstance(file, Table):
        sheet = table_sheet(file, with_cells=False)
    elif is_json(file) and (export := json_sheet(file, job.encoding, tags)):
        sheet = export
    else:
        table = read_table(file, names=("id", "label"), encoding=job.encoding)
        sheet = (
            csv_export_sheet(table, tags)
            if is_csv_export(table)
            else table_sheet(table)
        )
    read_stamps(sheet)
    is_given, known = isinstance(file, Table), {*classes.names, *classes.former}
    if sheet.table is not None:  # and not from Label Studio, which has its own lists
        if tags or is_given or not sheet.is_ours:
            read_lists(sheet, known, tags)
        declared = [*classes.listed, *classes.from_file, *classes.former]
        drop_placeholders(sheet, job, declared, is_given)
        if tags:
            split_joined(sheet, known, is_given)
    tidy_labels(sheet, TASKS[job.task])
    matcher.match(sheet, is_given)
    read_origins(sheet, is_given, not is_given and class_list_path(sheet.path).exists())
    if sheet.table is not None:
        read_names(sheet, matcher.source)
    return sheet


def _add_later(older: Sheet, newer: Sheet) -> None:
    """Give an older copy of the page's file the answers that were saved after it."""
    assert older.saved is not None
    round = older.saved.round

    def key(record: Record) -> tuple[int | None, str, bool]:
        return record.row, record.person, record.is_ruling

    later = {
        key(r): r
        for r in newer.records
        if r.row is not None and r.stamp and r.stamp.latest > round
    }
    replaced = [record for record in older.records if key(record) in later]
    for record in replaced:  # its other cells may hold new notes
        later[key(record)].shown |= record.shown
    kept = [record for record in older.records if key(record) not in later]
    older.records = [*kept, *later.values()]
    for record in later.values():
        record.where = f"{older.path}, as the page last saved it"
    older.is_older, older.has_replaced = True, any(r.has_response for r in replaced)
    if later:
        older.warnings.append(
            "an older copy was saved over it, so the page's "
            f"{count(len(later), 'later answer')} came from {newer.path}. To go back "
            "to an older copy on purpose, stop the page and delete that file first."
        )
