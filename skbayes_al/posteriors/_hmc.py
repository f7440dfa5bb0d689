"""Hamiltonian Monte Carlo on the full batch."""

import math
import warnings
from typing import Any, Self

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from .._validation import check_integer
from ..nn._running import frozen
from ..nn._survey import Survey
from ._base import Training, diverged
from ._chain import ChainPosterior
from ._likelihood import Likelihood
from ._mixing import MIN_DRAWS, typical_mixing
from ._prior import LengthScale
from ._rows import merged
from ._target import Target, draw_noise

_MAX_WEIGHTS = 100_000
_MAX_PRODUCTS = 10**8  # multiplications in one pass over all the rows
_ACCEPTANCE = 0.75
_N_TUNING = 30  # trajectories
_AUTO_STEPS = [30, 120]
_MAX_R_HAT = 1.1
_MIN_SIZE = 10
_WATCHED_ROWS = 256


class HMC(ChainPosterior):
    """Hamiltonian Monte Carlo on all rows at once: the reference, for small nets.

    The net trains briefly as `MAP` does, and stays the point estimate. ``lr``,
    ``max_epochs``, the optimiser and callbacks act on that training only. From there
    one chain tunes its step, then keeps the state after each trajectory. Dropout is
    off in it, and BatchNorm keeps its trained statistics. A constant noise is sampled
    too, and its mean is kept. The built-in nets have 50 hidden units and no dropout.

    ``fit`` refuses ``augment``, more than 100,000 trainable weights, and more than
    10^8 multiplications in one pass over all the rows. It gives a
    ``ConvergenceWarning`` if ``r_hat_`` is above 1.1 or ``effective_sample_size_`` is
    below 10.

    Parameters
    ----------
    length_scale : "auto", float or dict, default="auto"
        The prior's length scale l: each weight is N(0, 1 / l^2). "auto" gives a
        variance of 2 over the unit's inputs, and 16 times that in a classifier's last
        layer. A dict such as ``{"dense.*": 2.0}`` sets the parameters whose names
        match, and leaves the rest "auto". Unless it names them, biases are N(0, 1)
        and the gains of normalisation layers N(1, 1). The prior takes no account of
        pretrained weights: freeze the layers that should keep them.
    n_draws : int, default=100
        The states to keep, at least 16. Draw s is state s mod ``n_draws``.
    n_steps : int or "auto", default="auto"
        Gradient steps in a trajectory, on average. Fewer are taken if they cross the
        whole prior. Many rows or little noise need more. "auto" takes 30, and if that
        mixes poorly, goes on with 120 and keeps only those states.

    Attributes
    ----------
    acceptance_rate_ : float
        The share of trajectories accepted after tuning, which aims at 0.75.
    r_hat_ : float
        Split R-hat: near 1 if the chain's four quarters agree. Many weights give the
        same function, so this is of the predictions: the median over up to 256
        training rows or, if worse, over their ten main components. It cannot reveal a
        mode that the chain never reached.
    effective_sample_size_ : float
        How many independent draws the states are worth: the median over those rows or,
        if worse, the least over those components.
    deterministic_ : list of str
        Layers that all draws share, because they are frozen.

    References
    ----------
    Neal (1996), "Bayesian learning for neural networks".
    """

    name = "hmc"
    _min_draws = MIN_DRAWS
    _min_steps = 100

    def __init__(
        self,
        *,
        length_scale: LengthScale = "auto",
        n_draws: int = 100,
        n_steps: int | str = "auto",
    ) -> None:
        self.length_scale = length_scale
        self.n_draws = n_draws
        self.n_steps = n_steps

    def _built_in_settings(self, is_regression: bool) -> dict[str, Any]:
        return {"hidden_sizes": (50,), "dropout": 0.0}

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        if self.n_steps != "auto":
            check_integer(self.n_steps, "n_steps, if not 'auto',")
        n_weights = sum(w.numel() for w in module.parameters() if w.requires_grad)
        if n_weights > _MAX_WEIGHTS:
            raise ValueError(
                f"posterior='hmc' takes at most {_MAX_WEIGHTS:,} trainable weights, "
                f"and the module has {n_weights:,}. Use a smaller one, or 'sgmcmc'."
            )
        with frozen(module), FlopCounterMode(display=False) as counter:
            self._point(module, survey.input.clone())
        counted = counter.get_total_flops() // (2 * len(survey.input))
        self._products_per_row = max(counted, n_weights)  # not every layer is counted
        return super()._prepare(module, survey, likelihood)

    def _fit(self, training: Training) -> Self:
        self._check_rows(training)
        training.optimize()
        likelihood, n_rows = training.likelihood, training.n_rows
        target = self._target(training, track_statistics=False)
        [(x, y)] = merged(training.batches_of(torch.randperm(n_rows)), n_rows)
        chain = _Chain(target, likelihood, x, y)
        lengths = _AUTO_STEPS if isinstance(self.n_steps, str) else [self.n_steps]
        chain.settle(lengths[0])
        for n_steps in lengths:
            chain.tune(n_steps)
            self._sample(chain, n_steps)
            if self.r_hat_ <= _MAX_R_HAT and self.effective_sample_size_ >= _MIN_SIZE:
                return self
        warnings.warn(
            f"The chain has mixed poorly: R-hat is {self.r_hat_:.2f}, and its "
            f"{self.n_draws} draws are worth {self.effective_sample_size_:.0f} "
            "independent ones. Scale the features, or raise posterior__n_steps "
            f"above {n_steps}.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return self

    def _sample(self, chain: "_Chain", n_steps: int) -> None:
        states, noises, trace, accepted = [], [], [], 0
        for _ in range(self.n_draws):
            before = chain.position
            chain.advance(n_steps)
            accepted += chain.position is not before
            states.append(chain.target.state(chain.position))
            trace.append(chain.predictions())
            if chain.likelihood.learns_noise:
                noises.append(float(chain.likelihood.noise_variance))
        self._store(states, noises, chain.likelihood)
        self.acceptance_rate_ = accepted / self.n_draws
        self.r_hat_, self.effective_sample_size_ = typical_mixing(np.stack(trace))

    def _check_rows(self, training: Training) -> None:
        if training.n_rows * self._products_per_row > _MAX_PRODUCTS:
            raise ValueError(
                f"posterior='hmc' takes at most {_MAX_PRODUCTS:,} multiplications in "
                "a pass over the data, which with this module is "
                f"{_MAX_PRODUCTS // self._products_per_row:,} rows; got "
                f"{training.n_rows:,}. Use a smaller module, or 'sgmcmc'."
            )
        if training.augments:
            raise ValueError(
                "posterior='hmc' needs the same rows at every step, so it cannot use "
                "augment. Remove that, or use 'sgmcmc'."
            )


class _Chain:
    """Trajectories under the prior N(0, I), with Gibbs steps on a constant noise."""

    def __init__(
        self, target: Target, likelihood: Likelihood, x: Tensor, y: Tensor
    ) -> None:
        self.target, self.likelihood, self._x, self._y = target, likelihood, x, y
        self.position, self.step = target.start, 0.3 / math.sqrt(len(y))
        energy, _, self._output = self._evaluate(self.position)
        if not energy.isfinite():
            raise diverged("the loss at the chain's start is not finite")

    def settle(self, n_steps: int) -> None:
        """Leave the start behind, and find the step's order of magnitude."""
        for length, rate in [(min(4, n_steps), 2.0)] * 20 + [(n_steps, 0.7)] * 10:
            excess = self.advance(length, settling=True) - _ACCEPTANCE
            self.step *= math.exp(rate * excess)

    def tune(self, n_steps: int) -> None:
        """Find the step that is accepted often enough."""
        logs = []
        for done in range(_N_TUNING):
            excess = self.advance(n_steps) - _ACCEPTANCE
            self.step *= math.exp(excess / math.sqrt(4 + done / 4))
            logs.append(math.log(self.step))
        self.step = math.exp(np.mean(logs[_N_TUNING // 2 :]))

    def advance(self, n_steps: int, settling: bool = False) -> float:
        """Propose one trajectory, and return the chance that it was accepted."""
        likelihood, step = self.likelihood, self.step
        if likelihood.learns_noise:
            square = float(likelihood.squared_errors(self._output, self._y).mean())
            variance = draw_noise(square, len(self._y), settling)
            likelihood.set_noise(variance)
            step *= math.sqrt(variance)  # as the posterior's narrow directions scale
        # A fixed length could match a period, and a fixed step could stick for good.
        for_step, for_length, threshold = torch.rand(3).tolist()
        step *= 0.5 + for_step
        # A quarter of a period crosses the prior, which no posterior is wider than.
        n_steps = math.ceil(min(n_steps, math.pi / 2 / step) * (0.5 + for_length))

        position, momentum = self.position.clone(), torch.randn_like(self.position)
        energy, gradient, output = self._evaluate(position)
        before = energy + momentum @ momentum / 2
        for done in range(n_steps):
            momentum.sub_(gradient, alpha=step if done else step / 2)
            position.add_(momentum, alpha=step)
            energy, gradient, output = self._evaluate(position)
        momentum.sub_(gradient, alpha=step / 2)
        gain = float(before - energy - momentum @ momentum / 2)
        chance = math.exp(min(gain, 0)) if math.isfinite(gain) else 0.0
        if threshold < chance:
            self.position, self._output = position, output
        return chance

    def predictions(self) -> np.ndarray:
        """Return some rows' outputs or, as logits are not identified, their losses."""
        values, y = self._output[:_WATCHED_ROWS], self._y[:_WATCHED_ROWS]
        if not self.likelihood.is_regression:
            values = torch.vmap(self.likelihood)(values[:, None], y[:, None])
        return values.flatten().float().cpu().numpy()

    def _evaluate(self, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        loss, gradient, output = self.target.evaluate(position, self._x, self._y)
        energy = torch.add(position @ position / 2, loss, alpha=len(self._y))
        return energy, position.add(gradient, alpha=len(self._y)), output
