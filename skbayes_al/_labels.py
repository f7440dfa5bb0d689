"""Class labels and weights, as all classifiers treat them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from ._validation import check_number, from_tensor


def check_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return ``y`` as a 1-D array that holds one class label a row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    y = from_tensor(y)
    # numpy would turn a NaN or a number among strings into a string.
    given = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if given.ndim == 0:
        raise ValueError(f"y must be an array with one label a row; got {y!r}.")
    missing = np.isinf(given) if given.dtype.kind == "f" else False
    rows = np.nonzero(pd.isna(given) | missing)[0]
    if len(rows):
        raise ValueError(
            f"Row {rows[0]} of y (counting from 0) has no label: it is NaN, None or "
            "infinity. Label the row or leave it out."
        )
    if given.dtype.kind == "O" and len({isinstance(v, str) for v in given.flat}) > 1:
        raise ValueError("y mixes strings with other labels. Use one type for all.")
    y = np.asarray(y)
    if y.dtype.kind == "O" and y.size and not isinstance(y.flat[0], str):
        y = np.array(y.tolist())
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}; they must match.")
    kind = _target_type(y)
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. A classifier needs one class label a row; "
            f"y has shape {y.shape} and dtype {y.dtype}."
        )
    return column_or_1d(y, warn=True)


def _target_type(y: np.ndarray) -> str:
    # scikit-learn warns when most labels differ, which is normal in a small seed
    # set. It does not when each row appears three times.
    return type_of_target(np.concatenate([y, y, y]), input_name="y")


def find_classes(y: np.ndarray, classes: Any) -> np.ndarray:
    """Return the sorted classes: ``classes`` if given, else those in ``y``."""
    if classes is not None and not isinstance(classes, np.ndarray):
        classes = from_tensor(classes)
        classes = list(classes) if isinstance(classes, set | frozenset) else classes
    if classes is not None and np.ndim(classes) != 1:
        raise ValueError(f"classes must list the class labels; got {classes!r}.")
    found = np.unique(y if classes is None else classes)
    if len(found) < 2:
        raise ValueError(
            f"A classifier needs two classes or more, but got {len(found)} class: "
            f"{found.tolist()}. List them all with classes=[...]; y may then hold "
            "only one class."
        )
    return found


def encode_labels(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in ``classes``."""
    positions = {label: i for i, label in enumerate(classes.tolist())}
    present, inverse = np.unique(y, return_inverse=True)
    unknown = [label for label in present.tolist() if label not in positions]
    if unknown:
        raise ValueError(
            f"y holds the labels {unknown}, which are not among the model's classes "
            f"{classes.tolist()}. List every class with classes=[...] before the "
            "first fit."
        )
    return np.array([positions[label] for label in present.tolist()])[inverse]


def class_weights(
    class_weight: Any,
    classes: np.ndarray,
    codes: np.ndarray,
    sample_weight: np.ndarray | None = None,
) -> np.ndarray:
    """Return a weight per class, scaled to a mean of 1 over the rows.

    The scaling keeps the data's weight against the prior unchanged.
    """
    counts = np.bincount(codes, weights=sample_weight, minlength=len(classes))
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        if unknown:
            raise ValueError(
                f"class_weight names {unknown}, which are not among the classes "
                f"{labels}. If they are yet to be seen, list them in classes=[...]."
            )
        given = (class_weight.get(label, 1.0) for label in labels)
        weights = np.array(
            [check_number(w, "A class_weight", allow_zero=True) for w in given]
        )
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights = 1 / np.where(counts > 0, counts, np.inf)
    else:
        raise ValueError(
            "class_weight must be None, 'balanced' or a dict from label to weight; "
            f"got {class_weight!r}."
        )
    if not weights @ counts > 0:
        raise ValueError("class_weight gives every row a weight of zero.")
    return weights * (counts.sum() / (weights @ counts))


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return a new array of one weight a row."""
    given = 1 if sample_weight is None else from_tensor(sample_weight)
    weight = np.asarray(given, dtype=np.float64)
    if weight.shape not in [(), (n_rows,)]:
        raise ValueError(
            f"sample_weight must have one value a row, shape ({n_rows},); got shape "
            f"{weight.shape}."
        )
    weight = np.full(n_rows, weight)
    if len(bad := np.flatnonzero(~np.isfinite(weight) | (weight < 0))):
        raise ValueError(
            "sample_weight must be finite and non-negative; got "
            f"{weight[bad[0]]} in row {bad[0]} (counting from 0)."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero for all rows; one must be positive.")
    return weight
