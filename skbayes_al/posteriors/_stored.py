"""Keeping a module's weights, and running it under them later."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..nn._copying import deep_copy
from ..nn._dropout import NoiseOff
from ..nn._running import main_output
from ._base import Sampler

#: Values for some of a module's parameters and buffers, by name.
State = dict[str, Tensor]

_BATCHED_VALUES = 2**20


def snapshot(module: nn.Module) -> State:
    """Copy what training can change: the trainable parameters and the buffers."""
    trained = {name: w for name, w in module.named_parameters() if w.requires_grad}
    tensors = trained | dict(module.named_buffers())
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def state_sampler(
    module: nn.Module, states: list[State], values_per_row: int | None
) -> Sampler:
    """Return a sampler that runs the module under each state, with dropout off.

    Given ``values_per_row``, it runs as many states at once as stay in the cache.
    """
    # functional_call swaps weights in place, which another thread must not see.
    module = deep_copy(module)
    names = states[0] if values_per_row else ()
    stacked = {name: torch.stack([state[name] for state in states]) for name in names}

    def run(state: State, x: Tensor) -> Tensor:
        with NoiseOff(module):
            return main_output(functional_call(module, state, x.clone()))

    def sample(x: Tensor) -> Tensor:
        at_once = _BATCHED_VALUES // (len(x) * values_per_row) if values_per_row else 1
        if at_once < 8:
            return torch.stack([run(state, x) for state in states])
        return torch.vmap(run, (0, None), chunk_size=at_once)(stacked, x)

    return sample
