"""One numeric target's distinct observations, and the weight of each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base import Copies, Warp

_NEGLIGIBLE = 1e-12  # share of the largest weight
_MANY_VALUES = 5  # labels of one row, among which equal ones are no surprise
_MANY_ROWS = 10  # more than anyone plans as replicates
_MIN_REPLICATED_SHARE = 0.1


@dataclass(frozen=True)
class Labels:
    """Rows and their labels, in a random order that depends on content alone.

    Exact copies count as one observation, or they would show that there is no noise.
    But where equal rows have different, coarse labels, each copy is a measurement.
    """

    X: Any
    y: np.ndarray
    #: The noise's variance is divided by this.
    weight: np.ndarray
    #: The number of measurements, which is at least 1.
    repeats: np.ndarray
    #: Codes of rows that share an error, or None.
    groups: np.ndarray | None
    #: Codes of rows that are held out together, or None. They are the groups, or else
    #: replicates, unless a few rows make up the table and so will recur in new data.
    units: np.ndarray | None
    #: Whether the label is so far from the others that it may be a typo.
    is_outlier: np.ndarray

    @classmethod
    def merge(
        cls, X: Any, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
    ) -> tuple["Labels", np.ndarray]:
        """Merge copies; also return where each row went, or -1 if it has no weight."""
        weight = np.where(weight < _NEGLIGIBLE * weight.max(), 0, weight)
        sign = Warp.spanning(y[weight > 0], weight[weight > 0]).sign  # alike for -y
        copies = Copies(X, sign * y, weight)
        shuffle = np.random.default_rng(0).permutation(len(copies.firsts))
        firsts, counts = copies.firsts[shuffle], copies.totals[shuffle]
        places = np.append(shuffle.argsort(), -1)[copies.codes()]

        X, n_rows = X[firsts], len(firsts)
        y, cells = y[firsts], Copies(X, np.zeros(n_rows), counts).codes()
        sizes = np.bincount(cells)[cells]
        # Measurements agree exactly only if they are coarse, as ratings are.
        coarse = 2 * len(np.unique(y)) <= n_rows or sizes.max() >= _MANY_VALUES
        repeated = (sizes > 1) & coarse & (np.ptp(counts) > 0)
        if repeated.mean() < 0.5:  # a table that was pasted in twice counts once
            counts = counts / max(np.median(counts[~repeated]), 1)
        repeats = np.where(repeated, np.maximum(counts, 1), 1)
        labels = cls(X, y, counts, repeats, None, None, np.zeros(n_rows, bool))
        if groups is not None:
            groups = np.unique(groups[firsts], return_inverse=True)[1]
            return replace(labels, groups=groups, units=groups), places
        totals = np.bincount(cells, labels.n_effective)[cells]
        recurs = totals > max(labels.n_effective.sum() / 20, _MANY_ROWS)
        if np.mean((sizes > 1) & ~recurs) > max(recurs.mean(), _MIN_REPLICATED_SHARE):
            return replace(labels, units=cells), places
        return labels, places

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, some: Any) -> "Labels":
        parts = {name: x[some] for name, x in vars(self).items() if x is not None}
        return replace(self, **parts)

    @property
    def n_effective(self) -> np.ndarray:
        """How many observations each one counts for."""
        return np.minimum(self.weight, self.repeats)

    @property
    def group_sizes(self) -> np.ndarray:
        """The number of rows in each one's group."""
        if self.groups is None:
            return np.ones(len(self))
        return np.bincount(self.groups)[self.groups]
