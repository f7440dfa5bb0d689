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
        "Labels are saved to the last --labels file if it is a .csv file, and "
        "otherwise to labels.csv (labels-NAME.csv with --by). If labels.csv belongs to "
        "other data, a file named after DATA is used.",
    )
    parser.set_defaults(command=_label, runs_long=True)
    parser.add_argument(
        "--port",
        metavar="N",
        type=integer(0),
        help="the port on 127.0.0.1 to serve the page on (default: that of the last "
        "unfinished run, else 8750, else any free port)",
    )
    parser.add_argument(
        "--no-browser",
        action="store_true",
        help="print the page's address without opening a browser",
    )
    _labeling.add_session_options(parser)


def _label(args: argparse.Namespace) -> None:
    job = _labeling.to_job(args)
    from .._utils import count
    from ..labeling import (
        Notes,
        Session,
        Store,
        check_has_name,
        claimed,
        open_source,
        with_page_file,
    )
    from ..web import RowQueue, check_extra, listen, serve
    from ._printing import command, say, say_note
    from ._status import say_best, say_how_to_export, say_how_to_predict
    from ._team import labels_with, warn_if_folder_is_private

    check_extra()
    check_has_name(job)
    source = open_source(job, notes := Notes(say_note))
    job = with_page_file(job, source, notes)
    path = job.labels[-1]

    def announce(address: str) -> None:
        say(f"Labels are saved to {path}. To stop, press Ctrl-C. Label here:", address)

    with claimed(path), listen(args.port, path) as listener:
        session = Session(job, notes, store=Store(job, source, notes, writes=True))
        session.embed(0)  # a table that can't be modelled is refused here
        warn_if_folder_is_private(session, path)
        serve(RowQueue(session), listener, announce, not args.no_browser)
    if not path.exists():
        say("No label was given, so nothing was written.")
        return
    if (best := session.best(with_chance=False)) is not None:
        say_best(session, best)
    n_labels, labels = int((session.answers.label != "").sum()), labels_with(job, path)
    say(
        f"{count(n_labels, 'label')} so far. To continue:",
        command("label", job, labels),
    )
    say_how_to_predict(job, labels)
    if (search := session.search()) is not None:
        say_how_to_export(session, job, search)
