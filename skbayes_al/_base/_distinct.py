"""Training rows that are copies of others, or the only ones of their class."""

from typing import Any

import numpy as np


def group_equal_rows(
    X: Any, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows of positive weight by content, whatever their given order.

    Return their positions, and where in those each run of equal ``X`` and ``y`` starts.
    """
    key = X @ np.random.default_rng(0).standard_normal(X.shape[1])
    order = np.lexsort((key, y))
    order = order[weight[order] > 0]
    key, y = key[order], y[order]
    close = np.abs(np.diff(key)) <= 1e-9 * np.abs(key[1:])
    suspects = np.flatnonzero(close & (y[1:] == y[:-1]))
    differences = (X[order[suspects]] != X[order[suspects + 1]]).sum(axis=1)
    return order, np.delete(np.arange(len(order)), suspects[differences == 0] + 1)


def find_recurring(counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Mark the distinct rows that will be met again, and give the others' mean count.

    A row's copies are usually held out with it, or they would give its label away.
    But a row that makes up much of the data, as in a table of a few categories, is
    best judged one copy at a time.
    """
    recurs = counts > max(counts.sum() / 20, 2)
    return recurs, 1.0 if recurs.all() else max(float(counts[~recurs].mean()), 1.0)


def weigh_held_out(alone: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Weigh each row by what holding it out tells of new rows.

    A row that is ``alone`` in its class, once held out, is like a new row of a class
    with no labels. So such rows together get at most the share of the weight that those
    classes have among all classes. Their ``totals`` are 0.
    """
    most = len(alone) * np.mean(totals <= 1e-12 * totals.sum())
    return np.where(alone, min(most / max(alone.sum(), 1), 1), 1)
