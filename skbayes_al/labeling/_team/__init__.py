"""Labelling as a team: assigning rows, measuring agreement and aggregating labels."""

# ruff: noqa: F401
from ._aggregation import Aggregation, fit_aggregated, votes_key
from ._agreement import Agreement, Dispute, PersonRecord, agreement, disputes
from ._assignment import Assignment
from ._held_out import HeldOut
from ._mixing import mixed_picks
from ._waiting import reached_by_all, team_notes
