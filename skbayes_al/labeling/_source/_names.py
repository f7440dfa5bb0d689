"""Columns of names, such as authors or addresses, which would dilute a text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

from ._columns import TEXT, Columns
from ._steps import Stateless, TextColumns
from ._text_features import sample_rows

NAMES = "names"
_SAMPLE, _START = 500, 2000  # rows, and characters of each
_PROSE = 0.4  # the share of words that are plain, at which a column is prose
# The cosine with a row's own text, less that with others'. Papers' titles have 0.25.
_RELATED = 0.05
_PLAIN_WORD = re.compile(r"[^\d@/\\_]+")


class HashedLetters(Stateless):
    """Hash character n-grams into 256 dense features. Saved models hold this step."""

    def transform(self, X: Sequence[str]) -> np.ndarray:
        """Return rows of length 1."""
        hasher = HashingVectorizer(
            analyzer="char_wb", ngram_range=(3, 4), n_features=256, dtype=np.float32
        )
        return hasher.transform(text[:_START] for text in X).toarray()


def set_names_apart(columns: Columns, kept: Sequence[str]) -> Columns:
    """Take from the text the columns that are not prose and share few words with it."""
    if len(texts := columns.by_role[TEXT]) < 2:
        return columns
    rows = sample_rows(columns.frame[texts], _SAMPLE).map(lambda cell: cell[:_START])
    prose = [name for name in texts if name in kept or _is_prose(rows[name])]
    joined = TextColumns(prose).transform(rows) if prose else []
    if 2 * sum(map(bool, joined)) < len(rows):
        return columns
    names = [x for x in texts if x not in prose and not _is_related(rows[x], joined)]
    roles = {TEXT: [name for name in texts if name not in names], NAMES: names}
    return replace(columns, by_role=defaultdict(list, columns.by_role | roles))


def _is_prose(cells: pd.Series) -> bool:
    words = " ".join(cells).split()
    plain = [not x[0].isupper() and bool(_PLAIN_WORD.fullmatch(x)) for x in words]
    return sum(plain) >= _PROSE * len(plain)


def _is_related(cells: pd.Series, texts: list[str]) -> bool:
    both = [pair for pair in zip(cells, texts, strict=True) if all(pair)]
    if len(both) < 2:
        return True
    tfidf = TfidfVectorizer(token_pattern=r"\w+|^", sublinear_tf=True)
    X = tfidf.fit_transform([text for pair in both for text in pair])
    alike = (X[::2] @ X[1::2].T).toarray()
    return bool(alike.diagonal().mean() - alike.mean() > _RELATED)
