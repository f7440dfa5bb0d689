"""Finding a module's last layers, and rerunning only them under other weights."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.nn import functional as F

from ..nn import PRODUCTS, Inputs, NoiseOff, find_all, frozen, run_module

_ARGUMENTS = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")


class Layer(NamedTuple):
    """A dense or convolutional layer, by its parameters' names."""

    weight: str
    bias: str | None  # None unless it is trainable and the layer's own
    values_per_row: int  # in its output


class Call(NamedTuple):
    """One call of a torch function."""

    func: Callable
    args: tuple
    kwargs: dict
    outputs: list[Any]

    @property
    def given(self) -> dict[str, Any]:
        """A dense or convolutional call's arguments, by name."""
        return dict(zip(_ARGUMENTS, self.args, strict=False)) | self.kwargs

    def by_position(self, values: Tensor) -> Tensor:
        """Arrange a layer's input or output as (N, positions, channels)."""
        values = values if self.func is F.linear else values.movedim(1, -1)
        return values.reshape(len(values), -1, values.shape[-1])

    def features(self) -> Tensor:
        """Return what each unit's weights multiply, (N, positions, D)."""
        given = self.given
        x, weight = given.pop("input").detach(), given.pop("weight")
        if self.func is not F.linear:
            # One filter for each weight copies out the patches, whatever the padding.
            eye = torch.eye(weight[0].numel(), dtype=x.dtype, device=x.device)
            x = self.func(x, eye.view(-1, *weight.shape[1:]), **given | {"bias": None})
        return self.by_position(x)


def _written(func: Callable, args: tuple, result: Any) -> list[Tensor]:
    return [args[0]] if func is Tensor.__setitem__ else find_all(Tensor, result)


class _Calls(NoiseOff):
    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.calls: list[Call] = []

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        result = func(*args, **kwargs)
        if outputs := _written(func, args, result):
            self.calls.append(Call(func, args, kwargs, outputs))
        return result


def last_layers(module: nn.Module, x: Inputs) -> list[Layer]:
    """List the layers whose output reaches the module's through no other layer.

    Frozen, shared and grouped layers do not count, nor do those whose first axis is
    not the rows'. There are several where, say, a mean and a variance have a head each.
    """
    x = x[torch.arange(11) % len(x)]  # a length that no other axis is likely to have
    with frozen(module):
        output = run_module(module, x, seen := _Calls(module))
    inputs = [find_all(Tensor, (call.args, call.kwargs)) for call in seen.calls]
    # Tensors hash by identity.
    uses = Counter(tensor for tensors in inputs for tensor in tensors)
    names: dict[Any, str] = {
        w: name
        for name, w in module.named_parameters()
        if w.requires_grad and uses[w] == 1
    }
    sources: dict[Tensor, set[Layer]] = {}
    for call, tensors in zip(seen.calls, inputs, strict=True):
        layers = {layer for tensor in tensors for layer in sources.get(tensor, ())}
        if call.func in PRODUCTS:
            given, z = call.given, call.outputs[0]
            weight = given["weight"]
            plain = weight.ndim > 1 and given.get("groups", 1) == 1
            if weight in names and plain and z.ndim > 1 and len(z) == len(x):
                bias = names.get(given.get("bias"))
                layers = {Layer(names[weight], bias, z[0].numel())}
        sources.update(dict.fromkeys(call.outputs, layers))
    return sorted(sources.get(output, ()))


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor that depends on the last layers' weights."""

    number: int


class _Recorder(NoiseOff):
    def __init__(self, module: nn.Module, parameters: Sequence[Tensor]) -> None:
        super().__init__(module)
        self.slots = {w: _Slot(number) for number, w in enumerate(parameters)}
        self.calls: list[Call] = []

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        if not any(x in self.slots for x in find_all(Tensor, (args, kwargs))):
            return func(*args, **kwargs)
        saved: Any = map_aggregate((args, kwargs), self._save)
        result = func(*args, **kwargs)
        if outputs := _written(func, args, result):
            slots = [self.slots.setdefault(y, _Slot(len(self.slots))) for y in outputs]
            self.calls.append(Call(func, saved[0], saved[1], slots))
        return result

    def _save(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value in self.slots:
            return self.slots[value]
        # The module may yet overwrite it.
        return value.detach() if isinstance(value, nn.Parameter) else value.clone()


class Head:
    """What a pass on some rows does from the named parameters on, to be replayed.

    The body runs once, here. The module is not changed.
    """

    def __init__(self, module: nn.Module, names: Sequence[str], x: Inputs) -> None:
        seen = _Recorder(module, [module.get_parameter(name) for name in names])
        output = run_module(module, x, seen)
        if output not in seen.slots:
            raise ValueError(
                f"For these rows the module's output does not depend on {names[0]}, "
                "which was its last layer at fit. Use another posterior for a module "
                "that branches on its input."
            )
        self._names, self._calls, self._output = names, seen.calls, seen.slots[output]

    def __call__(
        self, parameters: Sequence[Tensor], taps: dict[str, Call] | None = None
    ) -> Tensor:
        """Return the outputs. ``taps`` is filled with the layers' calls, by weight."""
        values = {_Slot(number): w for number, w in enumerate(parameters)}

        def load(value: Any) -> Any:
            return values[value] if isinstance(value, _Slot) else value

        for call in self._calls:
            loaded: Any = map_aggregate((call.args, call.kwargs), load)
            args, kwargs = loaded
            maybe_in_place = getattr(call.func, "__name__", "").endswith("_")
            if maybe_in_place and isinstance(call.args[0], Tensor):
                args = (args[0].clone(), *args[1:])
            outputs = _written(call.func, args, call.func(*args, **kwargs))
            if taps is not None and call.func in PRODUCTS:
                slot = call.given["weight"]
                if isinstance(slot, _Slot) and slot.number < len(parameters):
                    taps[self._names[slot.number]] = Call(
                        call.func, args, kwargs, outputs
                    )
                    if call is not self._calls[-1]:  # an in-place call may follow
                        outputs = [outputs[0].clone()]
            values.update(zip(call.outputs, outputs, strict=True))
        return values[self._output]


class _LastInput(NoiseOff):
    features: Tensor | None = None
    channel_axis = -1

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        if func in PRODUCTS:
            self.features = args[0] if args else kwargs["input"]
            self.channel_axis = -1 if func is F.linear else 1
        return func(*args, **kwargs)


def last_layer_features(module: nn.Module, x: Inputs) -> Tensor:
    """Return the (N, D) input of the last dense or convolutional layer to run.

    Dropout is off. Positions in a sequence or an image are averaged over.
    """
    features, _ = last_layer_input(module, x)
    return features.reshape(len(x), -1, features.shape[-1]).mean(1)


def last_layer_input(module: nn.Module, x: Inputs) -> tuple[Tensor, Tensor]:
    """Return that input at each position, (N, ..., D), and the module's output."""
    output = run_module(module, x, seen := _LastInput(module))
    if seen.features is None or len(seen.features) != len(x):
        raise ValueError(
            "embed needs a module whose last dense or convolutional layer takes one "
            "row per example, along its first axis."
        )
    return seen.features.movedim(seen.channel_axis, -1), output
