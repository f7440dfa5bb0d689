"""Real-valued targets."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from ._validation import from_tensor


def check_targets(y: Any, n_rows: int) -> np.ndarray:
    """Return ``y`` as a 1-D float64 array that holds one finite number a row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    y = np.asarray(from_tensor(y))
    if y.ndim == 0 or y.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y must hold one number a row; got shape {y.shape}. For several targets, "
            "use sklearn.multioutput.MultiOutputRegressor."
        )
    if y.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in y.flat):
        y = np.where(pd.isna(y), np.nan, y).astype(np.float64)
    if y.dtype.kind not in "biuf":
        raise ValueError(
            f"Unknown label type: a regressor needs real numbers, and y has dtype "
            f"{y.dtype}. Convert it, or use BNNClassifier for class labels."
        )
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}; they must match.")
    y = column_or_1d(y, warn=True).astype(np.float64)
    for row in np.flatnonzero(~np.isfinite(y)):
        raise ValueError(
            f"Row {row} of y (counting from 0) has no target: it is NaN, None or "
            "infinity. Label the row or leave it out."
        )
    return y
