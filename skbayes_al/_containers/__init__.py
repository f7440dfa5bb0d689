"""Rows in any container: arrays, tables, lists, tensors, dicts and Datasets."""

# ruff: noqa: F401
from ._checks import (
    NonFiniteRowError,
    RowError,
    check_array_like,
    check_finite,
    check_no_gaps,
    check_numeric_columns,
    first_non_finite_row,
    renumbering,
)
from ._datasets import DatasetRows, inputs_of, own_labels, read_rows
from ._exclude import check_exclude
from ._fingerprints import fingerprint
from ._kinds import (
    from_tensor,
    is_dataset,
    is_dict,
    is_frame,
    is_instance,
    is_tensor,
    to_dense,
)
from ._rows import (
    adapter_of,
    copy_rows,
    count_rows,
    row_bytes,
    stack_labels,
    stack_rows,
    take_rows,
)
