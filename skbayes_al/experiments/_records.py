"""The record of a finished step, and the table that records make."""

from collections.abc import Iterable, Sequence
from typing import NotRequired, TypeAlias, TypedDict

import pandas as pd

COLUMNS = ("strategy", "repeat", "step", "n_labels")


class Record(TypedDict):
    """One step of one arm and repeat. ``next`` is what its model picked."""

    strategy: str
    repeat: int
    step: int
    n_labels: int
    scores: dict[str, float]
    fit_seconds: float
    other_seconds: float
    next: list[int]
    start: NotRequired[list[int]]
    device: NotRequired[str]


# The records of each (arm, repeat), in the order of their steps.
Curves: TypeAlias = dict[tuple[str, int], list[Record]]


def device_kinds(curves: Curves) -> set[str]:
    """Return the kinds of device that the steps ran on, where recorded."""
    return {r["device"] for curve in curves.values() for r in curve if "device" in r}


def to_frame(curves: Iterable[list[Record]], arms: Sequence[str]) -> pd.DataFrame:
    """Make the tidy table, in an order that does not depend on the scheduling."""
    rows = []
    for curve in sorted(
        filter(None, curves),
        key=lambda curve: (arms.index(curve[0]["strategy"]), curve[0]["repeat"]),
    ):
        picked = curve[0]["start"]
        for record in curve:
            keys = {name: value for name, value in record.items() if name in COLUMNS}
            rows.append({**keys, **record["scores"], "picked": picked})
            picked = record["next"]
    return pd.DataFrame(rows, columns=None if rows else [*COLUMNS, "picked"])
