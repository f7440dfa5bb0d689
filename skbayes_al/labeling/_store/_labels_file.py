"""The labels file that the page keeps, and that people may edit at the same time."""

import glob
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from ..._tables import csv_lines, read_table, spreadsheet_lock, write_file
from ..._utils import count, listing
from .._job import Job, same_file
from .._notes import Notes
from ._answers import Answers, read_answers, round_number
from ._ids import IdMatcher
from ._label_studio_exports import is_csv_export
from ._store import Store
from ._writing import write_rows

DEFAULT_FILE = Path("labels.csv")
_SETTLING_SECONDS = 0.5  # a file changed more lately may be half written


def with_own_file(job: Job) -> Job:
    """Return the job, with the file that the page is to write last among its labels."""
    last = job.labels[-1] if job.labels else None
    if last and last.suffix.lower() == ".csv" and not same_file(last, job.data):
        return job
    if same_file(DEFAULT_FILE, job.data):
        raise ValueError(
            f"{job.data} is the data, which the page never changes. Name a new file "
            "for the labels, as in --labels answers.csv."
        )
    others = [path for path in job.labels if not same_file(path, DEFAULT_FILE)]
    return replace(job, labels=[*others, DEFAULT_FILE])


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other pages off a labels file. The system ends the claim after a kill."""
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
    try:
        for draft in real.parent.glob(f".{glob.escape(real.name)}.????????.part"):
            draft.unlink()  # left by a kill
        yield
    finally:
        lock.release()


def without_empty_file(job: Job) -> Job:
    """Return the job as a store can open it before the first label is saved."""
    return job if _content(job.labels[-1]) else replace(job, labels=job.labels[:-1])


def status_of(answers: Answers, row: int) -> str:
    """Return a row's status as a labels file has it."""
    return answers.status[row] or ("random" if answers.at_random[row] else "")


class LabelsFile:
    """Keeps the last of a job's labels files and a store's answers the same.

    Each save replaces the whole file atomically, with its other columns and rows kept.
    """

    def __init__(self, job: Job, store: Store) -> None:
        self.job, self.store, self.path = job, store, job.labels[-1]
        self._matcher = IdMatcher(store.source.ids)
        self._elsewhere = self._read(job.labels[:-1])
        self._refused: tuple[bytes, str] | None = None
        self._load(_content(self.path))

    def _read(self, files: Iterable[Path]) -> Answers:
        store, job = self.store, replace(self.job, labels=list(files))
        return read_answers(job, store.source, store.listed_classes, Notes())

    def _load(self, content: bytes) -> None:
        """Take the file's lines and the answers, or raise and change nothing."""
        data, answers = self.store.source, self._elsewhere
        headers = ["id", "label", "status"]
        # By the data's row. Lines that name no row have negative keys.
        lines: dict[int, list[dict[str, str]]] = {}
        if content:
            table = read_table(self.path, ("id", "label"), encoding=self.job.encoding)
            if table.header_at != 1 or is_csv_export(table):
                raise ValueError(
                    f"The page can't add to {self.path} without changing its layout. "
                    f"Name a new file after it, as in --labels {self.path} more.csv."
                )
            self.store.check_size(answers := self._read(self.job.labels))
            frame = table.frame.rename(columns={table.find(h): h for h in headers})
            headers = list(frame.columns)
            if "status" not in headers:
                headers.insert(headers.index("label") + 1, "status")
            for number, cells in enumerate(frame.to_dict("records"), 1):
                name, label = cells["id"], cells["label"]
                found = self._matcher.match(name) or data.moved(name, label)
                row = found[0] if len(found) == 1 else -number
                if self.job.task == "number" and row >= 0 and "," in label:
                    cells["label"] = answers.label[row]  # one decimal mark a file
                lines.setdefault(row, []).append(cells)
        headers += [name for name in self._shown([]) if name not in headers]
        self._headers, self._lines, self._theirs = headers, lines, set(lines)
        self._texts = {row: _csv(headers, group) for row, group in lines.items()}
        self._on_disk, self.store.answers = content, answers

    def _shown(self, rows: list[int]) -> pd.DataFrame:
        return self.store.source.content(rows, beside=["suggested"])

    def check_is_for_data(self) -> None:
        """Refuse a file that repeats another table's columns, and none of this one's.

        Row numbers fit any table, and nobody asked for a file with the default name.
        """
        shown = set(self._shown([]))
        filed = {name for group in self._lines.values() for name in group[0]}
        others = sorted(filed - {"id", "label", "status", "suggested"})
        if shown and others and shown.isdisjoint(others):
            raise ValueError(
                f"{self.path} seems to be for other rows: it has the columns "
                f"{listing(map(repr, others))}, and none of these rows' own. If it is "
                "for these, delete those columns."
            )

    def follow(self) -> str | None:
        """Take in any edit from outside and describe it, or raise if it is unusable."""
        if (content := _content(self.path)) == self._on_disk:
            return None
        if self._refused is not None and self._refused[0] == content:
            raise ValueError(self._refused[1])
        with suppress(FileNotFoundError):
            if abs(time.time() - self.path.stat().st_mtime) < _SETTLING_SECONDS:
                raise BlockingIOError(f"Another program is writing {self.path}.")
        if not content:
            self._write(self._on_disk)
            return f"{self.path} was removed or emptied, so it has been written again."
        before = self.store.answers
        try:
            lost = (before.label != "") & self._read(self.job.labels).open
            copy = self._keep_copy(np.flatnonzero(lost)) if lost.any() else None
            self._load(content)
        except ValueError as error:
            message = (
                f"{self.path} was changed outside the page, and can't be used as it "
                f"is. Correct it, and saving goes on. {error}"
            )
            self._refused = content, message
            raise ValueError(message) from error
        news = f"{self.path} was changed outside the page, which now follows it."
        if copy is not None:
            n_lost = count(int(lost.sum()), "label")
            news += f" That removed {n_lost}; a copy is in {copy}."
        return news

    def _keep_copy(self, rows: np.ndarray) -> Path:
        """Save labels that an edit dropped, as saving from a stale editor does."""
        answers, stem = self.store.answers, self.path.stem
        paths = (self.path.with_stem(f"removed-{i}-{stem}") for i in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        status = [status_of(answers, row) for row in rows]
        columns = pd.DataFrame({"label": answers.label[rows], "status": status})
        write_rows(path, self.store.source.with_content(rows, columns))
        return path

    def check_can_change(self, row: int, forget: bool = False) -> None:
        """Raise if another source of labels would undo a change to this row."""
        if forget and self._elsewhere.label[row]:
            raise ValueError(
                f"That label comes from {self._elsewhere.place[row]}, which the page "
                "does not change. Give another label, or skip the row."
            )
        last = max(self.job.labels, key=round_number)
        outranked = round_number(last)[0] and last != self.path
        if outranked and self._elsewhere.reviewed[row]:
            raise ValueError(
                f"That label was settled in {self._elsewhere.place[row]}, which "
                f"overrides {self.path}. Change it there."
            )

    def save(self, rows: list[int]) -> None:
        """Write the store's answers for these rows, or raise and change nothing."""
        answers, ids = self.store.answers, self.store.source.ids
        headers, lines, texts = self._headers, dict(self._lines), dict(self._texts)
        others = self._elsewhere.label[rows]
        if ((others != "") & (others != answers.label[rows])).any():
            # The layout of a review file, which overrides the other sources.
            headers = list(dict.fromkeys(["id", "label", "suggested", *headers]))
        shown = self._shown(rows)
        for row, cells in zip(rows, shown.to_numpy(), strict=True):
            new = {"id": ids[row], **dict(zip(shown.columns, cells, strict=True))}
            group = lines.get(row, [new])
            if not group[0].get("label"):  # the file's order is the labels' age
                lines.pop(row, None)
            answer = {"label": answers.label[row], "status": status_of(answers, row)}
            lines[row] = [line | answer for line in group]
            if not any(answer.values()) and row not in self._theirs:
                del lines[row]
        for row in lines if headers != self._headers else lines.keys() & rows:
            texts[row] = _csv(headers, lines[row])
        header = _csv(headers, [dict(zip(headers, headers, strict=True))])
        self._write(b"".join([header, *map(texts.__getitem__, lines)]))
        self._headers, self._lines, self._texts = headers, lines, texts

    def _write(self, content: bytes) -> None:
        path = self.path
        if lock := spreadsheet_lock(path):
            raise PermissionError(
                f"{path} is open in a spreadsheet, which would save over new "
                f"labels. Close it there, or delete {lock}."
            )
        if _content(path) not in (self._on_disk, b""):
            raise BlockingIOError(f"Another program is writing {path}.")
        mode = path.stat().st_mode if path.exists() else None
        write_file(path, content)
        self._on_disk = content
        with suppress(OSError):  # not every file system has these
            if mode is not None:
                path.chmod(mode)
            folder = os.open(path.resolve().parent, os.O_RDONLY)
            try:
                os.fsync(folder)  # so that the new name outlasts a power cut
            finally:
                os.close(folder)


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _csv(headers: list[str], lines: list[dict[str, str]]) -> bytes:
    return csv_lines([cells.get(name, "") for name in headers] for cells in lines)
