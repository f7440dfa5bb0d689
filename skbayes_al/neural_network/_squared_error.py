"""Judging a regressor's training by its errors, which a learnt noise would hide."""

import warnings
from collections.abc import Callable

from torch import Tensor

from ..posteriors._base import diverged
from ._training import MAX_GROWTH, Training


def watch_squared_error(training: Training, is_own: bool) -> Callable[[Tensor], None]:
    """Note the error before training, and return a check of the outputs after it."""

    def mean_square(output: Tensor) -> float:
        means = training.likelihood.moments(output)[..., 0]
        return float((means - training.first_batch()[1]).square().mean())

    def needs_scaling() -> bool:
        x = training.first_batch()[0]
        return is_own and x.is_floating_point() and bool(x.abs().max() > 10)

    first_error = mean_square(training.first_outputs())

    def check(output: Tensor) -> None:
        error = mean_square(output)
        if not error < MAX_GROWTH * (first_error + 1):
            raise diverged(
                f"the squared error went from {first_error:.3g} to {error:.3g} times "
                "the targets' variance"
            )
        if error > 2 and training.n_epochs and needs_scaling():
            warnings.warn(
                "The net fits its training rows worse than their mean does, and its "
                "features are far from unit scale. Put a StandardScaler before it.",
                stacklevel=2,
            )

    return check
