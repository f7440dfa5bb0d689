"""Argument types that the commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path


def integer(minimum: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(
                f"must be a whole number of at least {minimum}; got {text!r}"
            )
        return int(text)

    return parse


def path(text: str) -> Path:
    if not text:  # such as an unset shell variable, which Path takes for "."
        raise argparse.ArgumentTypeError("must not be empty")
    return Path(os.path.expanduser(text))
