"""The repairs to modAL."""

from ._repairs import repair
from ._weights import routed

__all__ = ["repair", "routed"]
