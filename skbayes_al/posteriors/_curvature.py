"""The Gauss-Newton curvature of a likelihood in the last layers' weights.

Weights are one flat vector, made of a (C, D) matrix for each layer, with the bias as
the last column. N counts rows, K the module's outputs and T a layer's positions.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor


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
    """Count the directions that the data settle, and not the prior."""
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
