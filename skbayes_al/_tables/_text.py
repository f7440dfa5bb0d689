"""Opening a user's file: the limits on its size, and its bytes as text."""

import importlib
import json
import re
from pathlib import Path
from typing import Any

import chardet

LIMITS = {"bytes": 10**9, "rows": 5_000_000, "columns": 20_000, "cells": 60_000_000}
VECTORS = "numbers in vectors"
LIMITS[VECTORS] = 400_000_000  # 1.6 GB as float32
PARQUET = rb"PAR1[\x00-\x1f]"
_ESCAPES = re.compile(
    r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]\w\w))"
)
_START = re.compile(r"\S")


def check_size(path: Path, **sizes: int) -> None:
    """Refuse a table that is over one of the `LIMITS`."""
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise ValueError(
                f"{path} is too large: it holds over {LIMITS[unit]:,} {unit}, which is "
                "the limit. Save a part of it, and delete any stray cells far outside "
                "the table."
            )


def first_bytes(path: Path) -> bytes:
    """Return the start of an ordinary file that is within the limit."""
    size = path.stat().st_size
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise ValueError(f"{path} is {kind}, where a file is needed.")
    with path.open("rb") as file:
        start = file.read(4096)
    if not re.match(PARQUET, start):  # which is measured by column
        check_size(path, bytes=size)
    return start


def import_extra(module: str, path: Path) -> Any:
    """Import a module of the ``tables`` extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = 'Run pip install "skbayes-al[tables]", or use CSV.'
        raise ImportError(f"{path} needs {module}. {advice}") from error


def read_text(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Return a file's text, and a note if its encoding was guessed."""
    content = path.read_bytes()
    try:
        found = chardet.detect(
            content,
            encoding_era=chardet.EncodingEra["ALL" if encoding else "MODERN_WEB"],
            max_bytes=len(content) + 1,
            prefer_superset=True,
            # One --encoding serves every file of a command, and ours are UTF-8.
            include_encodings=encoding and ["utf-8", "utf-8-sig", "utf-16", encoding],
            no_match_encoding=None,
        )["encoding"]
        text = content.decode(found or encoding or "utf-8")
    except ValueError as error:
        raise ValueError(
            f"{path} can't be read as text: {error}. Name its encoding, as in "
            "--encoding cp1252, or save it as CSV UTF-8."
        ) from error
    if encoding or text.isascii() or str(found).lower().startswith("utf"):
        return text, []
    word = next(re.finditer(r"\w{0,12}[^\0-\x7f]\w{0,12}", text))[0]
    return text, [f"read as {found} (if {word!r} looks wrong, give --encoding)"]


def json_values(path: Path, text: str, **options: Any) -> list[tuple[int, Any]]:
    """Return the JSON values that follow one another, each with its first line."""
    decoder, values, line, start, end = json.JSONDecoder(**options), [], 1, 0, 0
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Text that was cut to a length can end in half an emoji, which can't be written.
    text = _ESCAPES.sub(lambda found: "\\ufffd" if found[1] else found[0], text)
    try:
        while found := _START.search(text, end):
            line, start = line + text.count("\n", start, found.start()), found.start()
            value, end = decoder.raw_decode(text, start)
            values.append((line, value))
    except (ValueError, RecursionError) as error:
        line, why = getattr(error, "lineno", line), getattr(error, "msg", "too large")
        raise ValueError(f"{path}, line {line}: not valid JSON ({why}).") from error
    return values
