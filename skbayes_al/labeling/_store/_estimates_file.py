"""Writing estimates.csv, never over someone's work."""

import math
import re
from pathlib import Path

import pandas as pd

from ..._tables import BOM, csv_lines, is_free, refusal, write_file

_HEADER = ["part", "name", "estimate", "low", "high", "n_audited"]
_TEXT = rb'(?:[^",\n]*|(?:"[^"]*")+)'
_LINE = re.compile(rb"%b,%b(?:,[-+.\de]*){3},\d+\n" % (_TEXT, _TEXT))


def check_can_write_estimates(path: Path) -> None:
    """Raise unless ``path`` is free, or laid out just as `write_estimates` does it."""
    if path.suffix.lower() != ".csv":
        raise ValueError(f"{path} would be written as CSV. End its name with .csv.")
    if not is_free(path):
        content, header = path.read_bytes(), BOM + csv_lines([_HEADER])
        end = len(header) if content.startswith(header) else 0
        while end and (line := _LINE.match(content, end)):
            end = line.end()
        if end < len(content):
            raise refusal(path, "was not written by estimate, or has changed since")


def write_estimates(path: Path, frame: pd.DataFrame, are_shares: bool) -> None:
    check_can_write_estimates(path)
    lines = [_HEADER]
    for part, name, *numbers, n_audited in frame[_HEADER].itertuples(index=False):
        estimate, low, high = numbers
        if are_shares and low < high:  # outwards, as the truth may be an end
            low, high = math.floor(low * 1e6) / 1e6, math.ceil(high * 1e6) / 1e6
            numbers = [round(estimate, 6), low, high]
        cells = ["" if math.isnan(x) else f"{x:.12g}" for x in numbers]
        lines.append([part, name, *cells, str(n_audited)])
    write_file(path, BOM + csv_lines(lines))
