"""Warnings and errors for a module that runs, but cannot be right."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from ..nn import Inputs, deep_copy, frozen, point_pass, tensors_of
from ..posteriors import Posterior, diverged, fan_in, weighted
from ._categorical import Categorical
from ._class_order import JUDGED_LABELS, judged_rows
from ._gaussian import Gaussian
from ._training import MAX_GROWTH, NetTraining

_MAX_JUDGED_ROWS = 512
# A few rows show that most nets have learnt. A weak signal takes many to detect.
_JUDGED_ROWS = (64, 2048)
_MIN_JUDGED_ROWS = _N_JUDGED_DRAWS = 8
# A shorter fit of a smaller net is a trial run, or one step of a longer training.
_MIN_JUDGED_STEPS, _MANY_WEIGHTS = 10, 10**6
_MAX_FINE_TUNING_LR = 2e-4
_USUAL_WEIGHT = 0.02  # in a large net. A step of Adam moves one by up to lr.
_MIN_CLASS_ROWS = 4
_SURE = 0.7  # a mean probability that shows which class an output was trained for
_N_TRIALS = 32
_REACH = 2.0  # in the targets' deviations, or in log variance
_MAX_UNREACHED = 0.05  # of a target's variance


def _beats_constant(
    training: NetTraining, rows: Tensor, predict: Callable | None = None
) -> bool:
    predict = predict or partial(point_pass, training.module)
    likelihood, parts = training.likelihood, []
    with frozen(training.module):
        for batch in training._batches_of(rows):
            part: tuple[Tensor, Tensor, Any] = (
                predict(batch[0]),
                batch[1],
                batch.weights(),
            )
            if isinstance(likelihood, Categorical):
                part = likelihood.by_label(*part, most=JUDGED_LABELS)
            parts.append(part)
    return likelihood.beats_constant(*map(torch.cat, zip(*parts, strict=True)))


def check_adopted_tagger(training: NetTraining) -> None:
    """Warn of a trained module whose outputs do not match the tags."""
    rows = training.shuffled_rows()[:_MAX_JUDGED_ROWS]
    if len(rows) >= _MIN_JUDGED_ROWS and not _beats_constant(training, rows):
        warnings.warn(
            "The adopted module's probabilities for y are hardly better than chance. "
            "Its outputs must be in the order of y's columns.",
            stacklevel=2,
        )


def check_learnt(
    training: NetTraining, posterior: Posterior, lr: float, fragile: bool
) -> None:
    """Warn of a net that fits its own training rows no better than a constant does.

    It is an error if the steps can have erased what a ``fragile`` net knew.
    """
    module, n_steps = training.module, training.n_steps
    large = (
        sum(w.numel() for w in module.parameters() if w.requires_grad) > _MANY_WEIGHTS
    )
    rows = training.shuffled_rows()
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
    found = (
        f"The net has learnt nothing: after {n_steps} steps at lr={lr:g}, it predicts "
        "its own training rows no better than a constant does."
    )
    if large and lr > _MAX_FINE_TUNING_LR:
        if fragile and lr * n_steps > _USUAL_WEIGHT:
            raise ValueError(
                f"{found} That rate has ruined its pretrained weights. Use lr='auto', "
                "or freeze its body with requires_grad_(False)."
            )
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
    warnings.warn(f"{found} {advice}", stacklevel=2)


def check_adopted_classifier(
    training: NetTraining,
    likelihood: Categorical,
    classes: np.ndarray,
    pixel_scale: float | None,
) -> None:
    """Stop for a trained module that would be right if it were read in another way."""
    proba, y = judged_rows(training, likelihood)
    present, table = _confusions(proba, y)
    own = table[np.arange(len(present)), present]
    best = linear_sum_assignment(table, maximize=True)[1]
    # Any net mistakes a few rows, or one class for another. A wrong order moves two.
    moved = (best != present) & (np.bincount(y)[present] >= _MIN_CLASS_ROWS)
    sure = table[moved, best[moved]]
    if (sure > _SURE).sum() > 1 and sure.mean() > _SURE:
        labels = classes.tolist()
        pairs = zip(present[moved][:3], best[moved], strict=False)
        seen = ", and ".join(f"{labels[a]!r} for {labels[b]!r}" for a, b in pairs)
        raise ValueError(
            f"The adopted module's outputs are read in the wrong order: it takes "
            f"{seen}. List the classes in the order of its outputs with classes=[...] "
            "or, if its config has id2label, correct that."
        )
    chance = 1 / len(classes)
    if own.mean() >= min(2 * chance, chance + 0.05):
        return
    advice = "List the classes in the order of its outputs, with classes=[...]."
    if pixel_scale is not None and pixel_scale != 1:
        cure = (
            f"Its pixels are divided by {pixel_scale:g}: to keep them as they are, "
            "pass (n, C, H, W) with input_format='raw'."
        )
        advice += f" {cure}"
        if len(y) >= _MIN_JUDGED_ROWS and isinstance(training.first_batch()[0], Tensor):
            table = _confusions(
                *judged_rows(training, likelihood, lambda x: x * pixel_scale)
            )[1]
            if (
                len(present) > 1
                and table[np.arange(len(present)), present].min() > _SURE
            ):
                raise ValueError(f"The adopted module takes unscaled pixels. {cure}")
    warnings.warn(
        "The adopted module's probabilities for y are hardly better than "
        f"chance. {advice}",
        stacklevel=2,
    )


def _confusions(proba: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes in ``y``, and the mean probabilities of each one's rows."""
    # Each class counts alike, so that a rare one cannot pass for a fault.
    present = np.unique(y)
    return present, np.stack([proba[y == code].mean(0) for code in present])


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
    enough = training._n_new_rows >= _MIN_JUDGED_ROWS
    if enough and as_standardized < 0.5 and as_given > max(0.5, 2 * as_standardized):
        raise ValueError(
            "The adopted module predicts standardised targets, but with max_epochs=0 "
            "its outputs must be in y's own units. Pass the scaled targets that it "
            "was trained on."
        )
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
def watching_squared_error(
    training: NetTraining, is_own: bool, is_last: bool
) -> Iterator[None]:
    """Judge a regressor's training by its errors, which a learnt noise would hide.

    ``is_last`` says that no further epochs or chain are expected to improve the net.
    """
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
        message = (
            "The net fits its training rows worse than their mean does, and its "
            "features are far from unit scale. Put a StandardScaler before it."
        )
        if is_last:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)


def check_reach(module: nn.Module, x: Inputs, targets: np.ndarray) -> None:
    """Report a module that ends in a ReLU, a softplus, a clamp or the like.

    It is an error if much of the (N, T) standardised targets' variance is out of reach.
    """
    seen, n_targets = [], targets.shape[1]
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
    message = f"Whatever its weights, the module's {fault}. Remove its last activation."
    means = outputs[:, :n_targets].cpu().double().numpy()
    missed = targets - targets.clip(means.min(0), means.max(0))
    if (missed**2).mean(0).max() > _MAX_UNREACHED:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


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
