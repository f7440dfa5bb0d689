"""Choosing the sampler for a skorch net, or saying why it has no draws."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from ...nn import FastSampler, Masks, agree, is_device_fault, point_pass
from ._runner import Runner


def check_draws_possible(runner: Runner, method: str) -> None:
    """Refuse a net whose draws would be missing or unlike its own predictions."""
    lacks = f"{method} cannot draw from this {type(runner.net).__name__}"
    ours = "BNNRegressor" if method == "predict_samples" else "BNNClassifier"
    try:
        found = runner.survey
        rows = runner.prepare(runner.probe)
        point = runner.replay(rows, lambda x: point_pass(runner.step, x)[None])
        # As outputs, so that they are compared at the module's own precision.
        replayed, own = map(found.output.new_tensor, (point[0], runner.predict_probe()))
        if found.rows_independent and not agree(replayed, own):
            raise TypeError(f"its {runner.method} needs more than the first output")
    except Exception as error:  # the user's code may raise anything
        if is_device_fault(error):
            raise
        cause = str(error).rstrip(".") or repr(error)
        raise TypeError(
            f"{lacks}: {cause}. Let infer return the outputs, first in any tuple, and "
            f"predict_nonlinearity transform them. Or use {ours}(net.module_)."
        ) from error

    names = ", ".join(repr(name.removeprefix("module_.")) for name in found.unsampled)
    unsampled = f"The dropout inside {names} runs only in training mode, and is not"
    if not any(found.sites.values()):
        scripted = any(
            isinstance(layer, torch.jit.ScriptModule) for layer in runner.step.modules()
        )
        raise TypeError(
            f"{lacks}: no dropout ran in its forward pass. "
            + (f"{unsampled} sampled. " if names else "")
            + ("TorchScript hides it, so use the module unscripted. " * scripted)
            + "Add an nn.Dropout layer and fit again, or keep the weights with "
            f"{ours}(net.module_, posterior='laplace', max_epochs=0).fit(X, y). "
            "auto_sampling needs no draws."
        )
    if names:
        warnings.warn(f"{unsampled} sampled. All other dropout is.", stacklevel=2)
    if not found.rows_independent:
        warnings.warn(
            "With dropout off, the module's output for a row is random or depends on "
            "the other rows in its batch, so a draw is not one function of the row. "
            "Look for noise that is always on, or BatchNorm with "
            "track_running_stats=False.",
            stacklevel=2,
        )


def make_sampler(runner: Runner, seed: int, draws: range) -> Callable[[Tensor], Tensor]:
    """Return the function from a batch to its (S, N, ...) outputs."""
    masks = Masks(runner.survey.sites, seed, draws)
    return FastSampler(runner.step, masks, fall_back=True)
