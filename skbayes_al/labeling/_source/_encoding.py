"""From DATA to features, by pretrained or built-in steps. No label is needed."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
)

from ..._utils import count, listing
from ...embedding import ImageEmbedder, TextEmbedder
from .._job import Job
from .._notes import Notes
from ._base import Source
from ._columns import (
    LEAK,
    MIN_EMBEDDING,
    TEXT,
    Columns,
    read_columns,
)
from ._copies import file_codes, first_copies, table_copies
from ._features_file import with_features
from ._folder import FolderSource
from ._names import NAMES, HashedLetters, set_names_apart
from ._plain_features import plain_branches
from ._pool import PoolSource
from ._steps import (
    CategoryColumns,
    TextColumns,
    Thumbnails,
)
from ._table import TableSource, open_table
from ._text_features import (
    is_long,
    letter_tfidf,
    text_blocks,
    text_embedder,
    text_views,
    word_tfidf,
)
from ._vectors import VectorColumn, fit_smoother, is_embedding, with_vectors

BUILTIN = "builtin"
_TEXTS = "text", "sentences"  # the second only for long texts
_OWN = "vectors"  # starts the name of a branch that is an embedding of the user's
# Beside TF-IDF's rows of length 1, a number would drown the text in checks for drift.
_BESIDE_TFIDF = 0.1
# Smoothing is done anew in every run, in time that grows with rows times graph rows.
_SMOOTHED_ROWS = range(200, 100_001)
_GRAPH_ROWS = 12_000
_FIRST_INSTALMENT = 32
_INSTALMENT_SECONDS = 1.0

Progress = Callable[[int, int], None]  # rows done, and rows in all


class Encoding:
    """The features of the data's rows, filled in by instalments.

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
        """What to weigh as wholes: each embedding, the text, the rest, and names."""
        own = [at for name, at in self.branches.items() if name.startswith(_OWN)]
        own += [self.branches[name] for name in _TEXTS if name in self.branches]
        names = [self.branches[NAMES]] if NAMES in self.branches else []
        n_others = min([block.start for block in own + names], default=self.X.shape[1])
        return own + [slice(0, n_others)] * (n_others > 0) + names

    @cached_property
    def copies(self) -> np.ndarray:
        """For each row, the one that stands for all of its exact copies."""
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
                self.X = self.encoder.transform(self.frame)
                self.ready[:], self.pending[:] = True, False
            return
        if self.frame is not None:  # texts of like length share a batch, unpadded
            texts = self.frame[self.text_columns[-1]].iloc[rows]
            rows = rows[np.argsort(texts.str.len().to_numpy(), kind="stable")]
        size = _FIRST_INSTALMENT
        while len(rows):
            start = time.perf_counter()
            self._encode(rows[:size])
            rows = rows[size:]
            if progress is not None:
                progress(int((~self.pending).sum()), len(self.pending))
            quick = time.perf_counter() - start < _INSTALMENT_SECONDS
            size = min(2 * size, 4096) if quick else max(size // 2, _FIRST_INSTALMENT)

    def _encode(self, rows: np.ndarray) -> None:
        if self.frame is not None:
            X, reasons = self.encoder.transform(self.frame.iloc[rows]), {}
        else:
            paths = [os.fspath(self.data.image(row)) for row in rows]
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
        X = self.X[np.sort(rows[-_GRAPH_ROWS:])]
        blocks = [
            block
            for name, block in self.branches.items()
            if (name in (*_TEXTS, "images") and self.is_pretrained)
            or (name.startswith(_OWN) and is_embedding(X[:, block]))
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


def choose_encoding(
    job: Job, data: Source, columns: Columns | None, notes: Notes
) -> Encoding:
    """Take a pool's own features, the model asked for, or the best to be had."""
    if isinstance(data, PoolSource):
        encoding = Encoding(FunctionTransformer(), data, None)
        encoding.X, encoding.ready[:], encoding.pending[:] = data.X, True, False
        return encoding
    if columns is not None and isinstance(data, TableSource):
        columns = set_names_apart(columns, data.text)
        if names := columns.by_role[NAMES]:
            notes.add(f"  Read apart from the text, as names: {listing(names, 20)}")
    return _table_or_images(job, data, with_features(job, data, columns, notes), notes)


def _table_or_images(
    job: Job, data: Source, columns: Columns | None, notes: Notes
) -> Encoding:
    if columns is not None and not columns.by_role[TEXT]:
        if job.model not in (None, BUILTIN) and columns.vectors:
            raise ValueError(
                f"--model and the vectors in {listing(columns.vectors)} both give "
                "features. Leave one out, or name a column for the model with --text."
            )
        if job.model not in (None, BUILTIN) and not columns.by_role[LEAK]:
            raise ValueError(
                "--model is for images and text, and no column is read as text. Name "
                "one with --text, or leave --model out."
            )
        return _encoding(data, columns, None)
    if job.find and job.model in (None, BUILTIN) and columns and is_long(columns):
        notes.add("Features: TF-IDF of words, which suits a search in long texts.")
        return _encoding(data, columns, word_tfidf(columns))
    if job.model == BUILTIN:
        return builtin_encoding(data, columns, notes)
    if job.model is None and not _has_extra():
        advice = (
            " A pretrained model needs far fewer labels: "
            'pip install "skbayes-al[embedding]"'
        )
        return builtin_encoding(data, columns, notes, advice)
    embedder = (
        ImageEmbedder(device=job.device, progress=False)
        if columns is None
        else text_embedder(job, columns, notes)
    )
    if job.model is not None:
        # A saved Pipeline must find the folder from anywhere.
        path = os.path.abspath(os.path.expanduser(job.model))
        embedder.set_params(model=path if os.path.isdir(path) else job.model)
    notes.add(
        f"Features: from the pretrained model {embedder.model}. Only the first pass "
        "is slow."
    )
    if isinstance(embedder, TextEmbedder) and columns is not None:
        embedder = text_views(embedder, job, columns, notes)
    return _encoding(data, columns, embedder)


def builtin_encoding(
    data: Source, columns: Columns | None, notes: Notes, advice: str = ""
) -> Encoding:
    """Use no pretrained model."""
    what = "small copies of the images" if columns is None else "TF-IDF of the text"
    notes.add(f"Features: the built-in fallback, {what}.{advice}")
    return _encoding(data, columns, None)


def change_columns(job: Job, old: Encoding, columns: Columns, notes: Notes) -> Encoding:
    """Return the encoding of other columns. Only a changed text is embedded anew."""
    assert old.columns is not None
    own = {
        n: X for n, X in old.columns.vectors.items() if n not in columns.by_role[LEAK]
    }
    columns = replace(columns, vectors=own | columns.vectors)  # with any --features
    columns = set_names_apart(columns, old.data.text)
    if old.text_columns and old.text_columns == columns.by_role[TEXT]:
        return _with_same_text(old, columns)
    return _table_or_images(job, old.data, columns, notes)


def _with_same_text(old: Encoding, columns: Columns) -> Encoding:
    """Change the numbers and the categories, and keep the text's features so far."""
    text = old.encoder.named_transformers["text"]
    plain, frame = _plain_encoder(columns, text[-1]), _frame(columns)
    X = [plain.fit_transform(frame)] if plain.transformer_list else []
    encoder = plain.set_params(
        transformer_list=[*plain.transformer_list, ("text", text)]
    )
    new = Encoding(encoder, old.data, frame)
    new.columns, new.ready, new.pending = columns, old.ready.copy(), old.pending.copy()
    if old.X is not None:
        like = encoder.transform(frame.iloc[[old.ready.argmax()]])
        width = like.shape[1] - sum(part.shape[1] for part in X)
        X.append(old.X[:, -width:])
        joined = sparse.hstack(X, "csr") if sparse.issparse(like) else np.hstack(X)
        new.X = joined.astype(like.dtype, copy=False)
        if not new.ready.all():
            new.X[~new.ready] = 0
    return new


def encode_table(path: Path, ignore: Sequence[str] = ()) -> Any:
    """Return a table's rows as the commands encode them, with TF-IDF for any text."""
    data = open_table(Job(Path(path), ignore=ignore), notes := Notes())
    columns = read_columns(data, notes)
    return _table_encoder(columns, None).transform(_frame(columns))


def _has_extra() -> bool:
    try:  # without importing it, which a full cache makes needless
        return find_spec("transformers") is not None
    except ImportError:
        return False


def _encoding(data: Any, columns: Columns | None, embedder: Any) -> Encoding:
    if columns is None:
        encoder = (embedder or Thumbnails()).set_params(value_range=data.value_range)
        return Encoding(encoder, data, None)
    encoding = Encoding(_table_encoder(columns, embedder), data, _frame(columns))
    encoding.columns = columns
    return encoding


def _table_encoder(columns: Columns, embedder: Any) -> FeatureUnion:
    union = _plain_encoder(columns, embedder)
    if texts := columns.by_role[TEXT]:
        text = make_pipeline(TextColumns(texts), embedder or letter_tfidf())
        union.transformer_list.append(("text", text))
    return union.fit(_frame(columns))


def _frame(columns: Columns) -> pd.DataFrame:
    return with_vectors(columns.frame, columns.vectors)


def _plain_encoder(columns: Columns, embedder: Any) -> FeatureUnion:
    branches, weights = plain_branches(columns), None
    if columns.by_role[TEXT] and not (embedder and steps_of(embedder, TextEmbedder)):
        weights = dict.fromkeys(branches, _BESIDE_TFIDF)
    steps = [VectorColumn.of(name, X) for name, X in columns.vectors.items()]
    for i, step in enumerate(sorted(steps, key=lambda s: s.width >= MIN_EMBEDDING)):
        # A short vector is a few more numbers of the table.
        branches[f"{_OWN if step.width >= MIN_EMBEDDING else 'short'}{i}"] = step
    if names := columns.by_role[NAMES]:
        branches[NAMES] = make_pipeline(TextColumns(names), HashedLetters())
    return FeatureUnion(list(branches.items()), transformer_weights=weights)
