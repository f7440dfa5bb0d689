"""Repeated, resumable comparisons of query strategies."""

from importlib import import_module
from typing import Any

from ._compare import compare_strategies
from ._folder import load_results
from ._summary import paired_difference, summarize

__all__ = ["compare_strategies", "load_results", "paired_difference", "summarize"]

# For the commands. They load on first use, as they need torch and matplotlib.
_LAZY = {"run_protocol": "._command", "republish": "._publish"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
