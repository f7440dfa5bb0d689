"""Augmentation that moves each mask with its image."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..nn import AUGMENTATIONS, Inputs, Keywords, seeded
from ._inputs import Spec, augmented
from ._reading import LazyRows

_N_REREAD = 16  # rows; enough to detect a random flip almost surely


def augmented_with_labels(
    x: Inputs, y: Tensor, spec: Spec, augment: str | Callable
) -> tuple[Inputs, Tensor]:
    """Augment a prepared batch and its maps of labels alike."""
    if isinstance(augment, str):
        return _by_name(x, y, spec, augment)
    if not _takes_two(augment):
        raise ValueError(
            "With a label for each pixel or token, augment must move the labels with "
            "the inputs. Pass 'affine', 'flip_crop', or a function of two arguments, "
            "(x, y), that returns both."
        )
    pair = augment(x, y.long())
    moved = pair[1] if isinstance(pair, tuple | list) and len(pair) == 2 else None
    if not isinstance(moved, Tensor) or moved.is_floating_point():
        raise ValueError(
            "augment must return a pair, (x, y), in which y still holds integers. Move "
            "masks with nearest-neighbour interpolation."
        )
    return augmented(x, spec, lambda _: pair[0]), moved


def _takes_two(augment: Callable) -> bool:
    # A transform that takes *inputs leaves a second plain tensor where it is.
    function = augment.forward if isinstance(augment, nn.Module) else augment
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:  # written in C
        return False
    needed = [
        a for a in arguments if a.default is a.empty and a.kind < a.VAR_POSITIONAL
    ]
    return len(needed) == 2


def _by_name(x: Inputs, y: Tensor, spec: Spec, name: str) -> tuple[Inputs, Tensor]:
    if isinstance(x, Keywords) and len(spec.specs) == 1:
        [(key, only)] = spec.specs.items()
        images, y = _by_name(x[key], y, only, name)
        return Keywords({key: images}), y
    if (
        isinstance(x, Keywords)
        or spec.pixel_scale is None
        or x.shape[2:] != y.shape[1:]
    ):
        raise ValueError(
            f"augment={name!r} can move labels only with one image a row, of the "
            f"masks' size {tuple(y.shape[1:])}. Use input_format='image', or a "
            "function of two arguments, (x, y), that returns both."
        )
    # Two more channels hold each pixel's coordinates, to track where it came from.
    sides = (torch.arange(n, device=x.device, dtype=x.dtype) for n in x.shape[2:])
    grid = torch.stack(torch.meshgrid(*sides, indexing="ij")).expand(len(x), -1, -1, -1)
    moved = AUGMENTATIONS[name](torch.cat([x, grid], 1))
    down, across = moved[:, -2:].round().long().unbind(1)
    rows = torch.arange(len(x), device=x.device)[:, None, None]
    return moved[:, :-2].contiguous(memory_format=spec.layout(x)), y[rows, down, across]


def refuse_random_rows(X: Any) -> None:
    """Refuse a Dataset that augments its own rows, as their labels are read once."""
    if not isinstance(X, LazyRows):
        return
    some, reads = X[np.arange(_N_REREAD) % len(X)], []
    for seed in range(2):
        with seeded(seed, "cpu"):
            chunk = some.read()
        parts = chunk.values() if isinstance(chunk, Mapping) else [chunk]
        reads.append([part.tobytes() for part in parts if part.dtype.kind in "biuf"])
    if reads[0] != reads[1]:
        raise ValueError(
            "The Dataset gives different values each time a row is read, but its "
            "labels are read only once, so the two would not match. Remove its random "
            "transforms, and pass augment='flip_crop' or a function of (x, y)."
        )
