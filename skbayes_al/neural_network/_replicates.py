"""Which of a regressor's rows measure the same input, and are held out together."""

from typing import Any

import numpy as np

from .._base import find_recurring
from ..nn import seeded
from ._inputs import Spec, row_hashes

_OFTEN = 10  # measurements, which mark a category however many others there are


def replicate_groups(X: Any, spec: Spec, weight: np.ndarray | None) -> np.ndarray:
    """Number the rows' groups in order of appearance: 0 to N - 1 if all rows differ.

    A twin left in training would give a row's label away. But in a table of a few
    categories new rows have such twins too, so there each row is a group of its own.
    Unlike a classifier's, labels that differ are no sign of that: replicates' all do.
    """
    with seeded(0, "cpu"):  # a Dataset may draw random numbers as it is read
        hashes = row_hashes(X, spec)
    _, firsts, cells = np.unique(hashes, return_index=True, return_inverse=True)
    counts = np.bincount(cells, None if weight is None else weight.clip(1))
    # In a small experiment, even a triplicate is a large share of the rows.
    recurs = find_recurring(counts)[0] & (counts >= min(len(counts), _OFTEN))
    own = np.arange(len(cells))
    leaders = np.where(recurs[cells], own, firsts[cells])
    groups = np.unique(leaders, return_inverse=True)[1]
    return groups if groups.max() > 1 else own  # a pilot needs two to train on
