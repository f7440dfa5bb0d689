"""Cross-validation that gives the held-out logits for temperature scaling.

The constants were chosen on the tuning tables of
benchmarks/probabilities/calibration.py.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from skorch import NeuralNet

from .._base import MAX_FOLD_ROWS, observations, stratified_folds
from .._utils import child_seed, forwarding
from ..nn import CNN
from ._clones import silent_clone
from ._reading import some_rows
from ._temperature import HeldOutScores

#: The ``calibration`` of a fold's net: it chooses its prior, but has no temperature.
FOLD = object()
#: The share of ``max_epochs="auto"``'s steps that such a net takes.
FOLD_STEP_SHARE = 0.5
#: The default CNN's share, up to so many classes. With more classes, or in a dense net,
#: such short folds underfit, and leave the net underconfident.
CNN_FOLD_STEP_SHARE, FEW_CLASSES = 0.2, 10
_N_SIZED = 100  # rows on which two nets' logits are compared in size
_FOLD_SEEDS = 3  # their `child_seed` key, after the three in _base.py
_MAX_FOLD_VALUES = 2**28  # of a set too large to hold, a fold takes a sample

# Logits (S, N, C) from a net that was not trained on their rows, the rows, and weights.
_HeldOut = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass
class Calibration:
    """One fit's calibration, built on the net's public attributes and two functions."""

    net: NeuralNet
    X: Any
    codes: np.ndarray
    weight: np.ndarray
    hashes: np.ndarray  # of the rows, as the module gets them
    row_size: int
    seed: int
    n_epochs: int  # that the fit plans to take
    fit: Callable[[NeuralNet, Any, np.ndarray, np.ndarray], object]
    draw_logits: Callable[..., np.ndarray]

    def around_training(
        self, train: Callable[[], None], earlier: HeldOutScores | None, partial: bool
    ) -> HeldOutScores:
        """Call ``train``, and return the scores that set the net's temperature.

        If these are all of the net's rows, further nets are trained on folds of them.
        If they add to earlier rows, the net itself predicts them before it trains.
        """
        net, weight = self.net, self.weight
        keys = self.hashes + self._keys()
        seen, counts = np.unique(keys), self._counts(weight)
        held_out: list[_HeldOut] = []
        has_all = True
        if earlier is not None:
            is_new = ~np.isin(keys, earlier.seen)
            # Under warm_start a Pipeline may rescale rows, so compare only counts.
            has_all = len(seen) >= len(earlier.seen) and not (partial and is_new.any())
            if not has_all:
                seen = np.union1d(earlier.seen, keys)
                counts = earlier.counts + self._counts(weight * is_new)
                if len(fresh := np.flatnonzero(is_new)[-MAX_FOLD_ROWS:]):
                    held_out = [(self._logits(net, fresh), fresh, weight[fresh])]

        train()

        weights = net.criterion_.class_weight.cpu().double().numpy()
        mass, n_epochs = counts * weights, len(net.history)
        # A loop of short fits would take quadratic time if each one had its folds.
        if earlier is None or (
            has_all and (net.max_epochs == "auto" or n_epochs >= 2 * earlier.n_epochs)
        ):
            scores = HeldOutScores(counts, mass, seen, n_epochs)
            held_out = list(self._cross_validate(keys))
        else:
            scores = replace(earlier, counts=counts, mass=mass, seen=seen)
        if held_out:
            logits, rows, shares = zip(*held_out, strict=True)
            scored = self._scored(np.concatenate(rows), np.concatenate(shares), weights)
            scores.add(np.concatenate(logits, axis=1), *scored)
        return scores

    def _keys(self) -> np.ndarray:
        return row_keys(self.codes)

    def _counts(self, weight: np.ndarray) -> np.ndarray:
        if (codes := self.codes).ndim > 1:
            return np.stack([weight @ (1 - codes), weight @ codes], axis=1)
        return np.bincount(codes, weight, len(self.net.classes_))

    def _strata(self, rows: np.ndarray) -> np.ndarray:
        codes = self.codes[rows]
        return codes if codes.ndim == 1 else tag_strata(codes)

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        return self.net.classes_[self.codes[rows]]

    def _scored(
        self, rows: np.ndarray, weight: np.ndarray, class_weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes that go with these rows' `_logits`, and their weights."""
        labels = self.codes[rows]
        tags = (np.arange(len(class_weight)),) if labels.ndim > 1 else ()
        return labels, (class_weight[(*tags, labels)].T * weight).T

    def _cross_validate(self, keys: np.ndarray) -> Iterator[_HeldOut]:
        net, X = self.net, self.X
        rows, keys, weight = observations(self.hashes, keys, self.weight)
        rng = np.random.default_rng(child_seed(self.seed, _FOLD_SEEDS))
        most = max(1, _MAX_FOLD_VALUES // self.row_size)
        for number, held in enumerate(stratified_folds(keys, self._strata(rows), rng)):
            rest = np.setdiff1d(np.arange(len(rows)), held)
            if len(rest) > most and not sp.issparse(X):
                rest = np.sort(rng.choice(rest, most, replace=False))
            held = np.sort(rng.permutation(held)[:MAX_FOLD_ROWS])
            fold = self._clone(child_seed(self.seed, _FOLD_SEEDS, number))
            # The net's own fit has given the same warnings.
            with warnings.catch_warnings(action="ignore"):
                y = self._labels(rows[rest])
                self.fit(fold, some_rows(X, rows[rest]), y, weight[rest])
            logits = self._logits(fold, rows[held])
            if isinstance(net.module_, CNN):
                # The final net trains longer and has larger logits, so scale the fold's
                # to match, or the temperature would be too low.
                known = rows[rest[:: math.ceil(len(rest) / _N_SIZED)]]
                logits *= self._size(net, known) / self._size(fold, known)
            yield logits, rows[held], weight[held]

    def _clone(self, seed: int) -> NeuralNet:
        net = self.net
        fold = silent_clone(net, self.n_epochs, seed)
        vars(fold).update(calibration=FOLD, classes=net.classes_)
        # Smaller batches halve a CNN's time. The slope depends more on the number of
        # steps than on their size.
        is_auto = fold.max_epochs == "auto"
        if isinstance(net.module_, CNN) and is_auto and net.batch_size == 64:
            fold.batch_size = 32
        return fold

    def _logits(self, net: NeuralNet, rows: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # X has lost its column names
            return self.draw_logits(net, some_rows(self.X, rows))

    def _size(self, net: NeuralNet, rows: np.ndarray) -> float:
        """Return the mean spread of a row's mean logits, which is never 0."""
        return float(self._logits(net, rows).mean(0).std(-1).mean()) + 1e-3


def tag_strata(codes: np.ndarray) -> np.ndarray:
    """Return the rarest of each row's tags that recurs."""
    totals = codes.sum(0)
    rarity = codes * (totals > 1) / np.maximum(totals, 1)
    return np.where(rarity.any(1), rarity.argmax(1) + 1, 0)


def row_keys(codes: np.ndarray) -> np.ndarray:
    """Hash each row's class or tags."""
    labels = codes.astype(np.uint64)
    if codes.ndim == 1:
        return labels
    return labels @ np.random.PCG64(0).random_raw(codes.shape[1])


__getattr__ = forwarding(__name__)
