"""Labels files that lie in the current folder but are not listed in ``--labels``."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from .._utils import count
from ..labeling import (
    Answers,
    Job,
    Note,
    Notes,
    Session,
    Store,
    default_names,
    same_file,
)
from ._printing import say_note


def is_input(path: Path, job: Job) -> bool:
    """Tell whether a file is the data, or is listed in ``--labels``."""
    return any(same_file(path, given) for given in [job.data, *job.labels])


def answers_in(path: Path, session: Session) -> Answers:
    """Read one file's answers for the session's data."""
    alone = replace(session.job, labels=[path], label_column=None, from_folders=False)
    return Store(alone, session.source, Notes()).answers


def warn_of_unused_labels(session: Session) -> None:
    """Name each file with a default name whose answers this run does not have."""
    job = session.job
    if job.team:  # it finds them by itself
        return
    for stem in ("next", "labels"):
        for path in takewhile(Path.exists, default_names(stem, job.by)):
            if is_input(path, job):
                continue
            with suppress(ValueError, OSError):  # it is for other data, or unreadable
                answered = ~answers_in(path, session).unanswered
                if n := int((answered & session.answers.unanswered).sum()):
                    text = (
                        f"{path} has answers for {count(n, 'more row')}, but is not "
                        "listed in --labels, so they are not used."
                    )
                    say_note(Note(text, is_warning=True))
