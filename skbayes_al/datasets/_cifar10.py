"""CIFAR-10, from its binary archive."""

import tarfile
from pathlib import Path, PurePosixPath

import numpy as np
from sklearn.utils import Bunch

from ._archive import Archive, Source

_ARCHIVE = Archive(
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
)
_BATCHES = [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]
_RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
_CLASS_NAMES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)


def fetch_cifar10(source: Source = None) -> Bunch:
    """Load CIFAR-10, the small photographs of Krizhevsky, Nair and Hinton.

    Parameters
    ----------
    source : path, default=None
        A local ``cifar-10-binary.tar.gz``. The Python version is refused, as its
        pickles could run code. By default it is downloaded, checked and cached.

    Returns
    -------
    Bunch
        ``X_train`` (50000, 32, 32, 3) and ``X_test`` (10000, 32, 32, 3) as uint8;
        ``y_train`` and ``y_test`` as int64; and ``class_names``.
    """
    with _ARCHIVE.reading(source) as path:
        batches = _read_batches(path)
    data = Bunch(class_names=list(_CLASS_NAMES))
    for split, names in [("train", _BATCHES[:-1]), ("test", _BATCHES[-1:])]:
        records = np.concatenate([batches[name] for name in names])
        images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        data[f"X_{split}"] = np.ascontiguousarray(images)
        data[f"y_{split}"] = records[:, 0].astype(np.int64)
    return data


def _read_batches(path: Path) -> dict[str, np.ndarray]:
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if f"{name}.bin" in _BATCHES:
                raise ValueError(
                    "it is CIFAR-10's Python version, whose pickles could run code."
                )
            if name in _BATCHES and (file := archive.extractfile(member)):
                batches[name] = _as_records(file.read(), name)
        # gzip compares its checksum only at the end, which tarfile stops short of.
        archive.fileobj.read()  # type: ignore[call-arg]
    missing = [name for name in _BATCHES if name not in batches]
    if missing:
        raise ValueError(f"it lacks {', '.join(missing)}.")
    return batches


def _as_records(content: bytes, name: str) -> np.ndarray:
    values = np.frombuffer(content, np.uint8)
    if not len(values) or len(values) % _RECORD or values[::_RECORD].max() > 9:
        raise ValueError(
            f"{name} is not a series of {_RECORD}-byte records, each starting with "
            "a label from 0 to 9."
        )
    return values.reshape(-1, _RECORD)
