"""Warnings and errors for a module that runs, but cannot be right."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..nn import Inputs, deep_copy, frozen, point_pass, tensors_of
from ..posteriors import Posterior, diverged, fan_in, weighted
from ._categorical import Categorical
from ._gaussian import Gaussian
from ._training import MAX_GROWTH, NetTraining

_MAX_JUDGED_ROWS = 512
# A few rows show that most nets have learnt. A weak signal takes many to detect.
_JUDGED_ROWS = (64, 2048)
_MIN_JUDGED_ROWS = _N_JUDGED_DRAWS = 8
# A shorter fit of a smaller net is a trial run, or one step of a longer training.
_MIN_JUDGED_STEPS, _MANY_WEIGHTS = 10, 10**6
_N_TRIALS = 32
_REACH = 2.0  # in the targets' deviations, or in log variance


def _shuffled_rows(training: NetTraining) -> Tensor:
    # At random, as a stride could meet one class alone where labels alternate.
    return torch.from_numpy(np.random.default_rng(0).permutation(training._n_new_rows))


def _beats_constant(
    training: NetTraining, rows: Tensor, predict: Callable | None = None
) -> bool:
    predict = predict or partial(point_pass, training.module)
    with frozen(training.module):
        parts = [
            (predict(batch[0]), batch[1], batch.weights())
            for batch in training._batches_of(rows)
        ]
    return training.likelihood.beats_constant(*map(torch.cat, zip(*parts, strict=True)))


def check_adopted_tagger(training: NetTraining) -> None:
    """Warn of a trained module whose outputs do not match the tags."""
    rows = _shuffled_rows(training)[:_MAX_JUDGED_ROWS]
    if len(rows) >= _MIN_JUDGED_ROWS and not _beats_constant(training, rows):
        warnings.warn(
            "The adopted module's probabilities for y are hardly better than chance. "
            "Its outputs must be in the order of y's columns.",
            stacklevel=2,
        )


def warn_if_nothing_learnt(
    training: NetTraining, posterior: Posterior, lr: float
) -> None:
    """Warn of a net that fits its own training rows no better than a constant does."""
    module, n_steps = training.module, training.n_steps
    large = (
        sum(w.numel() for w in module.parameters() if w.requires_grad) > _MANY_WEIGHTS
    )
    rows = _shuffled_rows(training)
    if n_steps < (1 if large else _MIN_JUDGED_STEPS) or len(rows) < _MIN_JUDGED_ROWS:
        return
    for count in {min(count, len(rows)): None for count in _JUDGED_ROWS}:
        if _beats_constant(training, rows[:count]):
            return
    # A chain's states, or the other members, may have learnt what the module has not.
    if (n_stored := posterior.n_functions or 1) > 1:
        with frozen(module):
            draw = posterior.draw(module, 0, range(min(n_stored, _N_JUDGED_DRAWS)))
        if _beats_constant(training, rows[:count], lambda x: draw(x).mean(0)):
            return
    if large and lr > 2e-4:
        advice = (
            "A pretrained net needs a far lower rate: try lr=5e-5, or freeze its body "
            "with requires_grad_(False)."
        )
    else:
        advice = (
            "Try a lower lr (about 5e-5 for a pretrained transformer) or, if it is "
            "low, a higher one or more max_epochs; and scale the features. If none "
            "helps, they may say nothing about y."
        )
    warnings.warn(
        f"The net has learnt nothing: after {n_steps} steps at lr={lr:g}, it predicts "
        f"its own training rows no better than a constant does. {advice}",
        stacklevel=2,
    )


def check_adopted_classifier(
    training: NetTraining, likelihood: Categorical, pixel_scale: float | None
) -> None:
    """Warn of a trained module whose outputs do not match the labels."""
    rows = _shuffled_rows(training)[:_MAX_JUDGED_ROWS]
    totals, counts = np.zeros((2, len(likelihood.class_weight)))
    with frozen(training.module):
        for x, y in training._batches_of(rows):
            proba = likelihood.probabilities(point_pass(training.module, x))
            codes, own = y.cpu().numpy(), proba.gather(1, y[:, None])[:, 0]
            np.add.at(totals, codes, own.cpu().numpy())
            np.add.at(counts, codes, 1)
    # Each class counts alike, so that a rare one cannot pass for a fault.
    share, chance = np.mean(totals[counts > 0] / counts[counts > 0]), 1 / len(counts)
    if share < min(2 * chance, chance + 0.05):
        advice = "Its outputs must be in the sorted order of the labels, classes_."
        if pixel_scale == 255:
            advice += (
                " Its pixels are divided by 255: to keep them as they are, pass "
                "(n, C, H, W) with input_format='raw'."
            )
        warnings.warn(
            "The adopted module's probabilities for y are hardly better than "
            f"chance. {advice}",
            stacklevel=2,
        )


def adopt_regressor(training: NetTraining, likelihood: Gaussian) -> None:
    """Measure a trained module's noise, and warn if its units are not the targets'."""
    errors, squares = [], []
    with frozen(training.module):
        for batch in training.batches(augment=False):
            x, y = batch
            output = point_pass(training.module, x)
            errors.append(weighted(likelihood.squared_errors(output, y), batch.weight))
            # Also read the outputs as standardised, like another regressor's module_.
            means = likelihood.moments(output)[..., 0], likelihood.columns(output, 0)
            squares.append(torch.stack([(mean - y).square() for mean in means]))
    if likelihood.learns_noise:
        likelihood.set_noise(torch.cat(errors).mean(0))
    as_given, as_standardized = torch.cat(squares, 1).flatten(1).mean(1).tolist()
    if not as_given < 1 or as_given > 2 * as_standardized:
        symptom = (
            "seems to predict standardised targets"
            if as_given > 2 * as_standardized
            else "predicts y no better than its mean does"
        )
        warnings.warn(
            f"The adopted module {symptom}. With max_epochs=0 its outputs must be "
            "in y's own units: if it was trained on scaled targets, pass those.",
            stacklevel=2,
        )


@contextmanager
def watching_squared_error(training: NetTraining, is_own: bool) -> Iterator[None]:
    """Judge a regressor's training by its errors, which a learnt noise would hide."""
    x, y = training.first_batch()

    def mean_square() -> float:
        means = training.likelihood.moments(training.first_outputs())[..., 0]
        return float((means - y).square().mean())

    first_error = mean_square()
    yield
    error = mean_square()
    if not error < MAX_GROWTH * (first_error + 1):
        raise diverged(
            f"the squared error went from {first_error:.3g} to {error:.3g} times "
            "the targets' variance"
        )
    unscaled = is_own and any(
        v.is_floating_point() and v.abs().max() > 10 for v in tensors_of(x)
    )
    if error > 2 and training.n_epochs and unscaled:
        warnings.warn(
            "The net fits its training rows worse than their mean does, and its "
            "features are far from unit scale. Put a StandardScaler before it.",
            stacklevel=2,
        )


def warn_if_confined(module: nn.Module, x: Inputs, n_targets: int) -> None:
    """Warn of a module that ends in a ReLU, a softplus, a clamp or the like."""
    seen = []
    for output in _outputs_under_wild_weights(module, x):
        seen.append(output)
        outputs = torch.cat(seen)
        low = outputs.amin(0).view(-1, n_targets).amax(1).tolist()
        high = float(outputs[:, :n_targets].amax(0).min())
        if max(low) < -_REACH and high > _REACH:
            return
    if len(seen) < _N_TRIALS / 2:  # too few to tell
        return
    if low[0] < -_REACH and high > _REACH:
        fault = f"second output never falls below {low[1]:.2g}, but is a log variance"
    else:
        limit = f"falls below {low[0]:.2g}" if high > _REACH else f"passes {high:.2g}"
        fault = f"output never {limit}, but targets are standardised around 0"
    warnings.warn(
        f"Whatever its weights, the module's {fault}. Remove its last activation.",
        stacklevel=2,
    )


def _outputs_under_wild_weights(module: nn.Module, x: Inputs) -> Iterator[Tensor]:
    module, generator = deep_copy(module), torch.Generator().manual_seed(0)
    weights = [w.detach() for w in module.parameters() if w.requires_grad]
    for trial in range(_N_TRIALS if weights else 0):
        # They start small enough for a deep net not to overflow.
        for w in weights:
            size = 1.2**trial * (3 / fan_in(w) ** 0.5 if w.ndim > 1 else 10)
            w.copy_(size * torch.randn(w.shape, generator=generator))
        try:
            with frozen(module):
                output = point_pass(module, x.clone())
        except Exception:  # such weights may break what the module takes for granted
            continue
        if not output.isnan().any():
            yield output.reshape(len(x), -1)
