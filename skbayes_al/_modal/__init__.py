"""The repairs to modAL."""

from ._unlabeled import PipedPool
from ._weights import routed

__all__ = ["PipedPool", "repair", "routed"]


def repair() -> None:
    """Import modAL, and repair it. A second call changes nothing."""
    # Importing modAL calls this too. Take its import lock first, to avoid a deadlock.
    import modAL  # noqa: F401

    from ._repairs import apply_repairs

    apply_repairs()
