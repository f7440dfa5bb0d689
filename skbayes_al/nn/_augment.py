"""Random changes to a batch of training images, each image changed on its own."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F


def affine(x: Tensor) -> Tensor:
    """Turn by up to 15 degrees, and zoom, shear and shift by up to a tenth."""
    n_rows, _, height, width = x.shape
    noise = torch.rand(5, n_rows, device=x.device, dtype=x.dtype) * 2 - 1
    angle, zoom, shear = noise[0] * math.radians(15), 1 + noise[1] / 10, noise[2] / 10
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    aspect = height / width  # the grid runs from -1 to 1 along both sides
    entries = [
        cos,
        (shear - sin) * aspect,
        noise[3] / 5,
        sin / aspect,
        cos,
        noise[4] / 5,
    ]
    matrices = torch.stack(entries, dim=1).view(n_rows, 2, 3)
    grid = F.affine_grid(matrices, list(x.shape), align_corners=False)
    # Clamping repeats the border, as padding_mode="border" does where it exists.
    edge = 1 - 1 / grid.new_tensor([width, height])
    return F.grid_sample(x, grid.clamp(-edge, edge), align_corners=False)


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
