"""A custom loss, which replaces the negative log-likelihood in training.

Shapes: N rows, C classes, T tags or targets.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..nn import is_device_fault
from ..posteriors import Likelihood, weighted
from ._bernoulli import Bernoulli
from ._categorical import Categorical
from ._dense import DenseCategorical
from ._gaussian import Gaussian

_BINARY = (nn.BCELoss, nn.BCEWithLogitsLoss)
_OF_CLASSES = (nn.CrossEntropyLoss, nn.NLLLoss, nn.MultiMarginLoss)


class Criterion(nn.Module):
    """Gives a torch loss the outputs and targets in the form that it takes."""

    _skips_unlabeled = False  # whether the loss has been seen to ignore -100

    def __init__(self, criterion: Any, settings: dict[str, Any]) -> None:
        super().__init__()
        self.loss: Callable[[Tensor, Tensor], Tensor] = _build(criterion, settings)
        self.name = getattr(self.loss, "__name__", type(self.loss).__name__)

    def check(self, likelihood: Likelihood) -> None:
        """Refuse a loss that is meant for another kind of target."""
        if isinstance(likelihood, Gaussian):
            if likelihood.predicts_noise:
                raise ValueError(
                    "criterion scores the predicted mean alone, so it cannot train "
                    "noise='heteroscedastic'. Leave one of the two out."
                )
            unfit = isinstance(self.loss, _BINARY + _OF_CLASSES)
            targets, example = "numbers", "HuberLoss"
        elif isinstance(likelihood, Bernoulli):
            unfit = isinstance(self.loss, _OF_CLASSES)
            targets, example = "tags", "BCEWithLogitsLoss"
        else:
            n_classes = len(likelihood.get_buffer("class_weight"))
            unfit = isinstance(self.loss, _BINARY) and n_classes > 2
            targets, example = f"{n_classes} classes", "CrossEntropyLoss"
        if unfit:
            raise ValueError(
                f"criterion={self.name} is not a loss for {targets}, which y holds. "
                f"Use one that is, such as torch.nn.{example}, or None."
            )

    def forward(
        self, likelihood: Likelihood, output: Tensor, y: Tensor, weight: Tensor | None
    ) -> Tensor:
        """Return the batch's loss, with the rows' and the classes' weights."""
        if isinstance(likelihood, Gaussian):
            scores = likelihood.moments(output)[..., 0]
            return self._reduced(scores, y.to(scores.dtype), weight)
        assert isinstance(likelihood, Categorical | Bernoulli)
        if isinstance(likelihood, DenseCategorical):
            y = likelihood.matched(output, y)
            if isinstance(self.loss, _BINARY + _OF_CLASSES):
                output, y, weight = likelihood.by_label(output, y, weight)
            elif not self._skips_unlabeled and (y < 0).any():
                self._check_skips_unlabeled(likelihood, output, y)
        return self._of_classes(likelihood, output, y, weight)

    def _check_skips_unlabeled(
        self, likelihood: DenseCategorical, output: Tensor, y: Tensor
    ) -> None:
        with torch.enable_grad():
            output = output.detach().requires_grad_()
            loss = self._of_classes(likelihood, output, y, None)
            [slopes] = torch.autograd.grad(loss, output)
        if likelihood.layout.classes_last(slopes)[y < 0].any():
            raise ValueError(
                f"criterion={self.name} learns from pixels or tokens whose label is "
                "-100. Mask them out in the loss with y != -100."
            )
        self._skips_unlabeled = True

    def _of_classes(
        self,
        likelihood: Categorical | Bernoulli,
        output: Tensor,
        y: Tensor,
        weight: Tensor | None,
    ) -> Tensor:
        if (likelihood.class_weight != 1).any():
            weight = weighted(likelihood.weights_of(y), weight)  # (N,) or (N, T)
        logits = likelihood.logits(output)
        if isinstance(likelihood, Categorical):
            if likelihood.columns is not None:  # a class's weight follows its output
                order = torch.tensor(likelihood.columns, device=y.device).argsort()
                logits, y = (
                    logits[..., order],
                    order.argsort()[y.clamp_min(0)].where(y >= 0, y),
                )
            if isinstance(self.loss, nn.NLLLoss):
                return self._reduced(logits.log_softmax(-1), y, weight)
            binary = likelihood.one_output or isinstance(self.loss, _BINARY)
            if isinstance(self.loss, _OF_CLASSES) or not binary:
                return self._reduced(logits.movedim(-1, 1), y, weight)
        scores = logits[..., 1] - logits[..., 0]
        if isinstance(self.loss, nn.BCELoss):
            scores = scores.sigmoid()
        return self._reduced(scores, y.to(scores.dtype), weight)

    def _reduced(self, scores: Tensor, y: Tensor, weight: Tensor | None) -> Tensor:
        if weight is None:
            return self._call(scores, y).mean()
        reduction = getattr(self.loss, "reduction", None)
        if reduction is not None:
            self.loss.reduction = "none"  # type: ignore[attr-defined]
        try:
            losses = self._call(scores, y)
        finally:
            if reduction is not None:
                self.loss.reduction = reduction  # type: ignore[attr-defined]
        if losses.shape[: weight.ndim] != weight.shape:
            raise ValueError(
                f"With sample_weight or class_weight, criterion={self.name} must give "
                f"a loss for each weight, shaped {tuple(weight.shape)}, but it gave "
                f"{tuple(losses.shape)}. Return the losses without their mean."
            )
        losses = losses.reshape(*weight.shape, -1) * weight[..., None]
        return losses.sum() if reduction == "sum" else losses.mean()

    def _call(self, scores: Tensor, y: Tensor) -> Tensor:
        try:
            losses = self.loss(scores, y)
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            if is_device_fault(error):
                raise
            raise ValueError(
                f"criterion={self.name} cannot take predictions of shape "
                f"{tuple(scores.shape)} with targets of shape {tuple(y.shape)} and "
                f"dtype {y.dtype}. Use a loss that does. It raised: {error}"
            ) from error
        if not isinstance(losses, Tensor):
            raise TypeError(
                f"criterion={self.name} must return a tensor; got "
                f"{type(losses).__name__}."
            )
        return losses


def prior_share(likelihood: Likelihood) -> Tensor | float:
    """Return the penalty's factor that keeps its weight against a torch loss.

    That loss is a mean over the T columns where the likelihood's is a sum, and has no
    noise. With this factor, ``MSELoss`` and ``BCEWithLogitsLoss`` have its optimum.
    """
    if isinstance(likelihood, Gaussian):
        return 2 * likelihood.noise_variance.mean() / likelihood.n_targets
    return 1 / len(likelihood.class_weight) if isinstance(likelihood, Bernoulli) else 1


def _build(criterion: Any, settings: dict[str, Any]) -> Any:
    if inspect.isclass(criterion):
        try:
            criterion = criterion(**settings)
        except TypeError as error:
            raise ValueError(
                f"criterion={criterion.__name__} cannot be built from the criterion__ "
                f"settings {settings}: {error}"
            ) from error
    elif settings:
        names = ", ".join(f"criterion__{key}" for key in settings)
        raise ValueError(
            f"{names} needs criterion to be a class, such as "
            f"torch.nn.CrossEntropyLoss; got {criterion!r}."
        )
    if not callable(criterion):
        raise TypeError(
            "criterion must be a torch loss, its class, a function of (predictions, "
            f"targets) or None; got {criterion!r}."
        )
    return criterion
