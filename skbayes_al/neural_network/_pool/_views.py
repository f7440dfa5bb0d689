"""Stronger augmentations for unlabelled images, on top of the user's own.

The strengths were chosen on images held out of MNIST's and CIFAR-10's training sets.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...nn import Inputs, Keywords
from .._inputs import Spec, augmented

_JITTER = 0.4  # of contrast, brightness and saturation
_CUTOUT_SIDE = 0.55  # of the image's


def contrastive_view(x: Inputs, spec: Spec, augment: Any) -> Inputs:
    """Change a batch so much that two views of a row share little but its subject."""
    extra = {"affine": _as_handwriting, "flip_crop": _as_photo}
    return _then(extra[augment] if isinstance(augment, str) else None, x, spec, augment)


def student_view(x: Inputs, spec: Spec, augment: Any) -> Inputs:
    """Change a batch that has pseudo-labels, and so must keep its classes."""
    extra = {"affine": cutout, "flip_crop": _as_photo_in_color}
    return _then(extra[augment] if isinstance(augment, str) else None, x, spec, augment)


def laid_out(x: Inputs, spec: Spec) -> Inputs:
    """Restore the layout that the module is fastest in, after an augmentation."""
    if isinstance(x, Keywords) or x.ndim != 4:
        return x
    # With one channel `contiguous` would keep the strides, and a step take 60% longer.
    return x.to(memory_format=spec.layout(x), copy=True)


def _then(extra: Callable | None, x: Inputs, spec: Spec, augment: Any) -> Inputs:
    x = augmented(x, spec, augment)
    if extra is None:  # only the user knows what else leaves the class alone
        return x
    if not isinstance(x, Keywords):
        return augmented(x, spec, extra)
    images = {k: s for k, s in spec.specs.items() if s.pixel_scale is not None}
    return Keywords(x, **{k: augmented(x[k], images[k], extra) for k in images})


def _as_handwriting(x: Tensor) -> Tensor:
    return thicken(resized_crop(x, 0.5))


def _as_photo(x: Tensor) -> Tensor:
    return jitter_colors(resized_crop(x, 0.3), grey_share=0.2)


def _as_photo_in_color(x: Tensor) -> Tensor:
    return jitter_colors(resized_crop(x, 0.55), grey_share=0)


def _uniform(x: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return x.new_empty(len(x), channels, 1, 1).uniform_(low, high)


def resized_crop(x: Tensor, least_area: float) -> Tensor:
    """Enlarge a random part of each image to the whole image's size."""
    side, aspect = _uniform(x, least_area, 1).sqrt(), _uniform(x, -0.15, 0.15).exp()
    axes = []
    for size, part in (x.shape[3], side * aspect), (x.shape[2], side / aspect):
        part = part.clamp(max=1)
        pixels = torch.arange(size, device=x.device, dtype=x.dtype)
        places = part * ((2 * pixels + 1) / size - 1) + (1 - part) * _uniform(x, -1, 1)
        axes.append(places[:, 0].clamp(1 / size - 1, 1 - 1 / size))  # (N, 1, size)
    grid = torch.stack(torch.broadcast_tensors(axes[0], axes[1].mT), dim=-1)
    return F.grid_sample(x, grid, align_corners=False)


def thicken(x: Tensor) -> Tensor:
    """Widen or narrow the strokes, by up to a pixel on each side."""
    amount = _uniform(x, -0.6, 1)
    sign = amount.sign()
    wide = F.pad(sign * x, (1, 1, 1, 1), mode="replicate")
    # Three times as fast as max_pool2d, which also finds the indices.
    wide = wide[..., 2:].maximum(wide[..., :-2]).maximum(wide[..., 1:-1])
    wide = wide[:, :, 2:].maximum(wide[:, :, :-2]).maximum(wide[:, :, 1:-1])
    return x.lerp(sign * wide, amount.abs())


def jitter_colors(x: Tensor, grey_share: float) -> Tensor:
    """Change contrast, brightness, saturation and tint, and turn some images grey."""
    usual = 1 - _JITTER, 1 + _JITTER
    x = x.mean((1, 2, 3), keepdim=True).lerp(x, _uniform(x, *usual))
    x = x * _uniform(x, *usual)
    if x.shape[1] != 3:
        return x
    saturation = _uniform(x, *usual) * (_uniform(x, 0, 1) >= grey_share)
    x = x.mean(1, keepdim=True).lerp(x, saturation)
    return x * _uniform(x, 1 - _JITTER / 4, 1 + _JITTER / 4, channels=3)


def cutout(x: Tensor) -> Tensor:
    """Fill a rectangle of each image with its mean colour."""

    def band(size: int) -> Tensor:
        places = (torch.arange(size, device=x.device, dtype=x.dtype) + 0.5) / size
        return (places - _uniform(x, 0, 1)).abs() < _CUTOUT_SIDE / 2  # (N, 1, 1, size)

    hidden = band(x.shape[2]).mT & band(x.shape[3])
    return torch.where(hidden, x.mean((2, 3), keepdim=True), x)
