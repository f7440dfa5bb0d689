"""What the Markov chain posteriors share: their start, their prior, their draws."""

import copy
import warnings
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.func import functional_call

from .._validation import check_integer
from ..nn._dropout import NoiseOff
from ..nn._running import agree, frozen, main_output
from ..nn._survey import Survey
from ._base import Sampler, untreated_layers
from ._likelihood import Likelihood
from ._stored import State, StoredPosterior, sampler_of, snapshot
from ._target import prior_deviations
from ._weight_decay import WeightDecayPosterior

# Beyond these, arithmetic outweighs the cost of a call, and batching gains nothing.
_MAX_BATCHED_WEIGHTS = 2**15
_BATCHED_VALUES = 2**20


class ChainPosterior(StoredPosterior, WeightDecayPosterior):
    """A chain that starts from the trained net, which stays the point estimate."""

    can_adopt = False
    min_draws: ClassVar[int] = 1
    n_draws: int

    def prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        check_integer(self.n_draws, "n_draws", self.min_draws)
        self._deviations = prior_deviations(
            self.length_scale, module, survey.input, likelihood.is_regression
        )
        if not self._deviations:
            raise ValueError(
                f"posterior={self.name!r} samples a module's trainable weights, and "
                "this module has none. Unfreeze a layer."
            )
        sampled = [module.get_parameter(name) for name in self._deviations]
        self.deterministic_ = untreated_layers(module, sampled)
        self._values_per_row = survey.values_per_row
        self._vectorized = _can_batch(module, survey.input)
        return super().prepare(module, survey, likelihood)

    def _store(
        self, states: list[State], noises: list[float], likelihood: Likelihood
    ) -> None:
        # Shuffled, so that the first few draws come from all along the chain.
        self._states = [states[i] for i in torch.randperm(len(states)).tolist()]
        if noises:
            likelihood.set_noise(sum(noises) / len(noises))

    def functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        if not (self._vectorized and hasattr(self, "_states")):
            return super().functions(module, seed, draws)
        states = [self._states[draw] for draw in draws]
        return _batched_sampler(module, states, self._values_per_row)


def _batched_sampler(
    module: nn.Module, states: list[State], values_per_row: int
) -> Sampler:
    """Return `sampler_of`, but running as many states at once as stay in the cache."""
    # functional_call swaps weights in place, which another thread must not see.
    module = copy.deepcopy(module)
    stacked = {name: torch.stack([s[name] for s in states]) for name in states[0]}

    def run(state: State, x: Tensor) -> Tensor:
        with NoiseOff(module):
            return main_output(functional_call(module, state, x.clone()))

    def sample(x: Tensor) -> Tensor:
        n_at_once = _BATCHED_VALUES // (len(x) * values_per_row)
        if n_at_once < 8:
            return torch.stack([run(state, x) for state in states])
        return torch.vmap(run, (0, None), chunk_size=n_at_once)(stacked, x)

    return sample


def _can_batch(module: nn.Module, x: Tensor) -> bool:
    trained = sum(w.numel() for w in module.parameters() if w.requires_grad)
    if trained > _MAX_BATCHED_WEIGHTS:
        return False
    states = [snapshot(module)] * 2
    with frozen(module), warnings.catch_warnings():
        warnings.simplefilter("error")  # vmap warns where it falls back on a loop
        try:
            batched = _batched_sampler(module, states, 1)(x)
            return agree(batched, sampler_of(module, states)(x))
        except Exception:  # it cannot follow every module, and the loop can
            return False
