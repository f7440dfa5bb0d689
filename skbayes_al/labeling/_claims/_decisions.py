"""Accept or check, for each row of the data that the model was made from."""

from dataclasses import dataclass

import numpy as np

from .._model import Fit, Model, Snapshot
from ._acceptance import Outcomes, outcomes, threshold
from ._sample import Sample

_MAX_COPIES = 0.2  # of the errors allowed, that the copies of one answer may use up


@dataclass(frozen=True)
class Decisions:
    """``accepted`` is a mask over the data. The guarantee is for the model's answers.

    Those are accepted from the confidence ``threshold``, by ``audits``. ``disputed``
    marks the labels that the model, without them, takes to be wrong.
    """

    accepted: np.ndarray
    disputed: np.ndarray
    threshold: float
    audits: list[Outcomes]


def decide(
    now: Snapshot,
    model: Model,
    fit: Fit,
    sample: Sample,
    confidence: np.ndarray,
    max_error: float,
) -> Decisions:
    """Mark the rows. ``confidence`` is NaN for those that the model can't read."""
    audits = outcomes(now, model, fit, sample, for_new_rows=False)
    lowest, answers = threshold(audits, max_error), now.answers
    accepted = (confidence >= lowest) & sample.covered & now.unanswered
    n_copies = np.bincount(now.copies)[now.copies]
    accepted &= n_copies <= max(_MAX_COPIES * max_error * accepted.sum(), 2)

    view = model.held_out(now, fit).frame()
    differs = (view["label"] != fit.labels[: len(fit.rows)]).to_numpy()
    # Picked rows are the hardest, so only a confident prediction disputes their label.
    is_sure = (view["confidence"] >= lowest).to_numpy() | (answers.round[fit.rows] == 0)
    (disputed := np.zeros_like(accepted))[fit.rows] = differs & is_sure
    disputed = now.with_copies(disputed & ~answers.reviewed) & ~answers.audited
    return Decisions(
        accepted | (now.labels != "") & ~disputed, disputed, lowest, audits
    )
