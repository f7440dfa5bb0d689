"""The defaults that differ for a pretrained module: its rates, and when to stop.

The constants were chosen on intents that benchmarks/label_efficiency/fine_tuning.py
does not score.
"""

from functools import partial
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Freezer, Unfreezer
from torch import Tensor, nn
from torch.nn import functional as F

from ..nn import pretrained_weights
from ..posteriors import Likelihood
from ._categorical import Categorical
from ._gaussian import Gaussian

DEFAULT_LR = 0.003
BODY_LR = 5e-5
_MIN_HEAD_LR, _MAX_HEAD_LR = 2e-4, 1e-3
#: The body goes on improving after the head has fitted a few rows.
MIN_FINE_TUNING_STEPS = 50
_MIN_BATCH, _MIN_BATCHES = 8, 5
_FITTED = 0.02  # of the targets' variance, left in an epoch's squared errors


def tuned_body(net: NeuralNet, module: nn.Module) -> set[Tensor]:
    """Return the module's pretrained weights, if the net will train any of them."""
    body = pretrained_weights(module)
    trained = {w for w in body if w.requires_grad}
    for name, callback, _ in (
        () if net.callbacks == "disable" else net._yield_callbacks()
    ):
        if isinstance(callback, Unfreezer):
            return body
        changed = net.get_params_for(f"callbacks__{name}")
        if isinstance(callback, Freezer) and _starts_at_once(callback) and not changed:
            listed = isinstance(callback.patterns, list | tuple)
            patterns = callback.patterns if listed else [callback.patterns]
            found = callback.filter_parameters(patterns, module.named_parameters())
            trained -= {w for _, w in found}
    return body if trained else set()


def _starts_at_once(freezer: Freezer) -> bool:
    # skorch turns the epoch into a partial at the first fit.
    at = freezer.at
    return (at.keywords.get("epoch") if isinstance(at, partial) else at) == 1


def is_sgd(optimizer: Any) -> bool:
    """Return whether this is SGD, whose steps are far smaller than Adam's."""
    kind = optimizer.func if isinstance(optimizer, partial) else optimizer
    return isinstance(kind, type) and issubclass(kind, torch.optim.SGD)


def fine_tuning_rates(
    groups: list[dict[str, Any]], body: set[Tensor], n_outputs: int
) -> list[dict]:
    """Split each of an optimiser's groups that has no rate into body and head."""
    if not any(w in body for g in groups if "lr" not in g for w in g["params"]):
        return [{"lr": DEFAULT_LR} | group for group in groups]  # the user has split it
    # Among many classes each is seldom seen, and a slow head would hold the fit up.
    head_lr = min(max(BODY_LR * n_outputs, _MIN_HEAD_LR), _MAX_HEAD_LR)
    split = []
    for group in groups:
        if "lr" in group:
            split.append(group)
            continue
        for is_body, lr in (True, BODY_LR), (False, head_lr):
            if weights := [w for w in group["params"] if (w in body) == is_body]:
                split.append(group | {"params": weights, "lr": lr})
    return split


def fine_tuning_batch(batch_size: int, n_rows: int) -> int:
    """Cut a small set into several batches. A pass costs the same, and learns more."""
    return min(batch_size, max(_MIN_BATCH, -(-n_rows // _MIN_BATCHES)))


def renew_head(module: nn.Module, body: set[Tensor]) -> None:
    """Reinitialise the trainable layers outside the pretrained body."""
    for layer in module.modules():
        own = list(layer.parameters(recurse=False))
        if own and all(w.requires_grad and w not in body for w in own):
            getattr(layer, "reset_parameters", lambda: None)()


class EpochFit:
    """How closely the batches of one epoch were predicted, as they were trained on."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._n_rows = 0
        self._sums: Any = 0  # (3, ...) of squared errors, targets and their squares

    def add(self, output: Tensor, y: Tensor) -> None:
        likelihood: Any = self._likelihood
        if isinstance(likelihood, Categorical):
            output, y, _ = likelihood.by_label(output, y, None)
        if isinstance(likelihood, Gaussian):
            predicted = likelihood.moments(output.detach())[..., 0]
        else:
            predicted = likelihood.probabilities(output.detach())
        if isinstance(likelihood, Categorical):
            y = F.one_hot(y, predicted.shape[1])
        y = y.to(predicted.dtype)
        self._sums += torch.stack([(predicted - y) ** 2, y, y**2]).sum(1)
        self._n_rows += len(y)

    def is_close(self) -> bool:
        """Return whether the training rows are fitted well enough to stop."""
        errors, total, squares = self._sums
        # Rows of one class have no variance, so it counts as if one differed.
        variance = (squares - total**2 / self._n_rows).sum().clamp_min(1)
        return bool(errors.sum() < _FITTED * variance)
