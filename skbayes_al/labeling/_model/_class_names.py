"""Classes' names and descriptions, as synthetic rows of text to learn from."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors

from .._task import Task

# Words that name a class without saying what its rows are about.
_EMPTY_WORDS = {
    *("class", "category", "cat", "label", "group", "type", "kind", "cluster", "topic"),
    *("intent", "tag", "code", "level", "option", "other", "others", "misc", "unknown"),
    *("none", "yes", "not", "non", "true", "false", "relevant", "irrelevant"),
    *("include", "included", "exclude", "excluded", "keep", "drop", "iii", "vii"),
}
_MIN_LABELS = 10
# The least scores to train on names, and to self-train; from Banking77 and GoEmotions.
POOR_MATCH, GOOD_MATCH = 0.65, 0.8
_NEAREST = 10  # chosen on held-out rows of Banking77


def texts_of(classes: Mapping[str, str]) -> dict[str, str]:
    """Return the text to teach for each class whose name or description has any."""
    texts = {}
    for name, description in classes.items():
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", name).strip()
        parts = [words if _means_something(words) else "", description.strip()]
        if any(parts):
            texts[name] = ": ".join(filter(None, parts))
    return texts


def _means_something(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", name.casefold())
    if words == ["cat"] and not re.search(r"\d", name):
        return True
    return any(
        (len(word) > 2 or not word.isascii()) and word not in _EMPTY_WORDS
        for word in words
    )


def name_match_score(
    X_names: Any, names: Sequence[str], X: Any, labels: Sequence[str], task: type[Task]
) -> float:
    """Return the share of the other names that are farther from a row than its own.

    It is about a half when classes are named after teams, or have code names, and NaN
    while the labels are too few to tell.
    """
    column = {name: i for i, name in enumerate(names)}
    pairs = [
        (row, column[name])
        for row, label in enumerate(labels)
        for name in task.split(label)
        if name in column
    ]
    if len(pairs) < _MIN_LABELS or len(names) < 2:
        return np.nan
    rows, own = np.transpose(pairs)
    similarity = cosine_similarity(X, X_names)[rows]
    similarity -= similarity.mean(axis=0)  # some names are near every text
    mine = similarity[np.arange(len(rows)), own][:, None]
    beaten = (similarity < mine).sum(axis=1) / (len(names) - 1)
    return float(beaten.mean())


def toward_pool(X_names: np.ndarray, X_pool: np.ndarray) -> np.ndarray:
    """Move each name halfway to the mean of its nearest rows: query expansion.

    A short name lies apart from the rows, where smoothing would leave it alone.
    """
    search = NearestNeighbors(n_neighbors=_NEAREST, metric="cosine").fit(X_pool)
    nearest = search.kneighbors(X_names, return_distance=False)
    return (X_names + X_pool[nearest].mean(axis=1)) / 2
