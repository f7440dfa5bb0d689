"""The file that lists the classes."""

import os
import re
import unicodedata
from pathlib import Path

from ..._tables import first_bytes, read_text

# A colon before a space comes first, and one between digits is part of a name: 16:9.
_COLONS = re.compile(r":(?:\s|$)|\uff1a"), re.compile(r"(?<!\d):|:(?!\d)")


def read_classes(
    path: str | os.PathLike[str], encoding: str | None = None
) -> dict[str, str]:
    """Return each class's description, or "", from lines like ``card: Lost cards``."""
    if first_bytes(path := Path(path)).startswith(
        (b"PK\x03\x04", b"\xd0\xcf", b"{\\rtf")
    ):
        raise ValueError(f"{path} must be plain text, with one class a line.")
    text = unicodedata.normalize("NFC", read_text(path, encoding)[0])
    text = text.replace("\xa0", " ")  # which nobody would type in a label
    classes: dict[str, str] = {}
    seen: dict[str, int] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line, where = line.strip(" \t\ufeff\x1a"), f"{path}, line {number}"
        if "\0" in line:
            raise ValueError(f"{where} holds a zero byte, so the file is damaged.")
        if not line or line.startswith("```"):
            continue
        if re.fullmatch(r'"([^"]|"")+"', line):  # saved from a spreadsheet
            line = line[1:-1].replace('""', '"')
        colon = next(
            (pattern for pattern in _COLONS if pattern.search(line)), _COLONS[0]
        )
        name, description, *_ = *map(str.strip, colon.split(line, maxsplit=1)), ""
        if not name or re.search(r"[\0-\x1f]", name):
            raise ValueError(
                f"{where}: {line[:40]!r} is not a valid class. Write a name, "
                "optionally followed by a colon and a description."
            )
        if name in classes:
            raise ValueError(f"{where}: {name!r} is already in line {seen[name]}.")
        classes[name], seen[name] = description, number
    if not classes:
        raise ValueError(f"{path} is empty. It must have one class a line.")
    return classes
