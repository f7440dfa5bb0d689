"""Random changes to a batch of training images, each image changed on its own."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

_N_KNOTS = 5  # along each side of the warp
_WARP = 0.07  # a knot's standard deviation, in half sides


def affine(x: Tensor) -> Tensor:
    """Turn, zoom, stretch, shear and shift a little, and add a smooth warp."""
    n_rows, _, height, width = x.shape
    noise = torch.rand(6, n_rows, device=x.device, dtype=x.dtype) * 2 - 1
    angle, shear = noise[0] * math.radians(15), noise[1] * 0.2
    zoom, stretch = 1 + noise[2:4] * 0.15
    right, down = noise[4:] * 0.15
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    aspect = height / width  # the grid runs from -1 to 1 along both sides
    entries = [cos * stretch, (shear - sin) * stretch * aspect, right]
    entries += [sin / aspect, cos, down]
    matrices = torch.stack(entries, dim=1).view(n_rows, 2, 3)
    grid = F.affine_grid(matrices, list(x.shape), align_corners=False)
    knots = torch.randn(n_rows, 2, _N_KNOTS, _N_KNOTS, device=x.device, dtype=x.dtype)
    warp = _spreader(height, x) @ (knots * _WARP) @ _spreader(width, x).T
    grid = grid + warp.permute(0, 2, 3, 1)
    # Clamping repeats the border, as padding_mode="border" does where it exists.
    edge = 1 - 1 / grid.new_tensor([width, height])
    return F.grid_sample(x, grid.clamp(-edge, edge), align_corners=False)


def _spreader(size: int, like: Tensor) -> Tensor:
    """Return the (size, knots) weights that interpolate smoothly between knots."""
    places = torch.linspace(0, _N_KNOTS - 1, size, device=like.device, dtype=like.dtype)
    gaps = places[:, None] - torch.arange(_N_KNOTS, device=like.device)
    return (gaps.abs().clamp(max=1) * (math.pi / 2)).cos().square()


def flip_crop(x: Tensor) -> Tensor:
    """Mirror half of the images, and shift by whole pixels up to an eighth."""
    n_rows, _, height, width = x.shape

    def shifted(size: int) -> Tensor:
        shift = torch.randint(-(size // 8), size // 8 + 1, (n_rows, 1), device=x.device)
        return (torch.arange(size, device=x.device) + shift).clamp(0, size - 1)

    down, across = shifted(height), shifted(width)
    mirror = torch.rand(n_rows, 1, device=x.device) < 0.5
    across = torch.where(mirror, across.flip(1), across)
    rows = torch.arange(n_rows, device=x.device)[:, None, None]
    return x[rows, :, down[:, :, None], across[:, None, :]].permute(0, 3, 1, 2)


AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "affine": affine,
    "flip_crop": flip_crop,
}
