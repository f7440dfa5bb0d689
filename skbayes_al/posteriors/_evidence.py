"""A net's last layers as a model of their own: its mode, curvature and evidence."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from ._base import diverged
from ._curvature import Block, Chunk, covariance_root, dense, kronecker, n_determined
from ._last_layers import Call, Head, Layer
from ._likelihood import Likelihood
from ._prior import fan_in

MAX_DENSE_WEIGHTS = 512
_MAX_ROUNDS = 30
_NOTHING = 0.01  # as a count of determined directions
_MAX_PRECISION = 1e12  # the evidence has no peak where the features explain nothing


def _precise(values: Tensor) -> Tensor:
    return values.detach().cpu().double()  # MPS has no float64


class Layout:
    """Between the layers' parameters and the flat vector that `_curvature` uses."""

    def __init__(self, module: nn.Module, layers: list[Layer]) -> None:
        self.layers = layers
        self.names = [n for layer in layers for n in (layer.weight, layer.bias) if n]
        self.parameters = [module.get_parameter(name) for name in self.names]
        self._by_name = dict(zip(self.names, self.parameters, strict=True))
        self.size = sum(w.numel() for w in self.parameters)

    def join(self, only_biases: bool = False) -> Tensor:
        """Return the module's present values, in float64 on the CPU."""
        parts = []
        for weight, bias, _ in self.layers:
            columns = [_precise(self._by_name[weight]).flatten(1) * (not only_biases)]
            columns += [_precise(self._by_name[bias])[:, None]] if bias else []
            parts.append(torch.cat(columns, 1).flatten())
        return torch.cat(parts)

    def split(self, vector: Tensor) -> list[Tensor]:
        """Return a value for each parameter, of its type and on its device."""
        values, start = [], 0
        for name, bias, _ in self.layers:
            weight = self._by_name[name]
            stop = start + weight.numel() + (len(weight) if bias else 0)
            matrix = vector[start:stop].view(len(weight), -1)
            matrix = matrix.to(weight.dtype).to(weight.device)
            # Contiguous, as MPS has misread weights that are not.
            values.append(matrix[:, : fan_in(weight)].contiguous().view(weight.shape))
            values += [matrix[:, -1].contiguous()] if bias else []
            start = stop
        return values

    def load(self, values: list[Tensor]) -> None:
        """Write a value for each parameter into the module."""
        for w, value in zip(self.parameters, values, strict=True):
            w.detach().copy_(value)


class LastLayerModel:
    """The likelihood of ``n_rows`` rows, as a function of the last layers' weights.

    ``batches`` may hold more rows than that, if each is augmented several times. The
    prior is Gaussian, around ``origin``.
    """

    def __init__(
        self,
        module: nn.Module,
        layout: Layout,
        likelihood: Likelihood,
        batches: Iterable[tuple[Tensor, Tensor]],
        n_rows: int,
        origin: Tensor,
    ) -> None:
        self._layout, self._likelihood = layout, likelihood
        self._heads = [(Head(module, layout.names, x), y) for x, y in batches]
        self._n_rows, self._n_seen = n_rows, sum(len(y) for _, y in self._heads)
        self._origin = origin

    def curvature(self, weights: Tensor) -> list[Block]:
        """Return the curvature of the summed negative log-likelihood."""
        if self._layout.size <= MAX_DENSE_WEIGHTS:
            return dense(self._chunks(weights))
        return kronecker(self._chunks(weights), self._n_seen)

    def settle(self, precision: float | None, with_noise: bool) -> tuple[Tensor, float]:
        """Return the mode, and the prior's precision.

        A precision of None, and the noise if asked, are set by MacKay's updates. They
        stop at the evidence's peak, with the likelihood taken as Gaussian at its mode.
        """
        weights, likelihood = self._layout.join(), self._likelihood
        squared_error = self._squared_error(weights) if with_noise else 0.0
        # Each of a classifier's rounds costs more, and is only approximate.
        tolerance = 0.002 if likelihood.is_regression else 0.02
        search = precision is None
        if precision is None:
            precision = self._best_precision(min(len(weights), self._n_rows), weights)
        blocks = self.curvature(weights)
        for _ in range(_MAX_ROUNDS):
            distance = 0.0
            # At the mode, a predicted noise would shrink to the training errors.
            if not likelihood.predicts_noise:
                weights, distance = self._descend(weights, blocks, precision)
            if with_noise or not likelihood.is_regression:
                blocks = self.curvature(weights)
            count = n_determined(blocks, precision)
            best = self._best_precision(count, weights) if search else precision
            if count < _NOTHING:  # a tighter prior would change nothing
                best = min(best, precision)
            change = abs(math.log(best / precision))
            if with_noise:
                before = float(likelihood.noise_variance)
                likelihood.set_noise(squared_error / max(self._n_rows - count, 1))
                change += abs(math.log(float(likelihood.noise_variance) / before))
            if change < tolerance and distance < 0.5:
                break
            precision = best
        return weights, precision

    def _best_precision(self, count: float, weights: Tensor) -> float:
        square = float((weights - self._origin).square().sum())
        return min(max(count, _NOTHING) / max(square, 1e-300), _MAX_PRECISION)

    def _squared_error(self, weights: Tensor) -> float:
        values = self._layout.split(weights)
        errors = [self._likelihood.squared_errors(f(values), y) for f, y in self._heads]
        return float(torch.cat(errors).mean()) * self._n_rows

    def _descend(
        self, start: Tensor, blocks: list[Block], precision: float
    ) -> tuple[Tensor, float]:
        """Go toward the mode. Return where to, and how many deviations that was."""
        # In these units the problem is nearly round, so few steps are needed.
        root = covariance_root(blocks, precision)
        step = torch.zeros_like(start)
        optimizer = torch.optim.LBFGS(
            [step],
            max_iter=15,
            tolerance_grad=1e-3,
            tolerance_change=1e-5,
            line_search_fn="strong_wolfe",
        )

        def objective() -> Tensor:
            weights = (start + root(step)).requires_grad_()
            values = self._layout.split(weights)
            loss = sum(
                self._likelihood(head(values), y).cpu().double() * len(y)
                for head, y in self._heads
            )
            prior = precision / 2 * (weights - self._origin).square().sum()
            energy = prior + loss * (self._n_rows / self._n_seen)
            step.grad = root(torch.autograd.grad(energy, weights)[0])
            return energy.detach()

        optimizer.step(objective)
        return start + root(step), float(step.norm())

    def _chunks(self, weights: Tensor) -> Iterator[Chunk]:
        for head, y in self._heads:
            calls: dict[str, Call] = {}
            with torch.enable_grad():
                values = self._layout.split(weights.clone().requires_grad_())
                output = head(values, calls)
                columns = output.reshape(len(y), -1).sum(0).unbind()
            fisher = _precise(self._likelihood.fisher(output.detach(), y))
            chunk = Chunk(fisher * (self._n_rows / self._n_seen), [], [])
            for layer in self._layout.layers:
                call = calls[layer.weight]
                x, z = _precise(call.features()), call.outputs[0]
                if layer.bias:
                    x = torch.cat([x, torch.ones_like(x[..., :1])], -1)
                if not (x.isfinite().all() and fisher.isfinite().all()):
                    raise diverged("the last layer's curvature is not finite")
                chunk.features.append(x)
                if z is output:
                    chunk.jacobians.append(None)
                    continue
                # Rows are independent, so one backward pass serves them all.
                slopes = [
                    call.by_position(torch.autograd.grad(c, z, retain_graph=True)[0])
                    for c in columns
                ]
                chunk.jacobians.append(_precise(torch.stack(slopes, 1)))
            yield chunk
