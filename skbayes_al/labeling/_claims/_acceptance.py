"""Which predictions may be accepted without a person, at a given error rate.

People enlarge an audit until it passes, so the level is for all of its sizes together.
Each threshold, at each size, gets a binomial test at the small level `_level`. Wherever
a threshold's true error is above the limit, its counts are no better than those of rows
that are wrong at just the limit, whatever their confidence. So that is the worst case,
and the level is set by simulating it, with a look after every row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc
from scipy.stats import fisher_exact

from .._model import Fit, Model, Snapshot
from .._task import Task
from ._accuracy import about
from ._order import BY_CHANCE
from ._sample import Sample
from ._scores import Scored

ACCEPT, CHECK = "accept", "check"

# benchmarks/acceptance.py measures the chance of any false pass with these.
_LEVEL = 0.003
_USUAL_ERRORS = 15  # most of the level goes to audits up to this over the error rate
_FLAWLESS = 5  # an audit of this over the error rate, with no error at all, passes too
_GROWTH = 1.03  # between the earlier sizes that are tried
_MAX_AUDIT = 10_000
_DOUBTFUL = (0.02, 0.08, 0.25)  # shares of an audit
_LEEWAY = 0.95  # on a confidence, as other fits predicted the audit's training rows


@dataclass(frozen=True)
class Outcomes:
    """The model's confidence in each sampled row, and whether it is surely right."""

    confidence: np.ndarray
    right: np.ndarray
    is_in_order: bool = False
    design_effect: float = 1.0

    @classmethod
    def of(cls, scored: Scored, rows: np.ndarray) -> Self:
        """Take a mask of rows. A lost row counts as wrong, at any confidence."""
        frame, sample = scored.predictions.frame()[rows], scored.sample
        right = frame["label"].to_numpy() == scored.labels[rows]
        return cls(
            np.r_[frame["confidence"].to_numpy().clip(0, 1), np.ones(sample.n_lost)],
            np.r_[right, np.zeros(sample.n_lost, dtype=bool)],
            sample.is_in_order and not sample.n_lost,
            scored.design_effect,
        )

    def passes(self, thresholds: np.ndarray, max_error: float) -> np.ndarray:
        """Say which thresholds this audit vouches for, now or at an earlier size."""
        n_rows = len(self.right)
        sizes = {n_rows}
        if self.is_in_order:
            earlier = np.unique(np.ceil(_GROWTH ** np.arange(500)).astype(int))
            first = math.ceil(_FLAWLESS / max_error)
            sizes |= {first, *earlier[earlier > first].tolist()}
        order = np.argsort(-self.confidence, kind="stable")
        n_above = np.searchsorted(-self.confidence[order], -thresholds, side="right")
        passed = np.zeros(len(thresholds), dtype=bool)
        for size in sorted(size for size in sizes if 0 < size <= n_rows):
            n_right, n_wrong = (
                np.r_[0, np.cumsum(flags[order] & (order < size))][n_above]
                for flags in (self.right, ~self.right)
            )
            passed |= _passes(n_right, n_wrong, size, self.design_effect, max_error)
            if size == n_rows:  # an early pass does not stand against later evidence
                passed &= n_wrong <= max_error * n_above
        return passed


def _passes(
    n_right: np.ndarray,
    n_wrong: np.ndarray,
    n_rows: int,
    design_effect: float,
    max_error: float,
) -> np.ndarray:
    n_right, n_wrong = n_right / design_effect, n_wrong / design_effect
    size = n_rows / design_effect
    chance = betainc(np.maximum(n_right, 1e-9), n_wrong + 1, 1 - max_error)
    is_flawless = (n_right >= size) & (size * max_error >= _FLAWLESS - 1e-9)
    return is_flawless | (chance <= _level(n_right / size, size * max_error))


def _level(share: np.ndarray, n_errors: float) -> np.ndarray:
    """Favour the thresholds that accept much, and the audits of a usual size."""
    return _LEVEL * np.sqrt(share) * min(_USUAL_ERRORS / n_errors, 1) ** 2


def outcomes(
    now: Snapshot, model: Model, fit: Fit, sample: Sample, for_new_rows: bool
) -> list[Outcomes]:
    """Return the audits that a threshold must pass, for this data's rows or new ones.

    New rows may also be like those that were labelled for training, or like those that
    the sample does not cover.
    """
    if sample.flaw:
        return []
    scored = Scored.of(now, model, fit, sample, with_given=for_new_rows)
    found = [Outcomes.of(scored, scored.fresh)]
    if for_new_rows and not scored.fresh.all():
        found.append(Outcomes.of(scored, np.ones_like(scored.fresh)))
    return found


def threshold(audits: Sequence[Outcomes], max_error: float) -> float:
    """Return the lowest confidence that every audit vouches for, or infinity."""
    if not audits:
        return math.inf
    tried = np.unique(np.concatenate([[0.0], *(one.confidence for one in audits)]))
    passed = np.all([one.passes(tried, max_error) for one in audits], axis=0)
    return float(tried[passed.argmax()]) if passed.any() else math.inf


def is_less_sure(audit: Outcomes, confidence: np.ndarray) -> bool:
    """Tell whether new rows hold more doubtful ones than the audit did, beyond chance.

    Rows of a new topic show here before they do in the features.
    """
    old = audit.confidence
    for cut in np.quantile(old, _DOUBTFUL, method="lower") if len(old) else ():
        sides = confidence < _LEEWAY * cut, old < cut
        table = [[side.sum(), (~side).sum()] for side in sides]
        counts = np.round(np.array(table) / audit.design_effect)
        if fisher_exact(counts, alternative="greater").pvalue < BY_CHANCE:
            return True
    return False


def rows_to_pass(audit: Outcomes, max_error: float) -> int | None:
    """Forecast how many more audit rows would let answers be accepted, if any would."""
    n_rows = len(audit.right)
    if not n_rows:
        return audit_size(max_error)
    order = np.argsort(-audit.confidence, kind="stable")
    n_above, n_wrong = np.arange(1, n_rows + 1), np.cumsum(~audit.right[order])
    # The best of many thresholds is partly luck, so the model's own view counts too.
    rate = (n_wrong + np.cumsum(1 - audit.confidence[order])) / 2 / n_rows
    n_more = 10
    while n_rows + n_more <= _MAX_AUDIT:
        wrong = n_wrong + rate * n_more
        right = n_above * (1 + n_more / n_rows) - wrong
        passed = _passes(right, wrong, n_rows + n_more, audit.design_effect, max_error)
        # A few rows at the top, right by luck, promise nothing.
        if passed[n_above >= min(n_rows, 20)].any():
            return n_more
        n_more = about(1.2 * n_more)
    return None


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
    """Return the size of audit that gets the most from the test."""
    return min(50 * math.ceil(_USUAL_ERRORS / max_error / 50 - 1e-9), _MAX_AUDIT)
