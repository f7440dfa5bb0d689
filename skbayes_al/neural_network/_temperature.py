"""A temperature for a classifier's draws, fitted to held-out predictions.

Each draw's logits z become ``b z + (1 - b) log(frequencies)``. This is temperature
scaling (Guo et al. 2017), but a net that knows nothing falls back on the classes'
frequencies, not on equal odds.

Shapes: S draws, N rows, C classes. Each of T tags is a pair of classes, so for tags
(T, 2) stands for C, and they share the slope b.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from .._base import MAX_FOLD_ROWS

_LOG_SLOPES = np.linspace(math.log(0.05), math.log(6), 41)
# The slope's prior, around 0; chosen with benchmarks/probabilities/calibration.py.
_LOG_SLOPE_SD = 0.8
# Kept in the module, so that it follows the weights into save_params' files.
_BUFFER = "calibration_map"


@dataclass
class HeldOutScores:
    """How well each slope predicts held-out rows, kept for fits that continue."""

    #: Each class's rows, and their weight in the loss.
    counts: np.ndarray
    mass: np.ndarray
    #: The keys of the rows trained on, and the epochs behind the last folds.
    seen: np.ndarray
    n_epochs: int
    #: The held-out rows' log-likelihood under each slope, and their number.
    fit: np.ndarray = field(default_factory=lambda: np.zeros(len(_LOG_SLOPES)))
    n_held_out: int = 0

    def add(self, logits: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        """Score (S, N, C) logits of rows that their net was not trained on."""
        # Discount older rows, as they were scored by a net that has since changed.
        kept = min(self.n_held_out, max(0, MAX_FOLD_ROWS - len(codes)))
        fit = self.fit * (kept / max(self.n_held_out, 1))
        draws = torch.from_numpy(logits)
        for i, log_slope in enumerate(_LOG_SLOPES):
            proba = calibrated(draws, self._map(math.exp(log_slope))).mean(0).numpy()
            own = np.take_along_axis(proba, codes[..., None], axis=-1)
            fit[i] += weights.ravel() @ np.log(own.ravel())
        self.fit, self.n_held_out = fit, kept + len(codes)

    def store(self, module: nn.Module) -> None:
        """Give the module the map with the posterior mean of the log slope."""
        posterior = softmax(self.fit - (_LOG_SLOPES / _LOG_SLOPE_SD) ** 2 / 2)
        log_slope = posterior @ _LOG_SLOPES if self.n_held_out else 0.0
        set_map(module, self._map(math.exp(log_slope)))

    def _map(self, slope: float) -> Tensor:
        """Return each class's slope, offset and least probability, as (3, C)."""
        n_rows, n_classes = self.counts.sum(-1, keepdims=True), self.counts.shape[-1]
        frequencies = (self.mass + 0.5) / (self.mass + 0.5).sum(-1, keepdims=True)
        # N rows cannot show an error rate under about 1 / N. A class with no row
        # gets what Laplace's rule of succession gives it.
        floor = np.where(
            self.counts > 0, 1 / (n_classes * (n_rows + 2)), 1 / (n_rows + n_classes)
        )
        offset = (1 - slope) * np.log(frequencies)
        return torch.tensor(
            np.stack([np.full(offset.shape, slope), offset, floor])
        ).float()


def calibrated(logits: Tensor, calibration_map: Tensor) -> Tensor:
    """Map (..., C) logits to calibrated probabilities."""
    slope, offset, floor = calibration_map.to(logits.device, torch.float32)
    proba = torch.addcmul(offset, slope, logits.float()).softmax(-1)
    return torch.addcmul(floor, 1 - floor.sum(-1, keepdim=True), proba)


def get_map(module: nn.Module) -> Tensor | None:
    """Return the module's calibration, if it has one."""
    return module._buffers.get(_BUFFER)


def set_map(module: nn.Module, calibration_map: Tensor | None) -> None:
    """Give the module a calibration, or take it away."""
    module._buffers.pop(_BUFFER, None)
    if calibration_map is not None:
        device = next(module.parameters(), calibration_map).device
        module.register_buffer(_BUFFER, calibration_map.to(device, copy=True))


def expect_map(module: nn.Module, state: dict[str, Tensor]) -> None:
    """Before loading weights, take their calibration, or else keep the module's."""
    if (found := state.get(_BUFFER, get_map(module))) is not None:
        set_map(module, state.setdefault(_BUFFER, found))
