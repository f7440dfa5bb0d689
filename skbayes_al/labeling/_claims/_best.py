"""The best number so far, and the model's chance that an unread row beats it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri

from ..._containers import take_rows
from ..._draws import call_estimator, predict_samples
from ..._utils import count
from .._job import SIGNS
from .._model import Snapshot
from .._store import far_numbers

_MIN_LABELS = 10
_DRAWS = 200  # the chance's standard error is then at most 3.5 points
# After picks, a model misjudges its spread at the extremes, either way. So each draw's
# is scaled by a log-normal factor, chosen on benchmarks/regression/best_row_chance.py's
# tuning tables.
_SCALES = 0.7 * np.exp(ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS))
_ROWS_AT_ONCE = 2000
_USUAL_LIMITS = 0, 1, 100
_MAX_DECIMALS = 6
_FAR_WIDTHS = 2  # of a row's 95% interval, beyond it: about ten standard deviations
_ESTIMATED = "The chance of a better row is estimated once"
_TOO_FAR = (
    "The best label is too far from the others for the model to judge the chance of a "
    "better row. Check that it is not a typo."
)


@dataclass(frozen=True)
class Best:
    """The status of a search for the highest or the lowest number.

    ``rows`` share the best ``label``, with one for each set of copies. The copies of a
    read row are not unread, and a skipped row is. ``chance`` is the model's, that the
    label of some unread row would be better. If it is None, ``obstacle`` says why.
    """

    extreme: str
    rows: tuple[int, ...]
    label: str
    n_read: int
    n_unread: int
    n_skipped: int  # among the unread
    obstacle: str = ""
    chance: float | None = None

    @property
    def chance_text(self) -> str:
        """The chance in words, rounded to its precision."""
        assert self.chance is not None
        if 0.1 <= self.chance <= 0.9:
            return f"about {10 * round(10 * self.chance)}%"
        return "under 10%" if self.chance < 0.1 else "over 90%"

    @property
    def caveat(self) -> str:
        """What to say beside the chance. The labels can't show a limit for certain."""
        text = "A rough estimate by the model, not a guarantee."
        if len(self.rows) > 1 or float(self.label) in _USUAL_LIMITS:
            text += f" If {self.label} is the limit, no row is better."
        return text

    @property
    def unread(self) -> str:
        skipped = f" ({self.n_skipped:,} skipped)" if self.n_skipped else ""
        return count(self.n_unread, "unread row") + skipped


def best_so_far(now: Snapshot, extreme: str) -> Best:
    """Find the best label, the audit's included. This is quick, and uses no model."""
    answers, ids = now.answers, now.encoding.data.ids
    rows = np.flatnonzero(answers.label != "")
    values = SIGNS[extreme] * answers.label[rows].astype(float)
    rows = rows[values == values.max(initial=-np.inf)]
    rows = np.array(sorted(rows, key=lambda row: (len(ids[row]), ids[row])), dtype=int)
    rows = rows[np.sort(np.unique(now.copies[rows], return_index=True)[1])]
    unread = (now.labels == "") & now.encoding.readable
    return Best(
        extreme,
        tuple(rows.tolist()),
        answers.label[rows[0]] if len(rows) else "",
        int((answers.label != "").sum()),
        int(unread.sum()),
        int((unread & now.with_copies(answers.skipped)).sum()),
        _obstacle(now, rows) if unread.any() else "Every row has been read.",
    )


def _obstacle(now: Snapshot, best_rows: np.ndarray) -> str:
    labels = now.answers.label[now.training_rows]
    if len(labels) < _MIN_LABELS:
        audit = ", outside the audit" if now.answers.audited.any() else ""
        return f"{_ESTIMATED} there are {_MIN_LABELS} labels{audit}."
    if len(set(labels)) < 2:
        return f"{_ESTIMATED} two labels differ."
    if np.isin(best_rows, far_numbers(now.answers)).any():
        return _TOO_FAR
    if now.encoding.pending.any():
        return f"{_ESTIMATED} all rows have features."
    return ""


def best(now: Snapshot, extreme: str) -> Best:
    """Add the last fit's chance of a better row, where one can be given."""
    found = best_so_far(now, extreme)
    if found.obstacle or (fit := now.fit) is None:
        return found
    # The model discounts a label that it takes for an outlier, and then nothing beats
    # it.
    low, high = fit.predict(np.array(found.rows)).outputs[:, 2:].T
    beyond = np.maximum(float(found.label) - high, low - float(found.label))
    if (beyond > _FAR_WIDTHS * (high - low)).all():
        return replace(found, obstacle=_TOO_FAR)
    order = now.readable_order
    unread = order[(now.labels[order] == "") & (now.copies[order] == order)]
    read = now.labels[(now.labels != "") & now.is_first_copy]
    sign, values = SIGNS[extreme], read.astype(float)
    chance = chance_to_beat(fit.learner, fit.X, unread, values, sign)
    return replace(found, chance=chance)


def chance_to_beat(
    model: Any, X: Any, rows: np.ndarray, read: np.ndarray, sign: int
) -> float:
    """Return the chance that the label of one of these rows beats all those ``read``.

    Similar rows are correlated, so they are treated as independent only given one
    posterior draw of the function, where just their noise is left.
    """
    bar = (sign * read).max() + _step(read) / 2
    log_none = np.zeros(_DRAWS)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = take_rows(X, rows[start : start + _ROWS_AT_ONCE])
        draws = sign * predict_samples(model, part, _DRAWS)  # (S, N)
        noise = np.sqrt(call_estimator(model, "predict_variance", part)[1])  # (N,)
        mean = draws.mean(axis=0)
        room = (bar - mean) / _SCALES[:, None] - (draws - mean)
        log_none += log_ndtr(room / noise.clip(1e-300)).sum(axis=1)
    return float(1 - np.exp(log_none).mean())


def _step(values: np.ndarray) -> float:
    """Return the labels' rounding unit. A better label is better by at least that."""
    for decimals in range(_MAX_DECIMALS + 1):
        scaled = (values - values.min()) * 10**decimals
        if scaled.max() < 2**40 and np.allclose(scaled, scaled.round(), 0, 1e-4):
            units = np.gcd.reduce(scaled.round().astype(np.int64))
            if len(np.unique(values)) < 3:  # two values don't show a grid
                units = min(units, 1)
            return float(units / 10**decimals)
    return 0.0
