"""Which predictions may be accepted without a person, at a given error rate."""

import math

import numpy as np

from ...metrics import confidence_threshold
from .._task import Task

ACCEPT, CHECK = "accept", "check"


def threshold(
    task: Task, audit: tuple[np.ndarray, np.ndarray] | None, max_error: float
) -> float:
    """Return the confidence from which to accept a label.

    ``audit`` holds the confidence in each audit row, and whether it was right.
    """
    check_max_error(max_error, task, audit is not None)
    assert audit is not None
    return confidence_threshold(*audit, max_error)


def check_max_error(max_error: float, task: Task | type[Task], has_audit: bool) -> None:
    """Raise unless predictions can be marked as safe or not."""
    if not task.noun:
        raise ValueError(
            "--max-error is for classes and tags. A number comes with its own range, "
            "under low and high."
        )
    if not has_audit:
        raise ValueError(
            "--max-error needs labelled audit rows, and the model has none. Ask for "
            f"them with suggest --audit {audit_size(max_error)}, and label them."
        )


def audit_size(max_error: float) -> int:
    """Return about twice the fewest audit rows that can vouch for this error rate."""
    return 50 * math.ceil(6 / max_error / 50)
