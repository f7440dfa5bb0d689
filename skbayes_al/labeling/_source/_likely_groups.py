"""Finding a column that should be given as ``--group``, such as a patient's code.

The thresholds were set with ``benchmarks/labelling/column_checks.py``.
"""

import re

import numpy as np
import pandas as pd

from .._job import Job
from .._notes import Notes
from ._columns import CATEGORY, NUMBER, Columns
from ._table import TableSource

_GROUP_NAME = re.compile(
    r"(?i:(^|[\W_])id$|^(patient|subject|participant|person|speaker|user|customer)"
    r"[\W_]?(no|nr|number|code)?$)|[a-z]I[dD]$"
)
_MIN_GROUPS = 10
_MIN_PAIRS = 6  # of labelled rows in one group
# Both are intraclass correlations: 0 for unrelated rows, and 1 for equal ones.
_MIN_AGREEMENT, _MIN_RESEMBLANCE = 0.7, 0.3
_MAX_PAIRS, _MAX_COLUMNS = 2000, 50  # compared, to bound the time


class GroupFinder:
    """Looks for groups whose rows resemble each other and share a label.

    Under a name such as ``patient`` or ``shop_id``, either sign is enough.
    """

    def __init__(self, job: Job, data: TableSource, columns: Columns) -> None:
        self._job, self._columns, self._cells = job, columns, data.table.frame
        taken = {data.id_column, data.label_column, data.table.find("label")}
        taken |= {*data.table.vectors, *data.hidden}
        self._names = [name for name in self._cells if name not in taken]
        self._numbers = set(columns.by_role[NUMBER])
        self._resemblances: dict[str, float | None] = {}

    def find(self, labels: np.ndarray) -> str | None:
        """Return the likeliest such column. ``labels`` are "" where not given."""
        rows = np.flatnonzero(labels != "")
        if self._job.task == "number":
            y = pd.Series(labels[rows].astype(float)).rank().to_numpy()
        else:
            y = pd.factorize(labels[rows])[0]
        found = []
        columns = self._cells.iloc[rows][self._names].to_numpy().T
        for name, cells in zip(self._names, columns, strict=True):
            is_named = _GROUP_NAME.search(name) is not None
            agrees = _agreement(cells, y) >= _MIN_AGREEMENT
            if not (is_named or agrees):
                continue
            if name not in self._resemblances:
                self._resemblances[name] = self._resemblance(name)
            if (resemblance := self._resemblances[name]) is None:
                continue
            if sum([is_named, agrees, resemblance >= _MIN_RESEMBLANCE]) >= 2:
                found.append((is_named, resemblance, name))
        return max(found)[2] if found else None

    def _resemblance(self, name: str) -> float | None:
        """Say how alike a group's rows are, or None if the column can't be groups."""
        frame, cells = self._columns.frame, self._cells[name]
        keys = frame[name] if name in self._numbers else cells.mask(cells == "")
        codes, values = pd.factorize(keys, sort=True)
        sizes = np.bincount(codes[codes >= 0])
        if (
            len(sizes) < _MIN_GROUPS
            or sizes[sizes > 1].sum() < len(codes) / 2
            or sizes.max() > len(codes) / 4
            or (name in self._numbers and (values.to_numpy() % 1).any())
        ):
            return None
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(codes >= 0))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        places = np.flatnonzero(np.diff(codes[rows]) == 0)
        places = places[codes[rows[places]] < len(sizes) - 1]
        places = rng.permutation(places)[:_MAX_PAIRS]
        # Compare with the next group, not with any: rows of similar age are alike too.
        beyond = np.cumsum(sizes)[codes[rows[places]]]
        trios = rows[np.r_[places, places + 1, beyond]]
        others = [*self._columns.by_role[NUMBER], *self._columns.by_role[CATEGORY]]
        others = [other for other in others if other != name]
        scores = []
        for other in others[:: 1 + len(others) // _MAX_COLUMNS]:
            x = frame[other].iloc[trios]
            x = x.rank(na_option="top") if other in self._numbers else x.factorize()[0]
            first, same, next_group = np.asarray(x).reshape(3, -1)
            if apart := _distance(first, next_group):
                scores.append(max(1 - _distance(first, same) / apart, 0))
        return float(np.mean(scores)) if scores else 0.0


def _agreement(cells: np.ndarray, y: np.ndarray) -> float:
    """Score how often rows with one value share a label, or 0 with too few pairs."""
    if len(cells) - len(set(cells)) < _MIN_PAIRS:
        return 0.0
    codes = pd.factorize(cells)[0]
    rows = np.flatnonzero(cells != "")
    rows = rows[np.argsort(codes[rows], kind="stable")]
    places = np.flatnonzero(np.diff(codes[rows]) == 0)
    if len(places) < _MIN_PAIRS:
        return 0.0
    if y.dtype.kind == "f":
        apart = 2 * y.var()
    else:
        apart = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
        # Where one class prevails, most pairs agree by chance.
        apart *= len(places) * apart >= _MIN_PAIRS
    return 1 - _distance(y[rows[places]], y[rows[places + 1]]) / apart if apart else 0.0


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    """Average over pairs of ranks, which are floats, or of categories' codes."""
    return float(np.mean((a - b) ** 2 if a.dtype.kind == "f" else a != b))


def check_groups(data: TableSource, notes: Notes) -> None:
    """Refuse a ``--group`` that leaves nothing to hold out, and question a poor one."""
    if data.groups is None:
        return
    sizes, flag = np.bincount(data.groups[0]), f"--group {data.group_column}"
    advice = "Name a column with many groups, or leave --group out."
    if len(sizes) == 1:
        raise ValueError(
            f"{flag}: that column is the same in every row, so no group is left to "
            f"test the model on. {advice}"
        )
    if sizes.max() == 1:
        notes.warn(f"{flag} has no effect: no two rows are in one group.")
    elif 2 * sizes.max() > sizes.sum():
        notes.warn(
            f"{flag}: one group holds {sizes.max():,} of the {sizes.sum():,} rows, so "
            f"an audit can say little about new groups. {advice}"
        )
