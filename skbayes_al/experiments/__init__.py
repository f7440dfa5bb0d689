"""Repeated, resumable comparisons of query strategies."""

from ._compare import compare_strategies
from ._folder import load_results
from ._summary import paired_difference, summarize

__all__ = ["compare_strategies", "load_results", "paired_difference", "summarize"]
