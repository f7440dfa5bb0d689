"""What an audit says of new rows, for a model that takes weak labels.

The fit has trained on the weak labels of the pool's rows, but not on a new row's. So
the saved model is fitted without the audit's rows, and scored on them twice: with their
weak labels, and with those missing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom

from .._model import Fit, Model, Snapshot, without_sources
from ._acceptance import Outcomes, has_risen, outcomes
from ._order import SIGNIFICANCE
from ._sample import Sample

_USUAL = 0.05, 0.95  # quantiles of a source's numbers


@dataclass(frozen=True)
class SourceBaseline:
    """How often each source showed each sign of trouble, on ``n_rows`` of the audit.

    ``scales`` has the range of each one's confidence. All are by the source's column.
    """

    counts: dict[str, list[int]]
    scales: dict[str, tuple[float, float]]
    n_rows: int
    design_effect: float

    def changes(
        self,
        labels: Mapping[str, np.ndarray],
        confidences: Mapping[str, np.ndarray],
        guesses: np.ndarray,
    ) -> Iterator[str]:
        """Say how sources do worse on new rows. ``guesses`` were made without them."""
        for name, said in labels.items():
            new = _symptoms(said, guesses, confidences.get(name), self.scales.get(name))
            for text, n_new, n_old in zip(
                _SYMPTOMS, new, self.counts[name], strict=True
            ):
                table = [[n_new, len(said) - n_new], [n_old, self.n_rows - n_old]]
                if has_risen(table, self.design_effect):
                    yield f"the source {name} {text} than in the audit"
                    break


_SYMPTOMS = (
    "has more gaps",
    "fits the other columns less well",
    "has more confidences that are missing or on another scale",
)


def _symptoms(
    said: np.ndarray,
    guesses: np.ndarray,
    confidences: np.ndarray | None,
    scale: Sequence[float] | None,
) -> list[int]:
    is_odd = np.zeros(len(said), dtype=bool)
    if confidences is not None and scale is not None:
        is_odd = ~((scale[0] <= confidences) & (confidences <= scale[1]))
    return [int(sign.sum()) for sign in (said == "", said != guesses, is_odd)]


def usual_ranges(now: Snapshot) -> dict[str, list[float]]:
    """Return the range that holds most of the numbers of each source."""
    if now.weak is None or now.weak.task.noun:
        return {}
    return {
        name: np.quantile(said[said != ""].astype(float), _USUAL).tolist()
        for name, said in now.weak.labels.items()
    }


def rescaled(
    ranges: Mapping[str, Sequence[float]], labels: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """Name the sources whose numbers are mostly outside their `usual_ranges`."""
    for name in sorted(ranges.keys() & labels.keys()):
        values, (low, high) = (
            labels[name][labels[name] != ""].astype(float),
            ranges[name],
        )
        n_outside = int(((values < low) | (values > high)).sum())
        by_chance = binom.sf(n_outside - 1, len(values), 1 - np.ptp(_USUAL))
        if 2 * n_outside > len(values) and by_chance < SIGNIFICANCE:
            yield (
                f"the source {name} answered from {low:g} to {high:g} in training, and "
                "may be on another scale here"
            )


@dataclass(frozen=True)
class NewRowAudits:
    """A fit to save, and its audits for rows with all the weak columns or none."""

    fit: Fit
    with_sources: list[Outcomes]
    without_sources: list[Outcomes]
    habits: SourceBaseline | None = None


def audit_as_new(now: Snapshot, model: Model, fit: Fit, sample: Sample) -> NewRowAudits:
    """Refit without the weak labels of the sample, its copies and its groups."""
    assert now.weak is not None
    rows = np.r_[sample.rows, sample.outside]
    weak = replace(
        now.weak, withheld=np.isin(now.holdout_units, now.holdout_units[rows])
    )
    now = replace(now, weak=weak)
    if sample.flaw or not len(rows):
        return NewRowAudits(fit, [], [])
    if (apart := model.fit(replace(now, answers=fit.answers), fit.rows)) is None:
        return NewRowAudits(fit, [], [])
    silent, unaided = without_sources(now, apart)
    guesses, scales, counts = unaided.predict(rows).label, {}, {}
    for name, said in weak.labels.items():
        if (sure := weak.confidences.get(name)) is not None:
            scales[name], sure = (np.nanmin(sure), np.nanmax(sure)), sure[rows]
        counts[name] = _symptoms(said[rows], guesses, sure, scales.get(name))
    return NewRowAudits(
        apart,
        outcomes(now, model, apart, sample, for_new_rows=True),
        outcomes(silent, model, unaided, sample, for_new_rows=True),
        SourceBaseline(counts, scales, len(rows), sample.design_effect),
    )
