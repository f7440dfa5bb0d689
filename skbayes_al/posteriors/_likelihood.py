"""What a posterior may know about the targets."""

import torch
from torch import Tensor, nn


class Likelihood(nn.Module):
    """Called on a module's outputs and their targets, gives the mean negative log.

    Regression targets are standardised, and so is the noise.
    """

    is_regression = False
    #: Whether `noise_variance` is one unknown number that the fit must set.
    learns_noise = False
    #: Whether the module's outputs set each row's noise.
    predicts_noise = False
    #: Regression only: the noise's variance, or a factor on the predicted one.
    noise_variance: Tensor
    #: Regression only: the last fit's targets, by which its rows are known again.
    last_targets = torch.empty(0)

    def fisher(self, output: Tensor, y: Tensor) -> Tensor:
        """Return each row's Fisher information about its K outputs, (N, K, K)."""
        raise NotImplementedError

    def moments(self, output: Tensor) -> Tensor:
        """Regression only: map outputs to (..., N, 2), the mean and noise variance."""
        raise NotImplementedError

    def squared_errors(self, output: Tensor, y: Tensor) -> Tensor:
        """Regression only: return (N,) values whose mean is the best noise_variance."""
        raise NotImplementedError

    def set_noise(self, variance: Tensor | float) -> None:
        """Regression only: set `noise_variance`, keeping it above zero."""
        raise NotImplementedError

    def observe(self, output: Tensor, y: Tensor) -> None:
        """Learn from a batch that the optimiser has just stepped on."""
