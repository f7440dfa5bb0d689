"""What both embedders share: the scikit-learn interface and the cached pass."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from tqdm.auto import tqdm

from .._containers import check_array_like, count_rows, from_tensor
from .._utils import PRECISIONS, Versioned, check_choice, check_integer
from ._cache import Cache, digest
from ._prefetch import prefetch


@dataclass(frozen=True)
class Work:
    """The rows of one call, and how to embed them."""

    version: bytes  # of the model and of every setting that changes features
    keys: dict[int, bytes]  # a hash of each row's content, in the order of work
    load: Callable[[int], Any]  # a row as `encode` takes it, or None to leave it out
    encode: Callable[[list, str, str], np.ndarray]  # also given device and precision
    ahead: int = 0  # rows to prefetch; if not 0, at least two batches


class Embedder(Versioned, TransformerMixin, BaseEstimator, ABC):
    """A stateless transformer that caches its features on disk."""

    model: str | os.PathLike[str]
    batch_size: int | str
    device: str
    precision: str
    cache: bool | str | os.PathLike[str]
    progress: bool | None
    _as_released: ClassVar = {"precision": "float32"}
    #: What ``batch_size="auto"`` means on the CPU, and on a GPU.
    _batch_sizes: ClassVar[tuple[int, int]]

    @abstractmethod
    def transform(self, X: Any) -> np.ndarray: ...

    @abstractmethod
    def _count_features(self) -> int: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings. Nothing is learnt, so `transform` works without this.

        Parameters
        ----------
        X : array-like of length n_rows
            Not used.
        y : None
            Not used.

        Returns
        -------
        self
        """
        self._check_settings()
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the features after the class: ``textembedder0``, and so on.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Not used.

        Returns
        -------
        ndarray of str, of shape (n_features,)
        """
        prefix = type(self).__name__.lower()
        names = [f"{prefix}{i}" for i in range(self._count_features())]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _check_settings(self) -> Cache:
        self._batch_size("cpu")
        check_choice(self.precision, "precision", PRECISIONS)
        if not isinstance(self.progress, bool | None):
            raise ValueError(
                f"progress must be True, False or None; got {self.progress!r}."
            )
        return Cache(self.cache)

    def _batch_size(self, device: str) -> int:
        if isinstance(self.batch_size, str):
            check_choice(self.batch_size, "batch_size, if not a number,", ("auto",))
            return self._batch_sizes[device != "cpu"]
        return check_integer(self.batch_size, "batch_size")

    def _bar(self, items: Iterable, label: str, total: int) -> tqdm:
        hide = None if self.progress is None else not self.progress
        # The delay keeps the many small calls of a learning loop quiet.
        return tqdm(items, label, total, leave=False, disable=hide, delay=1, unit="")

    def _embed(self, work: Work, cache: Cache) -> np.ndarray:
        """Give the features of the rows that load, in the order of their positions."""
        places: dict[bytes, list[int]] = {}
        for row, content in work.keys.items():
            places.setdefault(digest(work.version, content), []).append(row)
        size = max(work.keys, default=-1) + 1
        features = np.empty((0, 0), np.float32)
        done = np.zeros(size, bool)

        def place(key: bytes, value: bytes) -> None:
            nonlocal features
            vector = np.frombuffer(value, "<f4")
            if not len(features):
                features = np.empty((size, len(vector)), np.float32)
            for row in places.pop(key, ()):
                features[row], done[row] = vector, True

        def load(key: bytes) -> tuple[bytes, Any]:
            # If one copy of a file is unreadable, report it and try the next.
            while places[key]:
                if (item := work.load(places[key][0])) is not None:
                    return key, item
                del places[key][0]
            return key, None

        for key, value in cache.read(places):
            place(key, value)
        if self.precision != "float32":
            rounded = {_rounded(key): key for key in places}
            for key, value in cache.read(rounded):
                place(rounded[key], value)
        if missing := list(places):
            from ._networks import choose

            device, precision = choose(self.device, self.precision)
            batch_size = self._batch_size(device)
            ahead = work.ahead and max(work.ahead, 2 * batch_size)
            with (
                cache.writing() as keep,
                prefetch(load, missing, ahead) as results,
                self._bar(results, "Embedding", len(missing)) as counted,
            ):
                loaded = ((key, item) for key, item in counted if item is not None)
                while batch := dict(islice(loaded, batch_size)):
                    vectors = work.encode(list(batch.values()), device, precision)
                    for key, vector in zip(batch, self._scale(vectors), strict=True):
                        value = vector.tobytes()
                        keep(key if precision == "float32" else _rounded(key), value)
                        place(key, value)
        if not done.any():
            return np.empty((0, self._count_features()), np.float32)
        return features if done.all() else features[done]

    def _scale(self, vectors: np.ndarray) -> np.ndarray:
        if not np.isfinite(vectors).all():
            raise ValueError(
                f"The model {self.model} gave NaN or infinity. Its weights may be "
                "damaged: save or download it again."
            )
        rms = np.sqrt(np.square(vectors, dtype=np.float64).mean(axis=1, keepdims=True))
        return (vectors / np.where(rms > 0, rms, 1)).astype("<f4")


def _rounded(key: bytes) -> bytes:
    """Return a separate key for bfloat16 features, so float32 never gets them."""
    return digest("bfloat16", key)


def one_column(X: Any, what: str) -> Any:
    """Give the rows as a list or an array, unwrapping a table's only column."""
    check_array_like("An embedder", X)
    count_rows(X)
    if isinstance(X, list | tuple):
        return X
    rows = np.asarray(from_tensor(X))
    if rows.ndim == 0 or (rows.ndim == 2 and rows.shape[1] != 1):  # 0 if sparse
        raise ValueError(f"X must be {what}; got a table of shape {np.shape(X)}.")
    return rows[:, 0] if rows.ndim == 2 else rows
