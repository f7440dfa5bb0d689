"""Choosing the labels file that the page writes."""

import glob
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .._job import Job, same_file
from .._notes import Notes
from .._source import Source
from ._colleagues import names_in
from ._people import check_has_name, person
from ._reading import backup_path
from ._records import OtherDataError
from ._store import Store
from ._team_files import default_names, is_found, owner_of

DEFAULT_FILE = Path("labels.csv")


def with_page_file(job: Job, source: Source, notes: Notes) -> Job:
    """Return the job, with the file that the page is to write last among its labels.

    Unless the job ends with a CSV file, that is labels.csv or, where that one is for
    other data, a file named after this data. It is never another person's.
    """
    check_has_name(job)
    last = job.labels[-1] if job.labels else None
    if last and last.suffix.lower() == ".csv" and not same_file(last, job.data):
        if _may_add_to(last, job, source):
            return job
        notes.add(f"{last} may be shared with other people, so the page only reads it.")
    if job.by:
        return _with_last(job, _own_file(job, source))
    if same_file(DEFAULT_FILE, job.data):
        raise ValueError(
            f"{job.data} is the data, which the page never changes. Name a new file "
            "for the labels, as in --labels answers.csv."
        )
    taken = sorted(Path().glob(f"{glob.escape(job.data.resolve().stem)}-labels*.csv"))
    # A file of such a name that the page did not write is someone's own.
    ours = (path for path in taken if backup_path(path).exists())
    path = next((p for p in ours if not _is_for_other_data(p, job, source)), None)
    if path is None:
        path = DEFAULT_FILE
        if _is_for_other_data(path, job, source):
            path = next(name for name in _own_names(job.data) if name not in taken)
            notes.warn(
                f"{DEFAULT_FILE} is for other data, so labels go to {path}. To see how "
                f"it differs, run again with --labels {DEFAULT_FILE}."
            )
    return _with_last(job, path)


def _with_last(job: Job, path: Path) -> Job:
    others = [given for given in job.labels if not same_file(given, path)]
    return replace(job, labels=[*others, path])


def _may_add_to(path: Path, job: Job, source: Source) -> bool:
    """Tell whether a file is this person's, or nobody's in particular."""
    me, names = person(job.by or ""), names_in(path, job, source)
    owner = owner_of(path, job, [*job.team, *filter(None, names)])
    if not me:
        return owner is None
    if owner is not None:
        return person(owner) == me
    if job.team:  # colleagues may have named the same file, and would not find it
        return {*map(person, names)} == {me} and is_found(path, job)
    return not {*map(person, names)} - {"", me}


def _own_file(job: Job, source: Source) -> Path:
    names = default_names(f"{job.data.resolve().stem}-labels", job.by)
    usual, first = next(default_names("labels", job.by)), next(names)
    # The usual one may have been for other data, and since been removed.
    paths = itertools.chain([first] if first.exists() else [usual, first], names)
    return next(
        path
        for path in paths
        if not same_file(path, job.data) and not _is_for_other_data(path, job, source)
    )


def _own_names(data: Path) -> Iterator[Path]:
    stem = data.resolve().stem
    yield Path(f"{stem}-labels.csv")
    yield from (Path(f"{stem}-labels-{i}.csv") for i in itertools.count(2))


def _is_for_other_data(path: Path, job: Job, source: Source) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    try:
        alone = replace(job, labels=[path], team=())
        Store(alone, source, Notes()).check_is_for_data()
    except OtherDataError:
        return True
    except ValueError as error:
        if not str(error).startswith(str(path)):
            return False  # it is raised again, unless the other files resolve it
        raise ValueError(
            f"{error}\n"
            f"By default, the page continues from {path}. For other data, name a new "
            f"file, as in --labels {next(_own_names(job.data))}."
        ) from error
    return False
