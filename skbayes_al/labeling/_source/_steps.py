"""The first steps of a saved Pipeline, which take input as a user has it.

Saved models hold these classes, so they must keep their meaning.
"""

import os
import re
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ..._base import fit_scaling
from ..._images import UnreadableImageError, read_image
from ..._tables import read_number, without_unit
from ..._utils import Versioned

# What pandas reads as missing, so that a cell means the same however it was read.
_MISSING = {
    *("", "#n/a", "#n/a n/a", "#na", "-nan", "<na>", "n/a", "na", "nan", "nat"),
    *("none", "null"),
}
# Of those, what may be an answer, such as no discount, or North America.
_WORDS = ("none", "na", "n/a", "null")
# What editors do to typed text, undone.
_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\xa0", "''\"\"-- ")


class Stateless(Versioned, TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing: there is nothing to learn."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class ColumnsStep(Stateless):
    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    def _take(self, X: Any) -> list[pd.Series]:
        return [X.iloc[:, place] for place in self._places(X)]

    def _places(self, X: Any) -> list[int]:
        if not isinstance(X, pd.DataFrame):
            raise TypeError(
                f"This model takes a DataFrame with columns such as {self.columns}; "
                f"got {type(X).__name__}."
            )
        names = [" ".join(str(name).split()) for name in X.columns]
        places = {_our_name(name): i for i, name in enumerate(names)}
        places |= {name: i for i, name in reversed([*enumerate(names)])}  # the first
        if missing := [name for name in self.columns if name not in places]:
            raise ValueError(f"X lacks the columns {missing}; it has {names}.")
        return [places[name] for name in self.columns]


class NumberColumns(ColumnsStep):
    """Take columns of a DataFrame as floats, with NaN for missing values.

    Cells that pandas left as text, such as "$1,200", are read as the command reads
    them. ``decimal_commas`` names the columns in which that one would be 1.2. A cell
    such as "4 cm" is converted to its column's unit in ``units``.
    """

    def __init__(
        self,
        columns: list[str],
        decimal_commas: list[str],
        units: dict[str, str] | None = None,
    ) -> None:
        self.columns = columns
        self.decimal_commas = decimal_commas
        self.units = units

    def transform(self, X: Any) -> np.ndarray:
        """Return an array of shape (n_rows, n_columns)."""
        places = self._places(X)
        frame = X.iloc[:, places]
        if set(frame.dtypes) == {np.dtype(float)}:
            numbers = np.ascontiguousarray(frame)
        else:
            commas = [name in self.decimal_commas for name in self.columns]
            units = [(self.units or {}).get(name, "") for name in self.columns]
            columns = (column for _, column in frame.items())
            numbers = np.column_stack([*map(_floats, columns, commas, units)])
        return np.where(np.isfinite(numbers), numbers, np.nan)


class RobustNumbers(Versioned, TransformerMixin, BaseEstimator):
    """Shrink sentinel values and long tails, as the estimators do. NaN stays NaN."""

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        """Find each column's limits."""
        self.scaling_ = fit_scaling(X)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the rows. A column in new units stays far off, to be seen as drift."""
        return self.scaling_(X, lone=False)


class CategoryColumns(ColumnsStep):
    """Take columns of a DataFrame as strings, alike for "007", 7 and 7.0.

    Words such as "None" count as an empty cell, except those that ``gaps`` lists for
    a column, with the commonest first: see `gap_words`.
    """

    def __init__(
        self, columns: list[str], gaps: dict[str, list[str]] | None = None
    ) -> None:
        self.columns = columns
        self.gaps = gaps

    def transform(self, X: Any) -> np.ndarray:
        """Return an object array of shape (n_rows, n_columns)."""
        columns = []
        for name, column in zip(self.columns, self._take(X), strict=True):
            gaps = (self.gaps or {}).get(name, [])
            codes, values = pd.factorize(column.astype(object), use_na_sentinel=False)
            keys = np.array([_category(x, gaps) for x in values], dtype=object)
            # Where none of the words is left, pandas may have read them all as NaN.
            if gaps and (lost := pd.isna(values)).any() and {*keys}.isdisjoint(_WORDS):
                keys[lost] = gaps[0]
                warnings.warn(
                    f"NaN in the column {name!r} may be any of {gaps}, which the model "
                    f"tells apart. It is taken for the commonest, {gaps[0]!r}. Read "
                    "the table with keep_default_na=False.",
                    stacklevel=2,
                )
            columns.append(keys[codes])
        return np.column_stack(columns)


class TextColumns(ColumnsStep):
    """Join columns of a DataFrame into one string a row."""

    def transform(self, X: Any) -> list[str]:
        """Return the rows' texts."""
        columns = [map(_text, column) for column in self._take(X)]
        return ["\n".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


class Thumbnails(Stateless):
    """Read image files as small squares, for a net that learns from pixels."""

    def __init__(
        self, size: int = 32, value_range: tuple[float, float] | None = None
    ) -> None:
        self.size = size
        self.value_range = value_range

    def transform(self, X: Any) -> np.ndarray:
        """Return uint8 pixels of shape (n_paths, size, size, 3)."""
        if isinstance(X, str | os.PathLike):
            raise TypeError(f"This model takes a list of image paths; got {X!r}.")
        return np.stack([self._read(path) for path in X])

    def _transform_readable(self, paths: Any) -> tuple[np.ndarray, dict[int, str]]:
        pixels = np.zeros((len(paths), self.size, self.size, 3), dtype=np.uint8)
        failed: dict[int, str] = {}
        for i, path in enumerate(paths):
            try:
                pixels[i - len(failed)] = self._read(path)
            except UnreadableImageError as error:
                failed[i] = error.reason
        return pixels[: len(paths) - len(failed)], failed

    def _read(self, path: Any) -> np.ndarray:
        image = read_image(path, 2 * self.size, self.value_range)
        return np.asarray(image.resize((self.size,) * 2))


class Flatten(Stateless):
    """Lay out each image's pixels as one row of features."""

    def transform(self, X: Any) -> np.ndarray:
        """Return an array of shape (n_images, n_values), from 0 to 1."""
        return np.reshape(X, (len(X), -1)) / np.float32(255)


def _text(cell: Any) -> str:
    text = str(cell).translate(_AS_TYPED).strip()
    return "" if text.casefold() in _MISSING else text


def gap_words(cells: pd.Series) -> list[str]:
    """List a column's ways to say "nothing", the commonest first, if it has several.

    One alone loses nothing as an empty cell, which is how pandas reads it.
    """
    counts = cells.value_counts()
    counts = counts.groupby(counts.index.map(lambda x: _category(x, _WORDS))).sum()
    counts = counts[counts.index.isin(["", *_WORDS])]
    found = counts.sort_values(ascending=False, kind="stable").index.tolist()
    return found if len(found) > 1 else []


def _category(cell: Any, words: Sequence[str] = ()) -> str:
    if isinstance(cell, str) and (word := cell.strip().casefold()) in words:
        return word
    text = _text(cell).casefold()
    try:
        return repr(float(text))
    except ValueError:
        return text


def _floats(column: pd.Series, comma: bool, unit: str) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)

    def read(cell: Any) -> float:
        step = -1 if comma and isinstance(cell, str) else 1
        for value in read_number(str(cell))[::step]:
            if value is not None:
                return value
        odd.append(cell)
        return np.nan

    odd: list[Any] = []
    problems: list[str] = []
    column, factors = without_unit(column, unit, [], problems)
    for problem in problems:
        warnings.warn(f"{problem[0].upper()}{problem[1:]}.", stacklevel=2)
    codes, cells = pd.factorize(column.astype(object), use_na_sentinel=False)
    numbers = np.array([*map(read, cells)], dtype=float)[codes] * factors
    if odd:
        warnings.warn(
            f"The column {column.name!r} has cells with no number, such as {odd[0]!r}. "
            "They are taken as empty.",
            stacklevel=2,
        )
    return numbers


def _our_name(name: str) -> str:
    """Translate pandas's name for a nameless or repeated column."""
    if match := re.fullmatch(r"Unnamed: (\d+)", name):
        return f"column {int(match[1]) + 1}"
    return re.sub(r"\.(\d+)$", lambda match: f" ({int(match[1]) + 1})", name)
