"""Checks of features and arguments that all estimators share."""

import sys
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, validate_data


def check_integer(value: Any, name: str, minimum: int = 1) -> int:
    """Return ``value`` if it is an integer of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(
            f"{name} must be an integer of at least {minimum}; got {value!r}."
        )
    return int(value)


def check_number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    """Return ``value`` if it is a finite, positive number."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < np.inf or (allow_zero and number == 0):
            return number
    sign = "non-negative" if allow_zero else "positive"
    raise ValueError(f"{name} must be a finite, {sign} number; got {value!r}.")


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return value


def check_flag(value: Any, name: str) -> bool:
    """Return ``value`` if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def is_tensor(data: Any) -> bool:
    """Tell whether ``data`` is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def from_tensor(data: Any) -> Any:
    """Turn a tensor, or a list of them, into numpy; leave the rest alone."""
    if isinstance(data, list | tuple) and len(data) and is_tensor(data[0]):
        return [from_tensor(item) for item in data]
    if not is_tensor(data):
        return data
    data = data.detach().cpu()
    # numpy has no bfloat16.
    return (data.float() if str(data.dtype) == "torch.bfloat16" else data).numpy()


def check_container(X: Any) -> None:
    """Refuse containers whose rows cannot be taken by position."""
    loaders = sys.modules.get("torch.utils.data")
    # A sparse matrix in DOK format is a Mapping too.
    if (isinstance(X, Mapping) and not sp.issparse(X)) or (
        loaders is not None and isinstance(X, loaders.Dataset | loaders.DataLoader)
    ):
        raise TypeError(
            f"X is a {type(X).__name__}, which is not supported. Pass one array, "
            "tensor or DataFrame with a row per example; for data larger than "
            "memory, use numpy.load(path, mmap_mode='r')."
        )


def check_features(
    estimator: Any, X: Any, *, reset: bool, allow_nd: bool = False
) -> Any:
    """Return ``X`` as a numeric array or CSR matrix, copying only if it must.

    The dtype is kept and the values are not read, so a memmap stays on disk: call
    `check_finite` on each chunk. ``reset`` records the columns on the estimator;
    otherwise they are compared with that record. Arrays of more than two
    dimensions are left for the caller to compare.
    """
    check_container(X)
    X = from_tensor(X)
    array = check_array(
        X,
        accept_sparse="csr",
        allow_nd=allow_nd,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )
    if array.dtype.kind == "O":  # a list that holds None
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"X must hold numbers; got dtype {array.dtype}.")
    columns = list(X.columns) if hasattr(X, "columns") else None
    if reset:
        estimator._flat = array.ndim == 2
    if reset or (estimator._flat and array.ndim == 2):
        named = array if columns is None else X
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    # scikit-learn compares column names only when they are strings.
    if reset:
        estimator._columns = columns
    elif None not in (columns, estimator._columns) and columns != estimator._columns:
        raise ValueError(
            "X must have the same columns, in the same order, as at fit: "
            f"expected {estimator._columns}, got {columns}."
        )
    return array


class RowError(ValueError):
    """One row is at fault. Whoever cut the chunk renumbers it."""

    def __init__(self, row: int, *problem: str) -> None:
        super().__init__(row, *problem)
        self.row = row

    def renumber(self, positions: np.ndarray) -> None:
        """Name the row by its place in the whole, given the chunk's positions."""
        self.row = int(positions[self.row])
        self.args = (self.row, *self.args[1:])

    def __str__(self) -> str:
        return f"Row {self.row} of X (counting from 0) {self.args[1]}"


class NonFiniteRowError(RowError):
    """A row holds NaN or infinity."""

    def __str__(self) -> str:
        return (
            f"Row {self.row} of X (counting from 0) contains NaN, infinity or a "
            "value too large to compute with. Remove the row, or put an imputer "
            "before the model in a Pipeline."
        )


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
