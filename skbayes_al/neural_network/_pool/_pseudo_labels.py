"""Soft labels for the unlabelled rows, renewed as the net trains (Iscen et al. 2019).

The constants were chosen on images held out of MNIST's and CIFAR-10's training sets.
Shapes: N rows, C classes.
"""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...nn import Inputs, frozen
from ...posteriors import last_layer_input
from .._training import NetTraining
from ._propagation import Graph, directions
from ._sample import DeviceRows

_MAX_LABELED = 4096  # in the graph
# The random walk's stopping probability: this times the labelled share, within bounds.
_STOP, _STOP_BOUNDS = 5, (0.01, 0.3)
_SHARPENING = 2
_REACH_ALPHA = 0.95
# Relative to the mean score from all labels. Chosen on MNIST with a digit left out.
_UNREACHED, _REACHED = 0.04, 0.2
_MIN_WEIGHT = 0.3


def _shares(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(1, keepdims=True)


def propagate(graph: Graph, sources: np.ndarray) -> np.ndarray:
    """Return (N, C) class shares, given the labels' weights at their rows."""
    totals = sources.sum(0)
    n_labels = np.count_nonzero(sources)
    alpha = 1 - np.clip(_STOP * n_labels / len(sources), *_STOP_BOUNDS)
    scores = graph.spread(sources, alpha) + 1e-12 * totals / totals.sum()
    # Queried labels say little about class sizes, so use the root of their counts.
    return _shares(scores / np.sqrt(totals.clip(1e-12)) * (totals > 0))


def label_weights(graph: Graph, is_labeled: np.ndarray) -> np.ndarray:
    """Return the weight of each row's pseudo-label, which is low far from all labels.

    Such rows may be of a class that has no label yet. The net learns to be uncertain
    about them, so that a strategy queries them.
    """
    reach = graph.spread(is_labeled[:, None].astype(float), _REACH_ALPHA)[:, 0]
    logs = np.log((reach / reach.mean()).clip(_UNREACHED))
    return np.interp(logs, np.log([_UNREACHED, _REACHED]), [_MIN_WEIGHT, 1])


class PseudoLabels:
    """The targets of the unlabelled rows, over one run of the training loop."""

    def __init__(
        self,
        training: NetTraining,
        rows: DeviceRows,
        n_rounds: int,
        compute: Callable[..., Tensor],
    ) -> None:
        self._training, self.rows, self._compute = training, rows, compute
        self._round = -(-training.n_steps // n_rounds)
        self._step = 0
        self._weights: np.ndarray | None = None

    def next_batch(self, size: int) -> tuple[Inputs, Tensor]:
        """Return random rows and their (N, C) targets, which carry any weights."""
        if self._step % self._round == 0:
            self._targets = self._renewed()
        self._step += 1
        some = torch.randint(len(self.rows), (size,), device=self.rows.device)
        return self.rows[some], self._targets[some]

    def _renewed(self) -> Tensor:
        training, n_rows = self._training, len(self.rows)
        likelihood: Any = training.likelihood
        known = list(training._batches_of(training.shuffled_rows()[:_MAX_LABELED]))
        features, outputs = self._run(chain(self.rows, (x for x, _ in known)))
        proba = likelihood.probabilities(outputs[:n_rows]).cpu().numpy()
        codes = torch.cat([y for _, y in known]).cpu().numpy()
        weights = torch.cat([batch.weights() for batch in known]).cpu().numpy()
        sources = np.zeros((len(features), proba.shape[1]))
        sources[n_rows + np.arange(len(codes)), codes] = weights

        graph = Graph(directions(features))
        shares = propagate(graph, sources)[:n_rows]
        if self._weights is None:  # later features have been drawn to the known classes
            self._weights = label_weights(graph, sources.sum(1) > 0)[:n_rows, None]
        else:
            shares = (shares + proba) / 2
        seen = sources.any(0)
        targets = _shares(shares**_SHARPENING)
        targets = self._weights * targets + (1 - self._weights) * seen / seen.sum()
        found = torch.from_numpy(targets).float().to(self.rows.device)
        return found * likelihood.class_weight

    def _run(self, batches: Iterable[Inputs]) -> tuple[Tensor, Tensor]:
        module, features = self._training.module, []

        def run(x: Inputs) -> Tensor:
            seen, output = last_layer_input(module, x)
            features.append(seen.reshape(len(x), -1, seen.shape[-1]).mean(1))
            return output

        with frozen(module):
            outputs = torch.cat([self._compute(run, x) for x in batches])
        return torch.cat(features), outputs


def soft_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean cross-entropy against (N, C) targets."""
    return -(targets * F.log_softmax(logits, -1)).sum(-1).mean()
