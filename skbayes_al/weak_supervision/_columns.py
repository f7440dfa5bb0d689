"""Splitting a table into features, weak labels and confidences."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._containers import from_tensor, is_dict, is_frame
from .._utils import listing

_MAX_LEVELS = 1000  # of a confidence, kept to rank new ones


def split_columns(
    X: Any, weak_columns: Any, confidence_columns: Any = None
) -> tuple[Any, list[np.ndarray], list[np.ndarray | None]]:
    """Return the features, or None, and each source's answers and confidences.

    A source that is a list of columns gives a matrix. Of a dict, one entry that is left
    is returned bare.
    """
    weak = _as_list(weak_columns)
    confidences = (
        [None] * len(weak)
        if confidence_columns is None
        else _as_list(confidence_columns)
    )
    if not weak or any(column is None for column in weak):
        raise ValueError(f"weak_columns must name columns of X; got {weak_columns!r}.")
    if len(confidences) != len(weak):
        raise ValueError(
            f"confidence_columns needs an entry for each of the {len(weak)} "
            f"weak_columns, with None for a source that has none; got {confidences}."
        )
    table = _Table(X)
    answers = [
        np.column_stack([*map(table.pop, column)])
        if isinstance(column, list | tuple | range)
        else table.pop(column)
        for column in weak
    ]
    scores = [
        None if c is None else as_numbers(table.pop(c), f"The confidence column {c!r}")
        for c in confidences
    ]
    return table.rest(), answers, scores


def _as_list(columns: Any) -> list[Any]:
    return [columns] if isinstance(columns, str | Integral | None) else list(columns)


def as_numbers(values: np.ndarray, subject: str) -> np.ndarray:
    """Return a column as floats with NaN, or raise an error about ``subject``."""
    try:
        return np.where(pd.isna(values), np.nan, values).astype(float).reshape(-1)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{subject} must hold numbers, or NaN where there is none: {error}."
        ) from None


class _Table:
    """Takes columns out of a dict, a DataFrame or a matrix, which it leaves as is."""

    def __init__(self, X: Any) -> None:
        if is_dict(X) or is_frame(X):
            self.names = list(X if is_dict(X) else X.columns)
        else:
            if isinstance(X, list | tuple):  # numpy would turn numbers into text
                X = np.array(X, dtype=object)
            X = X.tocsr() if sp.issparse(X) else np.asarray(from_tensor(X))
            if X.ndim != 2:
                raise ValueError(
                    "X must be a table that holds the features and the weak columns: a "
                    f"DataFrame, a matrix or a dict of arrays; got shape {X.shape}. "
                    "Reshape your data."
                )
            self.names = list(range(X.shape[1]))
        self.X = X
        self.taken: list[int] = []

    def pop(self, column: Any) -> np.ndarray:
        if (at := self._find(column)) in self.taken:
            raise ValueError(f"The column {column!r} is named twice among the sources.")
        self.taken.append(at)
        X, name = self.X, self.names[at]
        if is_dict(X) or is_frame(X):
            values = from_tensor(X[name])
            if hasattr(values, "to_numpy"):
                return values.to_numpy()
            return np.asarray(values, object if isinstance(values, list) else None)
        return X[:, [at]].toarray()[:, 0] if sp.issparse(X) else X[:, at]

    def _find(self, column: Any) -> int:
        n_columns = len(self.names)
        if self.names.count(column) == 1:
            return self.names.index(column)
        is_position = isinstance(column, int | np.integer) and not is_dict(self.X)
        if is_position and -n_columns <= column < n_columns:
            return int(column % n_columns)
        raise ValueError(
            f"X must have one column {column!r}, as a source of weak labels; it has "
            f"{n_columns} feature(s): {listing(map(repr, self.names), 10)}. Where a "
            "source abstains, fill its column with None or NaN."
        )

    def rest(self) -> Any:
        X, kept = self.X, np.delete(np.arange(len(self.names)), self.taken).tolist()
        if not kept:
            return None
        if is_dict(X):
            rest = {self.names[at]: X[self.names[at]] for at in kept}
            return rest if len(rest) > 1 else rest.popitem()[1]
        return X.iloc[:, kept] if hasattr(X, "iloc") else X[:, kept]


class Ranks:
    """Turns a confidence on any scale into its rank, from -1/2 to 1/2. NaN gives 0."""

    def __init__(self, confidences: Sequence[float] | np.ndarray) -> None:
        values = np.asarray(confidences, dtype=float)
        values = np.sort(values[~np.isnan(values)])
        self.levels = values[:: max(len(values) // _MAX_LEVELS, 1)].astype(np.float32)

    def __call__(self, confidences: np.ndarray) -> np.ndarray:
        values, levels = confidences.astype(np.float32), self.levels
        if not len(levels):
            return np.zeros(len(values))
        twice = levels.searchsorted(values) + levels.searchsorted(values, "right")
        return np.where(np.isnan(values), 0, twice / (2 * len(levels)) - 0.5)
