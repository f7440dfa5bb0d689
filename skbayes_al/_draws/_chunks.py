"""Choosing the chunk size from the memory that a model's transformers use a row."""

from collections.abc import Iterator
from typing import Any

from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing  # public, despite its name

from .._containers import copy_rows, count_rows, row_bytes
from ._learners import is_committee
from ._wrappers import unwrap

PROBE_ROWS = 8  # a first, small chunk, to measure the size of a transformed row
# A net has a fixed cost for each call, so chunks are as large as these allow.
_MAX_BYTES = 2**25
_MAX_ROWS = 10_000  # for what can't be seen from here, such as a net's activations


def rows_that_fit(bytes_per_row: int) -> int:
    """Return the most rows of this size that a chunk holds."""
    return max(1, min(_MAX_ROWS, _MAX_BYTES // max(1, bytes_per_row)))


def flattened(steps: list[Any]) -> Iterator[Any]:
    """Yield the transformers, with nested Pipelines flattened."""
    for step in steps:
        if isinstance(step, Pipeline):
            yield from flattened([inner for _, inner in step.steps])
        elif not (step is None or isinstance(step, str)):
            yield step


def transform_measuring(steps: list[Any], rows: Any) -> tuple[Any, int]:
    """Apply the steps, and also return the most bytes that a row took on the way."""
    largest = _bytes(rows)
    for step in flattened(steps):
        for branch, part in _branches(step, rows):
            largest = max(largest, transform_measuring([branch], copy_rows(part))[1])
        rows = step.transform(rows)
        largest = max(largest, _bytes(rows))
    return rows, largest


def inner_bytes(estimator: Any, rows: Any) -> int:
    """Measure a row inside a committee or a ``TransformedTargetRegressor``."""
    members = list(estimator) if is_committee(estimator) else []
    if isinstance(estimator, TransformedTargetRegressor):
        members = [estimator.regressor_]
    largest = 0
    for steps, last in map(unwrap, members):
        features, size = transform_measuring(steps, copy_rows(rows))
        largest = max(largest, size, inner_bytes(last, features))
    return largest


def _branches(step: Any, rows: Any) -> Iterator[tuple[Pipeline, Any]]:
    """Yield the Pipelines inside a step, whose intermediate results may be large."""
    if isinstance(step, FeatureUnion):
        for _, branch in step.transformer_list:
            if isinstance(branch, Pipeline):
                yield branch, rows
    elif isinstance(step, ColumnTransformer):
        for name, branch, columns in step.transformers_:
            given = step.output_indices_[name]
            if isinstance(branch, Pipeline) and given.stop > given.start:
                yield branch, _safe_indexing(rows, columns, axis=1)


def _bytes(rows: Any) -> int:
    try:
        return row_bytes(rows) if count_rows(rows) else 0
    except (TypeError, ValueError, LookupError):  # a step may return any type
        return 0
