"""From an image in memory, in any layout and scale, to an RGB picture."""

from typing import Any

import numpy as np
from PIL import Image

from .._containers import RowError, from_tensor
from .._images import upright_rgb

_FOUR_BITS = 16  # the white of scikit-learn's digits


def to_picture(item: Any, row: int, four_bits: bool = False) -> Image.Image:
    """Convert one row. Its scale is inferred from it alone, not from its batch.

    With ``four_bits``, an array of whole numbers up to 16 has 16 as its white.
    """
    if isinstance(item, Image.Image):
        try:
            return upright_rgb(item)
        except (OSError, ValueError, AssertionError, AttributeError) as error:
            raise RowError(
                row,
                "is a PIL image whose file is "
                "damaged, or was closed before its pixels were loaded. Pass its path.",
            ) from error
    pixels = np.asarray(from_tensor(item))
    if pixels.dtype.kind not in "biuf" or pixels.ndim == 0:
        raise RowError(
            row,
            f"is {item!r:.60}, but must be a path, a "
            "PIL image or an array of pixels. Leave out rows that have no image.",
        )
    picture = Image.fromarray(_to_bytes(_channels_last(pixels, row), row, four_bits))
    return picture if picture.mode == "RGB" else upright_rgb(picture)


def _channels_last(pixels: np.ndarray, row: int) -> np.ndarray:
    if pixels.size and pixels.ndim == 2:
        return pixels
    if pixels.size and pixels.ndim == 3:
        for channels in (1, 3, 4):
            for option in (np.moveaxis(pixels, 0, 2), pixels):
                if option.shape[2] == channels:
                    return option[:, :, 0] if channels == 1 else option
    raise RowError(
        row,
        f"has shape {pixels.shape}, but an image must "
        "be (H, W), (H, W, C) or (C, H, W) with 1, 3 or 4 channels.",
    )


def _to_bytes(pixels: np.ndarray, row: int, four_bits: bool) -> np.ndarray:
    """Infer the scale from the values, so that the dtype makes no difference."""
    low, high = float(pixels.min()), float(pixels.max())
    # Resampling overshoots a little. Standardised pixels are dim and go negative.
    if low >= -0.25 and high <= 1.25:
        scale = 255.0
    elif four_bits and low >= 0 and high <= _FOUR_BITS and not np.any(pixels % 1):
        scale = 255 / _FOUR_BITS
    elif high <= 1.25 * 255 and (low >= 0 or (high > 32 and low > -high / 4)):
        scale = 1
    else:
        raise RowError(
            row,
            f"has pixels from {low:.4g} to "
            f"{high:.4g}, but they must run from 0 to 1 or from 0 to 255. Do not "
            "standardise them: the embedder does that as its model needs.",
        )
    if scale == 1 and pixels.dtype == np.uint8:
        return pixels
    return np.rint(pixels.astype(np.float32) * scale).clip(0, 255).astype(np.uint8)
