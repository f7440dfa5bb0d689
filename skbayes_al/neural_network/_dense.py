"""The likelihood for dense prediction: a label for each pixel or token.

Each label is a categorical observation, so the prior is weighed against their number.
Shapes: N rows, M labels, C classes.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .._base import UNLABELED
from ..nn import Inputs, Survey
from ._categorical import Categorical
from ._dense_layout import Layout
from ._padding import token_entry


class DenseCategorical(Categorical):
    """Reads maps of logits. It also reads the rows that `by_label` makes of them."""

    #: The mean number of labels in a training row.
    labels_per_row = 1.0
    #: The token that pads rows which have no attention mask.
    pad_token: int | None = None

    def __init__(
        self,
        survey: Survey,
        layout: Layout,
        classes: np.ndarray,
        adopted: bool,
        named: dict[int, int],
    ) -> None:
        outputs = (survey.output, survey.training_output)
        output, in_training = (layout.as_rows(output) for output in outputs)
        flat = replace(survey, output=output, training_output=in_training)
        super().__init__(flat, classes, adopted, named)
        self.layout = layout
        #: The module's outputs for a row as long as the first ones.
        self.outputs_per_row = survey.output[0].numel()

    def logits(self, output: Tensor) -> Tensor:
        """Map outputs to logits, with the classes last."""
        return super().logits(self.layout.classes_last(output))

    def probabilities(self, output: Tensor) -> Tensor:
        return _along_classes(torch.softmax, self.logits(output).float())

    def matched(self, output: Tensor, y: Tensor) -> Tensor:
        """Return the labels in the outputs' shape: a batch is padded on its own."""
        shape = self.layout.map_shape(output)
        if self.layout.has_padding:
            y = F.pad(y, (0, shape[1] - y.shape[1]), value=UNLABELED)
        if y.shape != shape:
            raise ValueError(
                f"Each row of y has shape {tuple(y.shape[1:])}, but the module gives "
                f"outputs for {tuple(shape[1:])}."
            )
        return y.long()

    def as_long_as(self, x: Inputs, y: Tensor) -> Tensor:
        """Cut or pad a batch's labels to its tokens."""
        tokens = token_entry(x) if self.layout.has_padding else None
        extra = 0 if tokens is None else tokens.shape[1] - y.shape[1]
        return F.pad(y, (0, extra), value=UNLABELED)

    def row_losses(self, output: Tensor, y: Tensor) -> Tensor:
        # A constant divisor, so that a label counts alike in every row and batch.
        y = self.matched(output, y)
        logs = _along_classes(torch.log_softmax, self.logits(output))
        own = logs.movedim(-1, 0).gather(0, y.clamp_min(0)[None])[0]
        losses = -own.where(y >= 0, 0)
        return (losses * self.weights_of(y)).flatten(1).sum(1) / self.labels_per_row

    def weights_of(self, y: Tensor) -> Tensor:
        return self.class_weight[y.clamp_min(0)]

    def by_label(
        self, output: Tensor, y: Tensor, weight: Tensor | None, most: float = math.inf
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        y = self.matched(output, y).flatten()
        found = (y >= 0).nonzero()[:, 0]
        if len(found) > most * len(output):
            order = torch.randperm(
                len(found), generator=torch.Generator().manual_seed(0)
            )
            found = found[order[: int(most * len(output))].to(found.device)]
        if weight is not None:
            weight = weight[found // (len(y) // len(output))]
        return self.layout.as_rows(output)[found], y[found], weight


def _along_classes(function: Callable[[Tensor, int], Tensor], logits: Tensor) -> Tensor:
    """Apply a softmax. With few classes, a CPU is far faster along a first axis."""
    if logits.shape[-1] >= 16 or not logits.is_cpu:
        return function(logits, -1)
    return function(logits.movedim(-1, 0).contiguous(), 0).movedim(0, -1)
