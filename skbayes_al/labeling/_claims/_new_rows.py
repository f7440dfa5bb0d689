"""What an audit says of new rows, for a model that takes weak labels.

The pool's rows lent their weak labels to the fit, and a new row has not. So the model
that is saved is fitted without the audit's rows, and scored on them twice: with their
weak labels, and with gaps for them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import fisher_exact

from .._model import Fit, Model, Snapshot, without_sources
from ._acceptance import Outcomes, outcomes
from ._order import BY_CHANCE
from ._sample import Sample


@dataclass(frozen=True)
class SourceHabits:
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
            new = _signs(said, guesses, confidences.get(name), self.scales.get(name))
            for text, n_new, n_old in zip(_SIGNS, new, self.counts[name], strict=True):
                table = [[n_new, len(said) - n_new], [n_old, self.n_rows - n_old]]
                counts = np.round(np.array(table) / self.design_effect)
                if fisher_exact(counts, alternative="greater").pvalue < BY_CHANCE:
                    yield f"the source {name} {text} than in the audit"
                    break


_SIGNS = (
    "has more gaps",
    "fits the other columns less well",
    "has more confidences that are missing or on another scale",
)


def _signs(
    said: np.ndarray,
    guesses: np.ndarray,
    confidences: np.ndarray | None,
    scale: Sequence[float] | None,
) -> list[int]:
    is_odd = np.zeros(len(said), dtype=bool)
    if confidences is not None and scale is not None:
        is_odd = ~((scale[0] <= confidences) & (confidences <= scale[1]))
    return [int(sign.sum()) for sign in (said == "", said != guesses, is_odd)]


@dataclass(frozen=True)
class NewRowAudits:
    """A fit to save, and its audits for rows with all the weak columns or none."""

    fit: Fit
    with_sources: list[Outcomes]
    without_sources: list[Outcomes]
    habits: SourceHabits | None = None


def audit_as_new(now: Snapshot, model: Model, fit: Fit, sample: Sample) -> NewRowAudits:
    """Refit without the weak labels of the sample, its copies and its groups."""
    assert now.weak is not None
    rows = np.r_[sample.rows, sample.outside]
    weak = replace(now.weak, withheld=np.isin(now.kin, now.kin[rows]))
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
        counts[name] = _signs(said[rows], guesses, sure, scales.get(name))
    return NewRowAudits(
        apart,
        outcomes(now, model, apart, sample, for_new_rows=True),
        outcomes(silent, model, unaided, sample, for_new_rows=True),
        SourceHabits(counts, scales, len(rows), sample.design_effect),
    )
