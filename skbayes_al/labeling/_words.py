"""Putting counts, names and commands into the lines that the user reads."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    """Return such as ``1 row`` or ``2,000 classes``."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def listing(items: Iterable[str], limit: int = 8) -> str:
    """Join the first few items, and count the others."""
    items = list(items)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def command_line(words: list[str]) -> str:
    """Quote words for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def say(text: str) -> None:
    """Print a line. Users' text can neither steer the terminal nor fail to encode."""
    shown = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(shown.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as under `| head`: the files are still wanted
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
