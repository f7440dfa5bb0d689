"""Class labels, numeric targets and their weights, as all estimators treat them."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import column_or_1d

from .._containers import from_tensor
from .._utils import check_number

_BINARIZE = (
    "For lists of tags, sklearn.preprocessing.MultiLabelBinarizer makes the 0/1 matrix."
)
_DENSE = (
    "A label for each pixel needs a BNNClassifier with a module that returns "
    "(n, C, H, W), alone or in an ActiveLearner."
)
# For each type of target that is not one class a row, a model that takes it.
_TAKEN_BY = {
    "continuous": "For a number, use GPRegressor or BNNRegressor.",
    "continuous-multioutput": (
        "For several numbers a row, use GPRegressor or BNNRegressor."
    ),
    "multilabel-indicator": (
        "For a 0/1 matrix of tags, use GPClassifier or BNNClassifier."
    ),
    "multiclass-multioutput": (
        "For several columns of classes, use sklearn.multioutput.MultiOutputClassifier."
        f" Tags must be 0 or 1. {_BINARIZE}"
    ),
}


def check_labels(y: Any, n_rows: int, *, allow_tags: bool = False) -> np.ndarray:
    """Return ``y`` as a 1-D array that holds one class label a row.

    With ``allow_tags``, a 0/1 matrix of two columns or more is returned as a dense
    matrix of integers, so the result has two dimensions only if it holds tags.
    """
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    y = y.toarray() if sp.issparse(y) else from_tensor(y)
    # numpy would turn a NaN or a number among strings into a string.
    given = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if given.ndim == 0:
        raise ValueError(f"y must be an array with one label a row; got {y!r}.")
    missing = np.isinf(given) if given.dtype.kind == "f" else False
    if given.dtype.kind == "O" and any(map(_is_collection, given.flat)):
        raise ValueError(
            f"Unknown label type: y holds a list or a set for each row. {_BINARIZE}"
        )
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
    if kind == "multilabel-indicator" and allow_tags:
        return y.astype(np.int64)
    if kind != "classes":
        wanted = " or a 0/1 matrix of tags" if allow_tags else ""
        advice = _DENSE if y.ndim > 2 else _TAKEN_BY.get(kind, "")
        raise ValueError(
            f"Unknown label type: {kind}. This needs one class label a row{wanted}; "
            f"y has shape {y.shape} and dtype {y.dtype}. {advice}"
        )
    return column_or_1d(y, warn=True)


def _is_collection(label: Any) -> bool:
    return isinstance(label, list | tuple | Set) or getattr(label, "ndim", 0) > 0


def _target_type(y: np.ndarray) -> str:
    """Return "classes", or else scikit-learn's name for this type of target.

    Its own ``type_of_target`` may warn when most labels differ, as in a seed set.
    """
    opaque = y.dtype.kind == "O" and y.size and not isinstance(y.flat[0], str)
    if y.ndim > 2 or 0 in y.shape[1:] or opaque or y.dtype.kind in "cSV":
        return "unknown"
    several = y.ndim == 2 and y.shape[1] > 1
    if y.dtype.kind == "f" and (y % 1).any():
        return "continuous-multioutput" if several else "continuous"
    if not several:
        return "classes"
    is_tags = y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all()
    return "multilabel-indicator" if is_tags else "multiclass-multioutput"


def likeliest(proba: np.ndarray, classes: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return each row's most probable label, or a 0/1 matrix of its likely tags."""
    if multilabel:
        return (proba > 0.5).astype(np.int64)
    return classes[proba.argmax(axis=1)]


def find_tags(y: np.ndarray, classes: Any) -> np.ndarray:
    """Return ``classes_`` for a matrix of tags: the numbers of its columns."""
    columns = np.arange(y.shape[1])
    if classes is not None and not np.array_equal(from_tensor(classes), columns):
        raise ValueError(
            f"y is a matrix of {len(columns)} tags, which are known by their columns' "
            f"numbers, but classes is {classes!r}. Leave classes out."
        )
    return columns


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


def check_targets(y: Any, n_rows: int, *, allow_several: bool = False) -> np.ndarray:
    """Return ``y`` as a 1-D float64 array that holds one finite number a row.

    With ``allow_several``, a matrix of two columns or more keeps its shape.
    """
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    y = np.asarray(from_tensor(y))
    several = y.ndim == 2 and y.shape[1] > 1
    if several and not allow_several:
        raise ValueError(
            f"y must hold one number a row; got shape {y.shape}, which is "
            "continuous-multioutput. For several targets, use GPRegressor or "
            "sklearn.multioutput.MultiOutputRegressor."
        )
    if not several and (y.ndim == 0 or y.shape[1:] not in ((), (1,))):
        wanted = "one number or several" if allow_several else "one number"
        raise ValueError(f"y must hold {wanted} a row; got shape {y.shape}.")
    if y.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in y.flat):
        y = np.where(pd.isna(y), np.nan, y).astype(np.float64)
    if y.dtype.kind not in "biuf":
        raise ValueError(
            f"Unknown label type: a regressor needs real numbers, and y has dtype "
            f"{y.dtype}. Convert it, or use BNNClassifier for class labels."
        )
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}; they must match.")
    y = (y if several else column_or_1d(y, warn=not allow_several)).astype(np.float64)
    for row in np.nonzero(~np.isfinite(y))[0]:
        raise ValueError(
            f"Row {row} of y (counting from 0) has no target: it is NaN, None or "
            "infinity. Label the row or leave it out."
        )
    return y


def check_sample_weight(
    sample_weight: Any, n_rows: int, labels: np.ndarray | None = None
) -> np.ndarray:
    """Return a new array of one weight a row: the number of times that it counts.

    Weights that were normalised, overall or within each class of ``labels``, are
    refused, since as counts they would leave the posterior at its prior.
    """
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
    if _is_normalised(weight, labels):
        raise ValueError(
            f"sample_weight sums to {weight.sum():.3g} over {np.count_nonzero(weight)} "
            "rows. Weights are counts (2 is a row seen twice), so the prior would "
            "outweigh these rows. Scale the weights to a mean of 1: pass "
            "sample_weight / sample_weight.mean()."
        )
    return weight


def _is_normalised(weight: np.ndarray, labels: np.ndarray | None) -> bool:
    counted, total = weight > 0, weight.sum()
    # A fold or a bootstrap of weights that summed to 1 has a sum near 1, or below.
    if total < 2 and counted.sum() >= 10 * max(total, 1):
        return True
    by_group = [np.array([total])]
    if labels is not None and labels.ndim == 1:  # as from 1 / np.bincount(y)[y]
        by_group.append(np.bincount(pd.factorize(labels[counted])[0], weight[counted]))
    # Two rows of 0.5 may well be two uncertain labels.
    return any(
        counted.sum() >= 3 * len(sums) and np.allclose(sums, 1, atol=0.01)
        for sums in by_group
    )


def check_flags(values: Any, name: str) -> np.ndarray:
    """Return a flat array of booleans, given those or 0s and 1s."""
    flags = np.asarray(from_tensor(values))
    if flags.ndim != 1:
        raise ValueError(f"{name} needs one value a row; got shape {flags.shape}.")
    known = np.where(pd.isna(flags), np.nan, flags) if flags.dtype == object else flags
    for value in flags[(known != 0) & (known != 1)][:1].tolist():
        raise ValueError(
            f"{name} must hold only True and False, or 1 and 0; got {value!r}."
        )
    return flags.astype(bool)
