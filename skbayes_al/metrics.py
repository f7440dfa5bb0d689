"""Metrics for learning curves and calibration, and a threshold for abstaining."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ._base import (
    UNLABELED,
    check_flags,
    check_labels,
    encode_labels,
    has_label,
    read_dense_labels,
    with_width,
)
from ._binomial import passing_counts
from ._containers import from_tensor, to_dense
from ._utils import check_choice, check_integer, check_share

__all__ = [
    "area_under_learning_curve",
    "confidence_threshold",
    "expected_calibration_error",
    "labels_to_accuracy",
]

_KEYS = ["strategy", "repeat", "n_labels"]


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

    With several tags a row, each pair of a row and a tag is binned by that tag's
    probability, which is compared with how often the tag is present. With a label for
    each pixel or token, each counts as a row, unless its label is -100.

    Parameters
    ----------
    y_true : array-like of shape (n_rows, ...) or (n_rows, n_tags)
        True labels, or a 0/1 matrix of tags.
    y_proba : array-like of shape (n_rows, ..., n_classes) or (n_rows, n_tags)
        The output of ``predict_proba``.
    classes : array-like of shape (n_classes,), default=None
        The label of each column: the model's ``classes_``. By default, the sorted
        labels in ``y_true``. Tags need none.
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
    >>> expected_calibration_error([[1, 1], [0, 1]], [[0.5, 0.75], [0.5, 0.75]])
    0.125
    """
    accuracy, confidence, counts = calibration_bins(y_true, y_proba, classes, n_bins)
    return float(np.average(np.abs(accuracy - confidence), weights=counts))


def confidence_threshold(
    confidence: ArrayLike,
    correct: ArrayLike,
    max_error: float,
    *,
    confidence_level: float = 0.95,
) -> float:
    """Find the confidence from which predictions are safe to accept unchecked.

    With probability ``confidence_level`` over the draw of the labelled rows, new rows
    whose confidence is at least the threshold are wrong at a rate of at most
    ``max_error``. The labelled rows must be a random sample of the rows to come, and
    unseen by the model. The model need not be calibrated, and its errors need not
    grow as its confidence falls.

    Parameters
    ----------
    confidence : array-like of shape (n_rows,)
        The model's confidence in each labelled row, from 0 to 1, such as
        ``predict_proba(X).max(axis=1)``.
    correct : array-like of bool, of shape (n_rows,)
        Whether each prediction was right.
    max_error : float
        The highest acceptable error rate among accepted rows: 0.05, not 5.
    confidence_level : float, default=0.95
        The probability with which the guarantee holds.

    Returns
    -------
    float
        Accept the rows with ``confidence >= threshold``. It is 0 if all may be
        accepted, and infinity if no threshold passes the test. By default that happens
        with fewer than about ``3 / max_error`` rows, even if all are right.

    Notes
    -----
    Each threshold gets an exact binomial test, and the lowest that passes is returned.
    This is Learn then Test, with the chance of any false pass computed exactly, in
    place of a Bonferroni bound.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei (2021), "Learn then Test: calibrating
    predictive algorithms to achieve risk control".

    Examples
    --------
    >>> confidence = np.repeat([0.9, 0.8, 0.6], 50)
    >>> correct = np.arange(150) < 125  # half of the last group is wrong
    >>> confidence_threshold(confidence, correct, max_error=0.05)
    0.8
    >>> confidence_threshold(confidence, correct, max_error=0.01)
    inf
    """
    max_error = check_share(max_error, "max_error")
    level = 1 - check_share(confidence_level, "confidence_level")
    scores = np.asarray(from_tensor(confidence), dtype=np.float64)
    right = check_flags(correct, "correct")
    if scores.shape != right.shape:
        raise ValueError(
            "confidence and correct need one value for each labelled row; got shapes "
            f"{scores.shape} and {right.shape}. From predict_proba, take .max(axis=1)."
        )
    for row in np.flatnonzero(~((scores >= 0) & (scores <= 1 + 1e-6))):
        raise ValueError(
            f"confidence must lie between 0 and 1; got {scores[row]} in row {row} "
            "(counting from 0)."
        )
    thresholds, group = np.unique(scores, return_inverse=True)
    n_wrong, n_right = (
        np.bincount(group, flags)[::-1].cumsum()[::-1] for flags in (~right, right)
    )
    # Where a threshold's true error exceeds max_error, its two counts are no better
    # than those of a prefix of trials that fail at that rate. So the chance that any
    # bad threshold passes is at most the chance that any such prefix does.
    most_wrong, fewest_right = passing_counts(len(right), max_error, level)
    needed = np.append(fewest_right, np.inf)[np.searchsorted(most_wrong, n_wrong)]
    passed = n_right >= needed
    if not passed.any():
        return np.inf
    return 0.0 if passed[0] else float(thresholds[passed.argmax()])


def calibration_bins(
    y_true: ArrayLike, y_proba: ArrayLike, classes: ArrayLike | None, n_bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the accuracy, mean confidence and size of each bin that is not empty."""
    n_bins = check_integer(n_bins, "n_bins")
    proba = np.asarray(from_tensor(y_proba), dtype=np.float64)
    if proba.ndim > 2:
        y_true, proba = _by_label(y_true, proba)
    truth = to_dense(y_true)
    if truth.ndim == 2 and truth.shape[1] > 1:
        confidence, correct = _tag_outcomes(truth, proba)
    else:
        confidence, correct = _class_outcomes(y_true, proba, classes)
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    accuracy = np.bincount(bins, correct) / counts
    return accuracy, np.bincount(bins, confidence) / counts, counts


def _by_label(y_true: Any, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make a row of each pixel or token that has a label and is not padding."""
    given = read_dense_labels(y_true, len(proba), sure=True)
    assert given is not None
    y = with_width(given, proba.shape[1], UNLABELED) if given.ndim == 2 else given
    if y.shape != proba.shape[:-1] or has_label(y).sum() < has_label(given).sum():
        raise ValueError(
            f"y_true has shape {given.shape}, so y_proba needs that shape and then the "
            f"classes, as predict_proba gives; got {proba.shape}."
        )
    known = has_label(y) & proba.any(-1)
    return y[known], proba[known]


def _class_outcomes(
    y_true: ArrayLike, proba: np.ndarray, classes: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's largest probability, and whether that class is the true one."""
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
    return proba.max(axis=1), proba.argmax(axis=1) == encode_labels(y, labels)


def _tag_outcomes(
    truth: np.ndarray, proba: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the probability of each tag in each row, and whether it is present."""
    present = check_flags(truth.ravel(), "A matrix of tags")
    if proba.shape != truth.shape or not proba.size:
        raise ValueError(
            f"y_true has shape {truth.shape}, so y_proba needs that shape too, with "
            f"the probability of each tag; got {proba.shape}."
        )
    if not ((proba >= 0) & (proba <= 1)).all():
        raise ValueError("y_proba must hold probabilities, between 0 and 1.")
    return proba.ravel(), present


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


def choose_metric(results: pd.DataFrame, metric: str | None) -> str:
    """Name the column of scores: by default the only one, or else accuracy."""
    if not isinstance(results, pd.DataFrame) or not set(_KEYS) <= set(results):
        raise ValueError(
            f"results must be a DataFrame with the columns {_KEYS}, as "
            "compare_strategies returns."
        )
    if results.empty:
        raise ValueError("The results hold no finished step yet.")
    scores = [name for name in results if name not in {*_KEYS, "step", "picked"}]
    if metric is None and (len(scores) == 1 or "accuracy" in scores):
        return scores[0] if len(scores) == 1 else "accuracy"
    return check_choice(metric, "metric", scores)


def learning_curves(
    results: pd.DataFrame, metric: str | None
) -> dict[str, pd.DataFrame]:
    """Give each strategy's scores, with label counts as rows and repeats as columns.

    Only counts that all of its repeats have reached are kept: a mean over a
    changing set of repeats would jump.
    """
    metric = choose_metric(results, metric)
    if results.duplicated(_KEYS).any():
        raise ValueError(
            "results has several rows for one strategy, repeat and n_labels. Before "
            "joining runs, give their strategies or repeats different names."
        )
    if results[metric].isna().any():
        raise ValueError(f"The column {metric!r} holds NaN. Drop those rows first.")
    curves = {}
    for name, rows in results.groupby("strategy", sort=False, observed=True):
        table = rows.pivot(index="n_labels", columns="repeat", values=metric).dropna()
        if table.empty:
            raise ValueError(f"The repeats of {name!r} have no n_labels in common.")
        curves[name] = table
    return curves
