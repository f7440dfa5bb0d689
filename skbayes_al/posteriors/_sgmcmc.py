"""Stochastic-gradient Markov chain Monte Carlo."""

import math
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from ._mcmc import ChainPosterior, Target
from ._prior import LengthScale
from ._training import Training, diverged

_LENGTH = 6  # the chain's epochs, as a multiple of the training's
_STEP = 0.4  # in deviations of the narrowest direction; 2 is unstable
_EXACT_STEP = 1.0  # where one batch holds every row
_MAX_HEAT = 0.1  # what gradient noise may add to that direction's variance
# The share of the momentum's variance that a step renews. With less, the chain
# forgets too slowly; with more, it is a random walk.
_MIN_FRICTION, _MAX_FRICTION = 0.02, 0.5
# The stiffness is a running mean of the gradients' top eigenvalue. It follows the last
# 30 steps or so in burn-in. Later it follows 300, as a step that adapts biases draws.
_BURN_IN_RATE, _SAMPLING_RATE = 0.03, 0.003
_FIRST_STIFFNESS = 1e4  # a cautious start: at a mode, the gradient hides the curvature
_MAX_KICK = 10  # in strides: a sudden, huge gradient shortens its own step


class SGMCMC(ChainPosterior):
    """Stochastic-gradient Hamiltonian Monte Carlo: draws are states of one chain.

    The net trains as `MAP` does, and stays the point estimate. From there the chain
    runs on the same mini-batches for six times as many epochs, so ``max_epochs`` sets
    its length. The first third is discarded as burn-in. The chain sets its own step
    size and friction from the gradients: ``lr``, the optimiser and callbacks act on the
    training only.

    Dropout is off in the chain, augmentation is on, and each draw has its own
    BatchNorm statistics. A constant noise is sampled too, and its mean is kept.

    No step is ever rejected, so the draws are approximate. With many rows the steps
    are short, and the draws stay near the trained net. ``criterion``,
    ``sample_weight``, several numeric targets, labels for pixels or tokens,
    ``partial_fit``, ``warm_start`` and ``max_epochs=0`` are not supported.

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

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=SGMCMC(n_draws=10), max_epochs=5)
    >>> model.fit(X, y).posterior_.n_functions
    10
    """

    name = "sgmcmc"

    def __init__(
        self, *, length_scale: LengthScale = "auto", n_draws: int = 50
    ) -> None:
        self.length_scale = length_scale
        self.n_draws = n_draws

    def train(self, training: Training) -> None:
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


def _chain(
    target: Target, training: Training, sizes: list[int], n_discarded: int
) -> Iterator[Tensor]:
    """Yield each position at which a gradient was taken, for ever."""
    likelihood, n_rows = training.likelihood, training._n_new_rows
    # Rows count alike in a short last batch, so an epoch adds up to the full gradient.
    row_weight = n_rows * len(sizes) / sum(sizes)
    dynamics = _Langevin(target.start, len(sizes), n_discarded)
    mean_square = float(likelihood.noise_variance) if likelihood.learns_noise else 0.0
    while True:
        if likelihood.learns_noise:
            early = dynamics.n_steps <= n_discarded // 3
            likelihood.draw_noise(mean_square, n_rows, early)
        errors = []
        for batch in training.batches():
            y = batch[1]
            _, gradient, output = target.evaluate(dynamics.position, batch)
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
        # An epoch's gradient errors cancel, so a short one heats the chain less: a
        # walk that returns to its start after B steps has a variance of B / 12 about
        # its mean.
        heat = _STEP**2 * (1 - 1 / n_batches) * min(1, _STEP**2 * n_batches / 12)
        self._friction = min(max(heat / _MAX_HEAT, _MIN_FRICTION), _MAX_FRICTION)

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
        if not self.n_steps:
            self._stiffness = max(square, _FIRST_STIFFNESS)
        rate = _BURN_IN_RATE if self.n_steps < self._n_discarded else _SAMPLING_RATE
        self._stiffness += rate * (abs(product) - self._stiffness)
        return self._stride / math.sqrt(1 + max(self._stiffness, square / _MAX_KICK**2))
