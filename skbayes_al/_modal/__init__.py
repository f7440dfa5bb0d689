"""The repairs to modAL."""

from ._repairs import repair
from ._unlabeled import PipedPool
from ._weights import routed

__all__ = ["PipedPool", "repair", "routed"]

# Importing modAL imports this part, and the reverse. Either way it is whole by now.
repair()
