"""Choosing how to read a table's text: by a pretrained model, or as TF-IDF."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from ...embedding import TextEmbedder
from .._job import Job
from .._notes import Notes
from ._columns import TEXT, Columns
from ._steps import TextColumns

# In a search, words beat the pretrained model on abstracts, and lose on Banking77's
# sentences. The cut between them is a guess.
_LONG_TEXT = 40  # words


def text_embedder(job: Job, columns: Columns, notes: Notes) -> TextEmbedder:
    """Return the default pretrained model. The caller applies any ``--model``."""
    return TextEmbedder(device=job.device, progress=False)


def is_long(columns: Columns) -> bool:
    sample = columns.frame.iloc[:: 1 + len(columns.frame) // 2000]
    texts = TextColumns(columns.by_role[TEXT]).transform(sample)
    return bool(np.median([len(text.split()) for text in texts]) >= _LONG_TEXT)


def word_tfidf(columns: Columns) -> TfidfVectorizer:
    rarest = 2 if len(columns.frame) > 200 else 1
    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=rarest)


def letter_tfidf() -> TfidfVectorizer:
    # Letters, not words: they bear typing slips, and suit any language.
    return TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(2, 4),
        max_features=10_000,
        sublinear_tf=True,
        dtype=np.float32,
    )
