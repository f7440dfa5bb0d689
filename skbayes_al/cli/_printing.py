"""Lines, progress bars and commands to type, for the labelling commands."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm.auto import tqdm

from .._utils import shell_words
from ..labeling import Job, Note, Progress


def say(*lines: str) -> None:
    """Print lines, escaping control characters and any that can't be encoded."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for line in lines:
        line = re.sub(
            r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], line
        )
        try:
            with tqdm.external_write_mode():
                shown = line.encode(encoding, "backslashreplace").decode(encoding)
                print(shown, flush=True)
        except BrokenPipeError:  # as under `| head`: the files are still wanted
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())


def say_note(note: Note) -> None:
    say(f"Warning: {note.text}" if note.is_warning else note.text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback, which draws a bar on a terminal if work is slow."""
    with tqdm(
        desc="Making features", leave=False, disable=None, delay=1, unit=""
    ) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


def command(
    name: str, job: Job, labels: Sequence[Path], more: Sequence[str] = ()
) -> str:
    """Return the command line that runs a command on these labels and this job."""
    words = [name, job.data, *(["--labels", *labels] if labels else [])]
    words += ["--from-folders"] if job.from_folders else []
    for flag, value in [
        ("--label", job.label_column),
        *(("--weak-label", column) for column in job.weak_labels),
        *(("--weak-confidence", column) for column in job.weak_confidences),
        ("--by", job.by),
        ("--team", ",".join(job.team)),
        ("--task", job.task != "classes" and job.task),
        ("--classes", job.classes),
        ("--find", job.find),
        ("--id", job.id_column),
        *(("--text", column) for column in job.text),
        *(("--ignore", column) for column in job.ignore),
        *(("--keep", column) for column in job.keep),
        ("--group", job.group),
        ("--encoding", job.encoding),
        ("--header-row", job.header_row),
        ("--features", job.features),
        ("--model", job.model),
        ("--device", job.device != "auto" and job.device),
        ("--seed", job.seed),
    ]:
        if value:
            words += (
                [f"{flag}={value}"] if str(value).startswith("-") else [flag, value]
            )
    return command_line(*words, *more)


def command_line(*words: object) -> str:
    """Return one of our commands, indented and quoted for this system's shell."""
    return f"  skbayes-al {shell_words(*map(str, words))}"
