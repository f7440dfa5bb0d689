"""Cats and dogs, from Microsoft's archive of photographs."""

import hashlib
import io
import re
import warnings
import zipfile

import numpy as np
from PIL import Image
from sklearn.utils import Bunch
from tqdm.auto import tqdm

from ._archive import Archive, Source

_ARCHIVE = Archive(
    "https://download.microsoft.com/download/3/E/1/"
    "3E1C3F21-ECDB-4869-8368-6DEBA77B919F/kagglecatsanddogs_5340.zip",
    "b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9",
)
_CLASS_NAMES = ("cat", "dog")
_SIDE = 64
# Microsoft's Cat/7.jpg and Kaggle's cat.7.jpg, but no hidden files.
_PICTURE = re.compile(r"(?:^|/)(cat|dog)(?:s?/|\.)([^./][^/]*)\.(?:jpe?g|png)$")


def fetch_cats_dogs(source: Source = None) -> Bunch:
    """Load Microsoft Research's and Petfinder.com's cats and dogs, at 64x64.

    The set has no official split. Here a fifth of each class is the test set,
    chosen by a hash of the files' names, so it is the same everywhere. Empty and
    damaged pictures, of which the official archive has a few, are then left out
    with a warning that counts them.

    Parameters
    ----------
    source : path, default=None
        A local zip that holds ``Cat/*.jpg`` and ``Dog/*.jpg``, or Kaggle's
        ``cat.N.jpg`` and ``dog.N.jpg``. By default the official one (787 MiB) is
        downloaded, checked and cached.

    Returns
    -------
    Bunch
        ``X_train`` (about 20,000 images) and ``X_test`` (about 5,000) as uint8, of
        shape (n, 64, 64, 3); ``y_train`` and ``y_test`` as int64; and
        ``class_names``.
    """
    images: dict[str, list[np.ndarray]] = {"train": [], "test": []}
    labels: dict[str, list[int]] = {"train": [], "test": []}
    skipped = []
    with _ARCHIVE.reading(source) as path, zipfile.ZipFile(path) as archive:
        pictures = _split(archive.namelist())
        for name, label, split in tqdm(pictures, "Reading", leave=False, disable=None):
            image = _decode(archive.read(name))
            if image is None:
                skipped.append(name)
            else:
                images[split].append(image)
                labels[split].append(label)
        if any(len(set(found)) < 2 for found in labels.values()):
            raise ValueError(
                "it must hold at least five readable pictures in each of the folders "
                f"Cat and Dog; found {len(pictures) - len(skipped)} in all."
            )
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped)} of {len(pictures)} pictures as empty or "
            f"damaged, such as {min(skipped)}.",
            stacklevel=2,
        )
    data = Bunch(class_names=list(_CLASS_NAMES))
    for split in images:
        data[f"X_{split}"] = np.stack(images[split])
        data[f"y_{split}"] = np.array(labels[split], dtype=np.int64)
    return data


def _split(names: list[str]) -> list[tuple[str, int, str]]:
    """List each picture's name, label and split, in a fixed, shuffled order."""
    found = sorted(
        (hashlib.sha256(f"{match[1]}/{match[2]}".encode()).digest(), name, match[1])
        for name in names
        if (match := _PICTURE.search(name.lower().replace("\\", "/")))
    )
    test = set()
    for animal in _CLASS_NAMES:
        own = [name for _, name, kind in found if kind == animal]
        test.update(own[: len(own) // 5])
    return [
        (name, _CLASS_NAMES.index(kind), "test" if name in test else "train")
        for _, name, kind in found
    ]


def _decode(content: bytes) -> np.ndarray | None:
    try:
        # Pillow warns of damaged metadata, which does not touch the pixels.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content))
            image.draft("RGB", (2 * _SIDE, 2 * _SIDE))  # decodes large JPEGs faster
            small = image.convert("RGB").resize(
                (_SIDE, _SIDE), Image.Resampling.BICUBIC
            )
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return np.asarray(small)
