"""What the Markov chain posteriors share: their start, their prior, their draws."""

import warnings
from typing import ClassVar

import torch
from torch import Tensor, nn

from .._validation import check_integer
from ..nn._running import agree, frozen
from ..nn._survey import Survey
from ._base import Sampler, Training, untreated_layers
from ._likelihood import Likelihood
from ._stored import State, snapshot, state_sampler
from ._target import Target, prior_deviations
from ._weight_decay import WeightDecayPosterior

# Beyond this, arithmetic outweighs the cost of a call, and batching gains nothing.
_MAX_BATCHED_WEIGHTS = 2**15


class ChainPosterior(WeightDecayPosterior):
    """A chain that starts from the trained net, which stays the point estimate."""

    _can_adopt = _can_continue = False
    _min_draws: ClassVar[int] = 1
    n_draws: int

    @property
    def _n_functions(self) -> int:
        return len(self._states)

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        check_integer(self.n_draws, "n_draws", self._min_draws)
        self._deviations = prior_deviations(
            self.length_scale, module, survey.input, likelihood.is_regression
        )
        self._keep_trainable(module)
        # A scoring callback may predict before any state is stored.
        self._states: list[State] = [{}]
        self._values_per_row = survey.values_per_row
        self._vectorized = _can_batch(module, survey.input)
        return super()._prepare(module, survey, likelihood)

    def _keep_trainable(self, module: nn.Module) -> None:
        weights = {n: w for n, w in module.named_parameters() if w.requires_grad}
        self._deviations = {n: d for n, d in self._deviations.items() if n in weights}
        if not self._deviations:
            raise ValueError(
                f"posterior={self.name!r} samples a module's trainable weights, and "
                "this module has none. Unfreeze a layer."
            )
        sampled = [weights[name] for name in self._deviations]
        self.deterministic_ = untreated_layers(module, sampled)

    def _target(self, training: Training, track_statistics: bool) -> Target:
        module = training.module
        self._keep_trainable(module)  # a callback may have frozen more
        return Target(module, training.likelihood, self._deviations, track_statistics)

    def _store(
        self, states: list[State], noises: list[float], likelihood: Likelihood
    ) -> None:
        # Shuffled, so that the first few draws come from all along the chain.
        self._states = [states[i] for i in torch.randperm(len(states)).tolist()]
        if noises:
            likelihood.set_noise(sum(noises) / len(noises))

    def _functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        states = [self._states[draw] for draw in draws]
        batched = self._vectorized and len(states) > 1
        return state_sampler(module, states, self._values_per_row if batched else None)


def _can_batch(module: nn.Module, x: Tensor) -> bool:
    trained = sum(w.numel() for w in module.parameters() if w.requires_grad)
    if trained > _MAX_BATCHED_WEIGHTS:
        return False
    states = [snapshot(module)] * 2
    with frozen(module), warnings.catch_warnings():
        warnings.simplefilter("error")  # vmap warns where it falls back on a loop
        try:
            batched = state_sampler(module, states, 1)(x)
            return agree(batched, state_sampler(module, states, None)(x))
        except Exception:  # it cannot follow every module, and the loop can
            return False
