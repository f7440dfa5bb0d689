"""An estimator's rows as a numeric matrix, with the columns that it was fitted to."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from .._containers import (
    check_array_like,
    check_no_gaps,
    check_numeric_columns,
    first_non_finite_row,
    from_tensor,
    is_frame,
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
    check_array_like(type(estimator).__name__, X)
    X = from_tensor(X)
    try:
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
    except (TypeError, ValueError):
        if len(shape := getattr(X, "shape", ())) > 2 and not allow_nd:
            raise ValueError(
                f"{type(estimator).__name__} needs X of shape (n_rows, n_features); "
                f"got {tuple(shape)}. Flatten each row, or for images use "
                "ImageEmbedder or a net."
            ) from None
        check_numeric_columns(X)
        check_no_gaps(X)  # pd.NA can't be cast to float
        raise
    if is_frame(X) and first_non_finite_row(array) is not None:
        check_no_gaps(X)
    if array.dtype.kind not in "biuf":
        check_numeric_columns(X)
        raise ValueError(f"X must hold numbers; got dtype {array.dtype}.")
    columns = list(X.columns) if hasattr(X, "columns") else None
    if reset:
        estimator._flat = array.ndim == 2
    if reset or (estimator._flat and array.ndim == 2):
        named = array if columns is None else X
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    check_column_names(estimator, columns, reset=reset)
    return array


def check_column_names(estimator: Any, columns: list | None, *, reset: bool) -> None:
    """Record or compare the names, which scikit-learn does only for strings."""
    if reset:
        estimator._columns = columns
    elif None not in (columns, estimator._columns) and columns != estimator._columns:
        raise ValueError(
            "X must have the same columns, in the same order, as at fit: "
            f"expected {estimator._columns}, got {columns}."
        )
