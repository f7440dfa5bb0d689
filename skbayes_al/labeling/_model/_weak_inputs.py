"""What a weak-label estimator takes: a dict of the features and the sources."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._tables import as_text, fold
from .._source import Stateless, WeakColumn, weak_confidences
from .._task import TASKS, Tags, Task
from ._weak_labels import as_labels

FEATURES = "features"


def keys_of(at: int) -> tuple[str, str]:
    """Return the keys of a source's answers and confidence. Headers could clash."""
    return f"weak {at}", f"confidence {at}"


def encoded(labels: np.ndarray, task: Task) -> np.ndarray:
    """Lay out a source's labels as ``task.y`` does, with None or NaN for gaps."""
    is_gap = labels == ""
    if not task.noun:
        return np.where(is_gap, "nan", labels).astype(float)
    if isinstance(task, Tags):
        return np.where(is_gap[:, None], np.nan, task.y(list(labels))).astype("f4")
    return np.where(np.isin(labels, task.names), labels, np.array(None))


def shared_by_copies(
    labels: np.ndarray, confidences: np.ndarray, copies: np.ndarray, are_numbers: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give copies their commonest answer, or the median, for one final label."""
    rows = np.flatnonzero(np.bincount(copies)[copies] > 1)
    frame = pd.DataFrame({"set": copies, "label": labels, "sure": confidences})
    if (frame := frame.iloc[rows[labels[rows] != ""]]).empty:
        return labels, confidences
    if are_numbers:
        best = frame.astype({"label": float}).groupby("set").median()
        best["label"] = [repr(value) for value in best["label"].tolist()]
    else:
        votes = frame.groupby(["set", "label"])["sure"].agg(n="size", sure="median")
        votes = votes.sort_values(["n", "sure"], ascending=False, kind="stable")
        best = votes.reset_index().drop_duplicates("set").set_index("set")
    rows = rows[np.isin(copies[rows], best.index)]
    labels, confidences, best = (
        labels.copy(),
        confidences.copy(),
        best.loc[copies[rows]],
    )
    labels[rows], confidences[rows] = best["label"], best["sure"]
    return labels, confidences


class WeakInputs(Stateless):
    """A saved model's first step, from raw rows to that dict. Saved models hold it.

    ``features`` is a Pipeline, and ``columns`` has each source's header and that of its
    confidence, or None. ``meanings`` and ``names`` are those of the model's classes.
    """

    def __init__(
        self,
        features: Any,
        columns: list[tuple[str, str | None]],
        task: str,
        names: tuple[str, ...],
        meanings: dict[str, str],
    ) -> None:
        self.features = features
        self.columns = columns
        self.task = task
        self.names = names
        self.meanings = meanings

    @property
    def sources(self) -> list[WeakColumn]:
        return [WeakColumn(*pair) for pair in self.columns]

    def transform(self, X: pd.DataFrame) -> dict[str, Any]:
        """Return the dict. A source whose column is missing has only gaps."""
        headers = {fold(str(header)): header for header in getattr(X, "columns", ())}
        said = {}
        for source in self.sources:
            readers = self.labels, weak_confidences
            for name, read in zip(source.headers, readers, strict=False):
                if fold(name) in headers:
                    said[name] = read([*map(_text, X[headers[fold(name)]])])
        return self.beside(self.features.transform(X), said)

    def labels(self, answers: Sequence[str] | np.ndarray) -> np.ndarray:
        return as_labels(answers, TASKS[self.task], self.meanings)

    def beside(self, X: Any, said: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Return the dict, from features and from labels and confidences by header."""
        task, inputs, n_rows = TASKS[self.task](self.names), {FEATURES: X}, X.shape[0]
        for at, (name, confidence) in enumerate(self.columns):
            labels = said.get(name, np.full(n_rows, "", dtype=object))
            inputs[keys_of(at)[0]] = encoded(labels, task)
            if confidence is not None:
                inputs[keys_of(at)[1]] = said.get(confidence, np.full(n_rows, np.nan))
        return inputs


def _text(cell: Any) -> str:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return ";".join(map(str, cell)) or ";"
    return "" if pd.isna(cell) else as_text(cell).strip()
