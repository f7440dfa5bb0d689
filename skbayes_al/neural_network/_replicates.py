"""Grouping replicates (rows with equal inputs), so that they are held out together."""

from typing import Any

import numpy as np

from .._base import find_recurring
from ..nn import seeded
from ._inputs import Spec, row_hashes

_OFTEN = 10  # repeats from which a frequent input counts as a category


def replicate_groups(X: Any, spec: Spec, weight: np.ndarray | None) -> np.ndarray:
    """Number the rows' groups in order of appearance: 0 to N - 1 if all rows differ.

    A replicate left in training would leak a held-out row's label. But if the inputs
    are a few categories, new rows repeat them too, so each row is then its own group.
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
