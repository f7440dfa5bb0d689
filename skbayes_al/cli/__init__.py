"""The ``skbayes-al`` command."""

from ._main import main

__all__ = ["main"]
