"""The repairs to modAL."""

from ._unlabeled import PipedPool
from ._weights import routed

__all__ = ["PipedPool", "repair", "routed"]


def repair() -> None:
    """Import modAL, and repair it. A second call changes nothing."""
    # In the order of modAL's own import, which calls this, or two threads could lock.
    import modAL  # noqa: F401

    from ._repairs import apply_repairs

    apply_repairs()
