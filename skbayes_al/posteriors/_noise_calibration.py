"""Estimating a regressor's noise on held-out rows, as training errors understate it."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..nn import Inputs, frozen, point_pass, seeded
from ._training import Training, row_mean, weighted

# The most rows that an earlier fit's noise counts for, since the net has moved on.
_MEMORY = 50


def unknown_noise(training: Training) -> bool:
    """Return whether there is a noise to learn, and enough rows to hold some out."""
    fits = training.likelihood.fits_noise
    return fits and training._n_new_rows > 2 and training.n_epochs > 0


def random_shares(training: Training, n_shares: int) -> list[Tensor]:
    """Split the new rows at random, keeping replicates together."""
    groups = training._groups
    drawn = torch.randperm(int(groups.max()) + 1)
    rows = drawn.argsort()[groups].argsort(stable=True)
    sizes = groups.bincount()[drawn].tensor_split(n_shares)
    return list(rows.split([int(size.sum()) for size in sizes]))


def predictions(
    training: Training, rows: Tensor, sampler: Callable[[Inputs], Tensor] | None = None
) -> Tensor:
    """Return (N, K, 4) targets, means, variances over `noise_variance`, and weights.

    They are the means over a sampler's draws, or the module's with its noise off.
    """
    if sampler is None:
        output, y = _run(training, rows)
        return _table(training, rows, output[None], y)
    output, y = _run(training, rows, lambda x: sampler(x).movedim(0, 1))
    return _table(training, rows, output.movedim(1, 0), y)


def held_out_errors(training: Training, rows: Tensor) -> Tensor:
    """Return the squared errors of held-out rows, and record their predictions."""
    output, y = _run(training, rows)
    training._held_out.append(_table(training, rows, output[None], y))
    return training.likelihood.squared_errors(output, y)


def optimize_and_estimate_noise(training: Training, remember: bool) -> None:
    """Train, and set a learnt noise from the errors on held-out rows.

    ``remember`` stores the targets, by which a later fit recognises these rows.
    """
    likelihood = training.likelihood
    if not likelihood.fits_noise:
        return _optimize_with_known_noise(training, remember)
    targets = _targets(training)
    if training._continues and (training.n_epochs or likelihood.learns_noise):
        _continue(training, targets)
    elif unknown_noise(training):
        _start_with_pilot(training)
    else:
        training.optimize()
    if remember:  # on the likelihood of the final net, not the pilot's
        training.likelihood.last_targets = targets


def _optimize_with_known_noise(training: Training, remember: bool) -> None:
    """Only record the errors on new rows, which the intervals need."""
    if remember:
        with seeded(0, "cpu"):  # a Dataset may draw random numbers as it is read
            targets = _targets(training)
            if training._continues and not (known := _known(training, targets)).all():
                held_out_errors(training, torch.arange(len(known))[~known])
        training.likelihood.last_targets = targets
    training.optimize()


def _start_with_pilot(training: Training) -> None:
    """Set the noise to the training error plus an estimate of its optimism.

    A pilot net trains without a fifth of the rows. The optimism is the gap between its
    errors on that fifth and on the rest, less the same gap for the final net, which
    trains on all. The subtraction cancels most of the luck in which rows were held out.
    """

    def errors(rows: Tensor, measure: Callable = _squared_errors) -> Tensor:
        return row_mean(measure(training, rows), training._weights_of(rows))

    held, *others = random_shares(training, 5)
    rest, order = torch.cat(others), torch.cat([held, *others])
    training._leave_out(held)
    training.optimize()
    before = errors(held, held_out_errors) - errors(rest)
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

    def errors(measure: Callable = _squared_errors) -> Tensor:
        return weighted(measure(training, rows), weight).cpu()

    known, n_earlier = _known(training, targets), training._n_earlier
    n_last = len(likelihood.last_targets)
    memory, before = min(max(n_earlier, n_last, 1), _MEMORY), errors(held_out_errors)
    training._held_out[-1] = training._held_out[-1][~known]
    noise = memory * likelihood.noise_variance.to(before) + before[~known].sum(0)
    noise /= memory + (~known if weight is None else weight.cpu()[~known]).sum()
    if likelihood.predicts_noise:  # or the module would learn to undo the factor
        likelihood.set_noise(1.0)
    training.optimize()
    after = errors()
    noise += (after - before)[known].sum(0) / max(n_last, memory)
    mean_weight = (training.n_rows - n_earlier) / len(rows)
    likelihood.set_noise(noise.maximum(after.sum(0) * mean_weight / training.n_rows))


def _known(training: Training, targets: Tensor) -> Tensor:
    """Match rows by their targets, as a Pipeline may rescale the inputs each time."""

    def keys(values: Tensor) -> list[tuple]:
        return [tuple(row) if values.ndim > 1 else (row,) for row in values.tolist()]

    left, known = Counter(keys(training.likelihood.last_targets)), []
    for target in keys(targets):
        known.append(left[target] > 0)
        left[target] -= 1
    if training._n_earlier and not all(known):  # partial_fit: new unless all repeat
        return torch.zeros(len(known), dtype=torch.bool)
    # Replicates of a known row do not count as held out either.
    return torch.isin(training._groups, training._groups[torch.tensor(known)])


def _targets(training: Training) -> Tensor:
    batches = training._batches_of(torch.arange(training._n_new_rows))
    return torch.cat([y for _, y in batches]).cpu()


def _squared_errors(training: Training, rows: Tensor) -> Tensor:
    return training.likelihood.squared_errors(*_run(training, rows))


def _run(
    training: Training, rows: Tensor, run: Callable[[Inputs], Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """Return the rows' outputs, by default with the module's noise off, and targets."""
    run = run or partial(point_pass, training.module)
    with frozen(training.module):
        pairs = [(run(x), y) for x, y in training._batches_of(rows)]
    return torch.cat([output for output, _ in pairs]), torch.cat([y for _, y in pairs])


def _table(training: Training, rows: Tensor, draws: Tensor, y: Tensor) -> Tensor:
    likelihood = training.likelihood
    mean, variance = likelihood.moments(draws).unbind(-1)
    variance = variance / likelihood.noise_variance
    mean_weight = (training.n_rows - training._n_earlier) / training._n_new_rows
    weight = weighted(torch.full_like(y, mean_weight), training._weights_of(rows))
    table = torch.stack([y, mean.mean(0), variance.mean(0), weight], -1)
    return table.reshape(len(y), -1, 4).cpu()
