"""Argument types that the commands share."""

import argparse
import os
import unicodedata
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


def rate(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(
            f"must be a share between 0 and 1, such as 0.05 or 5%; got {text!r}"
        )
    return value


def encoding(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(
            f"must name an encoding, such as utf-8, cp1252 or cp932; got {text!r}"
        ) from None
    return text


def class_name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be empty")
    return unicodedata.normalize("NFC", text.strip())


def names(text: str) -> tuple[str, ...]:
    return tuple(class_name(name) for name in text.split(",") if name.strip())
