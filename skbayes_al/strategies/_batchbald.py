"""BatchBALD. Shapes: S draws, N rows, C classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._random import RandomStateLike
from ..uncertainty import bald
from ._joint_information import greedy_batch
from ._power_bald import power_picks
from ._query import Query
from ._scoring import score_candidates

_MAX_HELD = 2**24  # probabilities


def batchbald_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
) -> np.ndarray:
    """Pick the rows whose labels would together tell most about the model.

    Each pick adds the most mutual information to those before it (Kirsch, van
    Amersfoort and Gal 2019). That is exact while the picks' labels have up to 4,096
    combinations, and sampled beyond. A batch cannot tell more than the log of the
    number of draws, so once it has, the rest is filled as in `power_bald_sampling`.

    The candidates are the rows of highest BALD score whose draws fit in 128 MiB: about
    16,000 with 10 classes and 100 draws. The model sees each row once.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``predict_proba_samples``, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    shortlist = _Shortlist(query.n_candidates)

    def scored() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for positions, (scores, draws) in score_candidates(
            query, lambda d: (bald(d), d), needs_draws=True, progress=progress
        ):
            shortlist.add(positions, scores, draws)
            yield positions, scores

    fill = power_picks(query, scored(), beta=1)
    if not shortlist.scores.any():
        return fill
    # Where a row's draws are held depends on the chunks, and the picks must not.
    ranks = shortlist.positions.argsort().argsort()
    ties = query.rng.random(len(ranks))[ranks]
    rows = greedy_batch(
        shortlist.draws, shortlist.scores, ties, query.n_instances, query.rng
    )
    picks = shortlist.positions[rows]
    return np.concatenate([picks, fill[~np.isin(fill, picks)]])[: query.n_instances]


class _Shortlist:
    """The draws of the best rows so far, each written over a worse row's."""

    def __init__(self, n_candidates: int) -> None:
        self._n_candidates = n_candidates
        self.positions = np.empty(0, np.intp)  # (N,)
        self.scores = np.empty(0)  # (N,)
        self.draws = np.empty(0)  # (N, C, S)

    def add(self, positions: np.ndarray, scores: np.ndarray, draws: np.ndarray) -> None:
        """Offer rows with their scores and their (S, N, C) draws."""
        n_draws, _, n_classes = draws.shape
        if not len(self.scores):
            size = min(self._n_candidates, max(1, _MAX_HELD // (n_draws * n_classes)))
            self.positions = np.zeros(size, np.intp)
            self.scores = np.full(size, -np.inf)
            self.draws = np.empty((size, n_classes, n_draws), draws.dtype)
        # Pair the best newcomers with the worst rows held. The earlier row wins a tie.
        new = np.argsort(-scores, kind="stable")[: len(self.scores)]
        old = np.lexsort((-self.positions, self.scores))[: len(new)]
        better = scores[new] > self.scores[old]
        new, old = new[better], old[better]
        self.positions[old], self.scores[old] = positions[new], scores[new]
        for slot, row in zip(old, new, strict=True):
            self.draws[slot] = draws[:, row].T
