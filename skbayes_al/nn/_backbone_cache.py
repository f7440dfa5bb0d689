"""Caching a frozen backbone's outputs, so that it runs once a row in a fit.

A *chain* is a run of frozen layers that nothing random or trainable precedes, each of
which feeds only the next. Its output for a row is stored under a fingerprint of its
input, so a Dataset that transforms its rows at random never gets a stale output.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ._backbone import frozen_parts, trial_training
from ._device import random_states, seeded
from ._dropout import point_pass
from ._keywords import Inputs
from ._precision import is_autocast
from ._running import agree, frozen, run_module, shortcut

_MAX_BYTES = 2**30  # rows beyond this are computed each time
# A row is stored again for each length that it is padded to. Rows that never repeat
# would fill the memory for nothing.
_MAX_COPIES = 8


class _NotRows(TypeError):
    """A layer takes or gives what cannot be stored row by row."""


@dataclass(frozen=True)
class _Pending:
    """What a chain's earlier layers pass on: its input, and the deferred calls."""

    args: tuple
    kwargs: dict
    calls: list[Callable]

    def run(self, args: tuple, kwargs: dict) -> Any:
        result = self.calls[0](*args, **kwargs)
        for call in self.calls[1:]:
            result = call(result)
        return result


def _map(nested: Any, function: Callable[[Tensor], Any]) -> Any:
    """Change each tensor, keeping the containers' types: a ModelOutput stays one."""
    if isinstance(nested, Tensor):
        return function(nested)
    if isinstance(nested, Mapping):
        return type(nested)(**{k: _map(v, function) for k, v in nested.items()})
    if type(nested) in (tuple, list):
        return type(nested)(_map(item, function) for item in nested)
    if nested is None or isinstance(nested, bool | int | float | str):
        return nested
    raise _NotRows


def _tensors(nested: Any, n_rows: int) -> list[Tensor]:
    found: list[Tensor] = []
    _map(nested, found.append)
    if not found or any(x.shape[:1] != (n_rows,) or x.requires_grad for x in found):
        raise _NotRows
    return found


@lru_cache(maxsize=8)
def _multipliers(size: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return (torch.randint(2**62, (size,), generator=generator) * 2 + 1).to(device)


def _fingerprints(x: Tensor) -> list[int]:
    """Hash each row's bits to 64 by a random linear map, on its own device."""
    words = x.reshape(len(x), -1).contiguous()
    words = words.view(torch.int32 if x.element_size() >= 4 else torch.uint8)
    return (words * _multipliers(words.shape[1], x.device)).sum(1).tolist()


@contextmanager
def _intercepting(stand_ins: Mapping[nn.Module, Callable]) -> Iterator[None]:
    """Send each layer's calls, hooks and all, to ``stand_in(call, args, kwargs)``."""
    for layer, stand_in in stand_ins.items():
        own = partial(stand_in, layer._call_impl)
        vars(layer)["_call_impl"] = lambda *args, _own=own, **kw: _own(args, kw)
    try:
        yield
    finally:
        for layer in stand_ins:
            del vars(layer)["_call_impl"]


def _defer(call: Callable, args: tuple, kwargs: dict) -> _Pending:
    if args and isinstance(args[0], _Pending):
        return _Pending(args[0].args, args[0].kwargs, [*args[0].calls, call])
    return _Pending(args, kwargs, [call])


@dataclass
class _Store:
    """One chain's outputs: each row's tensors, and a batch that shows their form."""

    rows: dict[tuple, list[Tensor]] = field(default_factory=dict)
    forms: dict[str, Any] = field(default_factory=dict)


class _Chain:
    """A chain in one module. Modules with equal frozen weights share a store."""

    def __init__(self, module: nn.Module, names: list[str], store: _Store) -> None:
        self.layers, self._store = [module.get_submodule(n) for n in names], store
        self._weights = [
            w for x in self.layers for w in (*x.parameters(), *x.buffers())
        ]
        self._versions = [w._version for w in self._weights]

    def store(self) -> _Store | None:
        """Return the outputs that are valid: a callback may load or unfreeze layers."""
        thawed = any(w.requires_grad for w in self._weights)
        versions = [w._version for w in self._weights]
        if thawed or versions != self._versions:
            self._store, self._versions = _Store(), versions
        return None if thawed else self._store


class _BackboneCache:
    """Called on a module and a batch, gives a context that looks the chains up."""

    def __init__(self, chains: list[list[str]], probe: Inputs, n_rows: int) -> None:
        self._names, self._probe, self._max_rows = chains, probe, _MAX_COPIES * n_rows
        self._stores = [_Store() for _ in chains]
        self._chains: WeakKeyDictionary[nn.Module, list[_Chain]] = WeakKeyDictionary()
        self._n_bytes = self._n_misses = 0

    def passes_check(self, module: nn.Module) -> bool:
        """Store the probe's rows as in training, then test them in another batch."""
        self._bind(module, self._stores)
        # A layer whose output is also used elsewhere fails on a _Pending, in any way.
        with suppress(Exception):
            with trial_training(module), shortcut(self):
                run_module(module, self._probe.clone())
            self._n_misses = 0
            return self._repeats(module) and not self._n_misses
        return False

    def _bind(self, module: nn.Module, stores: list[_Store]) -> None:
        self._chains[module] = list(map(partial(_Chain, module), self._names, stores))

    def _repeats(self, module: nn.Module) -> bool:
        x = self._probe[[2, 0]]
        with frozen(module):
            with shortcut(self):
                cached = point_pass(module, x.clone())
            with shortcut(None):
                return agree(cached, point_pass(module, x))

    @contextmanager
    def __call__(self, module: nn.Module, x: Inputs) -> Iterator[None]:
        if module not in self._chains:  # a copy, or an ensemble's next member
            self._bind(module, self._stores)
            if not self._repeats(module):
                self._bind(module, [_Store() for _ in self._names])
        stand_ins: dict[nn.Module, Callable] = {}
        for chain in self._chains[module]:
            if (store := chain.store()) is not None:
                stand_ins |= dict.fromkeys(chain.layers, _defer)
                stand_ins[chain.layers[-1]] = partial(self._look_up, store, len(x))
        with _intercepting(stand_ins):
            yield

    def _look_up(self, store: _Store, n_rows: int, *call: Any) -> Any:
        pending = _defer(*call)
        given = pending.args, pending.kwargs
        try:
            inputs = _tensors(given, n_rows)
        except _NotRows:
            self._n_misses += 1
            return pending.run(*given)
        form = repr(
            _map(given, lambda x: (x.shape[1:], x.dtype, is_autocast(x.device)))
        )
        keys = list(zip([form] * n_rows, *map(_fingerprints, inputs), strict=True))
        found = {key: store.rows[key] for key in keys if key in store.rows}
        if missing := {key: i for i, key in enumerate(keys) if key not in found}:
            self._n_misses += 1
            take = operator.itemgetter([*missing.values(), *[0] * (len(missing) == 1)])
            output = pending.run(*_map(given, take))  # never one row: see squeeze()
            tensors = _tensors(output, max(len(missing), 2))
            store.forms[form] = output
            for i, key in enumerate(missing):
                found[key] = [tensor[i] for tensor in tensors]
                if self._n_bytes < _MAX_BYTES and len(store.rows) < self._max_rows:
                    store.rows[key] = found[key]
                    self._n_bytes += sum(part.nbytes for part in found[key])
        stacks = map(torch.stack, zip(*(found[key] for key in keys), strict=True))
        return _map(store.forms[form], lambda _: next(stacks))


class _Call(NamedTuple):
    name: str
    lone_input: Any  # None if the layer was given more
    output: Any
    is_leading: bool


def _watch(module: nn.Module, x: Inputs, parts: dict[str, nn.Module]) -> list[_Call]:
    """List a training pass's calls of frozen parts, and of layers with no state."""
    inside = {layer for part in parts.values() for layer in part.modules()}
    calls: list[_Call] = []

    def record(name: str, call: Callable, args: tuple, kwargs: dict) -> Any:
        output, is_leading = call(*args, **kwargs), False
        with suppress(_NotRows):
            _tensors((args, kwargs, output), len(x))
            is_leading = random_states(str(x.device)) == start
        lone = args[0] if len(args) == 1 and not kwargs else None
        calls.append(_Call(name, lone, output, is_leading))
        return output

    with trial_training(module), torch.enable_grad():
        plain = {
            name: layer
            for name, layer in module.named_modules()
            if layer not in inside
            and not (layer._modules or layer._parameters)
            and not (layer._buffers and layer.training)
        }
        start = random_states(str(x.device))
        with _intercepting({m: partial(record, n) for n, m in (parts | plain).items()}):
            run_module(module, x.clone())
    with frozen(module):  # replaces any activations that it holds, with their graph
        if any(
            isinstance(v, Tensor) for m in module.modules() for v in vars(m).values()
        ):
            point_pass(module, x.clone())
    return calls


def _chains(calls: list[_Call], join: bool) -> list[list[str]]:
    counts = Counter(call.name for call in calls)
    late = {call.name for call in calls if not call.is_leading}
    chains: dict[str, list[str]] = {}
    last, chain = None, []
    for call in calls:
        alone = counts[call.name] == 1
        if call.name in late:
            last = None
            continue
        if join and alone and last is not None and call.lone_input is last.output:
            chain.append(call.name)
        else:
            chain = chains[call.name] = [call.name]
        last = call if alone else None
    return list(chains.values())


def _multiplies(module: nn.Module, chain: list[str]) -> bool:
    """Return whether a chain costs more than looking it up would."""
    layers = (x for name in chain for x in module.get_submodule(name).modules())
    return any(
        w.ndim > 1 and not isinstance(layer, nn.Embedding)
        for layer in layers
        for w in layer.parameters(recurse=False)
    )


def backbone_cache(module: nn.Module, x: Inputs, n_rows: int) -> _BackboneCache | None:
    """Return the `shortcut` for a fit on ``n_rows``, of which ``x`` are three."""
    parts = frozen_parts(module)
    if not parts or "" in parts:
        return None
    with seeded(0, str(x.device)), shortcut(None):
        calls = _watch(module, x, parts)
        for join in (True, False):
            chains = [c for c in _chains(calls, join) if _multiplies(module, c)]
            if chains and (cache := _BackboneCache(chains, x, n_rows)).passes_check(
                module
            ):
                return cache
    return None
