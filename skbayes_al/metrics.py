"""Measures of learning curves and of calibration."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ._labels import check_labels, encode_labels
from ._validation import check_integer

__all__ = [
    "area_under_learning_curve",
    "expected_calibration_error",
    "labels_to_accuracy",
]


def labels_to_accuracy(n_labels: ArrayLike, scores: ArrayLike, target: float) -> float:
    """Find the fewest labels at which a learning curve reaches an accuracy.

    Parameters
    ----------
    n_labels : array-like of shape (n_points,)
        Label counts, increasing.
    scores : array-like of shape (n_points,)
        The accuracy at each count, or another score that is at most 1.
    target : float
        The score to reach: 0.9, not 90.

    Returns
    -------
    float
        One of ``n_labels``, with no interpolation, or NaN if the curve never
        reaches ``target``.

    Examples
    --------
    >>> labels_to_accuracy([20, 30, 40], [0.7, 0.91, 0.89], 0.9)
    30.0
    """
    counts, values = _check_curve(n_labels, scores)
    if not isinstance(target, Real) or not -np.inf < float(target) <= 1:
        raise ValueError(
            f"target must be a score of at most 1, such as 0.9; got {target!r}."
        )
    # A mean that equals the target may fall short of it by rounding.
    reached = values >= target - 1e-12
    return float(counts[reached.argmax()]) if reached.any() else np.nan


def area_under_learning_curve(n_labels: ArrayLike, scores: ArrayLike) -> float:
    """Compute a learning curve's mean height, by the trapezoidal rule.

    Parameters
    ----------
    n_labels : array-like of shape (n_points,)
        Label counts, increasing.
    scores : array-like of shape (n_points,)
        The score, such as accuracy, at each count.

    Returns
    -------
    float
        The area divided by the range of ``n_labels``, so in the scores' units. For
        a single point, its score.

    Examples
    --------
    >>> area_under_learning_curve([10, 20, 40], [0.5, 1.0, 0.5])
    0.75
    """
    counts, values = _check_curve(n_labels, scores)
    if len(counts) == 1:
        return float(values[0])
    return float(np.trapezoid(values, counts) / np.ptp(counts))


def expected_calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    n_bins: int = 15,
) -> float:
    """Measure how far a classifier's confidence lies from its accuracy.

    Rows are put in bins of equal width by their largest probability. The result is
    the gap between accuracy and mean confidence, averaged over the bins by size.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True labels.
    y_proba : array-like of shape (n_rows, n_classes)
        The output of ``predict_proba``.
    classes : array-like of shape (n_classes,), default=None
        The label of each column: the model's ``classes_``. By default, the sorted
        labels in ``y_true``.
    n_bins : int, default=15
        Number of bins. Each includes its upper edge.

    Returns
    -------
    float
        From 0, for a calibrated model, to 1.

    Examples
    --------
    >>> expected_calibration_error(["a", "b"], [[0.75, 0.25], [0.75, 0.25]])
    0.25
    """
    n_bins = check_integer(n_bins, "n_bins")
    proba = np.asarray(y_proba, dtype=np.float64)
    if (
        proba.ndim != 2
        or not proba.size
        or proba.min() < 0
        or not np.allclose(proba.sum(axis=1), 1, atol=1e-3)
    ):
        raise ValueError(
            "y_proba must have a row of probabilities that sum to 1 for each "
            f"example, as predict_proba gives; the array of shape {proba.shape} "
            "does not."
        )
    y = check_labels(y_true, len(proba))
    labels = np.unique(y) if classes is None else np.asarray(classes)
    if len(labels) != proba.shape[1]:
        raise ValueError(
            f"y_proba has {proba.shape[1]} columns, for the {len(labels)} classes "
            f"{labels.tolist()}. Pass classes=model.classes_."
        )
    confidence = proba.max(axis=1)
    correct = proba.argmax(axis=1) == encode_labels(y, labels)
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    return float(np.abs(np.bincount(bins, correct - confidence)).sum() / len(y))


def _check_curve(
    n_labels: ArrayLike, scores: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    counts, values = np.asarray(n_labels, float), np.asarray(scores, float)
    if counts.ndim != 1 or counts.shape != values.shape or not counts.size:
        raise ValueError(
            "A curve needs one score for each label count, and at least one of them; "
            f"got shapes {counts.shape} and {values.shape}."
        )
    if not np.isfinite([counts, values]).all():
        raise ValueError("The curve contains NaN or infinity. Leave those points out.")
    if (np.diff(counts) <= 0).any():
        raise ValueError(
            "n_labels must increase from point to point. Pass one curve, in order: "
            "one repeat of one strategy, or the mean over its repeats."
        )
    return counts, values
