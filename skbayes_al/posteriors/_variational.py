"""Variational inference: posteriors that learn a noise for each layer's weights."""

import math
from collections.abc import Mapping

from torch import Tensor, nn

from .._utils import check_number
from ..nn import (
    GaussianNoise,
    Noise,
    NoiseSite,
    NoisySampler,
    Prior,
    Survey,
    add_noise,
    find_layers,
    noisy_layers,
    remove_noise,
    start_noisy_training,
    stop_noisy_training,
)
from ._base import Posterior, Sampler, untreated_layers
from ._prior import LengthScale, fan_in, length_scales
from ._training import Likelihood, Training


class NoisyPosterior(Posterior):
    """Converts the module in place: its own weights become the means."""

    can_continue = True

    def _make_noises(
        self, module: nn.Module, layers: list[NoiseSite], likelihood: Likelihood
    ) -> list[Noise]:
        """Check the settings, and return each layer's noise."""
        raise NotImplementedError

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        remove_noise(module)  # it may be another estimator's module_
        layers = find_layers(module, survey.input)
        self.deterministic_ = untreated_layers(module, (x.weight for x in layers))
        if not layers:
            raise ValueError(
                f"posterior={self.name!r} needs a trainable nn.Linear or nn.Conv layer "
                "whose weight is used as it is, and none ran in the module's forward "
                f"pass. These layers would stay deterministic: "
                f"{self.deterministic_}. Add or unfreeze one, or use another "
                "posterior, such as 'ensemble'."
            )
        noises = self._make_noises(module, layers, likelihood)
        for layer, noise in zip(layers, noises, strict=True):
            add_noise(layer, noise)
        start_noisy_training(module)

    def train(self, training: Training) -> None:
        start_noisy_training(training.module)
        try:
            super().train(training)
        finally:
            stop_noisy_training(training.module)

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        return NoisySampler(module, seed, draws)


def weight_decay(module: nn.Module, precisions: Mapping[str, float]) -> Tensor | float:
    """Return the negative log prior of parameters that have no noise."""
    weights = ((module.get_parameter(name), p) for name, p in precisions.items())
    return sum(w.square().sum() * (p / 2) for w, p in weights if w.requires_grad)


def take_precision(
    precisions: dict[str, float], module: nn.Module, tensor: Tensor | None
) -> float | None:
    """Remove a parameter's entry, if it has one, and return it."""
    names = (name for name, w in module.named_parameters() if w is tensor)
    return precisions.pop(next(names, ""), None)


class VariationalPosterior(NoisyPosterior):
    """Trains on the mean negative log-likelihood plus ``kl_weight`` KL / N."""

    length_scale: LengthScale
    kl_weight: float | str

    def _make_noise(self, layer: NoiseSite, prior: Prior, bias_prior: Prior) -> Noise:
        raise NotImplementedError

    def _make_noises(
        self, module: nn.Module, layers: list[NoiseSite], likelihood: Likelihood
    ) -> list[Noise]:
        if self.kl_weight != "auto":
            check_number(self.kl_weight, "kl_weight, if not 'auto',")
        n_weights = sum(layer.weight.numel() for layer in layers)
        self._auto_factor = likelihood.kl_factor / math.sqrt(n_weights)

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

    def _kl_weight(self, n_rows: float) -> float:
        if self.kl_weight == "auto":
            # This grows more slowly than N, so more rows still narrow the posterior.
            return min(1.0, self._auto_factor * math.sqrt(n_rows))
        return float(self.kl_weight)

    def penalty(self, module: nn.Module, n_rows: float) -> Tensor | float:
        layers = noisy_layers(module, GaussianNoise)
        kl = weight_decay(module, self._precisions)
        kl += sum(noise.kl(layer) for layer, noise in layers)
        return kl * (self._kl_weight(n_rows) / n_rows)

    def train(self, training: Training) -> None:
        self.kl_weight_ = self._kl_weight(training.n_rows)
        super().train(training)
