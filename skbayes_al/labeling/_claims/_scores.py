"""A model's answers on the sample's rows, beside the right ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._model import Fit, Model, Predictions, Snapshot
from ._sample import Sample, design_effect


@dataclass(frozen=True)
class Scored:
    """Rows of a sample, each predicted without its label, its copies or its group.

    ``labels`` are as the model learns them, or "" where unknown. ``trained`` marks the
    rows that the fit itself has learnt from, ``repeated`` those that have a copy in the
    sample, and ``outside`` those that stand for what the sample does not cover.
    """

    sample: Sample
    rows: np.ndarray
    labels: np.ndarray
    predictions: Predictions
    trained: np.ndarray
    repeated: np.ndarray
    outside: np.ndarray
    design_effect: float

    @classmethod
    def of(
        cls, now: Snapshot, model: Model, fit: Fit, sample: Sample, with_given: bool
    ) -> Self:
        """Predict the sample. Training rows cost more fits, so some may be left out."""
        rows = np.r_[sample.rows, sample.outside]
        if len(sample.outside):
            rows = rows[np.argsort(np.argsort(now.order)[rows])]
        rows = rows[now.encoding.ready[rows]]
        n_met = np.bincount(now.copies[rows], minlength=len(now.copies))[now.copies]
        is_trained = now.with_copies(now.answers.training)
        rows = rows[(n_met[rows] == 1) | ~is_trained[rows]]  # they'd inflate it
        if not with_given:
            rows = rows[~now.with_copies(now.answers.given)[rows]]
        labels = now.labels[rows]
        # The model helped to choose a disputed row's label, so that can't score it.
        labels[now.with_copies(now.answers.disputed)[rows]] = ""
        labels[labels != ""] = model.as_trained(labels[labels != ""], now)
        trained = is_trained[rows]
        outside = ~sample.covered[rows]
        return cls(
            sample,
            rows,
            labels,
            model.out_of_fold(now, fit, rows),
            trained,
            (n_met[rows] > 1) & (labels != ""),
            outside,
            design_effect(now, rows[~trained & ~outside], sample.covered),
        )

    @property
    def fresh(self) -> np.ndarray:
        """Mask of those that stand for the covered rows that the model will label.

        A text that is sampled twice is likely one of many copies, which all have its
        label now. Those sampled once represent the rows that are left, as in
        Good-Turing estimation.
        """
        return ~self.trained & ~self.outside & ~self.repeated
