"""The names of each person's files, and finding a team's files on a shared drive."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from .._job import Job, same_file
from ._class_list_file import class_list_path
from ._people import person
from ._records import Sheet

_SUFFIXES = (".csv", ".xlsx")
_SHEETS = (*_SUFFIXES, ".ods", ".xls", ".xlsm", ".numbers", ".tsv", ".txt")
Version = tuple[tuple[int, int, int], ...]


def default_names(stem: str, by: str | None = None) -> Iterator[Path]:
    """Yield next.csv, next-2.csv and so on, or else next-NAME.csv and its like."""
    stem = f"{stem}-{person(by)}" if by else stem
    yield Path(f"{stem}.csv")
    yield from (Path(f"{stem}-{i}.csv") for i in itertools.count(2))


def by_name(path: Path) -> tuple[bool, int]:
    """Order files with no stamps by their default names, as ``next*.csv`` does not."""
    pattern = r"(next|review)(?:-\D.*?)??(?:-([0-9]+))?\.(csv|xlsx)"
    match = re.fullmatch(pattern, path.name)
    return (match[1] == "review", int(match[2] or 1)) if match else (False, 0)


def _rest(path: Path, job: Job) -> str | None:
    """Return what follows next, review or labels in a name that the commands give."""
    suffix, stem = path.suffix.lower(), person(path.stem)
    if suffix not in _SUFFIXES and not (suffix == ".json" and "-export" in stem):
        return None
    data = re.escape(person(job.data.resolve().stem))
    match = re.fullmatch(rf"(?:next|review|(?:{data}-)?labels)([-(].*)?", stem)
    return match and (match[1] or "")


def is_found(path: Path, job: Job) -> bool:
    """Tell whether a team would find a file of this name."""
    return _rest(path, job) is not None and any(
        same_file(path.parent, folder) for folder in _folders(job)
    )


def owner_of(path: Path, job: Job, names: list[str]) -> str | None:
    """Return which of these people a file is named after."""
    rest = _rest(path, job) or ""
    for name in sorted(names, key=len, reverse=True):
        if re.fullmatch(rf"-{re.escape(person(name))}(-\d+)?(-export|-?\(.*)?", rest):
            return name
    return None


def _folders(job: Job) -> list[Path]:
    folders = [Path(), job.data.parent, *(path.parent for path in job.labels)]
    return list({folder.resolve(): folder for folder in folders[::-1]}.values())


def _unlisted(job: Job, fits: Callable[[Path], bool]) -> list[Path]:
    """Look here, beside the data and beside the listed files, for files of a kind."""
    known = {path.resolve() for path in [job.data, *job.labels]}
    found = {}
    for folder in _folders(job):
        with suppress(OSError):
            for name in os.listdir(folder):
                if fits(path := folder / name) and path.is_file():
                    found[path.resolve()] = path
    return sorted(path for real, path in found.items() if real not in known)


def find_files(job: Job) -> list[Path]:
    """Return the files with the commands' names that the job does not list.

    A member who has left is still found, and so is a sync program's "conflicted copy".
    """
    return _unlisted(job, lambda path: _rest(path, job) is not None)


def overlooked(job: Job) -> list[Path]:
    """Return likely files of members that `find_files` misses, by name or format."""
    names = "|".join(re.escape(person(name)) for name in job.team)
    theirs = re.compile(rf"(next|review|labels)[-_]?({names})(?![^\W\d_])")

    def fits(path: Path) -> bool:
        # Neither a spreadsheet's lock nor one of the page's backups.
        if re.match(r"[.~]|(older|removed)-\d", path.name):
            return False
        if re.match(r"project-\d+-at-", path.name):  # as Label Studio names an export
            return True
        is_sheet = path.suffix.lower() in _SHEETS and _rest(path, job) is None
        return is_sheet and bool(theirs.search(person(path.stem)))

    return _unlisted(job, fits)


def version(path: Path) -> Version:
    """Return what changes when a labels file or its class list is saved."""
    found = []
    for file in (path, class_list_path(path)):
        with suppress(OSError):
            stat = file.stat()
            found.append((stat.st_mtime_ns, stat.st_size, stat.st_ino))
    return tuple(found)


def check_is_complete(sheet: Sheet) -> None:
    """Refuse a file that is truncated in a line, whose label may be cut short."""
    if sheet.path.suffix.lower() != ".csv" or not sheet.stamp_columns:
        return
    ends_well = sheet.path.read_bytes().rstrip(b"\0").endswith((b"\n", b"\r"))
    if sheet.records and sheet.records[-1].stamp is None and not ends_well:
        raise ValueError(
            f"{sheet.path} breaks off in {sheet.records[-1].place}. If that line is "
            "complete, add a line break after it."
        )
