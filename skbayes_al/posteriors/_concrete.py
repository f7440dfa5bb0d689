"""Concrete Dropout."""

from typing import Self

from torch import Tensor, nn

from ..nn._noisy import ConcreteNoise, Layer, Noise, noisy_layers
from ._base import Training
from ._noisy import NoisyPosterior, take_precision, weight_decay
from ._prior import LengthScale, dropout_prior


class ConcreteDropout(NoisyPosterior):
    """Concrete Dropout: dropout whose rates are learned, one for each layer.

    The inputs of each dense layer, and the input channels of each convolution, get
    a relaxed mask, of temperature 0.1 and 2/3. That includes the first layer's. The
    module needs no dropout, and its own is switched off: these masks replace it.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale l, in the forms that `MCDropout` takes. A layer with
        K inputs and the rate p adds ``(l^2 |W|^2 / (2 (1 - p)) - K H(p)) / N`` to the
        mean loss, where H is the entropy and N counts the training rows. "auto" is
        0.1 in a classifier. In a regressor it is 5, and in the first term N counts
        as at least 250.

    Attributes
    ----------
    rates_ : dict of str to float
        By layer name, the learned probability of dropping one of its inputs.
    deterministic_ : list of str
        Layers with weights that get no mask: frozen ones, all that are not
        ``nn.Linear`` or ``nn.Conv1d`` to ``nn.Conv3d``, and those whose weight is
        computed or is also read in another way, as attention reads ``out_proj``.

    References
    ----------
    Gal, Hron and Kendall (2017), "Concrete Dropout".
    """

    name = "concrete"

    def __init__(self, *, length_scale: LengthScale = "auto") -> None:
        self.length_scale = length_scale

    def _make_noises(
        self, module: nn.Module, layers: list[Layer], is_regression: bool
    ) -> list[Noise]:
        left, self._min_rows = dropout_prior(self.length_scale, module, is_regression)
        self._precisions = left
        return [
            ConcreteNoise(layer, take_precision(left, module, layer.weight) or 0.0)
            for layer in layers
        ]

    def _penalty(self, module: nn.Module, n_rows: int) -> Tensor | float:
        layers = noisy_layers(module, ConcreteNoise)
        cost = weight_decay(module, self._precisions)
        cost += sum(noise.prior_cost(layer.weight) for layer, noise in layers)
        entropy = sum(noise.entropy() for _, noise in layers)
        return cost / max(n_rows, self._min_rows) - entropy / n_rows

    def _fit(self, training: Training) -> Self:
        super()._fit(training)
        layers = noisy_layers(training.module, ConcreteNoise)
        self.rates_ = {name: noise.rate for _, noise in layers for name in noise.names}
        return self
