"""The files of a labelling project: tables, labels, suggestions and predictions."""

from ._entries import MARKS, are_statuses
from ._labels import Labels, read_labels
from ._table import Table, read_table
from ._tasks import write_label_studio
from ._writing import (
    check_can_write_predictions,
    check_can_write_suggestions,
    write_predictions,
    write_rows,
)

__all__ = [
    "MARKS",
    "Labels",
    "Table",
    "are_statuses",
    "check_can_write_predictions",
    "check_can_write_suggestions",
    "read_labels",
    "read_table",
    "write_label_studio",
    "write_predictions",
    "write_rows",
]
