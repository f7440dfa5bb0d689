"""The command ``label``, which serves the labelling page."""

import argparse
from typing import Any

from . import _labeling
from ._arguments import integer


def add_command(commands: Any) -> None:
    parser = _labeling.add_command(
        commands,
        "label",
        "label in the browser, while a model learns and picks what to show next",
        "Labels are added to the last --labels file if that is a .csv file, and "
        "otherwise to labels.csv.",
    )
    parser.set_defaults(command=_label)
    parser.add_argument(
        "--port",
        metavar="N",
        type=integer(0),
        help="on 127.0.0.1 (default: 8750, or any free port if that is taken)",
    )
    parser.add_argument(
        "--no-browser", action="store_true", help="only print the page's address"
    )
    _labeling.add_session_options(parser)


def _label(args: argparse.Namespace) -> None:
    job = _labeling.to_job(args)
    from .._utils import count
    from ..labeling import (
        LabelsFile,
        Session,
        claimed,
        with_own_file,
        without_empty_file,
    )
    from ..web import RowQueue, check_extra, listen, serve
    from ._printing import command, say, say_note

    check_extra()
    named, job = job.labels, with_own_file(job)
    path = job.labels[-1]

    def announce(address: str) -> None:
        say(f"Labels are saved to {path}. To stop, press Ctrl-C. Label here:", address)

    with claimed(path), listen(args.port) as listener:
        try:
            session = Session(without_empty_file(job), say_note)
            file = LabelsFile(job, session.store)
            if path not in named:
                file.check_is_for_data()
        except ValueError as error:
            if path in named or not str(error).startswith(str(path)):
                raise
            raise ValueError(
                f"{error}\nThe page goes on from {path} by default. For other data, "
                f"name a new file, as in --labels {job.data.stem}-labels.csv."
            ) from error
        session.embed(0)  # a table that can't be modelled is refused here
        serve(RowQueue(session, file), listener, announce, not args.no_browser)
    if not path.exists():
        say("No label was given, so nothing was written.")
        return
    n_labels = int((session.answers.label != "").sum())
    say(
        f"{count(n_labels, 'label')} so far. To go on:",
        command("label", job, job.labels),
    )
    say(
        "Or, to label all the rest with the model:", command("predict", job, job.labels)
    )
