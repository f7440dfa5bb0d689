"""How good each source of weak labels is, on the audit's rows."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from .._model import Snapshot
from ._intervals import Mean, Share, mean_error, share
from ._sample import Sample

_CONFUSIONS = 5


class Confusion(NamedTuple):
    """How many audit rows have the label ``truth``, where a source ``said`` another."""

    said: str
    truth: str
    n_rows: int


class SourceScore(NamedTuple):
    """A weak column's record on ``n_rows`` audit rows, of which ``n_gaps`` it left.

    On the others, ``right`` counts its wholly right labels or, for numbers, ``error``
    is the mean absolute error. Both are None if it answered none. The intervals hold
    whatever the labels of ``n_unknown`` more rows are. Confusions are sorted by count.
    """

    name: str
    n_rows: int
    n_gaps: int
    n_unknown: int
    right: Share | None = None
    error: Mean | None = None
    confusions: tuple[Confusion, ...] = ()


def score_sources(now: Snapshot, sample: Sample) -> tuple[SourceScore, ...]:
    """Score each row's own answer. No source saw our labels, so training rows count."""
    if now.weak is None:
        return ()
    return tuple(
        _score(name, labels[sample.rows], sample, bool(now.weak.task.noun))
        for name, labels in now.weak.labels.items()
    )


def _score(name: str, said: np.ndarray, sample: Sample, has_names: bool) -> SourceScore:
    is_known, is_said = sample.labels != "", said != ""
    n_unknown = int((is_said & ~is_known).sum()) + sample.n_lost
    score = SourceScore(
        name, int(is_known.sum()), int((is_known & ~is_said).sum()), n_unknown
    )
    said, truth = said[is_known & is_said], sample.labels[is_known & is_said]
    effect = sample.design_effect
    if not len(said):
        return score
    if not has_names:
        errors = np.abs(said.astype(float) - truth.astype(float))
        return score._replace(error=mean_error(errors, n_unknown, effect))
    wrong = Counter(
        pair for pair in zip(said, truth, strict=True) if pair[0] != pair[1]
    )
    ranked = sorted(wrong.items(), key=lambda item: (-item[1], item[0]))[:_CONFUSIONS]
    return score._replace(
        right=share(len(said) - wrong.total(), len(said), n_unknown, n_unknown, effect),
        confusions=tuple(Confusion(*pair, n) for pair, n in ranked),
    )
