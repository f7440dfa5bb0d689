"""What every reader gives, a grid of text, and the limits on its size."""

import datetime
import importlib
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

LIMITS = {
    "bytes": 1_000_000_000,
    "rows": 5_000_000,
    "columns": 20_000,
    "cells": 60_000_000,
}


@dataclass
class Grid:
    """A file's cells as text. ``records[i]`` is a spreadsheet's row ``i + 1``."""

    records: Sequence[Sequence[str]]
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    # Columns whose numbers were stored as numbers, and so have a decimal point.
    typed: set[int] = field(default_factory=set)
    header: int | None = None  # where the format says which record it is


def check_size(path: Path, **sizes: int) -> None:
    """Refuse a table that is over one of the `LIMITS`."""
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise ValueError(
                f"{path} is too large: it holds over {LIMITS[unit]:,} {unit}, which "
                "is the limit. Save a part of it, with no stray cells far outside."
            )


def first_bytes(path: Path) -> bytes:
    """Return the start of an ordinary file that is within the limit."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise ValueError(f"{path} is {kind}, where a file is needed.")
    check_size(path, bytes=status.st_size)
    with path.open("rb") as file:
        return file.read(4096)


def import_extra(module: str, path: Path) -> ModuleType:
    """Import a module of the ``tables`` extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading {path} needs {module.partition('.')[0]}. Run "
            "pip install 'skbayes-al[tables]', or save the table as CSV."
        ) from error


def as_text(value: object) -> str:
    """Spell a stored value as a CSV file would."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def some(items: Sequence[object], separator: str = ", ", most: int = 10) -> str:
    """List the first few items for a message, and count the rest."""
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([str(item)[:300] for item in items[:most]] + more)
