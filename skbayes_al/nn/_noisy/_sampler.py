"""Running the draws: one pass each, with the deterministic first layers run once."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._dropout import NoiseOff
from .._keywords import Inputs, tensors_of
from .._running import find_all, run_module
from ._layers import as_product
from ._noise import Effect, Noise, noisy_layers

_MAX_HELD_VALUES = 2**26  # 256 MiB; further draws are made again for each chunk


class _CannotShare(Exception):
    pass


class _SharedStart:
    """The calls before the first noisy one, such as a frozen backbone's."""

    def __init__(self, x: Inputs) -> None:
        self.x = x.clone()
        self._calls: list[tuple[Callable, list[Tensor], Any]] = []
        self._versions: dict[Tensor, int] | None = None

    def run(self, index: int, func: Callable, args: tuple, kwargs: dict) -> Any:
        """Record a call in the first pass, and recall its result in later ones."""
        tensors = find_all(Tensor, (args, kwargs))
        if self._versions is None:
            self._calls.append((func, tensors, func(*args, **kwargs)))
        if index >= len(self._calls):
            raise _CannotShare
        known, operands, result = self._calls[index]
        if func != known or not all(map(operator.is_, tensors, operands)):
            raise _CannotShare
        return result

    def close(self) -> None:
        """End the record."""
        if self._versions is None:
            results = find_all(Tensor, [result for *_, result in self._calls])
            self._versions = {x: x._version for x in tensors_of(self.x) + results}

    def is_intact(self) -> bool:
        """Return whether no later call has written to a recorded tensor."""
        versions = self._versions
        return versions is not None and all(x._version == versions[x] for x in versions)


class _DrawPass(NoiseOff):
    def __init__(
        self,
        module: nn.Module,
        effects: dict[Any, Effect],
        start: _SharedStart | None = None,
    ) -> None:
        super().__init__(module)
        self._effects, self._start, self._n_calls = effects, start, 0

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        call = as_product(func, args, kwargs)
        if call is not None and call.weight in self._effects:
            if self._start is not None:
                self._start.close()
                self._start = None
            return self._effects[call.weight](call)
        if self._start is None:
            return func(*args, **kwargs)
        self._n_calls += 1
        return self._start.run(self._n_calls - 1, func, args, kwargs)


class NoisySampler:
    """Draw from a module with noisy layers. Build and call it inside `frozen`."""

    def __init__(self, module: nn.Module, seed: int, draws: range) -> None:
        self._module, self._seed, self._draws = module, seed, draws
        self._layers = noisy_layers(module, Noise)
        n_held = _MAX_HELD_VALUES // sum(noise.draw_size for _, noise in self._layers)
        self._held = {draw: self._make(draw) for draw in draws[:n_held]}

    def _make(self, draw: int) -> dict[Any, Effect]:
        # Stored models rely on this stream: do not change it.
        seeds = np.random.SeedSequence(self._seed, spawn_key=(draw,))
        generator = np.random.Generator(np.random.PCG64(seeds))
        return {
            layer.weight: noise.draw(layer, generator) for layer, noise in self._layers
        }

    def _run(self, draw: int, x: Inputs, start: _SharedStart | None) -> Tensor:
        effects = self._held.get(draw) or self._make(draw)
        return run_module(self._module, x, _DrawPass(self._module, effects, start))

    def __call__(self, x: Inputs) -> Tensor:
        # Inference mode keeps no count of the writes to a tensor.
        start = None if torch.is_inference_mode_enabled() else _SharedStart(x)
        outputs: list[Tensor] = []
        while start is not None and len(outputs) < len(self._draws):
            try:
                outputs.append(self._run(self._draws[len(outputs)], start.x, start))
            except _CannotShare:
                break
            if not start.is_intact():
                break
        for draw in self._draws[len(outputs) :]:
            outputs.append(self._run(draw, x.clone(), None))  # it may write to x
        return torch.stack(outputs)
