"""Choosing the steps from DATA to features: pretrained, built in or the user's own."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ..._utils import listing
from ...embedding import ImageEmbedder, TextEmbedder
from .._job import Job
from .._notes import Notes
from ._base import Source
from ._columns import LEAK, MIN_EMBEDDING, TEXT, Columns, read_columns
from ._encoding import OWN, Encoding, steps_of
from ._features_file import with_features
from ._names import NAMES, HashedLetters, set_names_apart
from ._plain_features import plain_branches
from ._pool import PoolSource
from ._steps import TextColumns, Thumbnails
from ._table import TableSource, open_table
from ._text_features import is_long, letter_tfidf, text_embedder, text_views, word_tfidf
from ._vectors import VectorColumn, with_vectors

BUILTIN = "builtin"
# Beside TF-IDF's rows of length 1, a number would drown the text in checks for drift.
_BESIDE_TFIDF = 0.1


def choose_encoding(
    job: Job, data: Source, columns: Columns | None, notes: Notes
) -> Encoding:
    """Take a pool's own features, the model asked for, or the best available."""
    if isinstance(data, PoolSource):
        encoding = Encoding(FunctionTransformer(), data, None)
        encoding.X, encoding.ready[:], encoding.pending[:] = data.X, True, False
        return encoding
    if columns is not None and isinstance(data, TableSource):
        columns = set_names_apart(columns, data.text)
        if names := columns.by_role[NAMES]:
            notes.add(
                f"  Encoded separately from the text, as names: {listing(names, 20)}"
            )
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
    if job.sought and job.model in (None, BUILTIN) and columns and is_long(columns):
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
    """Return the encoding of other columns. Only a changed text is re-embedded."""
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
    try:  # without importing it, which a full cache avoids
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
        branches[f"{OWN if step.width >= MIN_EMBEDDING else 'short'}{i}"] = step
    if names := columns.by_role[NAMES]:
        branches[NAMES] = make_pipeline(TextColumns(names), HashedLetters())
    return FeatureUnion(list(branches.items()), transformer_weights=weights)
