"""The columns of ``--weak-label`` and ``--weak-confidence``, which nobody is shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

from ..._tables import Table, as_text
from .._job import Job
from ._weak_numbers import weak_confidences


@dataclass(frozen=True)
class WeakColumn:
    """The header of one source's answers, and that of its confidence."""

    name: str
    confidence: str | None = None

    @property
    def headers(self) -> list[str]:
        return [self.name, *filter(None, [self.confidence])]

    def answers(self, table: Table, are_numbers: bool) -> np.ndarray:
        cells = (_with_points if are_numbers else Table.labels)(table, self.name)
        return np.asarray(cells.str.strip(), dtype=object)

    def confidences(self, table: Table) -> np.ndarray | None:
        if self.confidence is None:
            return None
        return weak_confidences(_with_points(table, self.confidence).tolist())


def _with_points(table: Table, name: str) -> pd.Series:
    """Rewrite numbers with decimal points: reading 1,250 can take the whole table."""
    cells = table.frame[name]
    if cells.str.contains("%").any() or (values := table.numbers(name)) is None:
        return cells
    return pd.Series([*map(as_text, values.tolist())], dtype=object)


def weak_columns(
    job: Job, find: Callable[[str, str], str], taken: Mapping[str | None, str]
) -> tuple[WeakColumn, ...]:
    """Resolve the flags by ``find(name, flag)``. ``taken`` says what others are for."""
    uses = dict(taken)

    def claimed(name: str, flag: str) -> str:
        if (header := find(name, flag)) in uses:
            raise ValueError(
                f"{flag} {name}: that column {uses[header]}. It can't be both, since a "
                "weak column is hidden, and is neither a feature nor a true label."
            )
        uses[header] = f"is already named by {flag}"
        return header

    labels = [claimed(name, "--weak-label") for name in job.weak_labels]
    confidences = [claimed(name, "--weak-confidence") for name in job.weak_confidences]
    return tuple(WeakColumn(*pair) for pair in zip_longest(labels, confidences))
