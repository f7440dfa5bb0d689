"""The records and the class list, and the files that hold them."""

# ruff: noqa: F401
from ._answers import Answers, answers_in
from ._contact_sheet import check_can_write_sheet, write_sheet
from ._label_studio_tasks import write_label_studio
from ._labels_file import (
    LabelsFile,
    claimed,
    status_of,
    with_own_file,
    without_empty_file,
)
from ._store import Store
from ._typos import find_typos
from ._writing import (
    check_can_write_predictions,
    check_can_write_suggestions,
    find_typing,
    write_predictions,
    write_rows,
)
