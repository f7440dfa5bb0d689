"""Quoting commands that a user can paste into this system's shells."""

import re
import shlex
import sys

#: Makes PowerShell pass the rest of a line as it is. cmd passes it on, to be ignored.
VERBATIM = "--%"


def _quoted(word: str) -> str:
    """Quote a word where it needs it. On Windows, for both cmd and PowerShell."""
    if sys.platform != "win32":
        return shlex.quote(word)
    # PowerShell cuts a word such as -a.csv in two.
    if re.fullmatch(r"[\w./\\][\w./\\:=+-]*|-[\w-]*", word):
        return word
    # Backslashes are special only before a quote. A doubled quote keeps cmd inside.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def shell_words(*words: str) -> str:
    """Join arguments. Even in quotes, PowerShell runs ``$(...)`` and drops quotes."""
    is_odd = not all(words) or re.search(r'[$`"\u201c-\u201e]', "".join(words))
    start = [VERBATIM] if is_odd and sys.platform == "win32" else []
    return " ".join([*start, *map(_quoted, words)])
