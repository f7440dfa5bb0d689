"""The labels (as records) and the class list, and the files that hold them."""

# ruff: noqa: F401
from ._answers import Answers
from ._class_list import Rename
from ._colleagues import left_out, names_in
from ._contact_sheet import check_can_write_sheet, write_sheet
from ._default_file import with_page_file
from ._estimates_file import check_can_write_estimates, write_estimates
from ._label_studio_tasks import write_label_studio
from ._page_file import claimed
from ._people import check_has_name, is_overlap, person, row_key
from ._records import OtherDataError
from ._store import Store, Undo
from ._team_files import default_names, is_found, owner_of
from ._typos import far_numbers, find_typos
from ._votes import Vote
from ._writing import (
    check_can_write_predictions,
    check_can_write_suggestions,
    find_typing,
    predictions_csv,
    write_predictions,
    write_rows,
)
