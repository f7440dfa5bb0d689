"""Getting a fresh module for a data set, and checking that the two fit together."""

import dataclasses
import inspect
import itertools
import warnings
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from torch import Tensor, nn

from ..nn import (
    CNN,
    MLP,
    Inputs,
    Survey,
    accepts_channels_last,
    agree,
    deep_copy,
    first_layer,
    frozen,
    hold_modes,
    is_device_fault,
    point_pass,
    pretrained_weights,
    release_modes,
    row_shapes,
    survey,
)
from ._builtin_scaling import Targets, adapt_scaling, with_origin
from ._inputs import (
    InputSpec,
    KeywordSpec,
    Spec,
    infer_input_spec,
    infer_keyword_spec,
    prepared,
    scan,
)
from ._reading import Fields, LazyRows, Reader, choose_fields

_MAX_CASTS = 32  # ways of casting a dict's integers that are tried
_N_PADDED = 8  # rows among which a short and a long one are sought


def build_module(
    module: Any,
    settings: dict[str, Any],
    X: Any,
    input_format: str,
    n_outputs: int,
    device: str,
    *,
    trains: bool,
    needs_dropout: bool,
    freezes_pretrained: bool = False,
    targets: Targets | None,
) -> tuple[nn.Module, Spec, Survey]:
    """Return a module on the device, how to feed it ``X``, and what it does."""
    if module is not None:
        module = _instance(module, settings)
        if device == "mps" and torch.float64 in {w.dtype for w in module.parameters()}:
            raise ValueError("MPS has no float64. Use module.float() or device='cpu'.")
        # Even a class may have been given layers that the caller still holds. Only
        # the copy moves plain tensors, and only `to` moves lazy weights.
        module = deep_copy(module, device).to(device)
        for weight in pretrained_weights(module) if freezes_pretrained else ():
            weight.requires_grad_(False)
        if trains and trains_in_half(module):
            nn.Module.float(module)  # or small updates would be rounded away
    rows = X if isinstance(X, LazyRows) else None
    fields = choose_fields(module, rows)
    X = X if rows is None else Reader(rows, fields.pad, fields.pick)

    inputs: Spec
    if module is None:
        if input_format == "auto":
            input_format = "image" if X.ndim in (3, 4) else "raw"
        inputs = infer_input_spec(X, input_format, None, torch.float32)
        if (inputs.pixel_scale or 1) > 1:  # it standardises; saved weights assume this
            inputs = dataclasses.replace(
                inputs, pixel_scale=255.0, pixel_peak=max(inputs.pixel_peak, 255.0)
            )
    elif rows is not None and fields.as_keywords:
        inputs = _keywords_for(module, rows, fields, input_format, device)
    else:
        inputs = _inputs_for(module, X, input_format, device)
    inputs = dataclasses.replace(inputs, fields=fields)
    for start, chunk in scan(X):
        inputs.check_finite(chunk, start)
    if module is None:
        kind = MLP if inputs.pixel_scale is None else CNN
        module = kind(inputs.shape, n_outputs, **settings)
        adapt_scaling(module, inputs, X, targets)
        module.to(device)
    inputs = with_origin(inputs, module)

    x = prepared(_three_rows(X), inputs, device)
    holds = trains and hold_modes(module)
    found = _checked_survey(module, x, X.shape)
    if holds and needs_dropout and not found.drops:
        release_modes(module)  # the frozen layers' dropout is all there is
        found = _checked_survey(module, x, X.shape)
    if rows is not None and found.rows_independent:
        _check_padding(module, inputs, X, found)
    images = isinstance(x, Tensor) and inputs.pixel_scale is not None
    if images and accepts_channels_last(module, x, found.output):
        inputs = dataclasses.replace(inputs, channels_last=True)
    return module, inputs, found


def trains_in_half(module: nn.Module) -> bool:
    """Return whether any trainable weight is stored in 16 bits."""
    dtypes = {w.dtype for w in module.parameters() if w.requires_grad}
    return bool(dtypes & {torch.float16, torch.bfloat16})


def _three_rows(X: Any) -> Any:
    return X[np.arange(3) % X.shape[0]]


def _instance(module: Any, settings: dict[str, Any]) -> nn.Module:
    if isinstance(module, NeuralNet):
        raise TypeError(
            f"module must be a torch module, but got skorch's {type(module).__name__}. "
            "Strategies and predict_proba_samples take that net as it is. Or pass "
            "net.module to train from scratch, or net.module_ with max_epochs=0 to "
            "keep its weights."
        )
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


def _dtype(module: nn.Module) -> torch.dtype:
    dtypes = (w.dtype for w in module.parameters() if w.is_floating_point())
    return next(dtypes, torch.float32)


def _inputs_for(module: nn.Module, X: Any, input_format: str, device: str) -> InputSpec:
    dtype = _dtype(module)
    raw = InputSpec(X.shape[1:], dtype)
    with np.errstate(over="ignore"):
        first = first_layer(module, raw.tensor(_three_rows(X), device).to(dtype))
    if input_format == "auto":
        # Flat rows are left to the module, which may unflatten them.
        images = isinstance(first, nn.Conv2d) and X.ndim > 2
        input_format = "image" if images else "raw"
    return infer_input_spec(X, input_format, first, dtype)


def _keywords_for(
    module: nn.Module, rows: LazyRows, fields: Fields, input_format: str, device: str
) -> KeywordSpec:
    """Cast as few integer inputs to floats as lets the module run."""
    dtype, specs = _dtype(module), {}
    convolution = next((m for m in module.modules() if isinstance(m, nn.Conv2d)), None)
    for name in fields.names:
        column = Reader(rows, fields.pad, itemgetter(name))
        specs[name] = infer_keyword_spec(column, input_format, convolution, dtype)
    three = _three_rows(Reader(rows, fields.pad, fields.pick))
    whole = [name for name, spec in specs.items() if not spec.dtype.is_floating_point]
    casts = (c for n in range(len(whole) + 1) for c in itertools.combinations(whole, n))
    for names in itertools.islice(casts, _MAX_CASTS if whole else 0):
        cast = {name: dataclasses.replace(specs[name], dtype=dtype) for name in names}
        inputs = KeywordSpec(specs | cast, fields, dtype)
        with suppress(RuntimeError, IndexError, TypeError, ValueError), frozen(module):
            point_pass(module, prepared(three, inputs, device))
            return inputs
    return KeywordSpec(specs, fields, dtype)  # the survey reports any error


def _check_padding(module: nn.Module, inputs: Spec, X: Reader, found: Survey) -> None:
    """Check that the padding that evens out a batch leaves a row's output alone."""

    def read(rows: list[int]) -> Inputs:
        return prepared(X[rows], inputs, found.input.device)

    order = sorted(range(min(len(X), _N_PADDED)), key=lambda i: read([i]).numel())
    bare, padded = read([order[0]] * 2), read([order[0], order[-1]])
    if row_shapes(bare) == row_shapes(padded):
        return
    try:
        with frozen(module):
            alone, beside = point_pass(module, bare)[0], point_pass(module, padded)[0]
            # Outputs for each token run on over the padding.
            alike = agree(alone, beside[tuple(map(slice, alone.shape))])
    except RuntimeError:  # the module takes one length only
        alike = False
    if alike:
        return
    takes_mask = "attention_mask" in inspect.signature(module.forward).parameters
    if takes_mask and "attention_mask" not in inputs.fields.names:
        raise ValueError(
            "The rows differ in length and X has no 'attention_mask', so the module "
            "would read a batch's padding as tokens. Pass the tokenizer's whole "
            "output, or a dict with 'input_ids' and 'attention_mask'."
        )
    warnings.warn(
        "The rows differ in length, and the module's output for a row depends on "
        "its batch's padding, so predictions will not be reproducible. Give each "
        "row an attention_mask that the module reads, or pad all to one length.",
        stacklevel=2,
    )


def _form(x: Tensor) -> str:
    return f"{tuple(x.shape)}, {x.dtype}"


def _checked_survey(module: nn.Module, x: Inputs, shape: tuple[int, ...]) -> Survey:
    if isinstance(x, Tensor):
        given = f"X has shape {shape}, and 3 rows reach the module as {_form(x)}"
    else:
        forms = "; ".join(f"{name}: {_form(tensor)}" for name, tensor in x.items())
        given = f"3 rows of X reach the module as {forms}"
    try:
        found = survey(module, x)
    except (RuntimeError, IndexError) as error:
        if is_device_fault(error):
            raise
        advice = "Check its input size, and input_format."
        if x.device.type != "cpu":
            advice += (
                f" It runs on {x.device}, so tensors that it makes need "
                "device=x.device; or use device='cpu'."
            )
        raise ValueError(
            f"The module cannot take this data. {given}. {advice} It raised: {error}"
        ) from error
    if found.output.shape[:1] != (3,):
        raise ValueError(
            f"The module must give one output row per input row. {given}, but it "
            f"gave {tuple(found.output.shape)}."
        )
    if not found.rows_independent:
        warnings.warn(
            "With dropout off, the module's output for a row is random or depends on "
            "the other rows in its batch, so predictions will not be reproducible. "
            "Look for noise that is always on, or BatchNorm with "
            "track_running_stats=False.",
            stacklevel=2,
        )
    return found
