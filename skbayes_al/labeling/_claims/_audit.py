"""Random rows for measuring accuracy, and the interval that they give.

Active picks take the hard rows, so a sample of what they leave flatters the model.
Instead, every id has a fixed place in a random order. The picks keep off the front of
that order and audits are drawn from it, so an audit is a uniform sample of all the
rows and independent of the model, whenever it is drawn and however often the model is
refitted. No state is kept, and new rows fall into place.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._model import Fit, Snapshot
from .._task import Z95, Task

_RESERVED_SHARE = 0.2
_MAX_RESERVED = 1000


def audit_order(ids: Sequence[str], seed: int) -> np.ndarray:
    """Return the rows' positions in the order in which audits take them."""
    # Audits in progress rely on this hash: it must never change.
    keys = (blake2b(f"{seed}/{name}".encode(), digest_size=8) for name in ids)
    places = np.frombuffer(b"".join(key.digest() for key in keys), dtype=">u8")
    return np.argsort(places, kind="stable")


def reserved(order: np.ndarray) -> np.ndarray:
    """Return the positions that active picks leave for last."""
    return order[: min(int(_RESERVED_SHARE * len(order)), _MAX_RESERVED)]


def interval(n_right: int, n_rows: int) -> tuple[int, int]:
    """Return Wilson's 95% interval in whole per cents, rounded outwards."""
    low, high = stats.binomtest(n_right, n_rows).proportion_ci(0.95, method="wilson")
    return math.floor(100 * low + 1e-9), math.ceil(100 * high - 1e-9)


class Share(NamedTuple):
    """How many of some audit rows were right."""

    n_right: int
    n_rows: int

    @property
    def interval(self) -> tuple[int, int]:
        """The 95% interval, in whole per cents."""
        return interval(*self) if self.n_rows else (0, 100)


class ClassScore(NamedTuple):
    """Of the rows given a class or a tag, and of those that have it: the right ones."""

    name: str
    precision: Share
    recall: Share


class Mean(NamedTuple):
    """A mean over audit rows, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Audit:
    """A model's score on the audit rows.

    For classes and tags, ``right`` counts the rows whose label is wholly right. For
    numbers, it counts the values inside the model's 95% range, and ``error`` is the
    mean absolute error. ``baseline`` is the share right, or the error, of always
    answering ``constant``.

    ``is_partial`` says that rows which a random audit would hold were labelled for
    training, and ``rest_is_easier`` that the picks have taken many of the hard rows.
    """

    right: Share
    constant: str
    baseline: float
    by_class: tuple[ClassScore, ...] = ()
    error: Mean | None = None
    is_partial: bool = False
    rest_is_easier: bool = False


def audit(now: Snapshot, fit: Fit, rows: np.ndarray, labels: np.ndarray) -> Audit:
    """Score a fit on the audit rows, and say how far the score can be trusted."""
    order = now.readable_order
    # Training rows that a uniform audit of this size would have held.
    n_passed = now.answers.training[order[: len(rows)]].sum()
    return replace(
        score(fit.task, fit.predict(rows).outputs, labels),
        is_partial=bool(n_passed > len(rows) / 20),
        rest_is_easier=len(fit.rows) > len(order) / 20,
    )


def score(task: Task, outputs: np.ndarray, labels: np.ndarray) -> Audit:
    """Score a model's outputs against the right labels."""
    if not task.noun:
        y = task.y(list(labels))
        errors, median = np.abs(y - outputs[:, 0]), np.median(y)
        return Audit(
            Share(int((errors <= Z95 * outputs[:, 1]).sum()), len(y)),
            f"{median:.10g}",
            float(np.abs(y - median).mean()),
            error=mean_error(errors),
        )
    predicted, names = task.best(outputs), sorted({*task.names, *task.counts(labels)})
    constant, n_constant = Counter(labels).most_common(1)[0]
    return Audit(
        Share(int((predicted == labels).sum()), len(labels)),
        constant,
        n_constant / len(labels),
        score_classes(names, task.matrix(labels, names), task.matrix(predicted, names)),
    )


def score_classes(
    names: Sequence[str], true: np.ndarray, predicted: np.ndarray
) -> tuple[ClassScore, ...]:
    """Give precision and recall from boolean arrays of shape (rows, classes)."""
    sums = ((true & predicted).sum(0), predicted.sum(0), true.sum(0))
    return tuple(
        ClassScore(name, Share(hits, n_given), Share(hits, n_true))
        for name, (hits, n_given, n_true) in zip(
            names, np.transpose(sums).tolist(), strict=True
        )
    )


def mean_error(errors: np.ndarray) -> Mean:
    """Return the mean of absolute errors, with Student's interval."""
    mean = float(errors.mean())
    if len(errors) < 2:
        return Mean(mean, 0.0, math.inf)
    half = float(stats.t.ppf(0.975, len(errors) - 1) * stats.sem(errors))
    return Mean(mean, max(mean - half, 0.0), mean + half)
