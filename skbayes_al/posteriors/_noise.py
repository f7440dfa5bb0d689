"""Measuring a regressor's noise where training errors understate it."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ..nn._running import frozen
from ._base import Posterior, Training


def unknown_noise(training: Training) -> bool:
    """Tell whether there is a noise to learn, and rows enough to leave some out."""
    likelihood = training.likelihood
    learnt = likelihood.learns_noise or likelihood.predicts_noise
    return learnt and training.n_rows > 2 and training.n_epochs > 0


def squared_errors(
    posterior: Posterior, training: Training, batches: Iterable[tuple[Tensor, Tensor]]
) -> Tensor:
    """Return each row's squared error under the module, with its noise off."""
    module, likelihood = training.module, training.likelihood
    with frozen(module):
        return torch.cat(
            [
                likelihood.squared_errors(posterior.point(module, x), y)
                for x, y in batches
            ]
        )


def optimize_with_honest_noise(posterior: Posterior, training: Training) -> None:
    """Train, and raise a learnt noise by how much better seen rows are fitted.

    A pilot net trains without a fifth of the rows. Its errors on them exceed the
    final net's, and what the other rows don't explain of that is the optimism.
    Comparing the same rows cancels most of the luck in their noise.
    """
    if not unknown_noise(training):
        training.optimize()
        return

    def errors(rows: Tensor) -> Tensor:
        return squared_errors(posterior, training, training.batches_of(rows)).mean()

    order = torch.randperm(training.n_new_rows)
    if training.continues:
        training.optimize()
    else:
        n_held = -(-len(order) // 5)
        held, rest = order[:n_held], order[n_held:]
        training.leave_out(held)
        training.optimize()
        before = errors(held) - errors(rest)
        training.restart()
        training.optimize()
        gap = before - (errors(held) - errors(rest))
        training.likelihood.optimism = max(0.0, float(gap))
    training.likelihood.set_noise(errors(order) + training.likelihood.optimism)
