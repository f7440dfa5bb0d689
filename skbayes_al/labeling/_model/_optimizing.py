"""The model of a search for the best number, which picks by a confidence bound."""

import numpy as np

from ..._containers import take_rows
from ...strategies import ucb_sampling
from .._job import Job
from ._base import Fit, Snapshot
from ._default import DefaultModel


class OptimizingModel(DefaultModel):
    strategy = staticmethod(ucb_sampling)  # which covers the pool until there is a fit

    def fit(self, now: Snapshot, rows: np.ndarray) -> Fit | None:
        # Draws depend on the training rows' order, so it must not be the file's.
        return super().fit(now, now.order[np.isin(now.order, rows)])

    def query(
        self, now: Snapshot, n_rows: int, candidates: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        if (fit := now.fit) is None:
            return super().query(now, n_rows, candidates, known)
        return most_promising(self.job, fit, n_rows, candidates, known)


def most_promising(
    job: Job, fit: Fit, n_rows: int, candidates: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Score every candidate: a subsample could leave the best one out."""
    return fit.learner.query(
        fit.X,
        n_instances=n_rows,
        exclude=~candidates,
        random_state=job.seed,
        maximize=job.find == "max",
        X_labeled=take_rows(fit.X, known),
    )[0]
