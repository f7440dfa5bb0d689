"""The features that a module's last layer sees."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from ._dropout import NoiseOff
from ._noisy import PRODUCTS


class _LastInput(NoiseOff):
    features: Tensor | None = None
    channel_axis = -1

    def run(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        if func in PRODUCTS:
            self.features = args[0] if args else kwargs["input"]
            self.channel_axis = -1 if func is F.linear else 1
        return func(*args, **kwargs)


def last_layer_features(module: nn.Module, x: Tensor) -> Tensor:
    """Return the (N, D) input of the last dense or convolutional layer to run.

    Dropout is off. Positions in a sequence or an image are averaged over.
    """
    with _LastInput(module) as seen:
        module(x)
    if seen.features is None or len(seen.features) != len(x):
        raise ValueError(
            "embed needs a module whose last dense or convolutional layer takes one "
            "row per example, along its first axis."
        )
    features = seen.features.movedim(seen.channel_axis, -1)
    return features.reshape(len(x), -1, features.shape[-1]).mean(1)
