"""Finding the rows that are exact copies, which need only one label between them."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from hashlib import blake2b, file_digest

import numpy as np
import pandas as pd

from ._folder import FolderSource
from ._steps import TextColumns

_MAX_COINCIDENCE = 1e-3


def first_copies(ids: list[str], content: np.ndarray) -> np.ndarray:
    """Return, for each row, the one with the lowest id that has its ``content`` code.

    Unlike the first in the file, that stays the same through a sort.
    """
    first = np.arange(len(ids))
    repeated = np.flatnonzero(pd.Series(content).duplicated(keep=False))
    lowest: dict[int, int] = {}
    for row in sorted(repeated.tolist(), key=lambda row: (len(ids[row]), ids[row])):
        first[row] = lowest.setdefault(content[row], row)
    return first


def cell_codes(frame: pd.DataFrame, text_columns: list[str]) -> np.ndarray:
    """Give one code to the rows that are equal in every column, and not by chance.

    Two people may well have the same age and job, and other labels. So without a text,
    rows count as copies only if their values are too rare to meet by coincidence.
    """
    codes = np.arange(len(frame))
    if not (repeated := frame.duplicated(keep=False).to_numpy()).any():
        return codes
    rows, log_chance = frame[repeated], np.zeros(repeated.sum())
    for name in frame:
        values = pd.factorize(frame[name], use_na_sentinel=False)[0]
        log_chance += np.log(np.bincount(values)[values[repeated]] / len(frame))
    # Half of the logarithm, since columns are seldom independent.
    are_copies = len(frame) * np.exp(log_chance / 2) < _MAX_COINCIDENCE
    if text_columns:
        are_copies |= np.array([*map(bool, TextColumns(text_columns).transform(rows))])
    same = rows.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()
    codes[np.flatnonzero(repeated)[are_copies]] = len(frame) + same[are_copies]
    return codes


def file_codes(folder: FolderSource) -> np.ndarray:
    """Give one code to the files with the same bytes. Few need to be read whole."""

    def whole(row: int) -> bytes:
        with folder.image(row).open("rb") as file:
            return file_digest(file, blake2b).digest()

    def size(row: int) -> int:
        return os.stat(f"{folder.path}/{folder.ids[row]}").st_size

    codes = np.arange(len(folder.ids))
    sets = [codes.tolist()]
    for key in (size, folder.checksums.of, whole):
        sets = [part for rows in sets for part in _repeats(rows, key)]
    for rows in sets:
        codes[rows] = rows[0]
    return codes


def _repeats(rows: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    parts = defaultdict(list)
    for row in rows:
        with suppress(OSError):  # it is reported when its features are made
            parts[key(row)].append(row)
    return [part for part in parts.values() if len(part) > 1]
