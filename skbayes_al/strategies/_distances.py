"""The features in which strategies measure distances between rows."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from modAL.models.base import BaseCommittee
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.preprocessing import normalize
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._base import ColumnStatistics, count_sketch, fit_scaling
from .._containers import (
    DatasetRows,
    check_finite,
    check_no_gaps,
    check_numeric_columns,
    count_rows,
    from_tensor,
    is_dataset,
    is_dict,
    is_frame,
    read_rows,
    renumbering,
)
from .._draws import (
    PROBE_ROWS,
    flattened,
    nested_estimators,
    rows_that_fit,
    transform_by,
    transform_measuring,
    unwrap,
)
from .._modal import PipedPool
from ._query import Query
from ._scoring import rows_per_chunk, take, take_chunks

_MIN_FIT_ROWS = 64  # for a scaler's statistics, however large the rows
_MAX_WIDTH = 2048  # wider dense rows, such as photos' pixels, are projected down
_MAX_EUCLIDEAN = 32  # in more features, rows are compared by direction
_MAX_OFFSET = 3  # deviations of the widest column


class NoDistancesError(ValueError):
    """The rows are not numbers, though the model may well take them."""


def is_fitted(learner: Any) -> bool:
    """Return whether the model at the end of the learner has been fitted."""
    if isinstance(learner, BaseCommittee):
        return all(map(is_fitted, learner))
    try:
        estimator = unwrap(learner)[1]
        if isinstance(estimator, GaussianProcessRegressor):
            check_is_fitted(estimator, "X_train_")  # its tags say that it needs no fit
        elif isinstance(estimator, BaseEstimator):
            check_is_fitted(estimator)
    except NotFittedError:
        return False
    return estimator is not None


class Features:
    """A model's ``embed``, else what its transformers give, else the rows."""

    def __init__(self, query: Query) -> None:
        self._steps, estimator = unwrap(query.learner, allow_unfitted=True)
        fitted = is_fitted(query.learner)
        if not fitted and hasattr(estimator, "_steps_before_fit"):
            self._steps += estimator._steps_before_fit()
        self._embed = getattr(estimator, "embed", None) if fitted else None
        self._allows_nan = (
            isinstance(estimator, BaseEstimator)
            and get_tags(estimator).input_tags.allow_nan
        )
        # Elsewhere a list of dicts may be meant for a DictVectorizer.
        self._takes_items = (
            isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.dict
        )
        self._columns: list[Any] | None = None
        # A wrapper may hold transformers of its own, and trees may take categories.
        self._may_take_objects = (
            fitted
            or self._allows_nan
            or isinstance(estimator, BaseCommittee)
            or len(nested_estimators(estimator)) > 1
        )
        if self._steps and not fitted:
            steps = list(flattened(self._steps))
            self._steps = _fit_without_labels(steps, query)
            self._may_take_objects |= len(self._steps) < len(steps)
        if not fitted and hasattr(estimator, "_embed_before_fit"):
            pool = PipedPool(self._steps, query.X)
            self._embed = estimator._embed_before_fit(pool, query.n_candidates)

    def at(self, query: Query, positions: np.ndarray, progress: bool = False) -> Any:
        """Return the features at distinct positions in ``query.X``, in that order."""
        ordered, parts, done = np.sort(positions), [], 0
        with tqdm(total=len(positions), unit="row", disable=not progress) as bar:
            for rows in take_chunks(query, ordered, self._steps):
                with renumbering(ordered[done:]):
                    parts.append(self._of(rows))
                done += parts[-1].shape[0]
                bar.update(parts[-1].shape[0])
        stacked = sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.vstack(parts)
        return stacked[positions.argsort().argsort()]

    def _of(self, rows: Any) -> Any:
        rows = transform_by(self._steps, rows)
        features = self._as_matrix(rows if self._embed is None else self._embed(rows))
        if self._allows_nan and not sp.issparse(features):
            features = np.nan_to_num(features)
        check_finite(features)
        width = features.shape[1]
        if width > _MAX_WIDTH and not sp.issparse(features):
            features = features @ count_sketch(
                width, _MAX_WIDTH, np.random.default_rng(0)
            )
        return features

    def scaled(self, rows: Any, known: list[Any]) -> list[Any]:
        """Put the pool's features, and then the ``known`` ones, on the pool's scale."""
        parts, wide = [rows, *known], rows.shape[1] > _MAX_EUCLIDEAN
        if not (sp.issparse(rows) or (wide and self._embed)):
            scaling = fit_scaling(rows)
            parts = [scaling(part) for part in parts]
            # A model or a transformer, such as PCA, has chosen its features' units.
            if not (self._embed or self._steps):
                origin, weights = _even_columns(parts[0], scaling.alike)
                parts = [(part - origin) * weights for part in parts]
        return [normalize(part) for part in parts] if wide else parts

    def _as_matrix(self, rows: Any) -> Any:
        if sp.issparse(rows):
            return sp.csr_array(rows, dtype=np.float64)
        if self._takes_items and isinstance(rows, list) and is_dict(rows[0]):
            rows = DatasetRows([rows])
        if is_dataset(rows) or is_dict(rows):
            rows = _side_by_side(rows)
        if is_frame(rows):
            self._check_columns(list(rows.columns))
            if not self._may_take_objects:
                check_numeric_columns(rows)
                check_no_gaps(rows)
        try:
            if isinstance(rows, pd.DataFrame) and rows.isna().any(axis=None):
                rows = rows.to_numpy(object, na_value=np.nan)  # can't cast pd.NA
            array = np.asarray(from_tensor(rows), dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise (NoDistancesError if self._may_take_objects else ValueError)(
                "This strategy measures distances between rows, and these rows are "
                f"not numbers ({error!s:.100}). Put a transformer that needs no "
                "labels, such as TextEmbedder, ImageEmbedder, TfidfVectorizer or "
                "OneHotEncoder, before the model in a Pipeline."
            ) from None
        return array.reshape(len(array), -1)

    def _check_columns(self, columns: list[Any]) -> None:
        self._columns = self._columns or columns
        if columns != self._columns:
            raise ValueError(
                "The pool must have the labelled rows' columns, in the same order: "
                f"expected {self._columns}, got {columns}."
            )


def _even_columns(rows: np.ndarray, alike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an origin and weights that leave embeddings and pixels as they are."""
    columns = ColumnStatistics(rows, np.ones(len(rows)))
    weights = np.where(alike, 1, columns.even_units())
    # An offset would give all rows one direction.
    offset = abs(columns.mean) * weights > _MAX_OFFSET * np.sqrt(
        (columns.variance * weights**2).max()
    )
    return columns.mean * offset, weights


def _side_by_side(rows: Any) -> np.ndarray:
    """Read a Dataset's or a dict's rows, with all their inputs in one."""
    inputs = read_rows(rows)
    parts = list(inputs.values()) if isinstance(inputs, dict) else [inputs]
    # Integers in a row of one axis are token ids, whose differences mean nothing.
    if any(p.dtype.kind != "f" and (p.ndim < 3 or p.dtype.kind == "O") for p in parts):
        raise NoDistancesError(
            "This strategy measures distances between rows, and these rows hold tokens "
            "or text. Only a fitted model with an embed method can compare them, so "
            "pick the first rows with random_sampling."
        )
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _fit_without_labels(steps: list[Any], query: Query) -> list[Any]:
    """Fit copies of a Pipeline's steps on a chunk of the pool."""
    most = min(query.n_candidates, rows_per_chunk(query, []))
    size = min(most, max(_MIN_FIT_ROWS, rows_that_fit(_largest_row(steps, query))))
    while True:
        some = query.rng.choice(query.n_candidates, size, replace=False)
        try:
            return _fit_copies(steps, take(query, query.positions(np.sort(some))))
        except ValueError as error:
            # A step such as PCA may need more rows than a chunk of large ones holds.
            if size == most or not re.search("n_samples|n_components", str(error)):
                raise
            size = min(most, 2 * size)


def _largest_row(steps: list[Any], query: Query) -> int:
    """Measure a row after each unfitted step, as far as a few rows can fit them."""
    rows, largest = take(query, query.spaced(PROBE_ROWS)), 0
    quiet = warnings.catch_warnings(action="ignore")
    with quiet, suppress(TypeError, ValueError, AttributeError):
        for step in steps:
            rows, size = transform_measuring([_fit_copy(step, rows)[0]], rows)
            largest = max(largest, size)
    return largest


def _fit_copies(steps: list[Any], rows: Any) -> list[Any]:
    fitted = []
    for step in steps:
        try:
            copy, rows = _fit_copy(step, rows)
        except (TypeError, ValueError, AttributeError) as error:
            if not _needs_labels(step, rows, error):
                raise
            break  # the features before this step will do
        fitted.append(copy)
    return fitted


def _fit_copy(step: Any, rows: Any, *labels: Any) -> tuple[Any, Any]:
    if isinstance(step, FrozenEstimator) or getattr(step, "_keeps_fit", False):
        return step, step.transform(rows)
    copy = clone(step, safe=False)
    if hasattr(copy, "fit_transform"):
        return copy, copy.fit_transform(rows, *labels)
    return copy, copy.fit(rows, *labels).transform(rows)


def _needs_labels(step: Any, rows: Any, error: Exception) -> bool:
    """Return whether a step failed because it needs labels, and not on a bad row."""
    # Estimator tags are unreliable: SelectKBest's say that it needs no labels.
    if re.search(r"requires y|argument: 'y'|array-like.*got None", str(error)):
        return True
    made_up = pd.Series(
        np.arange(count_rows(rows)) % 2, getattr(rows, "axes", [None])[0]
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            _fit_copy(step, rows, made_up)
    except (TypeError, ValueError, AttributeError):
        return False
    return True
