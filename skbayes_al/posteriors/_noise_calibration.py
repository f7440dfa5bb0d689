"""Measuring a regressor's noise where training errors understate it."""

from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor

from ..nn import frozen, point_pass
from ._training import Batch, Training, row_mean, weighted

# The most rows that an earlier fit's noise counts for, since the net has moved on.
_MEMORY = 50


def unknown_noise(training: Training) -> bool:
    """Tell whether there is a noise to learn, and rows enough to leave some out."""
    fits = training.likelihood.fits_noise
    return fits and training._n_new_rows > 2 and training.n_epochs > 0


def squared_errors(training: Training, batches: Iterable[Batch]) -> Tensor:
    """Return each row's squared error under the module, with its noise off."""
    module, likelihood = training.module, training.likelihood
    with frozen(module):
        return torch.cat(
            [likelihood.squared_errors(point_pass(module, x), y) for x, y in batches]
        )


def optimize_with_honest_noise(training: Training, remember: bool) -> None:
    """Train, and set a learnt noise by errors on rows that the net had not seen.

    ``remember`` keeps the targets, for a later fit to know its rows by.
    """
    likelihood = training.likelihood
    rows = torch.arange(training._n_new_rows)
    targets = torch.cat([y for _, y in training._batches_of(rows)]).cpu()
    if training._continues and (training.n_epochs or likelihood.learns_noise):
        _continue(training, targets)
    elif unknown_noise(training):
        _start_with_pilot(training)
    else:
        training.optimize()
    if remember:
        training.likelihood.last_targets = targets


def _start_with_pilot(training: Training) -> None:
    """Set the noise to the training error plus an estimate of its optimism.

    A pilot net trains without a fifth of the rows. The optimism is the gap between its
    errors on that fifth and on the rest, less the same gap for the final net, which
    trains on all. The subtraction cancels most of the luck in which rows were held out.
    """

    def errors(rows: Tensor) -> Tensor:
        values = squared_errors(training, training._batches_of(rows))
        return row_mean(values, training._weights_of(rows))

    order = torch.randperm(training._n_new_rows)
    n_held = -(-len(order) // 5)
    held, rest = order[:n_held], order[n_held:]
    training._leave_out(held)
    training.optimize()
    before = errors(held) - errors(rest)
    training.restart()
    training.optimize()
    optimism = (before - (errors(held) - errors(rest))).clamp_min(0)
    training.likelihood.set_noise(errors(order) + optimism)


def _continue(training: Training, targets: Tensor) -> None:
    """Test the net on its new rows before it trains on them.

    Those errors are pooled with the earlier noise, which then moves by as much as
    training moves the errors on the rows that were known.
    """
    likelihood, rows = training.likelihood, torch.arange(len(targets))
    weight = training._weights_of(rows)

    def errors() -> Tensor:
        values = squared_errors(training, training._batches_of(rows))
        return weighted(values, weight).cpu()

    known = _known(targets, likelihood.last_targets)
    n_earlier = training._n_earlier
    if n_earlier and not known.all():  # partial_fit's rows are new, bar a repeat
        known[:] = False
    n_last = len(likelihood.last_targets)
    memory, before = min(max(n_earlier, n_last, 1), _MEMORY), errors()
    noise = memory * likelihood.noise_variance.to(before) + before[~known].sum(0)
    noise /= memory + (~known if weight is None else weight.cpu()[~known]).sum()
    if likelihood.predicts_noise:  # or the module would learn to undo the factor
        likelihood.set_noise(1.0)
    training.optimize()
    after = errors()
    noise += (after - before)[known].sum(0) / max(n_last, memory)
    mean_weight = (training.n_rows - n_earlier) / len(rows)
    likelihood.set_noise(noise.maximum(after.sum(0) * mean_weight / training.n_rows))


def _known(targets: Tensor, earlier: Tensor) -> Tensor:
    """Match rows by their targets, as a Pipeline may rescale the inputs each time."""

    def keys(values: Tensor) -> list[tuple]:
        return [tuple(row) if values.ndim > 1 else (row,) for row in values.tolist()]

    left, known = Counter(keys(earlier)), []
    for target in keys(targets):
        known.append(left[target] > 0)
        left[target] -= 1
    return torch.tensor(known)
