"""Getting a fresh module for a data set, and checking that the two fit together."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from ..nn._builtin import CNN, MLP
from ..nn._copying import deep_copy
from ..nn._survey import Survey, accepts_channels_last, first_layer, survey
from ._inputs import InputSpec, scan, settle_inputs

_MAX_STATISTICS_VALUES = 2**23


def build_module(
    module: Any,
    settings: dict[str, Any],
    X: Any,
    input_format: str,
    n_outputs: int,
    device: str,
) -> tuple[nn.Module, InputSpec, Survey]:
    """Return a module on the device, how to feed it ``X``, and what it does."""
    if module is None:
        if input_format == "auto":
            input_format = "image" if X.ndim in (3, 4) else "raw"
        inputs = settle_inputs(X, input_format, None, torch.float32)
        _check_values(inputs, X)
        module = _built_in(inputs, X, n_outputs, settings).to(device)
    else:
        module = _instance(module, settings)
        if device == "mps" and torch.float64 in {w.dtype for w in module.parameters()}:
            raise ValueError("MPS has no float64. Use module.float() or device='cpu'.")
        # Even a class may have been given layers that the caller still holds. Only
        # the copy moves plain tensors, and only `to` moves lazy weights.
        module = deep_copy(module, device).to(device)
        inputs = _inputs_for(module, X, input_format, device)
        _check_values(inputs, X)

    x = inputs.prepare(inputs.tensor(_three_rows(X), device))
    found = _checked_survey(module, x, X.shape)
    if inputs.pixel_scale is not None and accepts_channels_last(module, x):
        inputs = dataclasses.replace(inputs, channels_last=True)
    return module, inputs, found


def _check_values(inputs: InputSpec, X: Any) -> None:
    for start, rows in scan(inputs.orient(X)):
        inputs.check_finite(rows, start)


def _three_rows(X: Any) -> Any:
    return X[np.arange(3) % X.shape[0]]


def _built_in(
    inputs: InputSpec, X: Any, n_outputs: int, settings: dict[str, Any]
) -> nn.Module:
    kind = MLP if inputs.pixel_scale is None else CNN
    module = kind(inputs.shape, n_outputs, **settings)
    # Sparse columns are counts or weights, whose sizes carry meaning.
    if not sp.issparse(X):
        n_rows = min(len(X), max(256, _MAX_STATISTICS_VALUES // X[0].size))
        rows = X[np.linspace(0, len(X) - 1, n_rows).round().astype(int)]
        module.standardize.adapt(inputs.prepare(inputs.tensor(rows, "cpu")))
    return module


def _instance(module: Any, settings: dict[str, Any]) -> nn.Module:
    is_instance = isinstance(module, nn.Module)
    if is_instance and settings:
        names = ", ".join(f"module__{key}" for key in settings)
        raise ValueError(
            f"{names} cannot be applied to a module instance without losing its "
            "weights. Pass the module's class, or build the instance with them."
        )
    built = module(**settings) if callable(module) and not is_instance else module
    if not isinstance(built, nn.Module):
        raise TypeError(
            f"module must be a torch module, its class or None; got {module!r}."
        )
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in built.modules()):
        raise TypeError(
            "The module holds TorchScript, whose layers cannot be sampled. Pass it as "
            "it was before torch.jit.script or torch.jit.trace."
        )
    return built


def _inputs_for(module: nn.Module, X: Any, input_format: str, device: str) -> InputSpec:
    dtypes = (w.dtype for w in module.parameters() if w.is_floating_point())
    dtype = next(dtypes, torch.float32)
    raw = InputSpec(X.shape[1:], dtype)
    with np.errstate(over="ignore"):
        first = first_layer(module, raw.tensor(_three_rows(X), device).to(dtype))
    if input_format == "auto":
        # Flat rows are left to the module, which may unflatten them.
        images = isinstance(first, nn.Conv2d) and X.ndim > 2
        input_format = "image" if images else "raw"
    return settle_inputs(X, input_format, first, dtype)


def _checked_survey(
    module: nn.Module, x: torch.Tensor, shape: tuple[int, ...]
) -> Survey:
    given = f"X has shape {shape}, and 3 rows reach the module as {tuple(x.shape)}"
    try:
        found = survey(module, x)
    except (RuntimeError, IndexError) as error:
        advice = "Check its input size, and input_format."
        if not x.is_cpu:
            advice += (
                f" It runs on {x.device}, so tensors that it makes need "
                "device=x.device; or use device='cpu'."
            )
        raise ValueError(
            f"The module cannot take this data. {given}, {x.dtype}. {advice} It "
            f"raised: {error}"
        ) from error
    if found.output.shape[:1] != (3,):
        raise ValueError(
            f"The module must give one output row per input row. {given}, but it "
            f"gave {tuple(found.output.shape)}."
        )
    if not found.rows_independent:
        warnings.warn(
            "With dropout off, the module's output for a row is random or depends on "
            "the other rows in its batch, so predictions will not repeat. Look for "
            "noise that is always on, or BatchNorm with track_running_stats=False.",
            stacklevel=2,
        )
    return found
