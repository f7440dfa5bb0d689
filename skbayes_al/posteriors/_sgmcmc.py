"""Stochastic-gradient Markov chain Monte Carlo."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Self

import torch
from torch import Tensor

from ._base import Training, diverged
from ._chain import ChainPosterior
from ._prior import LengthScale
from ._target import Target, draw_noise

_LENGTH = 6  # of the chain, in trainings
_STEP = 0.4  # in deviations of the narrowest direction; 2 is unstable
_EXACT_STEP = 1.0  # where one batch holds every row
_MAX_HEAT = 0.1  # what gradient noise may add to that direction's variance
_MIN_FRICTION = 0.02


class SGMCMC(ChainPosterior):
    """Stochastic-gradient Hamiltonian Monte Carlo: draws are states of one chain.

    The net trains as `MAP` does, and stays the point estimate. From there the chain
    runs on the same mini-batches for six times as many epochs, so ``max_epochs`` sets
    its length. The first third is discarded. It sets its own step and friction from
    the gradients: ``lr``, the optimiser and callbacks act on the training only.

    Dropout is off in the chain, augmentation is on, and each draw has its own
    BatchNorm statistics. A constant noise is sampled too, and its mean is kept.

    No step is ever rejected, so the draws are approximate. With many rows the steps
    are short, and the draws stay near the trained net.

    Parameters
    ----------
    length_scale : "auto", float or dict, default="auto"
        The prior's length scale: see `HMC`.
    n_draws : int, default=50
        The states to keep, each a copy of the trainable weights. Draw s is state s
        mod ``n_draws``.

    Attributes
    ----------
    deterministic_ : list of str
        Layers that all draws share, because they are frozen.

    References
    ----------
    Chen, Fox and Guestrin (2014), "Stochastic gradient Hamiltonian Monte Carlo".
    """

    name = "sgmcmc"

    def __init__(
        self, *, length_scale: LengthScale = "auto", n_draws: int = 50
    ) -> None:
        self.length_scale = length_scale
        self.n_draws = n_draws

    def _fit(self, training: Training) -> Self:
        training.optimize()
        likelihood = training.likelihood
        target = self._target(training, track_statistics=True)
        sizes = [len(y) for _, y in training.batches(augment=False)]
        n_steps = _LENGTH * training.n_epochs * len(sizes)
        n_discarded = n_steps // 3
        gap = max(1, (n_steps - n_discarded) // self.n_draws)
        chain = _chain(target, training, sizes, n_discarded)
        states, noises = [], []
        stop = n_discarded + gap * self.n_draws
        for position in islice(chain, n_discarded + gap - 1, stop, gap):
            states.append(target.state(position))
            if likelihood.learns_noise:
                noises.append(float(likelihood.noise_variance))
        self._store(states, noises, likelihood)
        return self


def _chain(
    target: Target, training: Training, sizes: list[int], n_discarded: int
) -> Iterator[Tensor]:
    """Yield each position at which a gradient was taken, for ever."""
    likelihood, n_rows = training.likelihood, training.n_rows
    # Rows count alike in a short last batch, so an epoch adds up to the full gradient.
    row_weight = n_rows * len(sizes) / sum(sizes)
    dynamics = _Langevin(target.start, len(sizes), n_discarded)
    mean_square = float(likelihood.noise_variance) if likelihood.learns_noise else 0.0
    while True:
        if likelihood.learns_noise:
            settling = dynamics.n_steps <= n_discarded // 3
            likelihood.set_noise(draw_noise(mean_square, n_rows, settling))
        errors = []
        for x, y in training.batches():
            _, gradient, output = target.evaluate(dynamics.position, x, y)
            yield dynamics.position
            dynamics.advance(gradient.mul_(row_weight * len(y)))
            if likelihood.learns_noise:
                errors.append(likelihood.squared_errors(output, y))
        if errors:
            mean_square = float(torch.cat(errors).mean())


class _Langevin:
    """Langevin dynamics with momentum, under the prior N(0, I)."""

    def __init__(self, start: Tensor, n_batches: int, n_discarded: int) -> None:
        self.position, self.n_steps = start.clone(), 0
        self._momentum, self._last = torch.randn_like(start), torch.zeros_like(start)
        self._n_discarded = n_discarded
        self._stiffness, self._stride = 0.0, _STEP if n_batches > 1 else _EXACT_STEP
        # An epoch's gradient errors cancel, so a short one heats the chain less.
        heat = _STEP**2 * (1 - 1 / n_batches) * min(1, _STEP**2 * n_batches / 12)
        self._friction = min(max(heat / _MAX_HEAT, _MIN_FRICTION), 0.5)

    def advance(self, gradient: Tensor) -> None:
        """Take a step, given an estimate of the negative log-likelihood's gradient."""
        step = self._step(gradient)
        # Friction is the share of the momentum's variance that a step renews.
        friction = max(self._friction, -math.expm1(-2 * step))
        position, momentum = self.position, self._momentum
        momentum.sub_(gradient, alpha=step).sub_(position, alpha=step)
        # With friction in mid-move, a Gaussian is sampled exactly at any stable step.
        position.add_(momentum, alpha=step / 2)
        momentum.mul_(math.sqrt(1 - friction))
        momentum.add_(torch.randn_like(momentum), alpha=math.sqrt(friction))
        position.add_(momentum, alpha=step / 2)
        self.n_steps += 1

    def _step(self, gradient: Tensor) -> float:
        """Follow the top eigenvalue of the gradients' covariance.

        That covariance is the curvature plus the batches' noise, and both limit the
        step. Products of successive gradients measure its largest directions.
        """
        square, product = float(gradient @ gradient), float(gradient @ self._last)
        if not math.isfinite(square):
            raise diverged("the chain's gradient is not finite", "Raise length_scale")
        self._last = gradient
        if not self.n_steps:  # at a mode, the gradient understates the curvature
            self._stiffness = max(square, 1e4)
        rate = 0.03 if self.n_steps < self._n_discarded else 0.003
        self._stiffness += rate * (abs(product) - self._stiffness)
        return self._stride / math.sqrt(1 + max(self._stiffness, square / 100))
