"""The classifier's likelihood: from a module's outputs to class probabilities."""

import math
import warnings

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..nn import Survey
from ..posteriors import MIN_GAIN, Likelihood


class Categorical(Likelihood):
    """Reads a module's outputs as logits; called, gives the weighted mean loss."""

    class_weight: Tensor
    length_scale = 0.1
    kl_factor = 0.1
    output_gain = 4.0  # logits must reach about ten for confident predictions
    #: Whether ``columns`` follow the listed classes, without evidence from the rows.
    order_is_assumed = False

    def __init__(
        self, survey: Survey, classes: np.ndarray, adopted: bool, named: dict[int, int]
    ) -> None:
        super().__init__()
        output = survey.output
        n_outputs = math.prod(output.shape[1:])
        if output.ndim > 2:
            raise ValueError(
                "The module must give one row of logits per example, shaped (N, "
                f"{len(classes)}); for 3 rows it gave {tuple(output.shape)}. For a "
                "label for each pixel or token, pass y as (n, H, W) or (n, T)."
            )
        self.flat = output.ndim == 1
        self.one_output = n_outputs == 1 and len(classes) == 2
        self.columns = (
            None if self.one_output else _columns(n_outputs, classes, adopted, named)
        )
        if survey.ends_in_sigmoid and not self.one_output:
            raise ValueError(
                f"The module ends in a sigmoid over {n_outputs} outputs, which are "
                "not the probabilities of one class a row. Remove it and return logits."
            )
        if survey.ends_in_log_sigmoid and self.one_output:
            raise ValueError(
                "The module ends in a log-sigmoid. Remove it and return the logit."
            )
        # Log-probabilities need no care: they are valid logits.
        self.gives_probabilities = survey.ends_in_sigmoid or sums_to_one(output)
        in_training = survey.trains_on_sigmoid or sums_to_one(survey.training_output)
        if self.gives_probabilities != in_training and not adopted:
            raise ValueError(
                "The module gives probabilities in one of training and evaluation "
                "mode, and not in the other. Return logits in both."
            )
        self.register_buffer("class_weight", torch.ones(len(classes)))

    def logits(self, output: Tensor) -> Tensor:
        """Map outputs to (..., N, C) logits."""
        output = output[..., None] if self.flat else output
        if self.one_output:
            other = 1 - output if self.gives_probabilities else torch.zeros_like(output)
            output = torch.cat([other, output], dim=-1)
        if self.gives_probabilities:
            output = output.clamp_min(torch.finfo(output.dtype).tiny).log()
        return output if self.columns is None else output[..., self.columns]

    def probabilities(self, output: Tensor) -> Tensor:
        """Map outputs to (..., N, C) probabilities."""
        return self.logits(output).softmax(-1, dtype=torch.float32)

    def row_losses(self, output: Tensor, y: Tensor) -> Tensor:
        losses = F.cross_entropy(self.logits(output), y, reduction="none")
        return losses * self.weights_of(y)

    def weights_of(self, y: Tensor) -> Tensor:
        """Return each label's class weight."""
        return self.class_weight[y]

    def by_label(
        self, output: Tensor, y: Tensor, weight: Tensor | None, most: float = math.inf
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Flatten to one row per label, keeping about ``most`` labels per input row."""
        return output, y, weight

    def beats_constant(self, output: Tensor, y: Tensor, weight: Tensor) -> bool:
        logits, shares = self.logits(output).float(), weight * self.class_weight[y]
        shares = shares / shares.sum()
        frequencies = shares @ F.one_hot(y, logits.shape[1]).float()
        loss = shares @ F.cross_entropy(logits, y, reduction="none")
        right = shares @ (logits.argmax(1) == y).float()
        entropy = torch.special.entr(frequencies).sum()
        return beats_frequencies(loss, entropy, right, frequencies.max(), len(y))

    def trace(self, output: Tensor, y: Tensor) -> Tensor:
        return self.row_losses(output, y)  # logits are known only up to a shift

    def fisher(self, output: Tensor, y: Tensor) -> Tensor:
        def log_probabilities(row: Tensor) -> Tensor:
            return self.logits(row[0] if self.flat else row).log_softmax(-1)

        output = output.detach().float()
        rows = output.reshape(len(output), -1)
        scores = torch.func.vmap(torch.func.jacrev(log_probabilities))(rows)
        weights = self.probabilities(output) * self.class_weight[y, None]
        return scores.mT @ (weights[:, :, None] * scores)


def beats_frequencies(
    loss: Tensor, entropy: Tensor, right: Tensor, commonest: Tensor, n_rows: int
) -> bool:
    """Compare with the class frequencies by loss or, if underconfident, accuracy."""
    error = (commonest * (1 - commonest) / n_rows).sqrt()
    hopeless = loss >= (1 - MIN_GAIN) * entropy and right <= commonest + error
    return not (hopeless and entropy > 1e-4)


def sums_to_one(output: Tensor) -> bool:
    """Return whether each row holds the probabilities of several classes."""
    if output.ndim < 2 or output.shape[1] == 1:
        return False
    return bool((output >= 0).all() and ((output.sum(1) - 1).abs() < 1e-4).all())


def _columns(
    n_outputs: int, classes: np.ndarray, adopted: bool, named: dict[int, int]
) -> list[int] | None:
    """Choose each class's output, given those that the module has ``named``."""
    labels = classes.tolist()
    found = (
        f"The module has {n_outputs} output(s) for the {len(labels)} classes {labels}."
    )
    if n_outputs < len(labels):
        raise ValueError(f"{found} Give its last layer one output per class.")
    free = (output for output in range(n_outputs) if output not in named.values())
    columns = [named[i] if i in named else next(free) for i in range(len(labels))]
    if n_outputs == len(labels):
        return columns if named else None
    advice = "List a class for every output with classes=[...]."
    if not named and all(label in range(n_outputs) for label in labels):
        columns = [int(label) for label in labels]
    elif adopted and len(named) < len(labels):
        raise ValueError(f"{found} It is not known which output is which. {advice}")
    warnings.warn(f"{found} Only outputs {columns} are used. {advice}", stacklevel=2)
    return columns
