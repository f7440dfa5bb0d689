"""Reading the one number in each of a model's answers, or of its confidences."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._tables import read_number
from ._weak_names import bare, is_refusal, lines_of, name_key, unwrapped

_DIGITS = r"(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(
    rf"(?<![\w.])(?<![^\W\d]-)([-+\u2212]?)[$€£¥]?({_DIGITS})"
    rf"(?:\s*(%|percent)|\s*(?:/|out of)\s*({_DIGITS}))?(?![\w]|[.,]\d)"
)
# With these, the number that is written is not the answer.
_QUALIFIED = re.compile(
    r"(?i)[<>\u2264\u2265]\s*\d|\b(not|than|least|most|over|under|above|below|minus)\s+\W?\d"
    r"|\d\s*(thousand|million|billion|k|m|bn)\b"
)
_LEVELS = {
    **{"verylow": 0.1, "low": 0.3, "unsure": 0.3, "uncertain": 0.3},
    **{"medium": 0.5, "med": 0.5, "mid": 0.5, "moderate": 0.5},
    **{"high": 0.8, "confident": 0.8, "sure": 0.8},
    **{"veryhigh": 0.95, "veryconfident": 0.95, "certain": 1.0},
}


def weak_numbers(cells: Sequence[str]) -> np.ndarray:
    """Return each answer's number, or NaN unless it has one clear number.

    7/10 is 7 and 70% is 0.7, unless the column's plain numbers show the other scale.
    """
    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    found = [_parts(cell) for cell in distinct]
    readings = [read_number(text) for text, _ in found]
    has_commas = sum(point is None for point, _ in readings) > sum(
        comma is None for _, comma in readings
    )
    ordered = [pair[::-1] if has_commas else pair for pair in readings]
    values = np.array([b if a is None else a for a, b in ordered], dtype=float)
    wholes = np.array([whole for _, whole in found], dtype=float)
    plain, scales = values[np.isnan(wholes)], set(wholes[~np.isnan(wholes)])
    if len(plain := plain[~np.isnan(plain)]):
        are_shares = np.abs(plain).max() <= 1
    else:
        are_shares = len(scales) > 1 or any("%" in cell for cell in distinct)
    return (values / np.nan_to_num(wholes, nan=1) if are_shares else values)[codes]


def _parts(cell: str) -> tuple[str, float]:
    """Return the text of the number, or "", and what it is out of, or NaN."""
    if "%" not in cell and read_number(cell) != (None, None):
        return cell, math.nan
    text = unwrapped(cell)
    if len(lines := lines_of(text)) > 1:
        is_bare = [_NUMBER.fullmatch(bare(line)) for line in lines]
        text = lines[0] if is_bare[0] and not any(is_bare[1:]) else text
    found = _NUMBER.findall(text)
    if len(set(found)) != 1 or is_refusal(text) or _QUALIFIED.search(text):
        return "", math.nan
    sign, digits, percent, whole = found[0]
    if not whole:
        return sign + digits, 100 if percent else math.nan
    size = read_number(whole)[0]
    return (sign + digits, size) if size else ("", math.nan)


def weak_confidences(cells: Sequence[str]) -> np.ndarray:
    """Return confidences on any scale as numbers, with NaN for missing ones."""
    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    keys = (name_key(bare(cell)).replace("confidence", "") for cell in distinct)
    levels = np.array([_LEVELS.get(key, math.nan) for key in keys])[codes]
    numbers = weak_numbers(cells)
    # Words and numbers share no scale, so the rarer kind is left out.
    return levels if np.isnan(levels).sum() < np.isnan(numbers).sum() else numbers
