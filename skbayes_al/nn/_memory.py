"""Limits on a module's batch sizes, lowered after out-of-memory errors."""

import sys
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from torch import nn


@dataclass
class Limits:
    """The most rows, and the most draws, to run at once."""

    rows: int = sys.maxsize
    draws: int = sys.maxsize

    def lift(self) -> None:
        self.rows = self.draws = sys.maxsize


# Not stored in the modules: a limit holds for this process's device only.
_LIMITS: WeakKeyDictionary[nn.Module, Limits] = WeakKeyDictionary()


def limits_of(module: nn.Module) -> Limits:
    """Return a module's limits, which last as long as it does."""
    return _LIMITS.setdefault(module, Limits())
