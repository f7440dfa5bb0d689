"""What the records show: accuracy, acceptance, recall, settling and the best row."""

# ruff: noqa: F401
from ._acceptance import (
    ACCEPT,
    CHECK,
    Outcomes,
    audit_size,
    check_max_error,
    is_less_sure,
    outcomes,
    rows_to_pass,
    threshold,
)
from ._accuracy import Audit, ClassScore, audit
from ._best import Best, best, best_so_far
from ._decisions import Decisions, decide
from ._intervals import Share
from ._new_rows import SourceHabits, audit_as_new, rescaled, usual_ranges
from ._order import audit_order, drawing_order, front, group_turns, reserved
from ._premises import premises, premises_for_new_rows
from ._recall import Search, search
from ._sample import Sample, sample
from ._settling import Settling, replay_checks, settling
from ._shares import Estimates, can_estimate, estimates
from ._sources import SourceScore, score_sources
