"""Writing estimates.csv, never over someone's work."""

import math
from pathlib import Path

import pandas as pd

from ..._tables import write_file
from ._writing import check_is_unedited, signed_csv

_HEADER = ["part", "name", "estimate", "low", "high", "n_audited"]
_ESTIMATED_BY = "estimated_by"


def check_can_write_estimates(path: Path) -> None:
    """Raise unless ``path`` is free, or just as `write_estimates` left it."""
    if path.suffix.lower() != ".csv":
        raise ValueError(f"{path} would be written as CSV. End its name with .csv.")
    check_is_unedited(path, _ESTIMATED_BY, "estimate", "your edits")


def write_estimates(path: Path, frame: pd.DataFrame, are_shares: bool) -> None:
    check_can_write_estimates(path)
    lines = []
    for part, name, *numbers, n_audited in frame[_HEADER].itertuples(index=False):
        estimate, low, high = numbers
        if are_shares and low < high:  # outwards, as the truth may be an end
            low, high = math.floor(low * 1e6) / 1e6, math.ceil(high * 1e6) / 1e6
            numbers = [round(estimate, 6), low, high]
        cells = ["" if math.isnan(x) else f"{x:.12g}" for x in numbers]
        lines.append([part, name, *cells, str(n_audited)])
    write_file(path, signed_csv(pd.DataFrame(lines, columns=_HEADER), _ESTIMATED_BY))
