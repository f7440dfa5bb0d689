"""What a posterior may know about a fit: its batches, its loop and its likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from ..nn import Inputs, join_rows, row_shapes


class Batch(tuple[Inputs, Tensor]):
    """Inputs and targets: a pair, as skorch's callbacks expect, with row weights."""

    weight: Tensor | None

    def __new__(cls, x: Inputs, y: Tensor, weight: Tensor | None = None) -> Self:
        batch = super().__new__(cls, (x, y))
        batch.weight = weight
        return batch

    def weights(self) -> Tensor:
        """Return the rows' weights, or ones."""
        if self.weight is None:
            return torch.ones(len(self[1]), device=self[1].device)
        return self.weight

    def __getnewargs__(self) -> tuple[Inputs, Tensor]:
        return self[0], self[1]


def merged(batches: Iterable[Batch], n_rows: int) -> Iterator[Batch]:
    """Join batches until they have at least ``n_rows``, or the padding changes."""

    def join() -> Batch:
        x, y = zip(*held, strict=True)
        weights = [batch.weight for batch in held if batch.weight is not None]
        return Batch(
            join_rows(x), torch.cat(y), torch.cat(weights) if weights else None
        )

    held: list[Batch] = []
    count = 0
    for batch in batches:
        if held and row_shapes(batch[0]) != row_shapes(held[0][0]):
            yield join()
            held, count = [], 0
        held.append(batch)
        count += len(batch[1])
        if count >= n_rows:
            yield join()
            held, count = [], 0
    if held:
        yield join()


def weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    """Multiply each row of the values by its weight."""
    return values if weight is None else (values.movedim(0, -1) * weight).movedim(-1, 0)


def row_mean(values: Tensor, weight: Tensor | None) -> Tensor:
    """Average over the rows, by their weights."""
    mean = weighted(values, weight).mean(0)
    return mean if weight is None else mean / weight.mean()


#: The share of a constant's loss that a net must remove to have learnt something.
MIN_GAIN = 0.01


class Likelihood(nn.Module):
    """Called on outputs and targets, gives the mean negative log-likelihood.

    All that differs between classification and regression is here, so that a
    posterior need not ask which it serves.
    """

    #: The default l of the weights' prior, and the least N that it is weighed against.
    length_scale: float
    min_rows: ClassVar[int] = 1
    #: The c in the variational methods' default KL weight, c sqrt(N / weights).
    kl_factor: ClassVar[float]
    #: How much wider a chain's prior is on the last layer than on the others.
    output_gain: ClassVar[float] = 1.0
    #: Whether the loss is quadratic in the outputs, given the noise.
    is_quadratic: ClassVar[bool] = False
    #: What `row_losses` leaves out.
    constant = 0.0

    def row_losses(self, output: Tensor, y: Tensor) -> Tensor:
        """Return each row's negative log-likelihood less `constant`, (N,)."""
        raise NotImplementedError

    def forward(
        self, output: Tensor, y: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        losses = self.row_losses(output, y)
        mean = (losses if weight is None else losses * weight).mean()
        return mean + self.constant if self.constant else mean

    def fisher(self, output: Tensor, y: Tensor) -> Tensor:
        """Return each row's Fisher information about its K outputs, (N, K, K)."""
        raise NotImplementedError

    def beats_constant(self, output: Tensor, y: Tensor, weight: Tensor) -> bool:
        """Return whether outputs fit y better than the best constant, or y is one."""
        raise NotImplementedError

    def trace(self, output: Tensor, y: Tensor) -> Tensor:
        """Return the values by which a chain's convergence is judged."""
        return output

    def observe(self, output: Tensor, y: Tensor, weight: Tensor | None) -> None:
        """Learn from a batch that the optimiser has just stepped on."""

    # The rest concerns a regressor's noise, in the standardised targets' units.
    # With several targets, it and each row's values gain a last axis for them.

    #: Whether `noise_variance` is one unknown number that the fit must set.
    learns_noise = False
    #: Whether the module's outputs set each row's noise.
    predicts_noise = False
    #: The noise's variance, or a factor on the predicted one.
    noise_variance: Tensor
    #: The last fit's targets, by which a later fit recognises its rows.
    last_targets = torch.empty(0)

    @property
    def fits_noise(self) -> bool:
        """Whether the fit sets the noise in either way."""
        return self.learns_noise or self.predicts_noise

    def moments(self, output: Tensor) -> Tensor:
        """Map outputs to the mean and the noise's variance, on a new last axis."""
        raise NotImplementedError

    def squared_errors(self, output: Tensor, y: Tensor) -> Tensor:
        """Return (N,) values whose mean is the best `noise_variance`."""
        raise NotImplementedError

    def set_noise(self, variance: Tensor | float) -> None:
        """Set `noise_variance`, keeping it above zero."""
        raise NotImplementedError

    def draw_noise(self, mean_square: float, n_rows: int, burning_in: bool) -> float:
        """Draw and set `noise_variance`, given the weights' errors: a Gibbs step."""
        raise NotImplementedError


class Training(ABC):
    """One call of an estimator's ``fit``, as `Posterior.train` receives it.

    The estimator makes it, after seeding torch's and numpy's global generators.

    Attributes
    ----------
    module : torch module
        The module being trained, on the estimator's device.
    likelihood : callable
        ``likelihood(output, y, weight=None)`` is a batch's mean negative
        log-likelihood, given the module's outputs.
    n_rows : int or float
        N, the number of rows that the prior is weighed against, or with
        ``sample_weight`` the sum of their weights.
    n_epochs : int
        The number of epochs that `optimize` takes.
    """

    n_rows: float
    n_epochs: int
    #: The rows of this call, and the part of N that ``partial_fit`` has carried over.
    _n_new_rows: int
    _n_earlier: float
    #: Whether this call goes on from an earlier fit.
    _continues: bool
    #: Whether `batches` are augmented.
    _augments: bool
    #: A regressor's `predictions` of rows, made by nets that had not seen them.
    _held_out: list[Tensor]

    @property
    @abstractmethod
    def module(self) -> nn.Module: ...

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    @abstractmethod
    def batches(self, augment: bool = True) -> Iterator[Batch]:
        """Yield one epoch of mini-batches, ready for `module` and `likelihood`.

        Each is a pair ``(x, y)``. Its attribute ``weight`` holds the rows' weights,
        scaled to a mean of 1 over the training set, or None. Pass it to `likelihood`.
        """

    @abstractmethod
    def optimize(self) -> None:
        """Run skorch's ``fit_loop`` on the likelihood plus `Posterior.penalty`."""

    @abstractmethod
    def restart(self) -> None:
        """Rebuild `module`, `likelihood` and the optimiser, to train another net."""

    @abstractmethod
    def _batches_of(self, rows: Tensor, whole: bool = False) -> Iterator[Batch]:
        """Yield these of the new rows in order, never augmented; as one if whole."""

    @abstractmethod
    def _weights_of(self, rows: Tensor) -> Tensor | None:
        """Return the weights that these of the new rows have in their batches."""

    @property
    @abstractmethod
    def _groups(self) -> Tensor:
        """Numbers from 0 for the new rows, shared by those to be left out together."""

    @abstractmethod
    def _leave_out(self, rows: Tensor) -> None:
        """Train without these of the new rows until `restart`."""


def diverged(symptom: str, remedy: str = "Lower lr") -> ValueError:
    """Return the error for a fit that has blown up."""
    return ValueError(f"Training diverged: {symptom}. {remedy}, or scale the features.")
