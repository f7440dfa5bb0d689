"""The multilabel likelihood: each output is one tag's log odds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .._base import class_weights
from ..nn import Survey
from ..posteriors import Likelihood
from ._categorical import Categorical, beats_frequencies, sums_to_one

_EPS = torch.finfo(torch.float32).eps


class Bernoulli(Likelihood):
    """Reads each of T tags as a choice between two classes, absent and present."""

    class_weight: Tensor  # (T, 2)
    length_scale = Categorical.length_scale
    kl_factor, output_gain = Categorical.kl_factor, Categorical.output_gain

    def __init__(self, survey: Survey, n_tags: int, adopted: bool) -> None:
        super().__init__()
        output = survey.output
        if output.shape[1:] != (n_tags,):
            raise ValueError(
                f"y is a matrix of {n_tags} tags, so the module must give {n_tags} "
                f"logits a row; for 3 rows it gave {tuple(output.shape)}."
            )
        softmax = sums_to_one(output) or sums_to_one(output.exp())
        if survey.ends_in_log_sigmoid or (softmax and not survey.ends_in_sigmoid):
            raise ValueError(
                "y is a matrix of tags, but the module ends in a softmax, a "
                "log-softmax or a log-sigmoid. Remove it and return logits; or, for "
                "one class a row, pass y.argmax(axis=1)."
            )
        self.gives_probabilities = survey.ends_in_sigmoid
        if self.gives_probabilities != survey.trains_on_sigmoid and not adopted:
            raise ValueError(
                "The module ends in a sigmoid in one of training and evaluation mode, "
                "and not in the other. Return logits in both."
            )
        self.register_buffer("class_weight", torch.ones(n_tags, 2))

    def _log_odds(self, output: Tensor) -> Tensor:
        output = output.to(torch.promote_types(output.dtype, torch.float32))
        if not self.gives_probabilities:
            return output
        tiny = torch.finfo(output.dtype).tiny
        return output.clamp_min(tiny).log() - (1 - output).clamp_min(tiny).log()

    def weights_of(self, y: Tensor) -> Tensor:
        """Return the class weight of each tag's presence or absence, (N, T)."""
        return torch.where(y > 0, self.class_weight[:, 1], self.class_weight[:, 0])

    def logits(self, output: Tensor) -> Tensor:
        """Map outputs to (..., N, T, 2) logits."""
        return F.pad(self._log_odds(output)[..., None], (1, 0))

    def probabilities(self, output: Tensor) -> Tensor:
        """Map outputs to (..., N, T) probabilities, which never round to 0 or 1."""
        return self._log_odds(output).float().sigmoid().clamp(_EPS**4, 1 - _EPS)

    def _losses(self, output: Tensor, y: Tensor) -> Tensor:
        return F.softplus(self._log_odds(output) * (1 - 2 * y))  # (N, T)

    def row_losses(self, output: Tensor, y: Tensor) -> Tensor:
        return (self._losses(output, y) * self.weights_of(y)).sum(1)

    def beats_constant(self, output: Tensor, y: Tensor, weight: Tensor) -> bool:
        shares = weight[:, None] * self.weights_of(y)
        shares = shares / shares.sum(0).clamp_min(_EPS)
        rates = (shares * y).sum(0).clamp(0, 1)
        entropy = (torch.special.entr(rates) + torch.special.entr(1 - rates)).mean()
        loss = (shares * self._losses(output, y)).sum(0).mean()
        right = (shares * ((self._log_odds(output) > 0) == y)).sum(0).mean()
        commonest = torch.maximum(rates, 1 - rates).mean()
        return beats_frequencies(loss, entropy, right, commonest, y.numel())

    def fisher(self, output: Tensor, y: Tensor) -> Tensor:
        log_odds = self._log_odds(output.detach())
        information = log_odds.sigmoid() * (-log_odds).sigmoid()
        if self.gives_probabilities:
            information = 1 / information.clamp_min(_EPS**2)
        return (information * self.weights_of(y)).diag_embed()


def are_tags(y: np.ndarray, survey: Survey) -> bool:
    """Return whether a 0/1 ``y`` holds tags, not token labels, given the outputs."""
    binary = y.ndim == 2 and y.dtype != "O" and ((y == 0) | (y == 1)).all()
    return bool(binary and survey.output.ndim < 3)


def tag_weights(
    class_weight: Any, y: np.ndarray, weight: np.ndarray | None
) -> np.ndarray:
    """Return (T, 2) weights of each tag's absence and presence, with a mean of 1."""
    tags, pair = np.arange(y.shape[1]), np.arange(2)
    settings = [class_weight] * len(tags)
    if not isinstance(class_weight, str | None):
        class_weights(class_weight, tags, tags)  # checks it
        settings = [{1: class_weight.get(tag, 1.0)} for tag in tags.tolist()]
    found = [
        class_weights(s, pair, y[:, tag], weight) for tag, s in enumerate(settings)
    ]
    return np.stack(found)
