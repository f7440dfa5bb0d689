"""Statistical claims: accuracy, error limits, shares, recall and when to stop."""

# ruff: noqa: F401
from ._acceptance import (
    ACCEPT,
    CHECK,
    Outcomes,
    check_max_error,
    is_less_confident,
    outcomes,
    rows_to_pass,
    threshold,
)
from ._accuracy import Audit, ClassScore, audit
from ._best import Best, best, best_so_far
from ._decisions import Decisions, decide
from ._estimates import Estimates, can_estimate, estimates
from ._intervals import Share
from ._new_rows import SourceBaseline, audit_as_new, rescaled, usual_ranges
from ._order import audit_order, drawing_order, group_turns, reserved, reserved_prefix
from ._recall import Search, search
from ._sample import LARGE_DESIGN_EFFECT, Sample, sample
from ._sample_warnings import sample_warnings, saved_model_warnings
from ._settling import Settling, replay_checks, settling
from ._weak_sources import SourceScore, score_sources
