"""Checks of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

PRECISIONS = ("auto", "float32", "bfloat16")  # here, to be checked without torch


def check_integer(value: Any, name: str, minimum: int = 1) -> int:
    """Return ``value`` if it is an integer of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(
            f"{name} must be an integer of at least {minimum}; got {value!r}."
        )
    return int(value)


def check_number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    """Return ``value`` if it is a finite, positive number."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < math.inf or (allow_zero and number == 0):
            return number
    sign = "non-negative" if allow_zero else "positive"
    raise ValueError(f"{name} must be a finite, {sign} number; got {value!r}.")


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return value


def check_flag(value: Any, name: str) -> bool:
    """Return ``value`` if it is True or False."""
    import numpy as np  # not above, where `--help` would wait for it

    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_share(value: Any, name: str) -> float:
    """Return ``value`` if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"{name} must be above 0 and below 1, so 0.95 for 95%; got {value!r}."
        )
    return float(value)
