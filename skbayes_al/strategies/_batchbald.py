"""BatchBALD. Shapes: S draws, N rows, C classes, T tuples of labels."""

from typing import Any

import numpy as np
from scipy.special import entr

from .._random import RandomStateLike
from ..uncertainty import bald
from ._query import Query
from ._scoring import draws_at, score_candidates, warn_of_equal_draws
from ._selection import perturbed, select_best

_MAX_HELD = 2**24  # probabilities
_MAX_TUPLES = 4096
_BLOCK = 2**20  # probabilities of new labels computed at once
_SATURATED = 1e-3  # of the first pick's gain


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
    16,000 with 10 classes and 100 draws.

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
    chunks = score_candidates(query, bald, needs_draws=True, progress=progress)
    n_held = _MAX_HELD // draws_at(query, query.positions(np.arange(1))).size
    positions, scores = select_best(chunks, max(n_held, query.n_instances), query.rng)
    if scores[0] == 0:
        warn_of_equal_draws()
        return positions[: query.n_instances]
    draws = draws_at(query, positions[: max(n_held, 1)])
    picks = greedy_batch(draws, scores[: draws.shape[1]], query.n_instances, query.rng)
    rest = np.delete(np.arange(len(positions)), picks)
    rest = rest[np.argsort(-perturbed(scores[rest], 1, query.rng), kind="stable")]
    return positions[np.concatenate([picks, rest])[: query.n_instances]]


def greedy_batch(
    draws: np.ndarray, scores: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to ``k`` rows of (S, N, C) draws, given their BALD scores."""
    labels = _Labels(len(draws))
    block = max(1, _BLOCK // (_MAX_TUPLES * draws.shape[2]))
    bounds, picks = scores.copy(), [int(scores.argmax())]
    while len(picks) < min(k, len(scores)):
        labels.add(draws[:, picks[-1]], rng)
        bounds[picks[-1]] = -np.inf
        # A row's gain only falls as the batch grows, so its last one is a bound.
        order = np.argsort(-bounds, kind="stable")[: -len(picks)]
        best, gain = -1, _SATURATED * scores.max()
        for rows in np.split(order, range(block, len(order), block)):
            if bounds[rows[0]] <= gain:
                break
            bounds[rows] = labels.gains(draws[:, rows])
            if bounds[row := rows[bounds[rows].argmax()]] > gain:
                best, gain = int(row), bounds[row]
        if best < 0:
            break
        picks.append(best)
    return np.array(picks)


class _Labels:
    """The batch's possible labels: each tuple's chance, and its weights on draws."""

    def __init__(self, n_draws: int) -> None:
        self._chances = np.ones(1)  # (T,)
        self._weights = np.full((1, n_draws), 1 / n_draws)  # (T, S)

    def add(self, proba: np.ndarray, rng: np.random.Generator) -> None:
        """Extend each tuple by the label of a row with the probabilities (S, C)."""
        given = self._weights @ proba  # (T, C)
        chances = (self._chances[:, None] * given).ravel()
        kept = np.flatnonzero(chances)
        chances = chances[kept] / chances.sum()
        if len(kept) > _MAX_TUPLES:
            # One mark in each stratum. A shared offset would favour one label in all.
            marks = (np.arange(_MAX_TUPLES) + rng.random(_MAX_TUPLES)) / _MAX_TUPLES
            hits = np.searchsorted(chances.cumsum()[:-1], marks)
            hits, counts = np.unique(hits, return_counts=True)
            kept, chances = kept[hits], counts / _MAX_TUPLES
        tuples, classes = np.unravel_index(kept, given.shape)
        weights = self._weights[tuples] * proba.T[classes]
        self._chances, self._weights = chances, weights / given[tuples, classes, None]

    def gains(self, draws: np.ndarray) -> np.ndarray:
        """Return what each row's label tells about the draw, beyond the batch's."""
        given = self._weights @ draws.reshape(len(draws), -1)  # (T, N * C)
        logs = np.log(np.maximum(given, 1e-300))
        total = -(self._chances @ (given * logs)).reshape(draws.shape[1:]).sum(1)
        # The sampled tuples' own weights make the errors of the two terms cancel.
        return total - (self._chances @ self._weights) @ entr(draws).sum(2)
