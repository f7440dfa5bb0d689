"""What the posteriors with Gaussian weights share: priors, and the KL term's weight."""

import math
from typing import Self

from torch import Tensor, nn

from .._validation import check_number
from ..nn._noisy import GaussianNoise, Layer, Noise, Prior, noisy_layers
from ._base import Training
from ._noisy import NoisyPosterior, take_precision, weight_decay
from ._prior import LengthScale, fan_in, length_scales


class VariationalPosterior(NoisyPosterior):
    """Trains on the mean negative log-likelihood plus ``kl_weight`` KL / N."""

    length_scale: LengthScale
    kl_weight: float | str

    def _make_noise(self, layer: Layer, prior: Prior, bias_prior: Prior) -> Noise:
        raise NotImplementedError

    def _make_noises(
        self, module: nn.Module, layers: list[Layer], is_regression: bool
    ) -> list[Noise]:
        if self.kl_weight != "auto":
            check_number(self.kl_weight, "kl_weight, if not 'auto',")
        n_weights = sum(layer.weight.numel() for layer in layers)
        self._auto_factor = (0.5 if is_regression else 0.1) / math.sqrt(n_weights)

        def auto(weight: Tensor) -> float:
            return math.sqrt(fan_in(weight))

        scales = length_scales(self.length_scale, module, auto)
        self._precisions = left = {name: scale**2 for name, scale in scales.items()}

        def prior(tensor: Tensor | None, otherwise: float) -> Prior:
            precision = take_precision(left, module, tensor)
            return Prior(precision or otherwise, free_mean=not precision)

        return [
            self._make_noise(x, prior(x.weight, auto(x.weight) ** 2), prior(x.bias, 1))
            for x in layers
        ]

    def _kl_weight(self, n_rows: int) -> float:
        if self.kl_weight == "auto":
            # Growing more slowly than N, it still lets more rows narrow the draws.
            return min(1.0, self._auto_factor * math.sqrt(n_rows))
        return float(self.kl_weight)

    def _penalty(self, module: nn.Module, n_rows: int) -> Tensor | float:
        layers = noisy_layers(module, GaussianNoise)
        kl = weight_decay(module, self._precisions)
        kl += sum(noise.kl(layer) for layer, noise in layers)
        return kl * (self._kl_weight(n_rows) / n_rows)

    def _fit(self, training: Training) -> Self:
        self.kl_weight_ = self._kl_weight(training.n_rows)
        return super()._fit(training)
