"""Hamiltonian Monte Carlo on the full batch."""

import math
import warnings
from typing import ClassVar

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from .._utils import check_integer
from ..nn import Survey, frozen, point_pass
from ._mcmc import MIN_DRAWS, ChainPosterior, Target, typical_mixing
from ._prior import LengthScale
from ._training import Batch, Likelihood, Training, diverged

_MAX_WEIGHTS = 100_000
_MAX_PRODUCTS = 10**8  # multiplications in one pass over all the rows
_AUTO_STEPS = [30, 120]  # leapfrog steps in a trajectory: a first try, and a second
_MAX_R_HAT = 1.1  # the customary limit
_MIN_SIZE = 10  # effective draws, below which their variance means little
_WATCHED_ROWS = 256
# These tune the step size. They set how fast the chain mixes, not what it samples.
_ACCEPTANCE = 0.75  # amid the usual targets of 0.65 to 0.8
_FIRST_STEP = 0.3  # over sqrt(N), as the posterior narrows; burn-in corrects it
# Each burn-in stage has a number of trajectories, a cap on their leapfrog steps, and a
# gain by which excess acceptance raises the log step size. Short trajectories find the
# step size's order of magnitude cheaply.
_BURN_IN = [(20, 4, 2.0), (10, math.inf, 0.7)]
_N_TUNING = 30  # trajectories after those; the second half's steps are averaged


class HMC(ChainPosterior):
    """Hamiltonian Monte Carlo on all rows at once: the reference, for small nets.

    The net trains briefly as `MAP` does, and stays the point estimate. ``lr``,
    ``max_epochs``, the optimiser and callbacks act on that training only. One chain
    starts from there. It tunes its step size during burn-in, then keeps the state after
    each trajectory of leapfrog steps. Dropout is off in the chain, and BatchNorm keeps
    its trained statistics. A constant noise is sampled too, and its mean is kept. The
    built-in nets have 50 hidden units and no dropout.

    ``fit`` refuses ``augment``, ``criterion``, ``sample_weight``, several numeric
    targets, labels for pixels or tokens, more than 100,000 trainable weights, and more
    than 10^8 multiplications in one pass over all the rows. ``partial_fit``,
    ``warm_start`` and ``max_epochs=0`` are not supported. A ``ConvergenceWarning`` is
    given if ``r_hat_`` is above 1.1 or ``effective_sample_size_`` is below 10.

    Parameters
    ----------
    length_scale : "auto", float or dict, default="auto"
        The prior's length scale l: each weight is N(0, 1 / l^2). "auto" gives a
        variance of 2 / fan-in, and 16 times that in a classifier's last layer. A dict
        such as ``{"dense.*": 2.0}`` sets the parameters whose names match, and leaves
        the rest "auto". Unless it names them, biases are N(0, 1) and the gains of
        normalisation layers N(1, 1). Under "auto", layers recognised as pretrained are
        frozen. With any other value, freeze those that should keep their weights.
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

    Neal (2011), "MCMC using Hamiltonian dynamics".

    Examples
    --------
    >>> from torch import nn
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], [0, 1, 0, 1]
    >>> model = BNNClassifier(lambda: nn.Linear(1, 2), max_epochs=5, random_state=0)
    >>> model.set_params(posterior=HMC(n_steps=3)).fit(X, y).posterior_.r_hat_ < 1.1
    True
    """

    name = "hmc"
    _min_draws = MIN_DRAWS
    _min_steps = 100
    _module_defaults: ClassVar = {"hidden_sizes": (50,), "dropout": 0.0}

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

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        if self.n_steps != "auto":
            check_integer(self.n_steps, "n_steps, if not 'auto',")
        n_weights = sum(w.numel() for w in module.parameters() if w.requires_grad)
        if n_weights > _MAX_WEIGHTS:
            raise ValueError(
                f"posterior='hmc' takes at most {_MAX_WEIGHTS:,} trainable weights, "
                f"and the module has {n_weights:,}. Use a smaller one, or 'sgmcmc'."
            )
        with frozen(module), FlopCounterMode(display=False) as counter:
            point_pass(module, survey.input.clone())
        counted = counter.get_total_flops() // (2 * len(survey.input))
        self._products_per_row = max(counted, n_weights)  # not every layer is counted
        super()._adapt(module, survey, likelihood)

    def train(self, training: Training) -> None:
        self._check_rows(training)
        training.optimize()
        likelihood, n_rows = training.likelihood, training._n_new_rows
        target = self._target(training, track_statistics=False)
        [batch] = training._batches_of(torch.randperm(n_rows), whole=True)
        chain = _Chain(target, likelihood, batch)
        lengths = _AUTO_STEPS if isinstance(self.n_steps, str) else [self.n_steps]
        chain.burn_in(lengths[0])
        for n_steps in lengths:
            chain.tune(n_steps)
            self._sample(chain, n_steps)
            if self.r_hat_ <= _MAX_R_HAT and self.effective_sample_size_ >= _MIN_SIZE:
                return
        warnings.warn(
            f"The chain has mixed poorly: R-hat is {self.r_hat_:.2f}, and the "
            f"effective sample size is {self.effective_sample_size_:.0f} of "
            f"{self.n_draws} draws. Scale the features, or raise posterior__n_steps "
            f"above {n_steps}.",
            ConvergenceWarning,
            stacklevel=2,
        )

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
        if training._augments:
            raise ValueError(
                "posterior='hmc' needs the same rows at every step, so it cannot use "
                "augment. Remove that, or use 'sgmcmc'."
            )


class _Chain:
    """Trajectories under the prior N(0, I), with Gibbs steps on a constant noise."""

    def __init__(self, target: Target, likelihood: Likelihood, batch: Batch) -> None:
        self.target, self.likelihood, self._batch = target, likelihood, batch
        self._y = batch[1]
        self.position, self.step = target.start, _FIRST_STEP / math.sqrt(len(self._y))
        energy, _, self._output = self._evaluate(self.position)
        if not energy.isfinite():
            raise diverged("the loss at the chain's start is not finite")

    def burn_in(self, n_steps: int) -> None:
        """Leave the start behind, and find the step's order of magnitude."""
        for count, most, gain in _BURN_IN:
            for _ in range(count):
                chance = self.advance(int(min(most, n_steps)), burning_in=True)
                self.step *= math.exp(gain * (chance - _ACCEPTANCE))

    def tune(self, n_steps: int) -> None:
        """Find the step that is accepted often enough."""
        logs = []
        for done in range(_N_TUNING):
            excess = self.advance(n_steps) - _ACCEPTANCE
            # Robbins-Monro: the gain falls slowly from 0.5, so that the step settles.
            self.step *= math.exp(excess / math.sqrt(4 + done / 4))
            logs.append(math.log(self.step))
        self.step = math.exp(np.mean(logs[_N_TUNING // 2 :]))

    def advance(self, n_steps: int, burning_in: bool = False) -> float:
        """Propose one trajectory, and return the chance that it was accepted."""
        likelihood, step = self.likelihood, self.step
        if likelihood.learns_noise:
            square = float(likelihood.squared_errors(self._output, self._y).mean())
            variance = likelihood.draw_noise(square, len(self._y), burning_in)
            step *= math.sqrt(variance)  # as the posterior's narrow directions scale
        # A fixed length could match a period, and a fixed step could stick for good,
        # so each is jittered from half to one and a half times.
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
        """Return the likelihood's trace on some rows."""
        rows = slice(_WATCHED_ROWS)
        values = self.likelihood.trace(self._output[rows], self._y[rows])
        return values.flatten().float().cpu().numpy()

    def _evaluate(self, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        loss, gradient, output = self.target.evaluate(position, self._batch)
        energy = torch.add(position @ position / 2, loss, alpha=len(self._y))
        return energy, position.add(gradient, alpha=len(self._y)), output
