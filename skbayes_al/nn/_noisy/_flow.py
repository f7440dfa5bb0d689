"""A normalising flow of affine couplings."""

import math

import torch
from torch import Tensor, nn

_N_HIDDEN = 16


class _Coupling(nn.Module):
    """Scales and shifts some entries by a function of the others."""

    def __init__(self, n_given: int, n_moved: int) -> None:
        super().__init__()
        self.inner = nn.Parameter(torch.randn(n_given, _N_HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_N_HIDDEN, 2 * n_moved))

    def forward(self, given: Tensor, moved: Tensor) -> tuple[Tensor, Tensor]:
        hidden = (given @ self.inner / math.sqrt(len(self.inner))).tanh()
        shift, log_scale = (hidden @ self.outer).chunk(2, dim=-1)
        log_scale = log_scale.tanh()
        return shift.addcmul(moved, log_scale.exp()), log_scale.sum(-1)


class Flow(nn.Module):
    """Moves each half of a vector in turn (RealNVP: Dinh et al., 2017).

    It starts as the identity, and always maps zero to zero. A single entry has no
    other half, and stays as it is.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.halves = [size // 2, size - size // 2]
        orders = [self.halves, self.halves[::-1]] if size > 1 else []
        self.steps = nn.ModuleList(_Coupling(*sizes) for sizes in orders)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map (..., Z) to its image, and the log-determinant of the Jacobian."""
        if not self.steps:
            return x, x.new_zeros(x.shape[:-1])
        first, second = x.split(self.halves, dim=-1)
        second, log_det = self.steps[0](first, second)
        first, more = self.steps[1](second, first)
        return torch.cat([first, second], dim=-1), log_det + more
