"""Images to features."""

import hashlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from .._image_files import UnreadableImageError, check_image_file, explain, read_image
from .._validation import check_integer
from ._base import Embedder, Job, one_column
from ._cache import Cache, digest, hash_file, is_settled, stamp
from ._pixels import to_picture
from ._source import Source, find_model

_Fault = Callable[[int, UnreadableImageError], None]
_MAX_IMAGE_SIZE = 2048
_FILES_A_WRITE = 1000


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
    batch_size : int, default=16
        How many images pass through the model, and are saved, at a time.
    device : str, default="auto"
        Where the model runs. "auto" takes CUDA, then MPS, then the CPU.
    cache : bool or path, default=True
        The folder that keeps features, so that no image is embedded twice. True is
        the user's cache folder, and False keeps nothing.
    progress : bool, default=None
        Whether long passes show a bar. By default they do in a terminal or notebook.

    See Also
    --------
    TextEmbedder : The same for text.

    Examples
    --------
    >>> from skbayes_al.embedding import ImageEmbedder
    >>> ImageEmbedder().transform(["cat.jpg", "dog.png"]).shape  # doctest: +SKIP
    (2, 384)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        image_size: int = 182,
        batch_size: int = 16,
        device: str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        progress: bool | None = None,
    ) -> None:
        self.model = model
        self.image_size = image_size
        self.batch_size = batch_size
        self.device = device
        self.cache = cache
        self.progress = progress

    def transform(self, X: Any) -> np.ndarray:
        """Give each image's features.

        Parameters
        ----------
        X : array-like of length n_rows
            A list, array, Series or one-column frame of paths, PIL images or pixel
            arrays; or one array or tensor of shape (n, H, W), (n, H, W, C) or
            (n, C, H, W). Pixels run from 0 to 255, or to 1 in an image that has none
            brighter. A file that cannot be read raises a ValueError that names it.

        Returns
        -------
        ndarray of float32, of shape (n_rows, n_features)
            Each row has a root mean square of 1.
        """
        return self._transform(X, _raise)

    def _transform_readable(self, paths: Any) -> tuple[np.ndarray, dict[int, str]]:
        """Give the readable files' features, in order, and why each other one isn't."""
        reasons: dict[int, str] = {}
        features = self._transform(paths, lambda i, e: reasons.update({i: e.reason}))
        return features, dict(sorted(reasons.items()))

    def _count_features(self) -> int:
        return self._transform([Image.new("RGB", (1, 1))], _raise).shape[1]

    def _check_settings(self) -> Cache:
        if check_integer(self.image_size, "image_size") > _MAX_IMAGE_SIZE:
            raise ValueError(
                f"image_size must be at most {_MAX_IMAGE_SIZE}; got {self.image_size}."
            )
        return super()._check_settings()

    def _transform(self, X: Any, fault: _Fault) -> np.ndarray:
        cache = self._check_settings()
        rows = one_column(
            X, "one column of images or paths, or pixels of shape (n, H, W[, C])"
        )
        keys, stamps = self._identify(rows, cache, fault)
        source = find_model(self.model, "image", cache)
        side = _whole_patches(int(self.image_size), source)

        def load(row: int) -> np.ndarray | None:
            if row not in stamps:
                picture = to_picture(rows[row], row)
            else:
                try:
                    picture = _read_unchanged(rows[row], keys[row], 2 * side)
                except UnreadableImageError as error:
                    fault(row, error)
                    return None
            return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))

        def encode(images: list[np.ndarray]) -> np.ndarray:
            from ._networks import encode_images

            return encode_images(source, self.device, images)

        version = digest("image", source.version, side)
        return self._embed(Job(version, keys, load, encode), cache)

    def _identify(
        self, rows: Any, cache: Cache, fault: _Fault
    ) -> tuple[dict[int, bytes], dict[int, bytes]]:
        """Hash each row's content, and stamp the files. Known files are not opened."""
        stamps, unsettled, others = {}, set(), []
        for row, item in enumerate(rows):
            if not isinstance(item, str | os.PathLike):
                others.append(row)
                continue
            try:
                status = check_image_file(item)
            except UnreadableImageError as error:
                fault(row, error)
                continue
            stamps[row] = stamp(item, status)
            if not is_settled(status):
                unsettled.add(row)
        known = dict(cache.read(stamps.values()))
        keys = {row: known[mark] for row, mark in stamps.items() if mark in known}
        new: dict[bytes, bytes] = {}
        with self._bar(sorted({*stamps, *others} - set(keys)), "Reading") as unknown:
            for row in unknown:
                if row not in stamps:
                    keys[row] = _hash_picture(to_picture(rows[row], row))
                    continue
                try:
                    keys[row] = _hash_image_file(rows[row])
                except UnreadableImageError as error:
                    fault(row, error)
                    continue
                if row not in unsettled:
                    new[stamps[row]] = keys[row]
                if len(new) == _FILES_A_WRITE:
                    cache.write(new)
                    new = {}
        cache.write(new)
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


def _read_unchanged(path: Any, content: bytes, draft_size: int) -> Image.Image:
    """Read a file, so long as it still holds what its key was made from."""
    picture = read_image(path, draft_size)
    if _hash_image_file(path) != content:
        raise UnreadableImageError(path, "it changed during the pass; try again")
    return picture


def _whole_patches(size: int, source: Source) -> int:
    """Round the size, since a model drops the pixels beyond its last whole patch."""
    config = source.settings("config.json")
    patch = config.get("vision_config", config).get("patch_size")
    return max(1, round(size / patch)) * patch if isinstance(patch, int) else size
