"""MNIST, from an archive in Keras's layout."""

import zipfile

import numpy as np
from sklearn.utils import Bunch

from ._archive import Archive, Source

_ARCHIVE = Archive(
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz",
    "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
)
_SHAPES = [(28, 28), (28, 28, 1), (1, 28, 28), (784,)]
_IMAGE_WORDS = ("x", "images", "data")
_LABEL_WORDS = ("y", "labels", "targets")


def fetch_mnist(source: Source = None) -> Bunch:
    """Load MNIST, the handwritten digits of LeCun, Cortes and Burges.

    Parameters
    ----------
    source : path, default=None
        A local ``mnist.npz``, with the arrays ``x_train``, ``y_train``, ``x_test``
        and ``y_test``. Names such as ``train_images``, flat rows, pixels from 0 to 1
        and one-hot labels are read too. By default it is downloaded, checked by
        SHA-256 and kept in the user's cache (``~/.cache/skbayes-al`` on Linux).

    Returns
    -------
    Bunch
        ``X_train`` (60000, 28, 28) and ``X_test`` (10000, 28, 28) as uint8;
        ``y_train`` and ``y_test`` as int64; and ``class_names``.
    """
    data = Bunch(class_names=[str(digit) for digit in range(10)])
    with _ARCHIVE.reading(source) as path, zipfile.ZipFile(path) as archive:
        for split in ("train", "test"):
            X = _as_images(*_read(archive, split, _IMAGE_WORDS))
            y = _as_labels(*_read(archive, split, _LABEL_WORDS))
            if len(X) != len(y):
                raise ValueError(f"it has {len(X)} {split} images for {len(y)} labels.")
            data[f"X_{split}"], data[f"y_{split}"] = X, y
    return data


def _read(
    archive: zipfile.ZipFile, split: str, words: tuple[str, ...]
) -> tuple[np.ndarray, str]:
    """Read the array named like ``x_train``, ``trainX`` or ``train_images``."""
    spellings = {name for word in words for name in (word + split, split + word)}
    keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    found = [key for key in keys if key.lower().replace("_", "") in spellings]
    if len(found) != 1:
        raise ValueError(
            f"it must hold one array named {words[0]}_{split}, and its arrays are: "
            f"{', '.join(keys) or 'none'}."
        )
    with archive.open(f"{found[0]}.npy") as file:
        return np.lib.format.read_array(file, allow_pickle=False), found[0]


def _as_images(X: np.ndarray, key: str) -> np.ndarray:
    if X.shape[1:] not in _SHAPES or not X.size or X.dtype.kind not in "biuf":
        raise ValueError(
            f"{key} must hold 28x28 grey images; got shape {X.shape} and dtype "
            f"{X.dtype}."
        )
    low, high = X.min(), X.max()
    if low >= 0 and high <= 1:
        X = np.round(X * np.float32(255))
    elif not (low >= 0 and high <= 255) or (X.dtype.kind == "f" and (X % 1).any()):
        raise ValueError(
            f"the pixels of {key} must run from 0 to 1, or be whole numbers from 0 "
            f"to 255; got {X.dtype} values from {low:g} to {high:g}."
        )
    return X.astype(np.uint8).reshape(-1, 28, 28)


def _as_labels(y: np.ndarray, key: str) -> np.ndarray:
    values = y.astype(np.float64)
    if y.shape[1:] == (10,) and (np.sort(values) == np.eye(10)[-1]).all():
        return values.argmax(axis=1)
    if not y.ndim or y.shape[1:] not in [(), (1,)]:
        raise ValueError(f"{key} must hold one label per image; got shape {y.shape}.")
    wrong = values[~np.isin(values, range(10))]
    if len(wrong):
        raise ValueError(f"{key} must hold the digits 0 to 9, but has {wrong[0]:g}.")
    return values.ravel().astype(np.int64)
