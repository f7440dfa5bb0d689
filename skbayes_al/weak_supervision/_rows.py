"""Rows with their features, their sources' answers and their groups."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._containers import take_rows
from ._answers import Answers
from ._seen import SeenRows


class WeakRows(NamedTuple):
    """``groups`` numbers the rows that must be held out together, if any must."""

    X: Any
    answers: Answers
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "WeakRows":
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        return WeakRows(take_rows(self.X, rows), self.answers.take(rows), groups)

    def distinct(self, *more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one of each distinct row, and each row's position among those.

        Copies must be equal in ``more`` too. The distinct rows are sorted by content,
        so the order of the rows has no effect on a fit.
        """
        seen, (codes, confidences) = SeenRows(self.X), self.answers
        keys = np.column_stack(
            [
                seen.keys[seen.first],
                codes.reshape(len(codes), -1),
                np.nan_to_num(confidences, nan=-np.inf),
                *more,
                *([] if self.groups is None else [self.groups]),
                seen.first,
            ]
        )
        _, firsts, kinds = np.unique(keys, True, True, axis=0)
        return firsts, kinds.ravel()
