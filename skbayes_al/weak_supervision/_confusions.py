"""Confusion counts: the true answers that were found and expected for each vote."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..gaussian_process import group_sums


@dataclass(frozen=True)
class Confusions:
    """For each question and vote, or abstention, the counts of each true answer."""

    counts: np.ndarray  # (Q (C + 1), 2, C): those found and those expected

    def __call__(self, shares: np.ndarray) -> np.ndarray:
        """Return the counts (N, Q, 2, C) that go with the shares of each row's vote."""
        return self.counts[_cells(shares)]


def fit_confusions(
    shares: np.ndarray,
    found: np.ndarray,
    expected: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
) -> tuple[Confusions, np.ndarray]:
    """Count, and return also each row's counts without its ``groups``."""
    _, n_questions, n_answers = shares.shape
    cells = _cells(shares)
    values = np.stack([found, expected], axis=2) * weight[:, None, None, None]
    counts = np.zeros((n_questions * (n_answers + 1), 2, n_answers))
    np.add.at(counts, cells, values)
    together = pd.factorize((groups[:, None] * len(counts) + cells).ravel())[0]
    own = group_sums(values.reshape(cells.size, -1), together).reshape(values.shape)
    return Confusions(counts), (counts[cells] - own).clip(0)


def _cells(shares: np.ndarray) -> np.ndarray:
    _, n_questions, n_answers = shares.shape
    votes = np.where(shares.any(axis=2), shares.argmax(axis=2), n_answers)
    return np.arange(n_questions) * (n_answers + 1) + votes
