"""One numeric target's distinct observations, and how much each one tells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base import Copies, Warp

_NEGLIGIBLE = 1e-12  # share of the largest weight


@dataclass(frozen=True)
class Labels:
    """Rows and their labels, in a random order that depends on content alone.

    Exact copies count as one observation, or they would show that there is no noise.
    But where equal rows have different labels, each copy is a measurement of its own.
    """

    X: Any
    y: np.ndarray
    #: The noise's variance is divided by this.
    weight: np.ndarray
    #: The number of measurements, which is at least 1.
    repeats: np.ndarray
    #: Codes of rows that share an error, or None.
    groups: np.ndarray | None
    #: Whether the label may be a slip, being far from the others.
    suspect: np.ndarray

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
        places = np.full(len(y), -1)
        places[copies.order] = np.repeat(shuffle.argsort(), _sizes(copies))

        X, n_rows = X[firsts], len(firsts)
        cells = Copies(X, np.zeros(n_rows), counts)
        replicated = np.empty(n_rows, dtype=bool)
        replicated[cells.order] = np.repeat(_sizes(cells) > 1, _sizes(cells))
        if not replicated.all():  # a table that was pasted in twice says no more
            counts = counts / max(np.median(counts[~replicated]), 1)
        repeats = np.where(replicated, np.maximum(counts, 1), 1)
        if groups is not None:
            groups = np.unique(groups[firsts], return_inverse=True)[1]
        return cls(
            X, y[firsts], counts, repeats, groups, np.zeros(n_rows, bool)
        ), places

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, some: Any) -> "Labels":
        parts = {name: x[some] for name, x in vars(self).items() if x is not None}
        return replace(self, **parts)

    @property
    def evidence(self) -> np.ndarray:
        """How many observations each one counts for."""
        return np.minimum(self.weight, self.repeats)

    @property
    def group_sizes(self) -> np.ndarray:
        """The number of rows in each one's group."""
        if self.groups is None:
            return np.ones(len(self))
        return np.bincount(self.groups)[self.groups]


def _sizes(copies: Copies) -> np.ndarray:
    return np.diff(copies.starts, append=len(copies.order))
