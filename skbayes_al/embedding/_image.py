"""Images to features."""

import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from .._images import (
    DIM,
    UnreadableImageError,
    ValueRange,
    check_image_file,
    explain,
    read_image,
)
from .._utils import check_integer
from ._base import Embedder, Work, one_column
from ._cache import Cache, digest, has_stable_stamp, hash_file, stamp
from ._pixels import to_picture
from ._prefetch import prefetch
from ._source import Source, find_model

_OnError = Callable[[int, UnreadableImageError], None]
_MAX_IMAGE_SIZE = 2048
_MIN_AHEAD = 32  # rows, which keep every thread busy


class ImageEmbedder(Embedder):
    """Turn images into the features of a pretrained model.

    Each whole image is resized to a square, with nothing cropped, and normalised as
    the model's preprocessor says. The transformer is stateless: it needs no `fit`,
    and its pickle holds no weights.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        A name on the Hugging Face Hub, or a folder written by ``save_pretrained``,
        of a model such as DINOv2, ViT or ResNet. Code that comes with it is never run.
    image_size : int, default=182
        The side of the square in pixels, at most 2,048. It is rounded to a whole
        number of the model's patches. Time grows at least with its square.
    value_range : (float, float), default=None
        The values of black and white in files of more than 8 bits a channel, such as
        ``(0, 4095)`` for a 12-bit camera. By default 16-bit files run to 65,535.
    batch_size : int or "auto", default="auto"
        How many images pass through the model at a time: by default 16 on the CPU and
        128 on a GPU. A batch that does not fit in a GPU's memory is split.
    device : str, default="auto"
        Where the model runs. "auto" takes CUDA, then MPS, then the CPU.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The precision of the forward pass. "auto" takes bfloat16 only on hardware that
        supports it natively. Features cached in float32 are reused for any precision.
    cache : bool or path, default=True
        The folder in which features are cached, so that no image is embedded twice.
        True is the user's cache folder, and False turns caching off.
    progress : bool, default=None
        Whether long passes show a bar. By default they do in a terminal or notebook.

    See Also
    --------
    TextEmbedder : The same for text.

    Notes
    -----
    The features are the model's pooled output, else its class token, else the mean of
    its tokens. Models that need more than pixels, such as SigLIP 2 NaFlex, are not
    supported. The default model is a 90 MB download, and gives 384 features.

    EXIF rotation is applied, transparency becomes white, and an animation gives its
    first frame. HEIC needs the ``heic`` extra. Files are limited to 120 million pixels
    and 1 GiB.

    Cache entries are keyed by the image's content, the model and the settings, so a
    moved or copied file is not embedded again. The cache is safe to delete.

    Examples
    --------
    >>> from skbayes_al.embedding import ImageEmbedder
    >>> ImageEmbedder().transform(["cat.jpg", "dog.png"]).shape  # doctest: +SKIP
    (2, 384)
    """

    _batch_sizes = 16, 128

    _four_bits = False  # 0.1.0's pickles read integer pixels up to 16 as 8-bit

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        image_size: int = 182,
        value_range: ValueRange | None = None,
        batch_size: int | str = "auto",
        device: str = "auto",
        precision: str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        progress: bool | None = None,
    ) -> None:
        self.model = model
        self.image_size = image_size
        self.value_range = value_range
        self.batch_size = batch_size
        self.device = device
        self.precision = precision
        self.cache = cache
        self.progress = progress
        self._four_bits = True

    def transform(self, X: Any) -> np.ndarray:
        """Give each image's features.

        Parameters
        ----------
        X : array-like of length n_rows
            A list, array, Series or one-column frame of paths, PIL images or pixel
            arrays; or one array or tensor of shape (n, H, W), (n, H, W, C) or
            (n, C, H, W). Pixels run from 0 to 255, or to 1 in an image that has none
            brighter. Whole numbers up to 16 run to 16, unless ``value_range`` is given.
            A file that cannot be read raises a ValueError that names it.

        Returns
        -------
        ndarray of float32, of shape (n_rows, n_features)
            Each row has a root mean square of 1.
        """
        return self._transform(X, _raise)

    def _transform_readable(self, paths: Any) -> tuple[np.ndarray, dict[int, str]]:
        """Return the readable files' features, and by row why the others failed."""
        reasons: dict[int, str] = {}
        features = self._transform(paths, lambda i, e: reasons.update({i: e.reason}))
        return features, dict(sorted(reasons.items()))

    def _picture(self, item: Any, row: int) -> Image.Image:
        return to_picture(item, row, self._four_bits and self.value_range is None)

    def _count_features(self) -> int:
        return self._transform([Image.new("RGB", (1, 1))], _raise).shape[1]

    def _check_settings(self) -> Cache:
        if check_integer(self.image_size, "image_size") > _MAX_IMAGE_SIZE:
            raise ValueError(
                f"image_size must be at most {_MAX_IMAGE_SIZE}; got {self.image_size}."
            )
        return super()._check_settings()

    def _check_range(self) -> ValueRange | None:
        if self.value_range is None:
            return None
        with suppress(TypeError, ValueError):
            black, white = map(float, self.value_range)
            if -np.inf < black < white < np.inf:
                return black, white
        raise ValueError(
            "value_range must be None or (low, high) with low < high, such as "
            f"(0, 4095); got {self.value_range!r}."
        )

    def _transform(self, X: Any, on_error: _OnError) -> np.ndarray:
        cache, value_range, dim = self._check_settings(), self._check_range(), []
        rows = one_column(
            X, "one column of images or paths, or pixels of shape (n, H, W[, C])"
        )
        keys, stamps = self._identify(rows, cache, on_error)
        source = find_model(self.model, "image", cache)
        side = _whole_patches(int(self.image_size), source)

        def load(row: int) -> np.ndarray | None:
            if row not in stamps:
                picture = self._picture(rows[row], row)
            else:
                try:
                    picture = _read_unchanged(
                        rows[row], keys[row], 2 * side, value_range
                    )
                except UnreadableImageError as error:
                    on_error(row, error)
                    return None
                if picture.info.get(DIM):
                    dim.append(row)
            return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))

        def encode(images: list[np.ndarray], device: str, precision: str) -> np.ndarray:
            from ._networks import encode_images

            return encode_images(source, images, device, precision)

        # Version 2: entries keyed "image", from 0.1.0, may hold wrong features.
        version = digest("image 2", source.version, side, *value_range or ())
        features = self._embed(Work(version, keys, load, encode, _MIN_AHEAD), cache)
        if dim:
            first = os.fspath(rows[min(dim)])
            warnings.warn(
                f"{len(dim):,} of the images, such as {first}, use a small part of "
                "their bit depth and look nearly black. Pass the values of black and "
                "white, as in ImageEmbedder(value_range=(0, 4095)).",
                stacklevel=2,
            )
        return features

    def _identify(
        self, rows: Any, cache: Cache, on_error: _OnError
    ) -> tuple[dict[int, bytes], dict[int, bytes]]:
        """Hash each row's content, and stamp the files. Known files are not opened."""
        stamps, unstable, others = {}, set(), []
        for row, item in enumerate(rows):
            if not isinstance(item, str | os.PathLike):
                others.append(row)
                continue
            try:
                status = check_image_file(item)
            except UnreadableImageError as error:
                on_error(row, error)
                continue
            stamps[row] = stamp(item, status)
            if not has_stable_stamp(status):
                unstable.add(row)
        known = dict(cache.read(stamps.values()))
        keys = {row: known[mark] for row, mark in stamps.items() if mark in known}
        unknown = sorted({*stamps, *others} - set(keys))

        def hash_row(row: int) -> bytes | None:
            if row not in stamps:
                return _hash_picture(self._picture(rows[row], row))
            try:
                return _hash_image_file(rows[row])
            except UnreadableImageError as error:
                on_error(row, error)
                return None

        # One PIL image may appear in several rows, and must not load in two threads.
        ahead = 0 if others else _MIN_AHEAD
        with (
            cache.writing() as keep,
            prefetch(hash_row, unknown, ahead) as hashes,
            self._bar(hashes, "Reading", len(unknown)) as counted,
        ):
            for row, content in zip(unknown, counted, strict=True):
                if content is not None:
                    keys[row] = content
                    if row in stamps and row not in unstable:
                        keep(stamps[row], content)
        return dict(sorted(keys.items())), stamps


def _raise(row: int, error: UnreadableImageError) -> None:
    raise error


def _hash_picture(picture: Image.Image) -> bytes:
    return digest("pixels", picture.size, hashlib.sha256(picture.tobytes()).digest())


def _hash_image_file(path: Any) -> bytes:
    try:
        return hash_file(path)
    except OSError as error:
        raise UnreadableImageError(path, explain(error)) from error


def _read_unchanged(
    path: Any, content: bytes, draft_size: int, value_range: ValueRange | None
) -> Image.Image:
    """Read a file, and raise if it has changed since it was hashed."""
    picture = read_image(path, draft_size, value_range)
    if _hash_image_file(path) != content:
        raise UnreadableImageError(path, "it changed while being read; try again")
    return picture


def _whole_patches(size: int, source: Source) -> int:
    """Round the size, since a model drops the pixels beyond its last whole patch."""
    patch = source.vision_settings().get("patch_size")
    return max(1, round(size / patch)) * patch if isinstance(patch, int) else size
