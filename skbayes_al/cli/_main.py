"""The entry point: the top-level parser, and error reporting."""

import argparse
import atexit
import gc
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from .. import __version__
from .._utils import VERBATIM
from . import _label, _labeling, _run


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``skbayes-al`` command.

    Parameters
    ----------
    argv : list of str, default=None
        The arguments, without the program's name. By default, ``sys.argv[1:]``.

    Returns
    -------
    int
        The exit status: 0 on success, 1 after an error, or 130 after Ctrl-C or SIGTERM.
        Wrong arguments raise ``SystemExit(2)``, as in argparse.
    """
    parser = argparse.ArgumentParser(
        prog="skbayes-al",
        description="Bayesian active learning: choose which rows to label, label the "
        "rest with a model, and measure how good it is.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(interrupted="", runs_long=False)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _label.add_command(commands)
    _labeling.add_commands(commands)
    _run.add_commands(commands)
    words = sys.argv[1:] if argv is None else argv
    args = parser.parse_args([word for word in words if word != VERBATIM])
    try:
        with warnings.catch_warnings(), ExitStack() as undo:
            warnings.showwarning = _show_warning
            if threading.current_thread() is threading.main_thread():
                # Shut down as cleanly for `kill` or a job scheduler as for Ctrl-C.
                handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
                undo.callback(signal.signal, signal.SIGTERM, handler)
            if not args.runs_long:
                # Skip most garbage collection, which would rescan a table's rows.
                if argv is None:  # and the scan of the libraries at exit
                    atexit.register(gc.freeze)
                undo.callback(gc.set_threshold, *gc.get_threshold())
                gc.set_threshold(1_000_000)
            args.command(args)
    except KeyboardInterrupt:
        _say(f"interrupted. {args.interrupted}".strip())
        return 130
    except (ValueError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        _say(f"error: {_explain(error)}")
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Fix that and run again."
    return str(error) or type(error).__name__


def _show_warning(message: Any, *where: Any, **more: Any) -> None:
    _say(f"warning: {message}")


def _say(text: str) -> None:
    from tqdm.auto import tqdm

    tqdm.write(f"skbayes-al: {text}", file=sys.stderr)
