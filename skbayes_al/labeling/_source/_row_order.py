"""Checking that an array of features, which has no ids, is in the data's order."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from ..._images import UnreadableImageError
from ...embedding import Cache, digest
from .._notes import Notes
from ._base import Source
from ._text_features import letter_tfidf

_SEARCHED, _PAIRS, _MIN_PAIRS = 3000, 200, 100
_MIN_WORDS = 4


def advice(data: Source) -> str:
    order = "in the order of their sorted paths" if data.file(0) else "in its order"
    return (
        f"Make features for all of its rows, {order}, or save them with an id column "
        "as Parquet or JSON Lines."
    )


def check_order(path: Path, X: np.ndarray, data: Source, notes: Notes) -> None:
    """Refuse rows that moved since the file's first use, and warn if they mismatch."""
    keys, stat, cache = _keys(data), path.stat(), Cache(True)
    name = digest("order", str(path.resolve()), stat.st_mtime_ns, stat.st_size)
    kept = dict(cache.read([name])).get(name, b"")  # a byte for is_suspect, then keys
    was_suspect, old = kept[:1] != b"\0", np.frombuffer(kept[1:], keys.dtype)
    is_suspect = was_suspect and _is_unrelated(X, data)
    # Rows whose order was suspect may be moved, if that fixes it.
    if len(old) == len(keys) and (is_suspect or not was_suspect):
        alone = ~pd.Index(keys).duplicated(keep=False)
        moved = (keys != old) & alone & np.isin(keys, old) & np.isin(old, keys)
        if moved.any():
            raise ValueError(
                f"The rows of {data.path} have moved since {path} was first used with "
                f"them, so {data.ids[moved.argmax()]!r} would get another row's "
                f"features. {advice(data)}"
            )
    if is_suspect:
        notes.warn(
            f"{path} may be in another order than {data.path}: {data.noun}s with "
            f"similar features {'look' if data.has_images else 'read'} no more alike "
            "than random pairs. If the features describe something else, ignore this. "
            f"If not: {advice(data)}"
        )
    if was_suspect:
        with cache.writing() as keep:
            keep(name, bytes([is_suspect]) + keys.tobytes())


def _keys(data: Source) -> np.ndarray:
    content = pd.DataFrame(data.ids)
    if data.file(0):  # a file keeps its name and size in another folder
        files = filter(None, map(data.file, range(len(data.ids))))
        content = pd.DataFrame((file.name, file.stat().st_size) for file in files)
    elif data.is_numbered and data.content([0]).size:
        content = data.content(range(len(data.ids)))
    return pd.util.hash_pandas_object(content, index=False).to_numpy()


def _is_unrelated(X: np.ndarray, data: Source) -> bool:
    """Test whether nearest neighbours in ``X`` fail to have similar texts or images."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(X[:, 0])))
    if len(rows := rows[:_SEARCHED]) < _MIN_PAIRS:
        return False
    centred = X[rows] - X[rows].mean(axis=0)
    nearness = cosine_similarity(centred[:_PAIRS], centred)
    np.fill_diagonal(nearness, -np.inf)
    seen = _display_features(data, np.r_[rows[:_PAIRS], rows[nearness.argmax(axis=1)]])
    if seen is None:
        return False
    alike = cosine_similarity(seen[: len(nearness)], seen[len(nearness) :])
    alike -= alike.mean(axis=0)
    gains = alike.diagonal() - alike.mean(axis=1)
    # Rows in another order seldom gain three standard errors.
    return bool(gains.mean() < 3 * gains.std() / np.sqrt(len(gains)))


def _display_features(data: Source, rows: np.ndarray) -> Any:
    """Return rough features of what a person sees, or None if that is not a text."""
    if data.has_images:
        pixels = np.zeros((len(rows), 4 * 4 * 3))
        for i, row in enumerate(rows):
            with suppress(UnreadableImageError):
                pixels[i] = np.asarray(data.thumbnail(row, 32).resize((4, 4))).ravel()
        return pixels - pixels.mean(axis=0)
    cells = data.content(rows)
    texts = [x for x in cells if cells[x].str.split().str.len().mean() >= _MIN_WORDS]
    if not texts:
        return None
    return letter_tfidf().fit_transform(cells[texts].agg(" ".join, axis=1).str[:2000])
