"""Choosing how to read a table's text: by a pretrained model, or as TF-IDF."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion

from ..._utils import Versioned, count
from ...embedding import MAX_CHARACTERS, TextEmbedder
from .._job import Job
from .._notes import Notes
from ._columns import TEXT, Columns
from ._languages import other_languages, other_scripts, plain_english
from ._steps import TextColumns

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# In a search, words beat the pretrained model on abstracts, and lose on Banking77's
# sentences. The cut between them is a guess.
_LONG_TEXT = 40  # words
_DOCUMENT = 400  # words: more than an abstract, for which one pass is enough
_CUT = 200  # words, about, in the 256 tokens that long_texts="truncate" reads
_REAL_SHARE, _FEW = 0.1, 0.01
_SAMPLE = 2000
# Scripts without spaces: Chinese and Japanese; Thai, Lao, Tibetan, Burmese and Khmer.
_HAN, _UNSPACED = "\u3040-\u9fff", "\u0e00-\u109f\u1780-\u17ff"
_WORD = re.compile(f"[{_HAN}]{{1,2}}|[{_UNSPACED}]{{1,5}}|[^\\s{_HAN}{_UNSPACED}]+")
# scikit-learn can't find their words, nor those of India's scripts, with vowel marks.
_NO_WORDS = re.compile(f"[{_HAN}{_UNSPACED}\u0900-\u0dff]")


class CommonLetters(Versioned, TransformerMixin, BaseEstimator):
    """TF-IDF of the commonest character n-grams, to go beside an embedder's features.

    Saved models hold this step. Its settings were tuned on texts in five languages.
    """

    def fit(self, X: Sequence[str], y: Any = None) -> Self:
        """Choose the n-grams, from the starts of some of the texts."""
        texts = [text[:2000] for text in _sample(pd.DataFrame({"text": X}), ["text"])]
        tfidf = letter_tfidf().set_params(ngram_range=(1, 3), max_features=1000)
        self.tfidf_ = tfidf.fit(texts)
        return self

    def transform(self, X: Sequence[str]) -> np.ndarray:
        """Return dense rows with the same norm as the multilingual model's."""
        texts = [text[:MAX_CHARACTERS] for text in X]
        return self.tfidf_.transform(texts).toarray() * np.float32(np.sqrt(384))


def text_embedder(job: Job, columns: Columns, notes: Notes) -> TextEmbedder:
    """Return the default pretrained model. The caller applies any ``--model``."""
    embedder = TextEmbedder(device=job.device, progress=False)
    if job.model is None and (other := _not_english(_sample_of(columns), notes)):
        notes.add(
            f"Language: {other}, so a multilingual model reads them, beside TF-IDF. "
            f"For the English one, add --model {embedder.model}"
        )
        embedder.set_params(model=MULTILINGUAL)
    return embedder


def text_views(embedder: TextEmbedder, job: Job, columns: Columns, notes: Notes) -> Any:
    """Return the embedder, with what these texts need beside it."""
    note_cut_texts(columns.frame, columns.by_role[TEXT], notes)
    views = [("meaning", embedder)]
    if job.model is None and embedder.model == MULTILINGUAL:
        views.append(("letters", CommonLetters()))  # which suit any language
    if np.mean(_n_words(_sample_of(columns)) > _DOCUMENT) >= _REAL_SHARE:
        notes.add("Long texts are read twice: in passages, and sentence by sentence.")
        views.append(("sentences", clone(embedder).set_params(long_texts="sentences")))
    return FeatureUnion(views) if len(views) > 1 else embedder


def text_blocks(reader: Any, columns: slice) -> list[slice]:
    """Split the text's columns into those that are weighed and smoothed apart.

    The mean of passages shows a topic, and loses a single sentence. The pooled
    sentences do the reverse, so the labels have to choose.
    """
    views = dict(getattr(reader, "transformer_list", ()))
    if "sentences" not in views:
        return [columns]
    n_letters = len(views["letters"].tfidf_.idf_) if "letters" in views else 0
    at = columns.stop - (columns.stop - columns.start - n_letters) // 2
    return [slice(columns.start, at), slice(at, columns.stop)]


def note_cut_texts(frame: pd.DataFrame, names: list[str], notes: Notes) -> None:
    """Warn of the texts that a pretrained model does not read to the end."""
    lengths = sum(frame[name].str.len().to_numpy() + 1 for name in names) - 1
    if n_cut := int(np.sum(lengths > MAX_CHARACTERS)):
        notes.warn(
            f"The model reads only the first {MAX_CHARACTERS:,} characters of "
            f"{count(n_cut, 'longer text')}. If the rest matters, split such texts, or "
            "use --model builtin, which reads all."
        )


def note_unread_texts(
    embedder: TextEmbedder, frame: Any, names: list[str], notes: Notes
) -> None:
    """Warn of what a saved model's embedder can't read in new rows."""
    texts = _sample(frame, names)
    if embedder.long_texts != "truncate":
        note_cut_texts(frame, names, notes)
    elif (_n_words(texts) > _CUT).any():
        notes.warn(
            "This model reads only the start of a long text, as it did in training. "
            "For one that reads all, save it again with predict --save-model."
        )
    if embedder.model == TextEmbedder().model and (other := _not_english(texts, notes)):
        notes.warn(
            f"This model reads only English, and {other}. Its answers for them mean "
            "little: label some of these rows, and make a model with predict."
        )


def _not_english(texts: list[str], notes: Notes) -> str:
    """Describe any sizeable share that is not English, or warn of other scripts."""
    if plain_english(texts) <= 1 - _REAL_SHARE:
        share, code = other_languages(texts)
        if share >= _REAL_SHARE:
            return f"{share:.0%} of the texts are clearly not English (mostly {code})"
    if (share := other_scripts(texts)) >= _FEW:
        notes.warn(
            f"{share:.0%} of the texts are in a script that the English model can't "
            f"read. If they matter, learn with --model {MULTILINGUAL}"
        )
    return ""


def sample_rows(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return some of the distinct rows: the same ones, however they are sorted."""
    keys = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return frame.iloc[np.unique(keys, return_index=True)[1][:most]]


def _sample(frame: pd.DataFrame, names: list[str]) -> list[str]:
    return TextColumns(names).transform(sample_rows(frame[names], _SAMPLE))


def _sample_of(columns: Columns) -> list[str]:
    return _sample(columns.frame, columns.by_role[TEXT])


def _n_words(texts: list[str]) -> np.ndarray:
    return np.array([len(_WORD.findall(text[: 20 * _DOCUMENT])) for text in texts])


def is_long(columns: Columns) -> bool:
    return bool(np.median(_n_words(_sample_of(columns))) >= _LONG_TEXT)


def word_tfidf(columns: Columns) -> TfidfVectorizer:
    rarest = 2 if len(columns.frame) > 200 else 1
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=rarest)
    starts = "".join(text[:500] for text in _sample_of(columns))
    if len(_NO_WORDS.findall(starts)) > _REAL_SHARE * len(starts):
        tfidf.set_params(analyzer="char_wb", ngram_range=(2, 3))
    return tfidf


def letter_tfidf() -> TfidfVectorizer:
    # Character n-grams tolerate typos, and suit any language.
    return TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(2, 4),
        max_features=10_000,
        sublinear_tf=True,
        dtype=np.float32,
    )
