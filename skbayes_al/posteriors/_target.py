"""The density that a Markov chain samples: a net's likelihood and its prior."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..nn._copying import deep_copy
from ..nn._dropout import DropoutCall, NoiseOff
from ..nn._running import main_output
from ._last_layers import last_layers
from ._likelihood import Likelihood
from ._prior import LengthScale, fan_in, length_scales
from ._stored import State, snapshot

# Logits must reach about ten for a classifier to be sure of anything.
_LOGIT_GAIN = 4.0
# The noise's prior is flat in log variance, and fades below this share of the targets'.
_NOISE_FLOOR = 0.01
_MAX_NOISE = 4.0


def prior_deviations(
    setting: LengthScale, module: nn.Module, x: Tensor, is_regression: bool
) -> dict[str, float]:
    """Return each trainable parameter's standard deviation under the prior."""
    given = setting.values() if isinstance(setting, Mapping) else [setting]
    scales = length_scales(setting, module, lambda weight: 0.0)
    if not all(given):
        raise ValueError(
            "A chain needs a proper prior, so length_scale cannot be None or 0; got "
            f"{setting!r}."
        )
    last = [] if is_regression else [layer.weight for layer in last_layers(module, x)]

    def deviation(name: str, w: Tensor) -> float:
        if name in scales:
            return 1 / scales[name]
        if w.ndim < 2:
            return 1.0
        return math.sqrt(2 / fan_in(w)) * (_LOGIT_GAIN if name in last else 1)

    parameters = module.named_parameters()
    return {name: deviation(name, w) for name, w in parameters if w.requires_grad}


class _Watchful(NoiseOff):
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
            (w.detach(), part.view(w.shape))
            for w, part in zip(self._parameters, values.split(self._sizes), strict=True)
        ]

    def _set_modes(self, track_statistics: bool) -> None:
        self._module.train()  # a module may hold some layers in evaluation mode
        for layer in self._module.modules():
            if isinstance(layer, nn.RNNBase):
                # cuDNN has gradients in training mode only.
                layer.training, layer.dropout = True, 0.0
            else:
                tracks = getattr(layer, "track_running_stats", False)
                layer.training &= tracks and track_statistics

    def _load(self, position: Tensor) -> None:
        torch.addcmul(self._center, self._scale, position, out=self._values)
        for parameter, value in self._views:
            parameter.copy_(value)

    def evaluate(
        self, position: Tensor, x: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the rows' mean negative log-likelihood, its gradient, and outputs."""
        self._load(position)
        x = x.clone()  # the module may overwrite it
        if self._must_intercept:
            with _Watchful(self._module) as seen:
                output = main_output(self._module(x))
            # This is slow, and only dropout that is always on needs it.
            self._must_intercept = seen.needed
        else:
            output = main_output(self._module(x))
        loss = self._likelihood(output, y)
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts]) * self._scale
        return loss.detach(), gradient, output.detach()

    def state(self, position: Tensor) -> State:
        """Return the module's weights and buffers at a position."""
        self._load(position)
        return snapshot(self._module)


def draw_noise(mean_square: float, n_rows: int, settling: bool) -> float:
    """Draw a constant noise's variance given the weights: a Gibbs step.

    A chain starts from a net that has overfitted, and would be slow to leave it under
    that net's small noise. So the noise is held up while ``settling``.
    """
    chi_square = float(torch.randn(n_rows).square().sum())
    variance = (n_rows * mean_square + 2 * _NOISE_FLOOR) / chi_square
    return min(max(variance, min(1, 25 / n_rows) if settling else 0), _MAX_NOISE)
