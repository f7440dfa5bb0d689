"""Reading what a skorch classifier predicts as probabilities."""

import warnings
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet, NeuralNetBinaryClassifier
from torch import nn

from .._categorical import sums_to_one
from ._runner import Runner

_BINARY_LOSSES = (nn.BCELoss, nn.BCEWithLogitsLoss)
_ROUNDING = 1e-2  # in a row's sum, enough for half precision


def _criterion(net: NeuralNet) -> Any:
    criterion = getattr(net, "criterion_", None)
    return getattr(criterion, "_orig_mod", criterion)  # as compile=True leaves it


def last_width(net: NeuralNet) -> int:
    """Guess the number of outputs without any rows, from the last layer defined."""
    module = getattr(net, "module_", None)
    layers = module.modules() if isinstance(module, nn.Module) else ()
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
    last = [layer for layer in layers if isinstance(layer, kinds)][-1:]
    if not last:
        return 0
    return (
        last[0].out_features if isinstance(last[0], nn.Linear) else last[0].out_channels
    )


def predicts_tags(net: NeuralNet) -> bool:
    """Tell whether each output is a yes-or-no question of its own."""
    if isinstance(net, NeuralNetBinaryClassifier):
        return False
    return isinstance(_criterion(net), _BINARY_LOSSES) and last_width(net) > 1


def settle_nonlinearity(runner: Runner) -> None:
    """Make the runner apply the softmax or sigmoid of its loss exactly once."""
    net = runner.net
    criterion, given = _criterion(net), net.predict_nonlinearity
    if callable(given) or not type(net).predict_proba.__module__.startswith("skorch."):
        return
    if isinstance(criterion, nn.CrossEntropyLoss):
        name, applied = "softmax", sums_to_one(runner.survey.output)
    elif isinstance(criterion, nn.BCEWithLogitsLoss):
        name, applied = "sigmoid", runner.survey.ends_in_sigmoid
    else:
        net.predict_nonlinearity = "auto"
        return
    net.predict_nonlinearity = torch.clone if applied else "auto"
    if applied and given is not None:
        warnings.warn(
            f"The module ends in a {name}, and {type(criterion).__name__} makes the "
            f"net's fit and predict_proba apply a second {name}. Queries and draws use "
            f"the module's own probabilities. Remove the {name} from the module.",
            stacklevel=2,
        )


def as_probabilities(values: np.ndarray, net: NeuralNet, tags: bool) -> np.ndarray:
    """Return finite (S, N, ...) predictions as (S, N, C or T) probabilities."""
    shape = values.shape[2:]
    if (
        len(shape) == 2
        and shape[0] == 2
        and isinstance(_criterion(net), _BINARY_LOSSES)
    ):
        values = values[:, :, 1] if tags else values.reshape(*values.shape[:2], -1)
    elif shape in ((), (1,)) and callable(net.predict_nonlinearity):
        second = values.reshape(values.shape[:2])
        values = np.stack([1 - second, second], axis=2)
    if values.ndim == 3 and values.shape[2] > 1:
        are_logs = not tags and values.max() <= 0
        if are_logs and net.history and np.isnan(net.history[-1].get("train_loss", 0)):
            raise ValueError(
                f"This {type(net).__name__}'s training loss is undefined: the module "
                "ends in a log-softmax, and with NLLLoss skorch takes the log again. "
                "Fit it with criterion=torch.nn.CrossEntropyLoss."
            )
        proba = np.exp(values) if are_logs else values
        in_range = proba.min() >= 0 and proba.max() <= 1 + _ROUNDING
        if in_range and (tags or np.all(abs(proba.sum(axis=2) - 1) < _ROUNDING)):
            return proba
    raise ValueError(
        f"This {type(net).__name__}'s predict_proba must give a row of probabilities, "
        f"but its rows have shape {shape} and values from {values.min():.3g} to "
        f"{values.max():.3g}. For a module that returns logits, use "
        "criterion=torch.nn.CrossEntropyLoss (BCEWithLogitsLoss for one output or "
        "for tags), or set predict_nonlinearity, as to torch.nn.Softmax(dim=-1)."
    )
