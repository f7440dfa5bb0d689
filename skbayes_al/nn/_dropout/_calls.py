"""Intercepting the dropout calls of a running module, as layers or as functions."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from .._keywords import Inputs
from .._running import run_module
from ._recurrent import RECURRENT, run_by_layer

#: The calling layer's name, and how many dropout calls it has made before. Those
#: inside an RNN count down from -1.
SiteKey: TypeAlias = tuple[str, int]
#: Each call's number, and the axes of its input that run over rows. A call that is
#: switched off even in training maps to None.
Sites: TypeAlias = dict[SiteKey, tuple[int, tuple[int, ...]] | None]

_DROPOUTS = {
    F.dropout,
    F.dropout1d,
    F.dropout2d,
    F.dropout3d,
    F.alpha_dropout,
    F.feature_alpha_dropout,
    torch.dropout,
    torch.dropout_,
    torch.feature_dropout,
    torch.feature_dropout_,
    torch.alpha_dropout,
    torch.alpha_dropout_,
    torch.feature_alpha_dropout,
    torch.feature_alpha_dropout_,
}


@dataclass(frozen=True)
class DropoutCall:
    """One call of a dropout function."""

    key: SiteKey
    rate: float
    training: bool
    inplace: bool
    alpha: bool
    n_axes: int  # leading axes with their own mask entries: two for channel dropout
    recurrent: bool = False  # between the layers of an RNN


def _n_masked_axes(name: str, ndim: int) -> int:
    if name in ("dropout1d", "dropout3d"):
        # Torch reads an input that lacks an axis as one example, channels first.
        return 2 if ndim == int(name[-2]) + 2 else 1
    return 2 if name == "dropout2d" or name.startswith("feature") else ndim


class DropoutMode(TorchFunctionMode):
    """While active, send dropout calls to `drop` and all others to `run`.

    An instance serves one forward pass. The module is not changed, and other
    threads are not affected.
    """

    #: Whether the dropout between the layers of an RNN goes to `drop` too.
    _opens_rnns: ClassVar[bool] = True

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._names = {id(layer): name for name, layer in module.named_modules()}
        self._counts: Counter[str] = Counter()
        self._rnn_counts: Counter[str] = Counter()

    def drop(self, call: DropoutCall, x: Tensor) -> Tensor:
        """Replace a dropout call."""
        raise NotImplementedError

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        """Replace any other torch call."""
        return func(*args, **kwargs)

    def caller(self) -> str:
        """Name the innermost layer that is running."""
        # Hooks could track this, but they would have to be put on the user's module.
        frame = inspect.currentframe()
        while frame is not None:
            if frame.f_code.co_name == "_call_impl":
                name = self._names.get(id(frame.f_locals.get("self")))
                if name is not None:
                    return name
            frame = frame.f_back
        return ""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._opens_rnns and func in RECURRENT and not kwargs:
            return run_by_layer(func, args, self.run, self._drop_between_layers)
        if func not in _DROPOUTS:
            return self.run(func, args, kwargs)
        given = dict(zip(("input", "p", "train"), args, strict=False)) | kwargs
        x, name, layer = given["input"], func.__name__, self.caller()
        call = DropoutCall(
            key=(layer, self._counts[layer]),
            rate=float(given["p"]),
            training=bool(given.get("training", given.get("train"))),
            inplace=name.endswith("_") or given.get("inplace", False),
            alpha="alpha" in name,
            n_axes=_n_masked_axes(name, x.ndim),
        )
        if not 0 <= call.rate <= 1:
            raise ValueError(f"A dropout rate must be from 0 to 1; got {call.rate}.")
        self._counts[layer] += 1
        return self.drop(call, x)

    def _drop_between_layers(self, x: Tensor, rate: float, training: bool) -> Tensor:
        layer = self.caller()
        self._rnn_counts[layer] -= 1
        key = (layer, self._rnn_counts[layer])
        call = DropoutCall(key, rate, training, False, False, x.ndim, recurrent=True)
        return self.drop(call, x)


class NoiseOff(DropoutMode):
    """Skip all dropout, even a call that is written to be always on."""

    _opens_rnns = False  # theirs is off in evaluation mode

    def drop(self, call: DropoutCall, x: Tensor) -> Tensor:
        return x


def point_pass(module: nn.Module, x: Inputs) -> Tensor:
    """Return the module's outputs with dropout off: the point estimate's."""
    return run_module(module, x, NoiseOff(module))
