"""Posteriors that keep a list of weights: chains and ensembles."""

import copy

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..nn._dropout import NoiseOff
from ..nn._running import main_output
from ._base import Posterior, Sampler

#: Values for some of a module's parameters and buffers, by name.
State = dict[str, Tensor]


def snapshot(module: nn.Module) -> State:
    """Copy what training can change: the trainable parameters and the buffers."""
    trained = {name: w for name, w in module.named_parameters() if w.requires_grad}
    tensors = trained | dict(module.named_buffers())
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def sampler_of(module: nn.Module, states: list[State]) -> Sampler:
    """Return a sampler that runs the module under each state, with dropout off."""
    # functional_call swaps weights in place, which another thread must not see.
    module = copy.deepcopy(module)

    def run(state: State, x: Tensor) -> Tensor:
        with NoiseOff(module):
            return main_output(functional_call(module, state, x.clone()))

    return lambda x: torch.stack([run(state, x) for state in states])


class StoredPosterior(Posterior):
    """Draws from ``_states``, which a subclass's ``fit`` fills."""

    can_continue = False
    _states: list[State]

    @property
    def n_functions(self) -> int:
        # A scoring callback may predict before any state is stored.
        return max(1, len(getattr(self, "_states", ())))

    def functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        states = getattr(self, "_states", None) or [{}]
        return sampler_of(module, [states[draw] for draw in draws])
