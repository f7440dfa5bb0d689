"""Telling the data's columns from those that our files put beside them."""

import re
from collections.abc import Iterable

import pandas as pd

from ..._tables import Table, fold, unescape

_SUFFIX = " (data)"
# Headers that mean something in a labels file.
_TAKEN = re.compile(r"id|status|label( \(\d+\))?|predicted_by|annotation[ _]id", re.I)
MARKS = ("skip", "audit")
# R writes NA for an empty cell, and a script with pandas may write nan.
STATUSES = {"": "", "na": "", "nan": "", "skipped": "skip"} | {
    m: m for m in (*MARKS, "random")
}


def shown_columns(frame: pd.DataFrame, taken: Iterable[str] = ()) -> pd.DataFrame:
    """Rename the columns whose headers a labels file uses, or ``taken`` holds."""
    ours, headers = set(map(fold, taken)), list(frame.columns)
    for index, header in enumerate(headers):
        if _TAKEN.fullmatch(header) or fold(header) in ours:
            while header in headers:
                header += _SUFFIX
            headers[index] = header
    return frame.set_axis(headers, axis=1)


def match_columns(headers: Iterable[str], data: Table) -> dict[str, str]:
    """Return the data's column for each header that shows one."""
    free, found = dict.fromkeys(data.frame.columns), {}
    alike = {fold(name): name for name in reversed(free)}

    def rank(header: str) -> int:  # beside "x (data)", a plain "x" is the file's own
        return header not in free if fold(header).endswith(_SUFFIX) else 2

    for header in sorted((h for h in headers if not _TAKEN.fullmatch(h)), key=rank):
        name = unescape(header)
        while True:
            column = name if name in free else alike.get(fold(name), name)
            if column in free:
                found[header] = column
                del free[column]
            if header in found or not fold(name).endswith(_SUFFIX):
                break
            name = name[: -len(_SUFFIX)]
    return found


def are_statuses(cells: Iterable[str]) -> bool:
    """Tell whether every cell is a valid ``status`` for a labels file."""
    return all(fold(cell) in STATUSES for cell in set(cells))
