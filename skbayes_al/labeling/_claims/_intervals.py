"""Shares and means on an audit, with intervals that allow for unknown labels."""

import math
from typing import NamedTuple

import numpy as np

from ...estimation import _mean_interval
from .._task import Z95


def interval(n_right: float, n_rows: float) -> tuple[int, int]:
    """Return Wilson's 95% interval in whole per cents, rounded outwards."""
    if not n_rows:
        return 0, 100
    middle = n_right + Z95**2 / 2
    half = Z95 * math.sqrt(n_right * (n_rows - n_right) / n_rows + Z95**2 / 4)
    low, high = (100 * (middle + x) / (n_rows + Z95**2) for x in (-half, half))
    return math.floor(low + 1e-9), math.ceil(high - 1e-9)


class Share(NamedTuple):
    """How many of some audit rows were right, and the 95% interval in per cent."""

    n_right: int
    n_rows: int
    low: int
    high: int


def share(
    n_right: int, n_rows: int, n_for: int, n_against: int, design_effect: float
) -> Share:
    """Allow for unknown rows, of which some may be right and some may be wrong."""
    low = interval(n_right / design_effect, (n_rows + n_against) / design_effect)[0]
    best = (n_right + n_for) / design_effect, (n_rows + n_for) / design_effect
    return Share(n_right, n_rows, low, interval(*best)[1])


class Mean(NamedTuple):
    """A mean over audit rows, with its 95% interval."""

    value: float
    low: float
    high: float


def mean_error(errors: np.ndarray, n_unknown: int, design_effect: float) -> Mean:
    """Allow for unknown rows, whose errors could be any size."""
    error = Mean(*_mean_interval(errors, len(errors) / design_effect))
    if not n_unknown:
        return error
    least = error.low * len(errors) / (len(errors) + n_unknown)
    return error._replace(low=least, high=math.inf)
