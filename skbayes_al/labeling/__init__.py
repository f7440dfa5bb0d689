"""A labelling project, for the commands and the page. None of its names is public.

Nothing here prints. `Session` joins the parts, and is the entry point.
"""

# ruff: noqa: F401
from ._claims import (
    CHECK,
    LARGE_DESIGN_EFFECT,
    Audit,
    Best,
    ClassScore,
    Decisions,
    Estimates,
    Outcomes,
    Sample,
    Search,
    Settling,
    Share,
    SourceScore,
    check_max_error,
    rows_to_pass,
)
from ._goal import goal_of
from ._job import ADJECTIVES, SIGNS, Job, same_file
from ._model import Fit, OwnLearner, Snapshot
from ._notes import Note, Notes
from ._predictions import (
    found_references,
    has_references,
    predictions_table,
    ranked,
    session_predictions,
)
from ._saved_model import SavedModel, check_can_save_model
from ._session import Session, Status
from ._source import (
    UNSORTED,
    FolderSource,
    PoolSource,
    Progress,
    Source,
    TableSource,
    copy_into,
    cut_short,
    folder_name,
    misplaced_copies,
    open_source,
    split_rows,
    splitting_columns,
)
from ._store import (
    Answers,
    OtherDataError,
    Rename,
    Store,
    Undo,
    check_can_write_estimates,
    check_can_write_predictions,
    check_can_write_sheet,
    check_can_write_suggestions,
    check_has_name,
    claimed,
    default_names,
    find_typing,
    is_found,
    left_out,
    names_in,
    owner_of,
    person,
    predictions_csv,
    with_page_file,
    write_estimates,
    write_label_studio,
    write_predictions,
    write_rows,
    write_sheet,
)
from ._task import TASKS, Classes, Task
from ._team import Agreement, PersonRecord
