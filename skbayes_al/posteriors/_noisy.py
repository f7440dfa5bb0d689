"""Posteriors that learn a noise for each dense and convolutional layer."""

from collections.abc import Mapping
from typing import Self

from torch import Tensor, nn

from ..nn._noisy import (
    Layer,
    Noise,
    NoisySampler,
    add_noise,
    find_layers,
    remove_noise,
    start_noisy_training,
    stop_noisy_training,
)
from ..nn._survey import Survey
from ._base import Posterior, Sampler, Training, untreated_layers
from ._likelihood import Likelihood
from ._noise import optimize_with_honest_noise


class NoisyPosterior(Posterior):
    """Converts the module in place: its own weights become the means."""

    def _make_noises(
        self, module: nn.Module, layers: list[Layer], is_regression: bool
    ) -> list[Noise]:
        """Check the settings, and return each layer's noise."""
        raise NotImplementedError

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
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
        noises = self._make_noises(module, layers, likelihood.is_regression)
        for layer, noise in zip(layers, noises, strict=True):
            add_noise(layer, noise)
        start_noisy_training(module)
        return module

    def _fit(self, training: Training) -> Self:
        start_noisy_training(training.module)
        try:
            optimize_with_honest_noise(self, training)
        finally:
            stop_noisy_training(training.module)
        return self

    def _functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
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
