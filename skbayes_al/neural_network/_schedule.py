"""How the learning rate rises and falls when ``max_epochs="auto"`` trains on images."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.optim import Optimizer


def rate_factor(epoch: int, n_epochs: int) -> float:
    """Rise over the first tenth of training, and fall to zero over the last half."""
    done = (epoch + 0.5) / n_epochs
    return min(10 * done, 1.0, 2 * (1 - done))


@contextmanager
def scaled_rate(optimizer: Optimizer, factor: float) -> Iterator[None]:
    """Scale the rate for one epoch, so that a later fit finds the user's own."""
    groups = optimizer.param_groups if factor != 1 else []
    rates = [group["lr"] for group in groups]
    for group, rate in zip(groups, rates, strict=True):
        group["lr"] = rate * factor
    try:
        yield
    finally:
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
