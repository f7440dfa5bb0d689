"""Reading the files that other people write, which may be half synced at any time."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..._tables import read_table
from ..._utils import listing
from .._job import Job, same_file
from .._notes import Notes
from .._source import Source
from ._class_list import ClassList
from ._class_list_file import read_class_lists
from ._label_studio_exports import is_json
from ._matching import RowMatcher
from ._people import person
from ._reading import read_sheet
from ._records import OtherDataError, Sheet
from ._stamps import BY
from ._team_files import (
    Version,
    check_is_complete,
    find_files,
    overlooked,
    owner_of,
    version,
)


@dataclass
class ColleagueFile:
    """A file that could be read, and the class list beside it."""

    sheet: Sheet
    classes: ClassList


class Colleagues:
    """Knows which files have changed. ``unread`` says why some can't be used."""

    def __init__(self, job: Job, own: Path | None, without: Path | None) -> None:
        self.job, self.unread = job, dict[Path, str]()
        self._left_out = [path for path in (job.data, own, without) if path]
        self._seen = {path: version(path) for path in job.labels}

    def changed(self) -> dict[Path, Version]:
        """Return the files that are new, or have been saved since they were read."""
        job = self.job
        paths = [*job.labels, *(find_files(job) if job.team else [])]
        # A sync program may remove a file for a moment, so its answers are kept.
        self.unread = {path: why for path, why in self.unread.items() if path.exists()}
        return {
            path: now
            for path in paths
            if (now := version(path)) != self._seen.get(path) and path.exists()
            if not any(same_file(path, other) for other in self._left_out)
        }

    def read(
        self,
        versions: dict[Path, Version],
        matcher: RowMatcher,
        classes: ClassList,
        notes: Notes,
    ) -> dict[Path, ColleagueFile]:
        """Read these files. Errors are kept in ``unread``, and not raised."""
        found, unread = {}, dict(self.unread)
        for path, now in versions.items():
            self._seen[path], n_problems = now, len(matcher.problems)
            unread.pop(path, None)
            try:
                listed = read_class_lists([path], matcher.source, Notes())
                sheet = read_sheet(path, self.job, matcher, classes.joined(listed))
                check_is_complete(sheet)
                _check_questions(sheet, matcher.source)
                if problems := matcher.problems[n_problems:]:
                    raise ValueError(problems[0])
            except OtherDataError:
                notes.add(f"{path} is for other data, and is left as it is.")
            except (ValueError, OSError) as error:
                if isinstance(error, OSError):  # may be temporary, so try again
                    del self._seen[path]
                if self._is_the_teams(path):
                    unread[path] = str(error)
            else:
                if self._is_the_teams(path) or any(r.stamp for r in sheet.records):
                    found[path] = ColleagueFile(sheet, listed)
                elif any(record.has_response for record in sheet.records):
                    notes.warn(f"{path} is not used. To use it, add it to --labels.")
            del matcher.problems[n_problems:]
        self.unread = unread
        return found

    def _is_the_teams(self, path: Path) -> bool:
        """Tell the team's files from others that only happen to have such a name."""
        if path in self.job.labels or owner_of(path, self.job, list(self.job.team)):
            return True
        try:
            with path.open("rb") as file:
                headers = re.findall(rb"[\w ()-]+", file.readline(100_000))
        except OSError:
            return True
        return {b"label", b"record"} <= {*headers}


def _check_questions(sheet: Sheet, source: Source) -> None:
    """Refuse another project's blank file, whose ids alone may fit this data."""
    if any(record.has_response for record in sheet.records):
        return
    fit = [
        record.row is not None and source.checksums.fits(record.checksum, record.row)
        for record in sheet.records
        if record.stamp
    ]
    if fit and not any(fit):
        raise OtherDataError(f"{sheet.path} asks about other data.")


def warn_of_overlooked(job: Job, notes: Notes) -> None:
    if paths := overlooked(job):
        notes.warn(
            f"any answers in {listing(paths)} are not used. --team only finds CSV and "
            "xlsx files named like next-NAME-2.csv, and Label Studio exports named "
            "like next-NAME-export.json. Save it under such a name, or move it away."
        )


def names_in(path: Path, job: Job, source: Source) -> set[str]:
    """Return the names in a file, with "" for no name, or none if it is unreadable."""
    try:
        sheet = read_sheet(path, job, RowMatcher(source), ClassList())
    except (ValueError, OSError):  # if it matters, it is raised again
        return set()
    return {record.by for record in sheet.records}


def left_out(job: Job, source: Source) -> dict[Path, str]:
    """Return other people's files, with their names, that only --team would find."""
    found = {}
    for path in [] if job.team else find_files(job):
        if re.search(r"-\D", path.stem) and _may_have_names(path, job):
            names = {*names_in(path, job, source)} - {""}
            name = owner_of(path, job, sorted(names))
            if name and person(name) != person(job.by or ""):
                found[path] = name
    return found


def _may_have_names(path: Path, job: Job) -> bool:
    """Look at a file alone, since matching it to a large table is slow."""
    try:
        if is_json(path):
            return True
        table = read_table(path, names=("id", "label"), encoding=job.encoding)
    except (ValueError, OSError):
        return False
    return (by := table.find(BY)) is not None and any(table.frame[by])


def joined(classes: ClassList, found: Iterable[ColleagueFile]) -> ClassList:
    """Add colleagues' classes and their edits. The order of the keys stays."""
    for other in sorted((one.classes for one in found), key=lambda x: -x.round):
        classes = classes.joined(other)
    return classes


def edits_by_others(old: ClassList, new: ClassList) -> list[str]:
    """Describe colleagues' edits that move a person's keys or change their labels."""
    news, texts = old.missing_edits(new), []
    for name in old.names:
        if (today := news.current(name)) != name:
            verb = "renamed {!r} to" if news.followed(name) else "merged {!r} into"
            texts.append(f"A colleague has {verb.format(name)} {today!r}.")
        elif name not in new.names:
            texts.append(f"A colleague has deleted {name!r}.")
    back = sorted(name for _, name in old.removed & new.undone)
    return texts + [f"A colleague has brought back {name!r}." for name in back]
