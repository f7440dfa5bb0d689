"""Input validation: errors for containers and rows that no model accepts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ._kinds import is_dataset, is_dict, is_frame, is_instance

_TABLE_ADVICE = (
    "To encode and impute a table's columns, wrap the model: "
    "skrub.tabular_pipeline(model), after pip install skrub."
)
_NOT_FINITE = (
    "contains NaN, infinity or a value too large to compute with. Remove the row, or "
    "put an imputer before the model in a Pipeline."
)


def check_container(X: Any, name: str = "X") -> None:
    """Refuse containers whose rows cannot be taken by position."""
    if isinstance(X, np.ndarray):
        return
    if is_instance(X, "torch.utils.data", "DataLoader"):
        advice = "Pass its Dataset, loader.dataset."
    elif is_instance(X, "datasets", "IterableDataset"):
        advice = "Load it without streaming=True, or use Dataset.from_list(list(X))."
    elif is_instance(X, "datasets", "DatasetDict"):
        advice = "Pass one of its splits, such as X['train']."
    elif is_instance(X, "polars", "LazyFrame"):
        advice = "Pass X.collect()."
    elif (
        isinstance(X, Iterator)
        or is_instance(X, "torch.utils.data", "IterableDataset")
        or (is_dataset(X) and not hasattr(X, "__len__"))
    ):
        advice = (
            "Collect the inputs in a list or an array or, for the nets, write a torch "
            "Dataset with __len__ and __getitem__."
        )
    else:
        return
    raise TypeError(
        f"{name} is a {type(X).__name__}, whose rows cannot be taken by position. "
        + advice
    )


def check_array_like(model: str, X: Any) -> None:
    """Refuse a Dataset or a dict of arrays, which the named model does not take."""
    check_container(X)
    if is_dict(X) or is_dataset(X):
        raise TypeError(
            f"{model} does not take a "
            f"{'dict' if is_dict(X) else 'Dataset'}. Pass one array, list or DataFrame "
            "with a row per example: a column such as X['text'], a DataFrame from "
            "X.to_pandas(), or for data larger than memory numpy.load(path, "
            "mmap_mode='r'). BNNClassifier and BNNRegressor take Datasets and dicts."
        )


def check_numeric_columns(X: Any) -> None:
    """Refuse a DataFrame that has columns of text, dates or other objects."""
    if is_frame(X) and (names := _columns_where(X, _is_not_numbers)):
        missing = [n for n in _columns_where(X, _has_missing) if n not in names]
        also = f", and {_listed(missing)} have missing values" if missing else ""
        raise ValueError(
            f"X must hold numbers, but the columns {_listed(names)} hold text, dates "
            f"or other objects{also}. {_TABLE_ADVICE}"
        ) from None


def _columns_where(X: Any, test: Callable[[np.ndarray], bool]) -> list[Any]:
    columns = (c for _, c in X.items()) if hasattr(X, "items") else X.iter_columns()
    return [column.name for column in columns if test(column.to_numpy())]


def _is_not_numbers(column: np.ndarray) -> bool:
    if column.dtype.kind in "biuf":
        return False
    try:
        column[~pd.isna(column)].astype(np.float64)
    except (TypeError, ValueError):
        return True
    return column.dtype.kind == "M"


def _has_missing(column: np.ndarray) -> bool:
    return bool(pd.isna(column).any())


def _listed(names: list[Any]) -> str:
    return f"{names[:10]}" + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def check_no_gaps(X: Any) -> None:
    """Refuse a DataFrame that has missing values, naming their columns."""
    if is_frame(X) and (names := _columns_where(X, _has_missing)):
        row = pd.isna(X.to_numpy()).any(axis=1).argmax()
        problem = (
            f"contains NaN: the columns {_listed(names)} have missing values. "
            f"{_TABLE_ADVICE}"
        )
        raise NonFiniteRowError(int(row), problem) from None


class RowError(ValueError):
    """An error in one row. Callers that work in chunks wrap it in `renumbering`."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row

    def __str__(self) -> str:
        return f"Row {self.row} of X (counting from 0) {self.args[1]}"


@contextmanager
def renumbering(positions: Any) -> Iterator[None]:
    """Convert a `RowError`'s index in a chunk to its index in the whole of X."""
    try:
        yield
    except RowError as error:
        if positions is not None:
            error.row = int(positions[error.row])
            error.args = (error.row, *error.args[1:])
        raise


class NonFiniteRowError(RowError):
    """A row holds NaN or infinity."""

    def __init__(self, row: int, problem: str = _NOT_FINITE) -> None:
        super().__init__(row, problem)


def first_non_finite_row(X: Any) -> int | None:
    """Find the first row of an array or CSR matrix that holds NaN or infinity."""
    if X.dtype.kind != "f":
        return None
    finite = np.isfinite(X.data if sp.issparse(X) else X)
    if finite.all():
        return None
    if sp.issparse(X):
        return int(np.searchsorted(X.indptr, finite.argmin(), side="right")) - 1
    return int(finite.reshape(len(X), -1).all(axis=1).argmin())


def check_finite(X: Any, first_row: int = 0) -> None:
    """Raise if the chunk ``X``, which starts at ``first_row``, is not finite."""
    row = first_non_finite_row(X)
    if row is not None:
        raise NonFiniteRowError(first_row + row)
