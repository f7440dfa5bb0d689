"""Calibrating a semi-supervised net, and checking that the unlabelled rows help.

Each fold's net starts from the contrastive features, which use no label, and propagates
only its own labels. No labelled row is among its unlabelled ones. So held-out labels
leak neither directly nor through a pseudo-label.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import binom
from skorch import NeuralNet

from ...nn import CNN
from .._calibration import Calibration
from ._sample import HarmfulPool, Pool

_LEVEL = 0.05  # of the one-sided sign test
_TILTS = np.linspace(-5, 5, 101)


def is_worse(n_lost: int, n_won: int) -> bool:
    """Return whether the losses significantly outnumber the wins, by a sign test."""
    return bool(binom.sf(n_lost - 1, n_lost + n_won, 0.5) < _LEVEL)


def pool_weights(ranks: np.ndarray) -> np.ndarray:
    """Reweight held-out rows to match the pool's difficulty.

    Queried rows are far harder. ``ranks`` is each row's quantile of confidence in the
    pool. The weights are an exponential tilt that brings its mean to a half, and they
    sum to the effective number of rows.
    """
    tilted = softmax(np.outer(_TILTS, ranks), axis=1)
    weights = tilted[abs(tilted @ ranks - 0.5).argmin()]
    return weights / (weights @ weights)


def _margins(logits: np.ndarray) -> np.ndarray:
    top = np.sort(logits.mean(0))[:, -2:]
    return top[:, -1] - top[:, 0]


@dataclass(kw_only=True)
class PoolCalibration(Calibration):
    """A `Calibration` whose folds learn from the unlabelled rows too."""

    plain: Calibration
    pool: Pool
    _ranks: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def beside(cls, plain: Calibration, pool: Pool) -> "PoolCalibration":
        """Return ``plain``, with the pool passed to each fold's net."""

        def fit(fold: Any, *data: Any) -> None:
            fold._pool = pool
            plain.fit(fold, *data)

        given = {field.name: getattr(plain, field.name) for field in fields(plain)}
        given["fit"] = fit
        return cls(**given, plain=plain, pool=pool)

    def _on_pool(self, net: NeuralNet) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # they have no column names
            return self.draw_logits(net, self.pool.probe)

    def _logits(self, net: NeuralNet, rows: np.ndarray) -> np.ndarray:
        logits = super()._logits(net, rows)
        if net is self.net:
            return logits
        usual = _margins(self._on_pool(net))
        self._ranks.append((usual < _margins(logits)[:, None]).mean(1))
        if isinstance(net.module_, CNN):  # Calibration scales these itself
            return logits
        return logits * (self._size(self.net, rows) / self._size(net, rows))

    def _size(self, net: NeuralNet, rows: np.ndarray) -> float:
        # Labelled rows have been memorised, and say little of the logits on others.
        return float(self._on_pool(net).mean(0).std(-1).mean()) + 1e-3

    def _cross_validate(self, keys: np.ndarray) -> Iterator[Any]:
        if not (folds := list(super()._cross_validate(keys))):
            return
        right = self._right(folds)
        if is_worse(int((~right).sum()), 0):  # otherwise the test cannot reject
            others = self._right(list(self.plain._cross_validate(keys)))
            if is_worse(int((others & ~right).sum()), int((right & ~others).sum())):
                raise HarmfulPool(
                    f"Of {len(right)} held-out labels, {right.sum()} were predicted "
                    f"correctly with X_unlabeled and {others.sum()} without it"
                )
        logits, rows, weights = zip(*folds, strict=True)
        shares = np.concatenate(weights) * pool_weights(np.concatenate(self._ranks))
        # A fold has fewer labels and steps, so it makes more errors than the final net.
        # This discount was chosen on held-out MNIST and CIFAR-10 images.
        shares[~right] *= (1 + np.average(~right, weights=shares)) / 2
        yield np.concatenate(logits, axis=1), np.concatenate(rows), shares

    def _right(self, folds: list[Any]) -> np.ndarray:
        found = [
            softmax(logits, -1).mean(0).argmax(-1) == self.codes[rows]
            for logits, rows, _ in folds
        ]
        return np.concatenate(found)
