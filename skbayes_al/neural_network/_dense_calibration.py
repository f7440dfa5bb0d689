"""Calibration on a label for each pixel or token.

Folds hold out whole rows, since a pixel's neighbours would give its label away.
Shapes: S draws, N rows, P labels sampled from each, C classes.
"""

import warnings
from functools import cached_property

import numpy as np
from skorch import NeuralNet

from .._base import MAX_FOLD_ROWS, decode_dense
from ._calibration import Calibration, row_keys, tag_strata
from ._reading import some_rows

_MAX_LOGITS = 2**17  # of one draw, over all held-out rows
_MIN_SAMPLED = 16


class DenseCalibration(Calibration):
    """Scores a random sample of each held-out row's labels, reweighted to their total.

    Its ``draw_logits`` also takes the (N, P) positions of those labels.
    """

    @cached_property
    def _table(self) -> np.ndarray:
        """Each row's count of each class, (N, C)."""
        n_classes = len(self.net.classes_)
        return np.stack([np.bincount(c[c >= 0], None, n_classes) for c in self.codes])

    def _keys(self) -> np.ndarray:
        return row_keys(self._table)  # which padding does not change

    def _counts(self, weight: np.ndarray) -> np.ndarray:
        return weight @ self._table

    def _strata(self, rows: np.ndarray) -> np.ndarray:
        strata = tag_strata(self._table[rows] > 0)
        # A row that is alone in its stratum would never be held out.
        sizes = np.bincount(strata)
        return np.where(sizes[strata] > 1, strata, sizes.argmax())

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        return decode_dense(self.codes[rows], self.net.classes_, marks=True)

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """Sample the labels of each row. One that has too few ends in -1."""
        n_rows, n_classes = self._table.shape
        size = max(_MIN_SAMPLED, _MAX_LOGITS // n_classes // min(n_rows, MAX_FOLD_ROWS))
        places = np.full((len(rows), min(size, self._table.sum(1).max())), -1)
        for row, sampled in zip(rows, places, strict=True):
            known = np.flatnonzero(self.codes[row] >= 0)
            chosen = np.random.default_rng(row).permutation(known)[: len(sampled)]
            sampled[: len(chosen)] = chosen
        return places

    def _logits(self, net: NeuralNet, rows: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            return self.draw_logits(net, some_rows(self.X, rows), self._places(rows))

    def _scored(
        self, rows: np.ndarray, weight: np.ndarray, class_weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        places = self._places(rows)
        codes = self.codes.reshape(len(self.codes), -1)[rows[:, None], places]
        labels, sampled = codes.clip(0).astype(np.intp), places >= 0
        share = weight * self._table[rows].sum(1) / np.maximum(sampled.sum(1), 1)
        return labels, class_weight[labels] * sampled * share[:, None]
