"""Markov chain Monte Carlo: what `HMC` and `SGMCMC` share.

That is the density that they sample, the states that they keep, and the convergence
diagnostics of Vehtari et al. (2021).
"""

import math
import warnings
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from scipy.special import ndtri
from scipy.stats import rankdata
from torch import Tensor, nn

from .._utils import check_integer
from ..nn import (
    DropoutCall,
    Inputs,
    NoiseOff,
    State,
    Survey,
    agree,
    deep_copy,
    frozen,
    is_device_fault,
    run_module,
    snapshot,
    start_training,
)
from ._base import DENSE, Sampler, untreated_layers
from ._last_layers import last_layers
from ._prior import (
    LengthScale,
    WeightDecayPosterior,
    fan_in,
    free_parameters,
    length_scales,
)
from ._training import Batch, Likelihood, Training

# Beyond this, arithmetic outweighs the cost of a call, and batching gains nothing.
_MAX_BATCHED_WEIGHTS = 2**15
_BATCHED_VALUES = 2**20  # about what a CPU's cache holds
_MIN_BATCHED_STATES = 8  # fewer are not worth vmap's overhead
_PARTS = 4  # the chain is split into this many for R-hat
MIN_DRAWS = 4 * _PARTS
_COMPONENTS = 10  # principal components in the convergence diagnostics


def prior_deviations(
    setting: LengthScale, module: nn.Module, x: Inputs, likelihood: Likelihood
) -> dict[str, float]:
    """Return each trainable parameter's standard deviation under the prior."""
    given = setting.values() if isinstance(setting, Mapping) else [setting]
    scales = length_scales(setting, module, lambda weight: 0.0)
    if not all(given):
        raise ValueError(
            "MCMC needs a proper prior, so length_scale cannot be None or 0; got "
            f"{setting!r}."
        )
    gain = likelihood.output_gain
    last = [layer.weight for layer in last_layers(module, x)] if gain != 1 else []

    def deviation(name: str, w: Tensor) -> float:
        if name in scales:
            return 1 / scales[name]
        if w.ndim < 2:
            return 1.0
        return math.sqrt(2 / fan_in(w)) * (gain if name in last else 1)

    parameters = free_parameters(module).items()
    return {name: deviation(name, w) for name, w in parameters if w.requires_grad}


class _DropoutDetector(NoiseOff):
    needed = False

    def drop(self, call: DropoutCall, x: Tensor) -> Tensor:
        self.needed |= call.training and call.rate > 0
        return x


class Target:
    """A copy of the module, moved by a flat position whose prior is N(0, I).

    Dropout is off. BatchNorm keeps its statistics unless ``track_statistics``.
    """

    def __init__(
        self,
        module: nn.Module,
        likelihood: Likelihood,
        deviations: dict[str, float],
        track_statistics: bool,
    ) -> None:
        self._module, self._likelihood = deep_copy(module), likelihood
        self._set_modes(track_statistics)
        self._must_intercept = True
        self._parameters = [self._module.get_parameter(name) for name in deviations]
        values = torch.cat([w.detach().flatten() for w in self._parameters])
        values = values.to(torch.promote_types(values.dtype, torch.float32))
        self._sizes = [w.numel() for w in self._parameters]
        self._center, self._scale = torch.zeros_like(values), torch.ones_like(values)
        for name, w, center, scale in zip(
            deviations,
            self._parameters,
            self._center.split(self._sizes),
            self._scale.split(self._sizes),
            strict=True,
        ):
            scale.fill_(deviations[name])
            if w.ndim == 1 and name.endswith("weight"):  # a normalisation layer's gain
                center.fill_(1)
        self.start = (values - self._center) / self._scale
        self._values = values
        self._views = [
            (w, part.view(w.shape))
            for w, part in zip(self._parameters, values.split(self._sizes), strict=True)
        ]

    def _set_modes(self, track_statistics: bool) -> None:
        start_training(self._module)  # a module may hold some layers in evaluation mode
        for layer in self._module.modules():
            if isinstance(layer, nn.RNNBase):
                # cuDNN has gradients in training mode only.
                layer.training, layer.dropout = True, 0.0
            else:
                tracks = getattr(layer, "track_running_stats", False)
                layer.training &= tracks and track_statistics

    def _load(self, position: Tensor) -> None:
        torch.addcmul(self._center, self._scale, position, out=self._values)
        # Through the parameters themselves: flatten_parameters() moves their memory.
        with torch.no_grad():
            for parameter, value in self._views:
                parameter.copy_(value)

    def evaluate(self, position: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the rows' mean negative log-likelihood, its gradient, and outputs."""
        self._load(position)
        x, y = batch
        watch = _DropoutDetector(self._module) if self._must_intercept else None
        output = run_module(self._module, x.clone(), watch)
        # Intercepting is slow, and only dropout that is always on needs it.
        self._must_intercept = watch is not None and watch.needed
        loss = self._likelihood(output, y, batch.weight)
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts]) * self._scale
        return loss.detach(), gradient, output.detach()

    def state(self, position: Tensor) -> State:
        """Return the module's weights and buffers at a position."""
        self._load(position)
        return snapshot(self._module)


def state_sampler(
    module: nn.Module, states: list[State], values_per_row: int | None
) -> Sampler:
    """Return a sampler that runs the module under each state, with dropout off.

    Given ``values_per_row``, it runs as many states at once as stay in the cache.
    """
    # functional_call swaps weights in place, which another thread must not see.
    module = deep_copy(module)
    names = states[0] if values_per_row else ()
    stacked = {name: torch.stack([state[name] for state in states]) for name in names}

    def run(state: State, x: Inputs) -> Tensor:
        return run_module(module, x.clone(), NoiseOff(module), state)

    def sample(x: Inputs) -> Tensor:
        nonlocal values_per_row
        at_once = _BATCHED_VALUES // (len(x) * values_per_row) if values_per_row else 1
        if at_once >= _MIN_BATCHED_STATES:
            try:
                return torch.vmap(run, (0, None), chunk_size=at_once)(stacked, x)
            except RuntimeError as error:
                if is_device_fault(error):
                    raise
                # What vmap covers depends on the device and the batch, so the trial at
                # fit may pass. It refuses cuDNN's BatchNorm in channels-last.
                values_per_row = None
        return torch.stack([run(state, x) for state in states])

    return sample


class ChainPosterior(WeightDecayPosterior):
    """A chain that starts from the trained net, which stays the point estimate."""

    _can_adopt = can_continue = False
    _refuses = ("criterion", "sample_weight", "several targets", DENSE)
    _min_draws: ClassVar[int] = 1
    n_draws: int

    @property
    def n_functions(self) -> int:
        return len(self._states)

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        check_integer(self.n_draws, "n_draws", self._min_draws)
        self._deviations = prior_deviations(
            self.length_scale, module, survey.input, likelihood
        )
        self._keep_trainable(module)
        # A scoring callback may predict before any state is stored.
        self._states: list[State] = [{}]
        self._values_per_row = survey.values_per_row
        self._vectorized = _can_batch(module, survey.input)
        super()._adapt(module, survey, likelihood)

    def _keep_trainable(self, module: nn.Module) -> None:
        weights = {n: w for n, w in module.named_parameters() if w.requires_grad}
        self._deviations = {n: d for n, d in self._deviations.items() if n in weights}
        if not self._deviations:
            raise ValueError(
                f"posterior={self.name!r} samples a module's trainable weights, and "
                "this module has none. Unfreeze a layer."
            )
        sampled = [weights[name] for name in self._deviations]
        self.deterministic_ = untreated_layers(module, sampled)

    def _target(self, training: Training, track_statistics: bool) -> Target:
        module = training.module
        self._keep_trainable(module)  # a callback may have frozen more
        return Target(module, training.likelihood, self._deviations, track_statistics)

    def _store(
        self, states: list[State], noises: list[float], likelihood: Likelihood
    ) -> None:
        # Shuffled, so that the first few draws come from all along the chain.
        self._states = [states[i] for i in torch.randperm(len(states)).tolist()]
        if noises:
            likelihood.set_noise(sum(noises) / len(noises))

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        states = [self._states[draw] for draw in draws]
        batched = self._vectorized and len(states) > 1
        return state_sampler(module, states, self._values_per_row if batched else None)


def _can_batch(module: nn.Module, x: Inputs) -> bool:
    trained = sum(w.numel() for w in module.parameters() if w.requires_grad)
    if trained > _MAX_BATCHED_WEIGHTS:
        return False
    states = [snapshot(module)] * 2
    with frozen(module), warnings.catch_warnings():
        warnings.simplefilter("error")  # vmap warns where it falls back on a loop
        try:
            batched = state_sampler(module, states, 1)(x)
            return agree(batched, state_sampler(module, states, None)(x))
        except Exception:  # it cannot follow every module, and the loop can
            return False


def mixing(trace: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the split R-hat and the effective sample size of each column of (S, N).

    Both are of ranks, with the chain cut in four. Constant columns are left out.
    """
    length = len(trace) // _PARTS
    trace = trace[-length * _PARTS :]
    trace = trace[:, np.ptp(trace, axis=0) > 0]
    scores = ndtri((rankdata(trace, axis=0) - 3 / 8) / (len(trace) + 1 / 4))
    parts = scores.reshape(_PARTS, length, trace.shape[1])
    means = parts.mean(1, keepdims=True)
    power = abs(np.fft.rfft(parts - means, 2 * length, axis=1)) ** 2
    covariances = np.fft.irfft(power, axis=1)[:, :length].mean(0) / length  # by lag
    within = covariances[0] * length / (length - 1)
    total = covariances[0] + means[:, 0].var(0, ddof=1)

    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    # Sums of neighbouring lags are positive and falling; the rest is noise.
    pairs = correlations[: length - 1 : 2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0)).sum(0) - 1
    # Short parts can hide a random walk. No reversible chain mixes faster than an
    # autoregression with its first correlation, which the jumps measure well.
    jumps = np.mean(np.diff(scores, axis=0) ** 2, axis=0) / scores.var(0)
    time = np.maximum(time, 4 / jumps - 1)
    r_hat = np.sqrt(total / np.maximum(within, 1e-12))
    return r_hat, len(trace) / np.maximum(time, 1)


def typical_mixing(trace: np.ndarray) -> tuple[float, float]:
    """Return the medians of `mixing`: over columns, or main components if worse.

    A direction in which the chain hardly moves is lost in each column, beside those in
    which it moves freely. Among the principal components it counts as much as they do,
    and the slowest of those caps the sample size.
    """
    trace = trace.astype(np.float64)
    if not np.ptp(trace, axis=0).any():
        return np.inf, 1.0
    components, sizes, _ = np.linalg.svd(trace - trace.mean(0), full_matrices=False)
    rounding = 1e-6 * np.linalg.norm(trace)
    count = np.clip(np.sum(sizes > rounding), 1, _COMPONENTS)
    columns, main = mixing(trace), mixing(components[:, :count])
    r_hat = max(np.median(columns[0]), np.median(main[0]))
    return float(r_hat), float(min(np.median(columns[1]), main[1].min()))
