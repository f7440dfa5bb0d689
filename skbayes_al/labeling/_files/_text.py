"""A file's bytes as text."""

import re
from pathlib import Path

import chardet

# A few accents are weak evidence, and most files that aren't Unicode are Western.
_HEAD_START = {"Windows-1252": 0.04}


def read_text(path: Path) -> tuple[str, list[str]]:
    """Return a file's text, and a note if its encoding is not UTF-8."""
    content = path.read_bytes()
    text = content.decode("utf-8-sig", errors="surrogateescape")
    if not (fault := re.search("[\0\udc80-\udcff]", text)):
        return text, []
    guesses = chardet.detect_all(
        content,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content),
        prefer_superset=True,
    )
    encoding = max(
        guesses, key=lambda g: g["confidence"] + _HEAD_START.get(g["encoding"] or "", 0)
    )["encoding"]
    try:
        text = content.decode(encoding or "ascii").removeprefix("\ufeff")
    except UnicodeDecodeError:
        encoding = None
    if encoding is None or "\0" in text:
        line = text.count("\n", 0, fault.start()) + 1
        what = "a zero byte" if fault[0] == "\0" else "a byte that fits no encoding"
        raise ValueError(
            f"{path} is damaged or is not text: line {line} holds {what}. "
            "Save it as CSV UTF-8."
        )
    note = f"read as {encoding}"
    accent = re.search(r"[^\0-\x7f]", text)
    if accent and not encoding.lower().startswith("utf"):
        sample = text[max(accent.start() - 12, 0) : accent.end() + 12]
        word = re.findall(r"\w*[^\0-\x7f]+\w*", sample)[0]
        note += f" (if {word!r} looks wrong, save the file as CSV UTF-8)"
    return text, [note]
