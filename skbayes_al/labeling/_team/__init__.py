"""Several people: who is asked what, how far they agree, and whose answer counts."""

# ruff: noqa: F401
from ._agreement import Agreement, Dispute, PersonRecord, agreement, disputes
from ._assignment import Assignment
from ._held_out import HeldOut
from ._mixing import mixed_picks
from ._waiting import reached_by_all, team_notes
from ._weighing import Weighing, fit_weighed, votes_key
