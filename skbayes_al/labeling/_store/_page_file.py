"""The labels file that the page writes, and that people may edit at the same time."""

import glob
import itertools
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..._tables import BOM, csv_lines, spreadsheet_lock, write_file
from .._source import Source
from ._class_list import ClassList
from ._class_list_file import class_list_json, class_list_path
from ._label_studio_exports import is_csv_export
from ._reading import backup_path, last_saved
from ._records import Record, Sheet
from ._stamps import BY, RECORD, Saved
from ._state import Lines

_SETTLING_SECONDS = 0.5  # a file changed more recently may be half written
OURS = ["suggested", BY, RECORD]  # data columns of these names are shown as "x (data)"


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Lock a labels file against other pages. The OS unlocks it after a crash."""
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(real.with_name(f".{real.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FileExistsError(
            f"Another labelling page is already writing {path}. Use that page (several "
            "tabs can share it), stop it, or choose another labels file."
        ) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        for file in (real, backup_path(real), class_list_path(real)):
            for draft in real.parent.glob(f".{glob.escape(file.name)}.????????.part"):
                draft.unlink()  # left by a crash
        yield
    finally:
        lock.release()


class PageFile:
    """Each save replaces the file atomically, and keeps its other columns and rows.

    ``content`` is what was last read from it or written to it. ``older`` is set while
    that is an older copy, which the next save brings up to date.
    """

    def __init__(self, path: Path, source: Source) -> None:
        self.path, self._source = path, source
        self.content = _content(path)
        last = last_saved(path) if self.content else None
        self.saved = last or Saved(0, secrets.token_hex(4))
        self._classes: ClassList | None = None  # as last written
        self._texts: dict[int, tuple[list[Record], bytes]] = {}
        self._headers: list[str] = []
        self.older: Sheet | None = None

    def take_layout(self, sheet: Sheet) -> None:
        """Keep the columns of the file as it was read, and add those that it lacks."""
        shown = list(self._source.content([], beside=OURS))
        headers = ["id", "label", "status"]
        if sheet.table is not None or self.content:
            if (
                (table := sheet.table) is None
                or table.header_at != 1
                or is_csv_export(table)
            ):
                raise ValueError(
                    f"The page can't add to {self.path} without changing its layout. "
                    f"Name a new file after it, as in --labels {self.path} more.csv."
                )
            ours = {table.find(name): name for name in headers}
            has_names = any(record.by for record in sheet.records)
            for name in {RECORD, BY} & set(table.frame) - set(sheet.stamp_columns):
                is_data = f"{name} (data)" in shown and not sheet.stamp_columns
                if (is_data and not has_names) or name == RECORD:
                    ours[name] = f"{name} (data)"
                    for record in sheet.records:
                        record.shown[ours[name]] = record.shown.pop(name, "")
            headers = [
                ours.get(h, h) for h in table.frame if h not in sheet.stamp_columns
            ]
            if "status" not in headers:
                headers.insert(headers.index("label") + 1, "status")
        self._headers = [
            *dict.fromkeys(h for h in headers + shown if h != BY),
            BY,
            RECORD,
        ]
        self._texts, self.older = {}, sheet if sheet.is_older else None
        if sheet.saved and not sheet.is_older:
            self.saved = sheet.saved

    def edited(self) -> bytes | None:
        """Return the file's content if another program has changed it."""
        if (content := _content(self.path)) == self.content:
            return None
        with suppress(FileNotFoundError):
            if abs(time.time() - self.path.stat().st_mtime) < _SETTLING_SECONDS:
                raise BlockingIOError(f"Another program is writing {self.path}.")
        return content

    def save(self, lines: Lines, classes: ClassList, round: int) -> None:
        """Write the labels and the class list, or raise and leave both as they were."""
        path = self.path
        if lock := spreadsheet_lock(path):
            raise PermissionError(
                f"{path} is open in a spreadsheet, which would save over new "
                f"labels. Close it there, or delete {lock}."
            )
        if (on_disk := _content(path)) not in (self.content, b""):
            raise BlockingIOError(f"Another program is writing {path}.")
        saved = self.saved._replace(round=round)
        content = self._render(lines, saved)
        if on_disk and classes == self._classes:
            _replace(path, content)
        else:
            self._save_with_classes(content, classes)
        self.content, self.saved, self._classes = content, saved, classes
        self.older = None
        with suppress(OSError):  # the labels are safe without it
            _replace(backup_path(path), content, like=path)

    def _save_with_classes(self, content: bytes, classes: ClassList) -> None:
        # The list goes first: after a crash, its renames then apply to the old labels.
        path = class_list_path(self.path)
        before = _content(path)
        has_no_lines = len(self.content.splitlines()) == 1  # so no stamp names it
        if before and self.saved.file.encode() not in before and not has_no_lines:
            self.keep_copy("older", before, path)
        with _put_back_on_error(path, before):
            if classes.names or classes.round or before:
                listed = class_list_json(classes, self.saved.file, self._source)
                _replace(path, listed, like=self.path)
            _replace(self.path, content)

    def keep_copy(
        self, kind: str, content: bytes | Iterable[Record], of: Path | None = None
    ) -> Path:
        """Write what would otherwise be lost, under a free name."""
        of = of or self.path
        if not isinstance(content, bytes):
            content = BOM + csv_lines([self._headers]) + self._csv(content)
        paths = (of.with_name(f"{kind}-{i}-{of.name}") for i in itertools.count(1))
        path = next(path for path in paths if _content(path) in (b"", content))
        _replace(path, content, like=self.path)
        return path

    def _render(self, lines: Lines, saved: Saved) -> bytes:
        texts, is_marked = [BOM, csv_lines([self._headers])], False
        for key, group in lines.items():
            if not is_marked and group[0].stamp:
                texts.append(self._csv(group[:1], saved) + self._csv(group[1:]))
                is_marked = True
                continue
            if (kept := self._texts.get(key)) is None or kept[0] is not group:
                kept = self._texts[key] = group, self._csv(group)
            texts.append(kept[1])
        return b"".join(texts)

    def _csv(self, records: Iterable[Record], saved: Saved | None = None) -> bytes:
        def cells(record: Record) -> list[str]:
            stamp = str(record.stamp._replace(saved=saved)) if record.stamp else ""
            ours = {"id": record.id, "label": record.label, "status": record.status}
            line = record.shown | ours | {RECORD: stamp}
            return [line.get(name, "") for name in self._headers]

        return csv_lines(map(cells, records))


@contextmanager
def _put_back_on_error(path: Path, content: bytes) -> Iterator[None]:
    """Copy a file beforehand, since a full disk would allow only a rename later."""
    real = Path(os.path.realpath(path))
    backup = real.with_name(f".{real.name}.previous.part")  # `claimed` clears these
    if content:
        _replace(backup, content, like=real)
    try:
        yield
    except OSError:
        with suppress(OSError):
            backup.replace(real) if content else real.unlink()
        raise
    finally:
        with suppress(OSError):
            backup.unlink()


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _replace(path: Path, content: bytes, like: Path | None = None) -> None:
    """Write durably, with the permissions that the file ``like`` has."""
    like = like or path
    mode = like.stat().st_mode if like.exists() else None
    write_file(path, content)
    with suppress(OSError):  # not every file system has these
        if mode is not None:
            path.chmod(mode)
        folder = os.open(path.resolve().parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # so that the rename survives a power cut
        finally:
            os.close(folder)
