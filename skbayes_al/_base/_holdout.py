"""Cross-validation folds that allow for duplicate rows and singleton classes."""

import math
from typing import Any

import numpy as np

#: The most rows that make up one of `stratified_folds`.
MAX_FOLD_ROWS = 500
_N_FOLDS = 3
_ENOUGH_ROWS = 300  # held out, after which further folds are skipped
_MIN_COPIED_SHARE = 0.1  # of rows that are copies, or of those whose labels differ


class Copies:
    """The rows of positive weight, in groups of equal ``X`` and ``y``.

    Groups are sorted by content, whatever the rows' given order. ``order`` lists the
    rows group by group, and ``starts`` says where in it each group starts.
    """

    def __init__(self, X: Any, y: np.ndarray, weight: np.ndarray) -> None:
        key = X @ np.random.default_rng(0).standard_normal(X.shape[1])
        order = np.lexsort((key, y))
        self.order = order = order[weight[order] > 0]
        key, y = key[order], y[order]
        close = np.abs(np.diff(key)) <= 1e-9 * np.abs(key[1:])
        suspects = np.flatnonzero(close & (y[1:] == y[:-1]))
        differences = (X[order[suspects]] != X[order[suspects + 1]]).sum(axis=1)
        self.starts = np.delete(np.arange(len(order)), suspects[differences == 0] + 1)
        #: One row of each group, and the group's weight.
        self.firsts = order[self.starts]
        self.totals = np.add.reduceat(weight[order], self.starts)
        self._n_rows = len(weight)

    def codes(self) -> np.ndarray:
        """Return the number of each row's group, or -1 if the row has no weight."""
        sizes = np.diff(self.starts, append=len(self.order))
        codes = np.full(self._n_rows, -1)
        codes[self.order] = np.repeat(np.arange(len(sizes)), sizes)
        return codes


def find_recurring(counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Mark the distinct rows that will recur in new data; give the rest's mean count.

    A row's copies are usually held out with it, or they would leak its label. But a row
    that makes up much of the data, as in a table of a few categories, is best held out
    one copy at a time.
    """
    recurs = counts > max(counts.sum() / 20, 2)
    return recurs, 1.0 if recurs.all() else max(float(counts[~recurs].mean()), 1.0)


def downweight_singletons(alone: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return weights that down-weight singleton classes in cross-validation.

    A row that is ``alone`` in its class, once held out, is like a new row of a class
    with no labels. So such rows together get at most the share of the weight that those
    classes have among all classes. Their ``totals`` are 0.
    """
    most = len(alone) * np.mean(totals <= 1e-12 * totals.sum())
    return np.where(alone, min(most / max(alone.sum(), 1), 1), 1)


def fractional_folds(
    X: Any, counts: np.ndarray, mean_count: float, n_folds: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the share (folds, N) of each row that each fold holds out.

    Also return `find_recurring` for the rows, which may be equal in all but the label.
    """
    groups = Copies(X, np.zeros(len(counts)), counts)
    order, starts, cells = groups.order, groups.starts, groups.codes()
    recurs, copies = find_recurring(np.bincount(cells, counts))
    recurs = recurs[cells]
    if mean_count < 1.2:  # class weights, whose mean is 1, make no row recur
        recurs[:], copies = False, 1.0
    held = np.eye(n_folds)[np.minimum.reduceat(order, starts)[cells] % n_folds]
    whole = np.clip(counts[recurs], 1, 1e9).round().astype(np.int64)
    dealt = np.random.default_rng(0).multinomial(whole, [1 / n_folds] * n_folds)
    held[recurs] = dealt / whole[:, None]
    return held.T, recurs, copies


def observations(
    inputs: np.ndarray, keys: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, key and weight of each observation that a fold may hold out.

    ``inputs`` hashes the rows, and ``keys`` hashes them with their labels. Copies of a
    row usually share a key, or they would leak its label. But in a table of a few
    categories, equal rows are independent observations. The signs are a row that recurs
    often, or copies whose labels differ. Then each copy gets its own key, and a
    weighted row is split into several.
    """
    cells = np.unique(inputs, return_inverse=True)[1]
    sizes = np.bincount(cells, weight)
    n_labels = np.bincount(cells[np.unique(keys, return_index=True)[1]])
    apart, copied = find_recurring(sizes)[0], sizes >= 2
    if sizes[copied].sum() > _MIN_COPIED_SHARE * sizes.sum():
        apart |= np.mean(n_labels[copied] > 1) > _MIN_COPIED_SHARE
    n_parts = np.where(apart[cells], weight.clip(1, _N_FOLDS), 1).astype(int)
    rows = np.repeat(np.arange(len(keys)), n_parts)
    own = np.arange(len(rows), dtype=np.uint64)
    return rows, np.where(apart[cells[rows]], own, keys[rows]), (weight / n_parts)[rows]


def stratified_folds(
    keys: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the rows that each fold holds out, stratified by class.

    Copies of a row, which have equal ``keys``, stay together. A class's only row is
    never held out, since no net could then predict it.
    """
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    order = rng.permutation(np.argsort(firsts))  # by position, whatever the keys are
    labels = codes[firsts]
    order = order[np.bincount(labels)[labels[order]] > 1]
    order = order[np.argsort(labels[order], kind="stable")]
    n_folds = max(_N_FOLDS, math.ceil(len(order) / MAX_FOLD_ROWS))
    found: list[np.ndarray] = []
    for fold in range(min(n_folds, len(order))):
        if sum(map(len, found)) < _ENOUGH_ROWS:
            found.append(np.flatnonzero(np.isin(groups, order[fold::n_folds])))
    return found
