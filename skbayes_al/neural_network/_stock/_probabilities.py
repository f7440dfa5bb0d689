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
_REGRESSION_LOSSES = (nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss)
_ROUNDING = 1e-2  # in a row's sum, enough for half precision


def _criterion(net: NeuralNet) -> Any:
    criterion = getattr(net, "criterion_", None)
    return getattr(criterion, "_orig_mod", criterion)  # as compile=True leaves it


def has_regression_loss(net: NeuralNet) -> bool:
    """Return whether a net of no declared kind was trained to predict numbers."""
    return isinstance(_criterion(net), _REGRESSION_LOSSES)


def count_tags(runner: Runner) -> int:
    """Return the number of outputs if the net is multilabel, or else 0."""
    net, output = runner.net, runner.output
    if output is None or not isinstance(_criterion(net), _BINARY_LOSSES):
        return 0
    is_binary = isinstance(net, NeuralNetBinaryClassifier) or output[0].numel() == 1
    return 0 if is_binary else output[0].numel()


def choose_nonlinearity(runner: Runner) -> None:
    """Make the runner apply the softmax or sigmoid of its loss exactly once."""
    net, output = runner.net, runner.output
    criterion, given = _criterion(net), net.predict_nonlinearity
    overrides = not type(net).predict_proba.__module__.startswith("skorch.")
    if callable(given) or output is None or (overrides and given is None):
        return
    if isinstance(criterion, nn.CrossEntropyLoss):
        name, applied = "softmax", sums_to_one(output)
        undoubled: Any = torch.clone
    elif isinstance(criterion, nn.BCEWithLogitsLoss):
        in_range = bool(output.min() >= 0 and output.max() <= 1)
        name, applied = "sigmoid", in_range and runner.survey.ends_in_sigmoid
        undoubled = _no_and_yes
    else:
        net.predict_nonlinearity = "auto"
        return
    net.predict_nonlinearity = undoubled if applied else "auto"
    if applied and given is not None:
        warnings.warn(
            f"The module ends in a {name}, and {type(criterion).__name__} makes the "
            f"net's fit and predict_proba apply a second {name}. Queries and draws use "
            f"the module's own probabilities. Remove the {name} from the module.",
            stacklevel=2,
        )


def _no_and_yes(proba: torch.Tensor) -> torch.Tensor:
    """Stack the probabilities as skorch does after its sigmoid."""
    return torch.stack([1 - proba, proba], dim=1)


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
