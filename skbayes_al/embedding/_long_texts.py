"""Splitting a long text into pieces, and pooling the pieces' features."""

import re
from collections.abc import Callable

import numpy as np
from sklearn.preprocessing import normalize

Count = Callable[[list[str]], list[int]]  # each text's number of tokens

# After a full stop that does not follow an initial, or a line break unless a-z follows.
_SENTENCE_END = re.compile(
    r"(?<=[.!?…\u061f\u0964]\s)(?<!\b\w\.\s)|(?<=[.!?][\"')\u201d]\s)"
    r"|(?<=[\u3002\uff01\uff1f])|(?<=\n)(?![a-z])"
)
_MIN_LETTERS = 4  # fewer, as in "1." or "Dr.", do not end a sentence
_MAX_SENTENCE = 64  # tokens, for text without punctuation
_RIDGE = 0.3  # chosen on synthetic documents that the benchmark does not use


def sentences(text: str, count: Count, limit: int) -> list[str]:
    """Split a text into sentences, and those into halves until they are short."""
    found = [""]
    for part in _SENTENCE_END.split(text):
        if sum(map(str.isalpha, found[-1][-200:])) >= _MIN_LETTERS and part.strip():
            found.append("")
        found[-1] += part
    return _halved(found, count, min(limit, _MAX_SENTENCE))


def _halved(texts: list[str], count: Count, limit: int) -> list[str]:
    pieces = []
    for text, size in zip(texts, count(texts), strict=True):
        if size <= limit or len(text) < 2:
            pieces.append(text)
            continue
        middle = len(text) // 2
        at = text.rfind(" ", middle // 2, middle) + 1 or middle
        pieces += _halved([text[:at], text[at:]], count, limit)
    return pieces


def passages(text: str, count: Count, limit: int) -> list[str]:
    """Split a text, between sentences, into pieces of at most ``limit`` tokens."""
    if count([text])[0] <= limit:
        return [text]
    found, room = [""], limit
    for part, size in zip(
        parts := sentences(text, count, limit), count(parts), strict=True
    ):
        if size > room:
            found, room = [*found, ""], limit
        found[-1], room = found[-1] + part, room - size
    return _halved(found, count, limit)  # parts may take more tokens when joined


def mean(vectors: np.ndarray, pieces: list[str]) -> np.ndarray:
    """Average the pieces' normalised features (N, D), weighted by their lengths."""
    return np.array([len(piece) for piece in pieces]) @ normalize(vectors)


def generalized_max(vectors: np.ndarray, pieces: list[str]) -> np.ndarray:
    """Return the vector that is about equally similar to each of the pieces (N, D).

    So what is said once counts nearly as much as what is said often. This is known
    as generalised max pooling.
    """
    X = normalize(vectors.astype(np.float64))
    n_pieces, n_features = X.shape
    if n_pieces > n_features:  # the same, by the smaller system
        return np.linalg.solve(X.T @ X + _RIDGE * np.eye(n_features), X.sum(axis=0))
    return np.linalg.solve(X @ X.T + _RIDGE * np.eye(n_pieces), np.ones(n_pieces)) @ X


#: For each value of ``long_texts``, how to split a text and how to join its pieces.
LONG_TEXT_MODES = {"mean": (passages, mean), "sentences": (sentences, generalized_max)}
