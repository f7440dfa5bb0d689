"""A model's accuracy on the audit, with intervals that allow for unknown labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._model import Fit, Model, Snapshot
from .._task import Z95, Task
from ._intervals import Mean, Share, mean_error, share
from ._sample import LARGE_DESIGN_EFFECT, Sample
from ._scores import Scored
from ._weak_sources import SourceScore, score_sources

_PARTIAL = 1 / 20  # of the sample: with more given labels in it, the claim is narrowed
_MARGINS = (10, 5, 3, 2, 1)  # in points
_MIN_FOR_FIGURE = 30


class ClassScore(NamedTuple):
    """The precision and the recall of one class or tag."""

    name: str
    precision: Share
    recall: Share


@dataclass(frozen=True)
class Audit:
    """A model's score on the audit rows.

    For classes and tags, ``right`` counts the rows whose label is wholly right. For
    numbers, it counts the values inside the model's 95% range, and ``error`` is the
    mean absolute error. ``baseline`` is the share right, or the error, of always
    answering ``constant``. The intervals hold whatever ``n_unknown`` more rows are.

    ``is_partial`` says that the score leaves out rows like those whose labels were
    given, ``is_narrowed`` a stretch of the data, and ``omits_copies`` copies of
    training rows. ``rest_is_easier`` says that the picks took many of the hard rows.
    ``sources`` scores each column of weak labels.
    """

    right: Share
    constant: str
    baseline: float
    by_class: tuple[ClassScore, ...] = ()
    error: Mean | None = None
    n_unknown: int = 0
    design_effect: float = 1.0
    is_partial: bool = False
    is_narrowed: bool = False
    omits_copies: bool = False
    rest_is_easier: bool = False
    sources: tuple[SourceScore, ...] = ()

    @property
    def has_figure(self) -> bool:
        """Whether the point estimate is reliable enough to show as a headline."""
        n_right, n_rows, *_ = self.right
        is_extreme = self.error is None and n_right in (0, n_rows)
        is_enough = n_rows / self.design_effect >= _MIN_FOR_FIGURE
        return is_enough and not is_extreme and not self.n_unknown

    @property
    def is_informative(self) -> bool:
        """Whether the interval is for all the rows, and narrow enough to decide by."""
        if self.is_narrowed:
            return False
        if self.error is None:
            return self.right.high - self.right.low <= 3 * _MARGINS[0]
        return self.has_figure

    def narrower(self) -> tuple[float, int] | None:
        """Return a narrower margin, and about how many more audit rows give it."""
        n_right, n_rows, low, high = self.right
        if self.n_unknown or self.is_narrowed or n_rows < 2:
            return None
        if self.design_effect > LARGE_DESIGN_EFFECT:
            return None  # other rows of the same groups would add little
        if self.error is not None:
            return (self.error.high - self.error.low) / 4, 3 * n_rows
        p = (n_right + 2) / (n_rows + 4)
        for margin in _MARGINS:
            needed = p * (1 - p) * (100 * Z95 / margin) ** 2 * self.design_effect
            if margin < 0.8 * (high - low) / 2 and needed > n_rows:
                return margin, round_up(needed - n_rows)
        return None


def round_up(n_rows: float) -> int:
    """Round a forecast up to tens, or to two digits."""
    step = 10 ** max(math.floor(math.log10(max(n_rows, 1))) - 1, 1)
    return step * math.ceil(n_rows / step)


def audit(now: Snapshot, model: Model, fit: Fit, sample: Sample) -> Audit | None:
    """Score a fit on the sample, unless that is not random or has no audit label."""
    if sample.flaw or not now.answers.audited[sample.rows].any():
        return None
    n_given = now.with_copies(now.answers.given)[sample.rows].sum()
    is_partial = bool(n_given > _PARTIAL * (len(sample.rows) - n_given))
    scored = Scored.of(now, model, fit, sample, with_given=not is_partial)
    untrained, is_known = ~scored.trained & ~scored.outside, scored.labels != ""
    if not (untrained & is_known).any():
        return None

    def on(rows: np.ndarray) -> Audit:
        outputs, labels = scored.predictions.outputs[rows], scored.labels[rows]
        return score(fit.task, outputs, labels, sample.n_lost, scored.design_effect)

    found = on(untrained)
    if scored.repeated.any() and (scored.fresh & is_known).any():
        found = _widened(found, on(scored.fresh))  # new data may lack those copies
    if scored.trained.any():
        # Leaving out the training rows is optimistic, and including them pessimistic.
        found = _widened(found, on(~scored.outside))
    is_easier = len(fit.rows) > len(now.order) / 20 and now.group_turns is None
    copies = now.with_copies(now.answers.training) & ~now.answers.training
    return replace(
        found,
        omits_copies=bool(copies[sample.rows].any()),
        is_partial=is_partial,
        is_narrowed=len(sample.outside) > 0,
        rest_is_easier=is_easier,
        sources=score_sources(now, sample),
    )


def _widened(first: Audit, second: Audit) -> Audit:
    """Widen the first audit's intervals to include the second's."""

    def both(one: Any, other: Any) -> Any:
        return one._replace(low=min(one.low, other.low), high=max(one.high, other.high))

    others = {name: shares for name, *shares in second.by_class}
    return replace(
        first,
        right=both(first.right, second.right),
        error=first.error and second.error and both(first.error, second.error),
        by_class=tuple(
            ClassScore(name, *map(both, shares, others.get(name, shares)))
            for name, *shares in first.by_class
        ),
    )


def score(
    task: Task,
    outputs: np.ndarray,
    labels: np.ndarray,
    n_lost: int = 0,
    design_effect: float = 1.0,
) -> Audit:
    """Score a model's outputs against the right labels, which are "" where unknown."""
    known = labels != ""
    n_rows, n_unknown = int(known.sum()), int((~known).sum()) + n_lost
    allowing = n_unknown, n_unknown, design_effect
    if not task.noun:
        y, (mean, _, low, high) = task.y(list(labels[known])), outputs[known].T
        errors, median = np.abs(y - mean), np.median(y)
        return Audit(
            share(int(((low <= y) & (y <= high)).sum()), n_rows, *allowing),
            f"{median:.10g}",
            float(np.abs(y - median).mean()),
            error=mean_error(errors, n_unknown, design_effect),
            n_unknown=n_unknown,
            design_effect=design_effect,
        )
    predicted = task.best(outputs)
    names = sorted({*task.names, *task.counts(labels[known])})
    constant, n_constant = Counter(labels[known]).most_common(1)[0]
    sides = task.matrix(labels, names), task.matrix(predicted, names)
    return Audit(
        share(int((predicted == labels).sum()), n_rows, *allowing),
        constant,
        n_constant / n_rows,
        _score_classes(names, *sides, known, n_lost, design_effect),
        n_unknown=n_unknown,
        design_effect=design_effect,
    )


def _score_classes(
    names: Sequence[str],
    true: np.ndarray,
    predicted: np.ndarray,
    known: np.ndarray,
    n_lost: int,
    design_effect: float,
) -> tuple[ClassScore, ...]:
    """Give precision and recall from boolean arrays of shape (rows, classes)."""
    scores = []
    for name, has, says in zip(names, true.T, predicted.T, strict=True):
        n_hits, n_true = int((has & says).sum()), int(has.sum())
        n_said = int((says & known).sum())
        n_yes, n_no = (int((side & ~known).sum()) + n_lost for side in (says, ~says))
        precision = share(n_hits, n_said, n_yes, n_yes, design_effect)
        recall = share(n_hits, n_true, n_yes, n_no, design_effect)
        scores.append(ClassScore(name, precision, recall))
    return tuple(scores)
