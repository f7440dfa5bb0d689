"""Dropout with a learned rate."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._layers import NoiseSite, Product
from ._noise import Effect, LogScale, Noise

_SPEED = 10.0


class ConcreteNoise(Noise):
    """Relaxed dropout on a layer's inputs: whole channels, for a convolution."""

    def __init__(self, layer: NoiseSite, precision: float) -> None:
        super().__init__(layer)
        self.precision = precision
        self.n_inputs = self.draw_size = layer.n_inputs
        self.temperature = 0.1 if layer.weight.ndim == 2 else 2 / 3
        # A layer with few inputs starts at a lower rate.
        rate = min(0.1, layer.n_inputs / 200)
        start = math.log(rate / (1 - rate))
        self.log_odds = LogScale(layer.weight.new_empty(()), start, _SPEED)

    @property
    def rate(self) -> float:
        """The probability of dropping an input."""
        return float(self.log_odds().detach().sigmoid())

    def per_row(self, call: Product, n_rows: int) -> Effect:
        uniform = call.weight.new_empty(n_rows, self.n_inputs).uniform_()
        return self._masking(uniform.logit(1e-7), self.row_axis)

    def draw(self, layer: nn.Module, generator: np.random.Generator) -> Effect:
        logistic = generator.logistic(size=self.n_inputs).astype(np.float32)
        return self._masking(torch.from_numpy(logistic).to(self.log_odds.offset), None)

    def _masking(self, logistic: Tensor, row_axis: int | None) -> Effect:
        log_odds = self.log_odds()
        kept = ((logistic - log_odds) / self.temperature).sigmoid()
        # Tiny values would become denormal numbers, which are slow on a CPU.
        mask = F.threshold(kept, 1e-6, 0) * (1 + log_odds.exp())
        return lambda call: call.run(
            call.input * call.spread(mask, row_axis), call.weight, call.bias
        )

    def prior_cost(self, weight: Tensor) -> Tensor:
        """Return the expected negative log prior, up to a constant."""
        return weight.square().sum() * (1 + self.log_odds().exp()) * self.precision / 2

    def entropy(self) -> Tensor:
        """Return the entropy of the layer's mask."""
        log_odds = self.log_odds()
        return self.n_inputs * (F.softplus(log_odds) - log_odds * log_odds.sigmoid())
