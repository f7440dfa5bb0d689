"""Reading a picture as a viewer would show it: upright, opaque, in 8-bit RGB."""

import os
import stat
import warnings
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 120_000_000
MAX_BYTES = 2**30
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels"


class UnreadableImageError(ValueError):
    """The file at ``path`` gives no picture, for a ``reason`` fit to show a user."""

    def __init__(self, path: str | os.PathLike[str], reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read the image {os.fspath(self.path)}: {self.reason}."


def check_image_file(path: str | os.PathLike[str]) -> os.stat_result:
    """Return the file's status, refusing what is not worth opening."""
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise UnreadableImageError(path, explain(error)) from error
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise UnreadableImageError(path, f"it is {kind}, not a file")
    if status.st_size == 0:
        raise UnreadableImageError(path, "the file is empty")
    if status.st_size > MAX_BYTES:
        raise UnreadableImageError(path, "the file is over the limit of 1 GiB")
    return status


def explain(error: Exception) -> str:
    """Word an error from opening or decoding an image as a reason."""
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "it is not in a known image format; save it as JPEG or PNG"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"it is damaged or cut short ({error})"


def read_image(
    path: str | os.PathLike[str], draft_size: int | None = None
) -> Image.Image:
    """Read the first frame of an image file, or raise `UnreadableImageError`.

    With ``draft_size``, a large JPEG is decoded faster at a half, a quarter or an
    eighth of its size, as long as both sides keep that many pixels.
    """
    check_image_file(path)
    try:
        # Pillow warns of damaged metadata, and of sizes below our own limit.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.format == "EPS":  # a program, which Pillow would have run
                raise UnidentifiedImageError
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if draft_size is not None:
                image.draft(None, (draft_size, draft_size))
            return upright_rgb(image)
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise a dozen kinds
        raise UnreadableImageError(path, explain(error)) from error


def upright_rgb(image: Image.Image) -> Image.Image:
    """Copy an image into RGB, turned as its EXIF says and laid on white."""
    image = image.copy()
    with suppress(Exception):  # damaged metadata is no reason to lose the picture
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion would clip to white."""
    values = np.nan_to_num(np.array(image, dtype=np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    # Only 16-bit modes state their range. Take the first usual one that fits.
    usual = {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,))
    white = next((top for top in usual if high <= top), None)
    if low >= 0 and white is not None:
        low, high = 0, white
    scale = 255 / ((high - low) or 1)
    return Image.fromarray(np.rint(values * scale - low * scale).astype(np.uint8))
