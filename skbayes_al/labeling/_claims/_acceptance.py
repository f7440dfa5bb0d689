"""Selective prediction: the confidence threshold that guarantees an error rate.

People enlarge an audit until it passes, so the significance level must hold over all
its sizes together. Each threshold, at each size, gets a binomial test at the small
level `_level`. The worst case is that every row is wrong at exactly the limit, whatever
its confidence, so the level is set by simulating that, with a test after every row.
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
from ._accuracy import round_up
from ._order import SIGNIFICANCE
from ._sample import Sample
from ._scores import Scored

ACCEPT, CHECK = "accept", "check"

# benchmarks/claims/acceptance.py measures the chance of any false pass with these.
_LEVEL = 0.003
_USUAL_ERRORS = 15  # audits of up to this / max_error rows get most of the level
_ERROR_FREE = 5  # an audit of this / max_error rows with no error passes too
_GROWTH = 1.03  # between the earlier sizes that are tried
_MAX_AUDIT = 10_000
_LOW_QUANTILES = (0.02, 0.08, 0.25)  # of the audit's confidences
_TOLERANCE = 0.95  # a factor on them, as other fits predicted the audit's training rows


@dataclass(frozen=True)
class Outcomes:
    """The model's confidence in each sampled row, and whether it is known right."""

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
        """Return which thresholds pass, at this audit's size or an earlier one."""
        n_rows = len(self.right)
        sizes = {n_rows}
        if self.is_in_order:
            earlier = np.unique(np.ceil(_GROWTH ** np.arange(500)).astype(int))
            first = math.ceil(_ERROR_FREE / max_error)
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
            if size == n_rows:  # later evidence overrides an early pass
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
    is_error_free = (n_right >= size) & (size * max_error >= _ERROR_FREE - 1e-9)
    return is_error_free | (chance <= _level(n_right / size, size * max_error))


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
    """Return the lowest confidence that passes every audit, or infinity."""
    if not audits:
        return math.inf
    tried = np.unique(np.concatenate([[0.0], *(one.confidence for one in audits)]))
    passed = np.all([one.passes(tried, max_error) for one in audits], axis=0)
    return float(tried[passed.argmax()]) if passed.any() else math.inf


def is_less_confident(audit: Outcomes, confidence: np.ndarray) -> bool:
    """Test whether new rows have more low-confidence predictions than the audit.

    This detects a new topic sooner than the drift test on the features.
    """
    old = audit.confidence
    for cut in np.quantile(old, _LOW_QUANTILES, method="lower") if len(old) else ():
        sides = confidence < _TOLERANCE * cut, old < cut
        table = [[side.sum(), (~side).sum()] for side in sides]
        if has_risen(table, audit.design_effect):
            return True
    return False


def has_risen(table: list[list[int]], design_effect: float) -> bool:
    """Apply Fisher's exact test to counts of yes and no: in new rows, then in old."""
    counts = np.round(np.array(table) / design_effect)
    return bool(fisher_exact(counts, alternative="greater").pvalue < SIGNIFICANCE)


def rows_to_pass(audit: Outcomes, max_error: float) -> int | None:
    """Forecast how many more audit rows would let answers be accepted, if any would."""
    n_rows = len(audit.right)
    if not n_rows:
        return audit_size(max_error)
    order = np.argsort(-audit.confidence, kind="stable")
    n_above, n_wrong = np.arange(1, n_rows + 1), np.cumsum(~audit.right[order])
    # The best of many thresholds is partly luck, so average with the expected errors.
    rate = (n_wrong + np.cumsum(1 - audit.confidence[order])) / 2 / n_rows
    n_more = 10
    while n_rows + n_more <= _MAX_AUDIT:
        wrong = n_wrong + rate * n_more
        right = n_above * (1 + n_more / n_rows) - wrong
        passed = _passes(right, wrong, n_rows + n_more, audit.design_effect, max_error)
        # A few rows at the top, right by luck, prove nothing.
        if passed[n_above >= min(n_rows, 20)].any():
            return n_more
        n_more = round_up(1.2 * n_more)
    return None


def check_max_error(max_error: float, task: Task | type[Task], has_audit: bool) -> None:
    """Raise unless predictions can be marked as safe or not."""
    if not task.noun:
        raise ValueError(
            "--max-error is for classes and tags. For numbers, use the 95% range in "
            "the low and high columns."
        )
    if not has_audit:
        raise ValueError(
            "--max-error needs labelled audit rows, and the model has none. Ask for "
            f"them with suggest --audit {audit_size(max_error)}, and label them."
        )


def audit_size(max_error: float) -> int:
    """Return the size of audit that gets the most from the test."""
    return min(50 * math.ceil(_USUAL_ERRORS / max_error / 50 - 1e-9), _MAX_AUDIT)
