"""The features of the data's rows: making them, smoothing them and their blocks."""

import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from ..._utils import count, listing
from ...embedding import ImageEmbedder, TextEmbedder
from .._notes import Notes
from ._columns import MIN_EMBEDDING, Columns
from ._copies import file_codes, first_copies, table_copies
from ._folder import FolderSource
from ._names import NAMES
from ._packed_rows import encoded
from ._steps import CategoryColumns, TextColumns, Thumbnails
from ._text_features import text_blocks
from ._vectors import VectorColumn, fit_smoother, is_embedding

_TEXTS = "text", "sentences"  # the second only for long texts
OWN = "vectors"  # starts the name of a branch that is an embedding of the user's
# Smoothing is recomputed in every run, in time that grows with rows times graph rows.
_SMOOTHED_ROWS = range(200, 100_001)
_GRAPH_ROWS = 12_000
_FIRST_CHUNK = 32
_CHUNK_SECONDS = 1.0

Progress = Callable[[int, int], None]  # rows done, and rows in all


class Encoding:
    """The features of the data's rows, computed in chunks.

    ``encoder`` turns raw rows into ``X``: image paths, or the rows of ``frame``. ``X``
    is None until a row is ``ready``, and holds zeros for the others. ``pending`` marks
    the rows not yet tried, and ``unreadable`` says why an image failed. After `smooth`,
    ``smoothed`` may hold a fitted smoother, and ``X`` as that transforms it.
    """

    def __init__(self, encoder: Any, data: Any, frame: pd.DataFrame | None) -> None:
        self.encoder, self.data, self.frame = encoder, data, frame
        self.columns: Columns | None = None
        self.X: Any = None
        self.ready = np.zeros(len(data.ids), dtype=bool)
        self.pending = ~self.ready
        self.unreadable: dict[int, str] = {}
        self.smoothed: tuple[Any, Any] | None = None

    @property
    def readable(self) -> np.ndarray:
        """Mask of the rows that have features, or may yet get them."""
        return self.ready | self.pending

    @property
    def is_pretrained(self) -> bool:
        return bool(steps_of(self.encoder, ImageEmbedder | TextEmbedder))

    @property
    def has_pixels(self) -> bool:
        return isinstance(self.encoder, Thumbnails)

    @property
    def text_columns(self) -> list[str]:
        """The columns that are joined as the text, the longest last."""
        return [c for x in steps_of(self.encoder, TextColumns)[-1:] for c in x.columns]

    @cached_property
    def branches(self) -> dict[str, slice]:
        """The columns that each branch of the encoder makes, once there is an ``X``."""
        parts = getattr(self.encoder, "transformer_list", [("images", None)])
        row = None if self.frame is None else self.frame.iloc[:1]
        widths = [step.transform(row).shape[1] for _, step in parts[:-1]]
        ends = [0, *accumulate(widths), self.X.shape[1]]  # the last may be slow to run
        found = {name: slice(*ends[i : i + 2]) for i, (name, _) in enumerate(parts)}
        if "text" in found:
            reader = self.encoder.named_transformers["text"][-1]
            found |= zip(_TEXTS, text_blocks(reader, found["text"]), strict=False)
        return found

    @property
    def blocks(self) -> list[slice]:
        """The column ranges with a weight each: embeddings, text, the rest, names."""
        own = [at for name, at in self.branches.items() if name.startswith(OWN)]
        own += [self.branches[name] for name in _TEXTS if name in self.branches]
        names = [self.branches[NAMES]] if NAMES in self.branches else []
        n_others = min([block.start for block in own + names], default=self.X.shape[1])
        return own + [slice(0, n_others)] * (n_others > 0) + names

    @cached_property
    def copies(self) -> np.ndarray:
        """For each row, the one that represents all of its exact copies."""
        codes = np.arange(len(self.ready))
        if isinstance(self.data, FolderSource):
            codes = file_codes(self.data)
        elif self.frame is not None:
            return table_copies(self.data, *_comparable(self.encoder, self.frame))
        return first_copies(self.data.ids, codes)

    def fill(self, rows: np.ndarray, progress: Progress | None = None) -> None:
        """Encode these pending rows, and report after about every second's work."""
        if self.frame is not None and not self.is_pretrained:
            if self.X is None:  # quick, and sparse rows can't be filled in
                self.X = encoded(self.encoder, self.frame)
                self.ready[:], self.pending[:] = True, False
            return
        if self.frame is not None:  # batch texts by length, to reduce padding
            texts = self.frame[self.text_columns[-1]].iloc[rows]
            rows = rows[np.argsort(texts.str.len().to_numpy(), kind="stable")]
        size = _FIRST_CHUNK
        while len(rows):
            start = time.perf_counter()
            self._encode(rows[:size])
            rows = rows[size:]
            if progress is not None:
                progress(int((~self.pending).sum()), len(self.pending))
            quick = time.perf_counter() - start < _CHUNK_SECONDS
            size = min(2 * size, 4096) if quick else max(size // 2, _FIRST_CHUNK)

    def _encode(self, rows: np.ndarray) -> None:
        if self.frame is not None:
            X, reasons = self.encoder.transform(self.frame.iloc[rows]), {}
        else:
            paths = [os.fspath(self.data.file(row)) for row in rows]
            X, reasons = self.encoder._transform_readable(paths)
        if len(good := np.delete(rows, list(reasons))):
            if self.X is None:
                self.X = np.zeros((len(self.ready), *X.shape[1:]), X.dtype)
            self.X[good] = X
        self.unreadable |= {int(rows[i]): reason for i, reason in reasons.items()}
        self.ready[good], self.pending[rows] = True, False

    def smooth(self, order: np.ndarray) -> None:
        """Smooth those features that are embeddings. ``order`` must be random."""
        if len(rows := order[self.ready[order]]) not in _SMOOTHED_ROWS:
            return
        if not (self.is_pretrained or steps_of(self.encoder, VectorColumn)):
            return
        X = self.X[np.sort(rows[-_GRAPH_ROWS:])]
        blocks = [
            block
            for name, block in self.branches.items()
            if (name in (*_TEXTS, "images") and self.is_pretrained)
            or (name.startswith(OWN) and is_embedding(X[:, block]))
        ]
        if blocks:
            smoother = fit_smoother(X, blocks)
            self.smoothed = smoother, smoother.transform(self.X)

    def note_unreadable(self, notes: Notes) -> None:
        """Name the images that failed, and raise if all did."""
        faults = listing(
            f"{self.data.ids[row]} ({reason})"
            for row, reason in sorted(self.unreadable.items())
        )
        if not self.ready.any():
            raise ValueError(f"No image in {self.data.path} can be read: {faults}")
        if self.unreadable:
            skipped = count(len(self.unreadable), "unreadable image")
            notes.add(f"Skipped {skipped}: {faults}")

    def of_texts(self, texts: Sequence[str]) -> Any:
        """Return the features of made-up rows that hold only a text."""
        assert self.frame is not None
        frame = pd.DataFrame(np.nan, range(len(texts)), self.frame.columns)
        cells: dict[str, Any] = {
            name: ""
            for step in steps_of(self.encoder, CategoryColumns)
            for name in step.columns
        }
        cells |= {
            step.columns[0]: None for step in steps_of(self.encoder, VectorColumn)
        }
        cells[self.text_columns[-1]] = texts
        return self.encoder.transform(frame.assign(**cells))


def _comparable(encoder: Any, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the cells, with digests for vectors, and which columns are like texts."""
    texts = [c for step in steps_of(encoder, TextColumns) for c in step.columns]
    for step in steps_of(encoder, VectorColumn):
        name = step.columns[0]
        # Two rows may well have the same counts, but not the same embedding.
        is_exact = any((row % 1 > 0).any() for row in frame[name][:100])
        texts += [name] * (step.width >= MIN_EMBEDDING and is_exact)
        digests = [
            blake2b(row.tobytes()).hexdigest()[:32] if np.nan_to_num(row).any() else ""
            for row in frame[name]
        ]
        frame = frame.assign(**{name: digests})
    return frame, texts


def steps_of(encoder: Any, kind: Any) -> list[Any]:
    """Return the steps of a class, at any depth of an encoder."""
    parts = [encoder, *encoder.get_params().values()]
    return [part for part in parts if isinstance(part, kind)]
