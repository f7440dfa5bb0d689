"""Reading a picture as a viewer would show it: upright, opaque, in 8-bit RGB."""

import io
import math
import os
import re
import stat
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 120_000_000
MAX_BYTES = 2**30
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels"
_HEIC = re.compile(rb"(?s).{4}ftyp(hei[cxms]|hev[cx]|mif1|msf1)")
_PNG_METADATA = {b"tEXt", b"zTXt", b"iTXt", b"iCCP"}
_ALWAYS_8_BITS = {".bmp", ".gif", ".heic", ".heif", ".jpeg", ".jpg", ".webp"}
_MAX_OPENED, _MAX_MEASURED = 2000, 200  # files sampled to find a value range

DIM = "skbayes_al_dim"  # `Image.info` key: a high-bit-depth image is nearly black
ValueRange = tuple[float, float]
_Path = str | os.PathLike[str]
_T = TypeVar("_T")


class UnreadableImageError(ValueError):
    """The file at ``path`` is unreadable, for a ``reason`` that users are shown."""

    def __init__(self, path: str | os.PathLike[str], reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read the image {os.fspath(self.path)}: {self.reason}."


def check_image_file(path: str | os.PathLike[str]) -> os.stat_result:
    """Return the file's ``stat``, or raise unless it is a regular file of sane size."""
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
    """Turn an error from opening or decoding an image into a short reason."""
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    if isinstance(error, ImportError) and error.name == "pillow_heif":
        return 'it is a HEIC photo; run pip install "skbayes-al[heic]"'
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "it is not in a known image format; save it as JPEG or PNG"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"it is damaged or cut short ({error})"


def read_image(
    path: _Path, draft_size: int | None = None, value_range: ValueRange | None = None
) -> Image.Image:
    """Read the first frame of an image file, or raise `UnreadableImageError`.

    With ``draft_size``, a large JPEG is decoded faster at a half, a quarter or an
    eighth of its size, as long as both sides keep that many pixels. ``value_range``
    gives black and white for an image of more than 8 bits a channel.
    """

    def convert(image: Image.Image) -> Image.Image:
        if draft_size is not None:
            image.draft(None, (draft_size, draft_size))
        if _low_byte_tiles(image):
            if value_range is None:
                image.info[DIM] = np.asarray(image)[..., :3].max() < 32
            else:
                colours = _scale(_deep_values(image), *value_range)
                alpha = np.asarray(image)[..., 3:]
                image.paste(Image.fromarray(np.dstack([colours, alpha])))
        return upright_rgb(image, value_range)

    return _with_image(path, convert)


def ignore_pillow_warnings() -> None:
    """Hide Pillow's warnings about damaged metadata and sizes within our limit."""
    # Only Pillow's modules, since overlapping threads can leave the filter in place.
    warnings.filterwarnings("ignore", module=r"PIL\.|pillow_heif")


def _with_image(path: _Path, use: Callable[[Image.Image], _T]) -> _T:
    def attempt(image: Image.Image) -> _T:
        with image:
            if image.format == "EPS":  # PostScript, which Pillow would execute
                raise UnidentifiedImageError
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return use(image)

    check_image_file(path)
    try:
        with (
            warnings.catch_warnings(),
            np.errstate(all="ignore"),
            open(path, "rb") as file,
        ):
            ignore_pillow_warnings()
            start = file.read(12)
            try:
                return attempt(Image.open(file))
            except (UnidentifiedImageError, ValueError):
                file.seek(0)
                if _HEIC.match(start):
                    from pillow_heif import HeifImageFile

                    return attempt(HeifImageFile(file))
                if start.startswith(b"\x89PNG"):
                    return attempt(Image.open(_without_long_metadata(file.read())))
                raise
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise a dozen kinds
        raise UnreadableImageError(path, explain(error)) from error


def _without_long_metadata(png: bytes) -> io.BytesIO:
    """Drop PNG metadata over Pillow's size limit, a global that is left unchanged."""
    chunks, at = [png[:8]], 8
    while at < len(png):
        end = at + 12 + int.from_bytes(png[at : at + 4])
        # Deflate packs at most 1,032 to 1, so a shorter chunk stays under 1 MiB.
        if png[at + 4 : at + 8] not in _PNG_METADATA or end - at < 1000:
            chunks.append(png[at:end])
        at = end
    return io.BytesIO(b"".join(chunks))


def upright_rgb(
    image: Image.Image, value_range: ValueRange | None = None
) -> Image.Image:
    """Copy an image into RGB, with its EXIF rotation and a white background."""
    image = image.copy()
    with suppress(Exception):  # damaged metadata is no reason to lose the picture
        ImageOps.exif_transpose(image, in_place=True)
    if _is_deep_grey(image):  # Pillow's own conversion would clip it to white
        values = _deep_values(image)
        grey = _scale(values, *(value_range or _own_range(values, image.mode)))
        image = Image.fromarray(grey)
        image.info[DIM] = value_range is None and values.any() and grey.max() < 32
    if image.has_transparency_data:
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def find_value_range(paths: Iterable[_Path]) -> ValueRange | None:
    """Return one (black, white) range for all files of more than 8 bits a channel.

    A 12-bit camera fills a sixteenth of a 16-bit file's range. Stretching each image
    alone would hide which ones are brighter. None means that no range is needed.
    """

    def measure(image: Image.Image) -> tuple[str, float, float] | None:
        if not (_is_deep_grey(image) or _low_byte_tiles(image)):
            return None
        values = _deep_values(image)
        low, high = np.quantile(values, [0.001, 0.999])  # without stuck pixels
        return image.mode, low, high if high > 0 else values.max()

    names = sorted(os.fspath(path) for path in paths)
    names = [n for n in names if os.path.splitext(n)[1].lower() not in _ALWAYS_8_BITS]
    found: list[tuple[str, float, float]] = []
    for index in np.random.default_rng(0).permutation(len(names))[:_MAX_OPENED]:
        with suppress(UnreadableImageError):
            found += filter(None, [_with_image(names[index], measure)])
        if len(found) == _MAX_MEASURED:
            break
    if not found:
        return None
    modes, lows, highs = zip(*found, strict=True)
    # Whole numbers of bits, so that more files of the kind seldom change the range.
    low, high = min(0, *lows), max(0, *highs)
    black = -(2.0 ** math.ceil(math.log2(-low))) if low else 0.0
    if high > 1:
        white = 2.0 ** math.ceil(math.log2(high + 1)) - 1
    else:
        white = 2.0 ** math.ceil(math.log2(high or 1))
    usual = {"F": (1,), "I": ()}
    if not black and all(white in usual.get(mode, (32767, 65535)) for mode in modes):
        return None
    return black, white


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _low_byte_tiles(image: Image.Image) -> list[Any]:
    """Return tiles that decode the low bytes of 16-bit colour, which Pillow drops."""
    other = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    tiles = []
    for tile in getattr(image, "tile", []):
        args = tile[3] if isinstance(tile[3], tuple) else (tile[3],)
        if not args or not re.fullmatch("RGB[AX]?;16[BLN]", str(args[0])):
            return []
        mode = args[0][:-1] + other[args[0][-1]]
        parts = (*tile[:3], (mode, *args[1:]) if isinstance(tile[3], tuple) else mode)
        tiles.append(getattr(tile, "_make", tuple)(parts))
    return tiles


def _deep_values(image: Any) -> np.ndarray:
    if _is_deep_grey(image):
        return np.nan_to_num(np.array(image, dtype=np.float32), posinf=0, neginf=0)
    image.fp.seek(0)
    low: Any = Image.open(io.BytesIO(image.fp.read()))
    low.tile = _low_byte_tiles(low)
    return (256 * np.array(image, dtype=np.float32) + np.asarray(low))[..., :3]


def _own_range(values: np.ndarray, mode: str) -> ValueRange:
    """Only 16-bit modes state their range. Take the first usual one that fits."""
    low, high = float(values.min()), float(values.max())
    usual = {"F": (1, 255, 65535), "I": (255, 65535)}.get(mode, (65535,))
    white = next((top for top in usual if high <= top), None)
    return (0, white) if low >= 0 and white is not None else (low, high)


def _scale(values: np.ndarray, black: float, white: float) -> np.ndarray:
    scale = 255 / ((white - black) or 1)
    return np.rint(values * scale - black * scale).clip(0, 255).astype(np.uint8)
