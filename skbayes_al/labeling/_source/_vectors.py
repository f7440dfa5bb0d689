"""Steps of a saved Pipeline for vectors: taking them, and smoothing some columns.

Saved models hold these classes, so they must keep their meaning.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ..._containers import to_dense
from ..._tables import parse_vector
from ...embedding import NeighborSmoother
from ._columns import MIN_EMBEDDING
from ._steps import ColumnsStep, Stateless

_SAMPLE = 2000
_ALIKE = 3.0  # the ninth decile of the columns' deviations, over their median


class VectorColumn(ColumnsStep):
    """Take a DataFrame's column of lists, or an array of rows, as float32.

    The numbers are divided by ``unit``. A missing vector becomes zeros.
    """

    def __init__(self, columns: list[str], width: int, unit: float) -> None:
        self.columns = columns
        self.width = width
        self.unit = unit

    @classmethod
    def of(cls, name: str, X: np.ndarray) -> Self:
        """Return the step that scales these vectors like an embedder's."""
        squares = np.einsum("nd,nd->n", X, X, dtype=np.float64) / X.shape[1]
        squares = squares[squares > 0]
        unit = float(np.sqrt(np.median(squares))) if len(squares) else 1.0
        return cls([name], X.shape[1], unit)

    def transform(self, X: Any) -> np.ndarray:
        """Return an array of shape (n_rows, width)."""
        cells = X if isinstance(X, np.ndarray | list) else self._take(X)[0]
        rows = np.zeros((len(cells), self.width), np.float32)
        for i, cell in enumerate(cells):
            if np.ndim(cell) == 0 and (pd.isna(cell) or cell == ""):
                continue
            if isinstance(cell, str):  # as pandas reads a list from a CSV file
                cell = parse_vector(cell)
            if np.shape(cell) != (self.width,):
                raise ValueError(
                    f"This model takes {self.width} numbers a row as "
                    f"{self.columns[0]!r}; row {i} has the shape {np.shape(cell)}."
                )
            rows[i] = cell
        rows[np.isnan(rows).all(axis=1)] = 0
        rows /= np.float32(self.unit)
        return rows


def with_vectors(frame: pd.DataFrame, vectors: dict[str, np.ndarray]) -> pd.DataFrame:
    """Add columns whose cells are views of the vectors."""
    return frame.assign(**{name: list(X) for name, X in vectors.items()})


def is_embedding(X: Any) -> bool:
    """Tell vectors whose cosines mean something from measurements in mixed units."""
    if X.shape[1] < MIN_EMBEDDING:
        return False
    sample = X[:: 1 + X.shape[0] // _SAMPLE]
    spreads = to_dense(sample).std(axis=0, dtype=float)
    if len(spreads := np.sort(spreads[spreads > 0])) < MIN_EMBEDDING:
        return False
    # Nor may a few columns hold most of the variance, and so choose the neighbours.
    widest = np.square(spreads[-(1 + len(spreads) // 20) :]).sum()
    is_even = np.quantile(spreads, 0.9) < _ALIKE * np.median(spreads)
    return bool(is_even and widest < np.square(spreads).sum() / 2)


class BlockSmoother(Stateless):
    """Smooth some ranges of columns, each by its own fitted smoother."""

    def __init__(self, smoothers: list[tuple[slice, NeighborSmoother]]) -> None:
        self.smoothers = smoothers

    def transform(self, X: Any) -> Any:
        """Return the rows, with the other columns as they were."""
        parts, end = [], 0
        for block, smoother in sorted(self.smoothers, key=lambda pair: pair[0].start):
            parts += [
                X[:, end : block.start],
                smoother.transform(to_dense(X[:, block])),
            ]
            end = block.stop
        parts.append(X[:, end:])
        return sparse.hstack(parts, "csr") if sparse.issparse(X) else np.hstack(parts)


def fit_smoother(X: Any, blocks: list[slice]) -> NeighborSmoother | BlockSmoother:
    """Learn the pool's neighbours in each of these blocks of its columns."""
    pairs = [(block, NeighborSmoother().fit(to_dense(X[:, block]))) for block in blocks]
    return pairs[0][1] if blocks == [slice(0, X.shape[1])] else BlockSmoother(pairs)
