"""Sanity checks on a fit: underfitting, class order, target scale, output range."""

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
from ._class_order import CHECKED_LABELS, sample_predictions
from ._dense import DenseCategorical
from ._gaussian import Gaussian
from ._training import MAX_GROWTH, NetTraining

_MAX_CHECKED_ROWS = 512
# A few rows show that most nets have learnt. A weak signal takes many to detect.
_CHECKED_ROWS = (64, 2048)
_MIN_CHECKED_ROWS = _N_CHECKED_DRAWS = 8
# A shorter fit of a smaller net is a trial run, or one step of a longer training.
_MIN_CHECKED_STEPS, _MANY_WEIGHTS = 10, 10**6
_MAX_FINE_TUNING_LR = 2e-4
_USUAL_WEIGHT = 0.02  # in a large net. A step of Adam moves one by up to lr.
_MIN_CLASS_ROWS = 4
_MIN_MISSED_LABELS = 50  # pixels or tokens of the classes that are never predicted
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
                part = likelihood.by_label(*part, most=CHECKED_LABELS)
            parts.append(part)
    return likelihood.beats_constant(*map(torch.cat, zip(*parts, strict=True)))


def check_adopted_tagger(training: NetTraining) -> None:
    """Warn of a trained module whose outputs do not match the tags."""
    rows = training.shuffled_rows()[:_MAX_CHECKED_ROWS]
    if len(rows) >= _MIN_CHECKED_ROWS and not _beats_constant(training, rows):
        warnings.warn(
            "The adopted module's probabilities for y are hardly better than chance. "
            "Its outputs must be in the order of y's columns.",
            stacklevel=2,
        )


def check_underfitting(
    training: NetTraining, posterior: Posterior, lr: float, fragile: bool
) -> None:
    """Warn of a net that fits its own training rows no better than a constant does.

    With ``fragile``, it is an error if the steps can have erased pretrained weights.
    """
    module, n_steps = training.module, training.n_steps
    large = (
        sum(w.numel() for w in module.parameters() if w.requires_grad) > _MANY_WEIGHTS
    )
    rows = training.shuffled_rows()
    if n_steps < (1 if large else _MIN_CHECKED_STEPS):
        return
    if _warn_of_one_class(training, rows) or len(rows) < _MIN_CHECKED_ROWS:
        return
    for count in {min(count, len(rows)): None for count in _CHECKED_ROWS}:
        if _beats_constant(training, rows[:count]):
            return
    # A chain's states, or the other members, may have learnt what the module has not.
    if (n_stored := posterior.n_functions or 1) > 1:
        with frozen(module):
            draw = posterior.draw(module, 0, range(min(n_stored, _N_CHECKED_DRAWS)))
        if _beats_constant(training, rows[:count], lambda x: draw(x).mean(0)):
            return
    found = (
        f"The net has learnt nothing: after {n_steps} steps at lr={lr:g}, it predicts "
        "its own training rows no better than a constant does."
    )
    if large and lr > _MAX_FINE_TUNING_LR:
        if fragile and lr * n_steps > _USUAL_WEIGHT:
            raise ValueError(
                f"{found} That rate has destroyed its pretrained weights. Use "
                "lr='auto', or freeze its body with requires_grad_(False)."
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


def _warn_of_one_class(training: NetTraining, rows: Tensor) -> bool:
    """Warn if all pixels or tokens get one class, and return whether it warned.

    With a rare foreground, such a net can still have a far lower loss than a constant.
    """
    likelihood = training.likelihood
    if not isinstance(likelihood, DenseCategorical):
        return False
    predicted: set[int] = set()
    n_missed = 0
    with frozen(training.module):
        for x, y in training._batches_of(rows[: _CHECKED_ROWS[0]]):
            output, y, _ = likelihood.by_label(point_pass(training.module, x), y, None)
            codes = likelihood.logits(output).argmax(-1)
            predicted.update(codes.unique().tolist())
            if len(predicted) > 1:
                return False
            n_missed += int((codes != y).sum())
    if n_missed < _MIN_MISSED_LABELS:
        return False
    warnings.warn(
        f"After {training.n_steps} steps, the net predicts the same class for every "
        "pixel or token of its training rows, though y holds others. If those are "
        "rare, raise their class_weight or use a Dice loss as criterion. Otherwise try "
        "another lr or more max_epochs.",
        stacklevel=2,
    )
    return True


def check_adopted_classifier(
    training: NetTraining,
    likelihood: Categorical,
    classes: np.ndarray,
    pixel_scale: float | None,
) -> None:
    """Check an adopted module for a wrong class order or a wrong pixel scale."""
    proba, y = sample_predictions(training, likelihood)
    present, table = _confusions(proba, y)
    own = table[np.arange(len(present)), present]
    best = linear_sum_assignment(table, maximize=True)[1]
    # Any net mistakes a few rows, or one class for another. A wrong order moves two.
    moved = (best != present) & (np.bincount(y)[present] >= _MIN_CLASS_ROWS)
    sure = table[moved, best[moved]]
    if (sure > _SURE).sum() > 1 and sure.mean() > _SURE:
        labels = classes.tolist()
        pairs = zip(present[moved][:3], best[moved], strict=False)
        seen = ", and ".join(f"{labels[a]!r} as {labels[b]!r}" for a, b in pairs)
        raise ValueError(
            "The adopted module's outputs are read in the wrong order: it classifies "
            f"{seen}. List the classes in the order of its outputs with classes=[...] "
            "or, if its config has id2label, correct that."
        )
    chance = 1 / len(classes)
    if own.mean() >= min(2 * chance, chance + 0.05):
        return
    advice = "List the classes in the order of its outputs, with classes=[...]."
    if pixel_scale is not None and pixel_scale != 1:
        remedy = (
            f"Its pixels are divided by {pixel_scale:g}: to keep them as they are, "
            "pass (n, C, H, W) with input_format='raw'."
        )
        advice += f" {remedy}"
        if len(y) >= _MIN_CHECKED_ROWS and isinstance(
            training.first_batch()[0], Tensor
        ):
            table = _confusions(
                *sample_predictions(training, likelihood, lambda x: x * pixel_scale)
            )[1]
            if (
                len(present) > 1
                and table[np.arange(len(present)), present].min() > _SURE
            ):
                raise ValueError(f"The adopted module takes unscaled pixels. {remedy}")
    warnings.warn(
        "The adopted module's probabilities for y are hardly better than "
        f"chance. {advice}",
        stacklevel=2,
    )


def _confusions(proba: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes in ``y``, and the mean probabilities of each one's rows."""
    # Each class counts alike, so that imbalance is not mistaken for an error.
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
    enough = training._n_new_rows >= _MIN_CHECKED_ROWS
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
    """Check a regressor's training by its errors, which a learnt noise would hide.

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


def check_output_range(module: nn.Module, x: Inputs, targets: np.ndarray) -> None:
    """Report a module that ends in a ReLU, a softplus, a clamp or the like.

    It is an error if much of the (N, T) standardised targets' variance is out of reach.
    """
    seen, n_targets = [], targets.shape[1]
    for output in _outputs_under_random_weights(module, x):
        seen.append(output)
        outputs = torch.cat(seen)
        low = outputs.amin(0).view(-1, n_targets).amax(1).tolist()
        high = float(outputs[:, :n_targets].amax(0).min())
        if max(low) < -_REACH and high > _REACH:
            return
    if len(seen) < _N_TRIALS / 2:  # too few trials to conclude
        return
    if low[0] < -_REACH and high > _REACH:
        problem = f"second output never falls below {low[1]:.2g}, but is a log variance"
    else:
        limit = f"falls below {low[0]:.2g}" if high > _REACH else f"passes {high:.2g}"
        problem = f"output never {limit}, but targets are standardised around 0"
    message = (
        f"Whatever its weights, the module's {problem}. Remove its last activation."
    )
    means = outputs[:, :n_targets].cpu().double().numpy()
    missed = targets - targets.clip(means.min(0), means.max(0))
    if (missed**2).mean(0).max() > _MAX_UNREACHED:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


def _outputs_under_random_weights(module: nn.Module, x: Inputs) -> Iterator[Tensor]:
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
        except Exception:  # random weights may break the module's assumptions
            continue
        if not output.isnan().any():
            yield output.reshape(len(x), -1)
