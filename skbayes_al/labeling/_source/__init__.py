"""Rows, what a person sees of them, and their features."""

# ruff: noqa: F401
from .._job import Job
from .._notes import Notes
from ._base import Positions, Source, cut_short
from ._column_choice import ColumnChoice
from ._documents import open_folder
from ._drift import Reference, column_changes, new_share
from ._encoders import builtin_encoding, change_columns, choose_encoding
from ._encoding import Encoding, Progress, steps_of
from ._folder import (
    UNSORTED,
    FolderSource,
    copy_into,
    folder_name,
    misplaced_copies,
)
from ._headers import MARKS, STATUSES, match_columns
from ._new_data import encoder_input, find_sources
from ._parts import ALL, Parts, split_rows, splitting_columns
from ._pool import PoolSource
from ._steps import Flatten, Stateless
from ._table import TableSource, open_table
from ._text_features import note_unread_texts
from ._vectors import VectorColumn
from ._weak_classes import find_classes
from ._weak_columns import WeakColumn
from ._weak_hints import flag_with
from ._weak_names import NameMatcher, is_refusal, name_key
from ._weak_numbers import weak_confidences, weak_numbers


def open_source(job: Job, notes: Notes) -> Source:
    """Open DATA as the kind of source that it is."""
    if not job.data.exists():
        raise FileNotFoundError(
            f"There is no file or folder {job.data}. DATA must be a folder of images "
            "or of text files, or a table."
        )
    return (open_folder if job.data.is_dir() else open_table)(job, notes)
