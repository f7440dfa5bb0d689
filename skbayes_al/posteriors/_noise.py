"""Measuring a regressor's noise where training errors understate it."""

from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor

from ..nn._running import frozen
from ._base import Posterior, Training

# The most rows that an earlier fit's noise counts for, since the net has moved on.
_MEMORY = 50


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
                likelihood.squared_errors(posterior._point(module, x), y)
                for x, y in batches
            ]
        )


def optimize_with_honest_noise(posterior: Posterior, training: Training) -> None:
    """Train, and set a learnt noise by errors on rows that the net had not seen."""
    likelihood = training.likelihood
    if not (likelihood.learns_noise or likelihood.predicts_noise):
        training.optimize()
        return
    rows = torch.arange(training.n_new_rows)
    targets = torch.cat([y for _, y in training.batches_of(rows)]).cpu()
    if training.continues and (training.n_epochs or likelihood.learns_noise):
        _continue(posterior, training, targets)
    elif unknown_noise(training):
        _start_with_pilot(posterior, training)
    else:
        training.optimize()
    if posterior._can_continue:
        training.likelihood.last_targets = targets


def _start_with_pilot(posterior: Posterior, training: Training) -> None:
    """Raise the training errors by how much better seen rows are fitted.

    A pilot net trains without a fifth of the rows. Its errors on them exceed the
    final net's, and what the other rows don't explain of that is the optimism.
    Comparing the same rows cancels most of the luck in their noise.
    """

    def errors(rows: Tensor) -> Tensor:
        return squared_errors(posterior, training, training.batches_of(rows)).mean()

    order = torch.randperm(training.n_new_rows)
    n_held = -(-len(order) // 5)
    held, rest = order[:n_held], order[n_held:]
    training.leave_out(held)
    training.optimize()
    before = errors(held) - errors(rest)
    training.restart()
    training.optimize()
    optimism = max(0.0, float(before - (errors(held) - errors(rest))))
    training.likelihood.set_noise(errors(order) + optimism)


def _continue(posterior: Posterior, training: Training, targets: Tensor) -> None:
    """Test the net on its new rows before it trains on them.

    Those errors are pooled with the earlier noise, which then moves by as much as
    training moves the errors on the rows that were known.
    """
    likelihood, rows = training.likelihood, torch.arange(len(targets))

    def errors() -> Tensor:
        return squared_errors(posterior, training, training.batches_of(rows)).cpu()

    known = _known(targets, likelihood.last_targets)
    n_earlier = training.n_rows - training.n_new_rows
    if n_earlier and not known.all():  # partial_fit's rows are new, bar a repeat
        known[:] = False
    n_last = len(likelihood.last_targets)
    memory, before = min(max(n_earlier, n_last, 1), _MEMORY), errors()
    noise = memory * float(likelihood.noise_variance) + before[~known].sum()
    noise /= memory + (~known).sum()
    if likelihood.predicts_noise:  # or the module would learn to undo the factor
        likelihood.set_noise(1.0)
    training.optimize()
    after = errors()
    noise += (after - before)[known].sum() / max(n_last, memory)
    likelihood.set_noise(max(float(noise), float(after.sum()) / training.n_rows))


def _known(targets: Tensor, earlier: Tensor) -> Tensor:
    """Match rows by their targets, as a Pipeline may rescale the inputs each time."""
    left, known = Counter(earlier.tolist()), []
    for target in targets.tolist():
        known.append(left[target] > 0)
        left[target] -= 1
    return torch.tensor(known)
