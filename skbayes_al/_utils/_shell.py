"""Words that a user can paste into this system's shells."""

import re
import shlex
import sys
from collections.abc import Sequence

#: Makes PowerShell pass the rest of a line as it is. cmd passes it on, to be ignored.
VERBATIM = "--%"


def shell_word(word: str) -> str:
    """Quote a word where it needs it. On Windows, for both cmd and PowerShell."""
    if sys.platform != "win32":
        return shlex.quote(word)
    # PowerShell cuts a word such as -a.csv in two.
    if re.fullmatch(r"[\w./\\][\w./\\:=+-]*|-[\w-]*", word):
        return word
    # Backslashes are special only before a quote. A doubled quote keeps cmd inside.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def shell_line(program: str, words: Sequence[str]) -> str:
    """Join a command's words. PowerShell would run a ``$(...)`` even in quotes."""
    if sys.platform == "win32" and re.search(r"[$`\u201c-\u201e]", "".join(words)):
        program += f" {VERBATIM}"
    return " ".join([program, *map(shell_word, words)])
