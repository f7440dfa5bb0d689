"""A net's last layers as a model: its Gauss-Newton curvature, mode and evidence.

Weights are one flat vector, made of a (C, D) matrix for each layer, with the bias as
the last column. N counts rows, K the module's outputs and T a layer's positions.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ._last_layers import Call, Head, Layer
from ._prior import fan_in
from ._training import Batch, Likelihood, diverged, weighted

MAX_DENSE_WEIGHTS = 512
_MAX_ROUNDS = 30
_NOTHING = 0.01  # as a count of determined directions
_MAX_PRECISION = 1e12  # the evidence has no peak where the features explain nothing


class Chunk(NamedTuple):
    """What some rows contribute, in float64 on the CPU."""

    fisher: Tensor  # (N, K, K)
    features: list[Tensor]  # for each layer, (N, T, D)
    jacobians: list[Tensor | None]  # (N, K, T, C); None if it gives the outputs as is


class Block(NamedTuple):
    """A diagonal block, whose eigenvectors are outer products of two bases."""

    left: Tensor  # (C, C)
    right: Tensor  # (D, R); the curvature is zero outside its span
    eigenvalues: Tensor  # (C, R)


def dense(chunks: Iterable[Chunk]) -> list[Block]:
    """Return the exact curvature, as one block."""
    total = torch.zeros((), dtype=torch.float64)
    for fisher, features, jacobians in chunks:
        eye = torch.eye(fisher.shape[1]).to(fisher)[None, :, None]
        parts = [
            ((eye if jacobian is None else jacobian).mT @ x[:, None]).flatten(2)
            for x, jacobian in zip(features, jacobians, strict=True)
        ]
        slopes = torch.cat(parts, 2)  # (N, K, all weights)
        total = total + slopes.flatten(0, 1).T @ (fisher @ slopes).flatten(0, 1)
    values, vectors = _eigen(total)
    return [Block(total.new_ones(1, 1), vectors, values[None])]


def kronecker(chunks: Iterable[Chunk], n_rows: int) -> list[Block]:
    """Return a block for each layer: a (C, C) factor times a (D, D) one.

    A row's features count by the size of its curvature, so this is exact where rows
    differ in that size only, as with one output or two classes.
    """
    lefts: dict[int, Tensor] = {}
    rights: dict[int, list[Tensor]] = {}
    for fisher, features, jacobians in chunks:
        for layer, (x, jacobian) in enumerate(zip(features, jacobians, strict=True)):
            left, x = _pool(fisher, x, jacobian)
            x = x * left.diagonal(0, 1, 2).sum(1, keepdim=True).clamp_min(0).sqrt()
            lefts[layer] = lefts.get(layer, 0) + left.sum(0)
            if n_rows < x.shape[1]:  # the rows are then the smaller form
                rights.setdefault(layer, []).append(x)
            else:
                rights[layer] = [sum(rights.get(layer, ()), x.T @ x)]
    blocks = []
    for layer, left in lefts.items():
        shares, left = _eigen(left / left.trace().clamp_min(1e-300))
        right = torch.cat(rights[layer])
        if n_rows < right.shape[1]:
            right, roots, _ = torch.linalg.svd(right.T, full_matrices=False)
            values = roots.square()
        else:
            values, right = _eigen(right)
        blocks.append(Block(left, right, shares.outer(values)))
    return blocks


def _pool(fisher: Tensor, x: Tensor, jacobian: Tensor | None) -> tuple[Tensor, Tensor]:
    """Merge positions by their effect: exact if they are averaged or one is picked."""
    if jacobian is None:
        return fisher, x[:, 0]
    effects = jacobian.abs().sum((1, 3))  # (N, T)
    shares = effects / effects.sum(1, keepdim=True).clamp_min(1e-300)
    jacobian = jacobian.sum(2)
    return jacobian.mT @ fisher @ jacobian, (shares[:, None] @ x)[:, 0]


def _eigen(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix)
    return values.clamp_min(0), vectors


def n_determined(blocks: list[Block], precision: float) -> float:
    """Return MacKay's effective number of parameters."""
    values = torch.cat([block.eigenvalues.flatten() for block in blocks])
    return float((values / (values + precision)).sum())


def covariance_root(
    blocks: list[Block], precision: float
) -> Callable[[Tensor], Tensor]:
    """Return the product with (curvature + precision)^(-1/2).

    The symmetric root does not depend on how eigenvectors happen to be chosen.
    """
    prior = precision**-0.5
    gains = [(block.eigenvalues + precision).rsqrt() - prior for block in blocks]
    sizes = [len(block.left) * len(block.right) for block in blocks]

    def multiply(vector: Tensor) -> Tensor:
        parts = []
        for (left, right, _), gain, part in zip(
            blocks, gains, vector.split(sizes), strict=True
        ):
            turned = left.T @ part.view(len(left), -1) @ right
            parts.append((left @ (gain * turned) @ right.T).flatten())
        return prior * vector + torch.cat(parts)

    return multiply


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
        batches: Iterable[Batch],
        n_rows: float,
        origin: Tensor,
    ) -> None:
        self._layout, self._likelihood = layout, likelihood
        self._heads = [
            (Head(module, layout.names, b[0]), b[1], b.weight) for b in batches
        ]
        self._n_rows, self._n_seen = n_rows, sum(len(y) for _, y, _ in self._heads)
        self._origin = origin

    def curvature(self, weights: Tensor) -> list[Block]:
        """Return the curvature of the summed negative log-likelihood."""
        if self._layout.size <= MAX_DENSE_WEIGHTS:
            return dense(self._chunks(weights))
        return kronecker(self._chunks(weights), self._n_seen)

    def find_mode(
        self, precision: float | None, with_noise: bool
    ) -> tuple[Tensor, float]:
        """Return the mode, and the prior's precision.

        A precision of None, and the noise if asked, are set by MacKay's updates. They
        stop at the evidence's peak, with the likelihood taken as Gaussian at its mode.
        """
        weights, likelihood = self._layout.join(), self._likelihood
        squared_error = self._squared_error(weights) if with_noise else torch.zeros(())
        # Each of a classifier's rounds costs more, and is only approximate.
        tolerance = 0.002 if likelihood.is_quadratic else 0.02
        search = precision is None
        if precision is None:
            precision = self._best_precision(min(len(weights), self._n_rows), weights)
        blocks = self.curvature(weights)
        for _ in range(_MAX_ROUNDS):
            distance = 0.0
            # At the mode, a predicted noise would shrink to the training errors.
            if not likelihood.predicts_noise:
                weights, distance = self._descend(weights, blocks, precision)
            if with_noise or not likelihood.is_quadratic:
                blocks = self.curvature(weights)
            count = n_determined(blocks, precision)
            best = self._best_precision(count, weights) if search else precision
            if count < _NOTHING:  # a tighter prior would change nothing
                best = min(best, precision)
            change = abs(math.log(best / precision))
            if with_noise:
                before = _precise(likelihood.noise_variance)
                freedom = self._n_rows - count / before.numel()  # of each target
                likelihood.set_noise(squared_error / max(freedom, 1))
                ratio = _precise(likelihood.noise_variance) / before
                change += float(ratio.log().abs().max())
            if change < tolerance and distance < 0.5:
                break
            precision = best
        return weights, precision

    def _best_precision(self, count: float, weights: Tensor) -> float:
        square = float((weights - self._origin).square().sum())
        return min(max(count, _NOTHING) / max(square, 1e-300), _MAX_PRECISION)

    def _squared_error(self, weights: Tensor) -> Tensor:
        values = self._layout.split(weights)
        errors = [
            weighted(self._likelihood.squared_errors(head(values), y), weight)
            for head, y, weight in self._heads
        ]
        return _precise(torch.cat(errors).mean(0)) * self._n_rows

    def _descend(
        self, start: Tensor, blocks: list[Block], precision: float
    ) -> tuple[Tensor, float]:
        """Step toward the mode. Return the weights, and the step in deviations."""
        # In these units the problem is well conditioned, so few steps are needed.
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
                self._likelihood(head(values), y, weight).cpu().double() * len(y)
                for head, y, weight in self._heads
            )
            prior = precision / 2 * (weights - self._origin).square().sum()
            energy = prior + loss * (self._n_rows / self._n_seen)
            step.grad = root(torch.autograd.grad(energy, weights)[0])
            return energy.detach()

        optimizer.step(objective)
        return start + root(step), float(step.norm())

    def _chunks(self, weights: Tensor) -> Iterator[Chunk]:
        for head, y, weight in self._heads:
            calls: dict[str, Call] = {}
            with torch.enable_grad():
                values = self._layout.split(weights.clone().requires_grad_())
                output = head(values, calls)
                columns = output.reshape(len(y), -1).sum(0).unbind()
            fisher = _precise(
                weighted(self._likelihood.fisher(output.detach(), y), weight)
            )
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
