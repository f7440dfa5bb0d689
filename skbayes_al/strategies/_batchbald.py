"""BatchBALD. Shapes: S draws, N rows, C classes, T tuples of labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._utils import RandomStateLike
from ..uncertainty import two_classes
from ._power_bald import power_picks
from ._query import Query
from ._scoring import bald_and_draws, normalized, score_candidates

_MAX_HELD = 2**24  # probabilities
_MAX_TUPLES = 4096
_BLOCK = 2**17  # probabilities computed at once, which stay in the processor's cache
_MIN_ROWS = 8  # in a block, to pay for reading the weights
_SATURATED = 1e-3  # of the first pick's gain
# Added to probabilities and weights. It avoids log(0), and keeps their products out of
# the subnormal range, where arithmetic is many times slower.
_FLOOR = 1e-18
# float32 is twice as fast, and its gains are good to about 1e-6 nats.
_MIN_SCORE_FOR_FLOAT32 = 0.1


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
    """Pick the rows whose labels are jointly most informative about the model.

    This is BatchBALD (Kirsch, van Amersfoort and Gal 2019): it greedily maximises the
    mutual information between the batch's labels and the model's weights. The sum over
    the picks' possible labels is exact up to 4,096 combinations, and sampled beyond.
    With S draws, a batch's estimated mutual information cannot exceed log S. Once it
    gets there, the rest of the batch is filled as in `power_bald_sampling`.

    The candidates are the rows of highest BALD score whose draws fit in 128 MiB: about
    16,000 with 10 classes and 100 draws. The model sees each row once. With
    tags, the information is computed for each tag and added up.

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

    References
    ----------
    Kirsch, van Amersfoort and Gal (2019), "BatchBALD: efficient and diverse batch
    acquisition for deep Bayesian active learning".

    Examples
    --------
    The first two rows are nearly copies, so the batch holds only one of them.

    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1]
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> batchbald_sampling(model, [[0, 90], [0, 80], [0.5, 0]], n_instances=2)
    array([0, 2])
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    shortlist = _Shortlist(query.n_candidates)

    def scored() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for positions, (scores, draws) in score_candidates(
            query, bald_and_draws, needs_draws=True, progress=progress
        ):
            shortlist.add(positions, scores, draws)
            yield positions, scores

    fill = power_picks(query, scored(), beta=1)
    if not shortlist.scores.any():
        return fill
    # A row's slot in the shortlist depends on the chunks, and the picks must not.
    ranks = shortlist.positions.argsort().argsort()
    ties = query.rng.random(len(ranks))[ranks]
    rows = greedy_batch(
        shortlist.draws,
        shortlist.scores,
        ties,
        query.n_instances,
        query.rng,
        query.multilabel,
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
        """Keep the best of these rows, given their scores and (S, N, C) draws."""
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


def greedy_batch(
    draws: np.ndarray,
    scores: np.ndarray,
    ties: np.ndarray,
    k: int,
    rng: np.random.Generator,
    multilabel: bool = False,
) -> np.ndarray:
    """Return up to ``k`` rows of (N, C, S) draws, given BALD scores and tie-breaks."""
    _, n_classes, n_draws = draws.shape
    coarse = scores.max() > _MIN_SCORE_FOR_FLOAT32
    dtype = np.float32 if coarse else np.float64
    labels = _Tags(n_classes, n_draws, dtype) if multilabel else _Labels(n_draws, dtype)
    # A row's gain only falls as the batch grows, so its last one is a bound.
    bounds = scores.copy()
    picks = [int(np.lexsort((ties, -scores))[0])]
    while len(picks) < min(k, len(scores)):
        labels.add(draws[picks[-1]], rng)
        bounds[picks[-1]] = -np.inf
        order = np.lexsort((ties, -bounds))[: -len(picks)]
        block = max(_MIN_ROWS, _BLOCK // (max(len(labels), n_draws) * n_classes))
        best, gain = -1, _SATURATED * scores.max()
        for start in range(0, len(order), block):
            rows = order[start : start + block]
            if bounds[rows[0]] <= gain:
                break
            bounds[rows] = labels.gains(draws[rows])
            if bounds[row := rows[bounds[rows].argmax()]] > gain:
                best, gain = int(row), bounds[row]
        if best < 0:
            break
        picks.append(best)
    return np.array(picks)


class _Labels:
    """The batch's possible labels: each tuple's chance, and its weights on draws."""

    def __init__(self, n_draws: int, dtype: type) -> None:
        self._dtype = dtype
        self._set(np.ones(1), np.full((1, n_draws), 1 / n_draws))

    def __len__(self) -> int:
        return len(self._chances)

    def _set(self, chances: np.ndarray, weights: np.ndarray) -> None:
        self._chances, self._weights = chances, weights  # (T,), (T, S)
        self._mean_weights = chances @ weights  # (S,)
        self._factors = (weights.T + _FLOOR).astype(self._dtype, order="C")  # (S, T)

    def add(self, proba: np.ndarray, rng: np.random.Generator) -> None:
        """Extend each tuple by the label of a row with the probabilities (C, S)."""
        proba = normalized(proba, axis=0)
        given = self._weights @ proba.T  # (T, C)
        chances = (self._chances[:, None] * given).ravel()
        kept = np.flatnonzero(chances)
        chances = chances[kept] / chances.sum()
        if len(kept) > _MAX_TUPLES:
            # Stratified resampling. One offset for all strata would favour one label in
            # every tuple.
            marks = (np.arange(_MAX_TUPLES) + rng.random(_MAX_TUPLES)) / _MAX_TUPLES
            hits = np.searchsorted(chances.cumsum()[:-1], marks)
            hits, counts = np.unique(hits, return_counts=True)
            kept, chances = kept[hits], counts / _MAX_TUPLES
        tuples, classes = np.unravel_index(kept, given.shape)
        weights = self._weights[tuples] * proba[classes]
        self._set(chances, weights / given[tuples, classes, None])

    def gains(self, draws: np.ndarray) -> np.ndarray:
        """Return each row's mutual information with the draw, given the batch."""
        draws = normalized(draws, axis=1) + _FLOOR  # (N, C, S)
        flat = draws.reshape(-1, draws.shape[2]).astype(self._dtype, copy=False)
        given = flat @ self._factors  # (N * C, T)
        given *= np.log(given)
        total = given.reshape(*draws.shape[:2], -1).sum(1) @ self._chances
        # The sampled tuples' own weights make the errors of the two terms cancel.
        return (draws * np.log(draws)).sum(1) @ self._mean_weights - total


class _Tags:
    """A `_Labels` for each tag. A row's gains are added up."""

    def __init__(self, n_tags: int, n_draws: int, dtype: type) -> None:
        self._tags = [_Labels(n_draws, dtype) for _ in range(n_tags)]

    def __len__(self) -> int:
        return max(map(len, self._tags))

    def add(self, proba: np.ndarray, rng: np.random.Generator) -> None:
        for labels, tag in zip(self._tags, proba, strict=True):
            labels.add(two_classes(tag, axis=0), rng)

    def gains(self, draws: np.ndarray) -> np.ndarray:
        pairs = zip(self._tags, draws.swapaxes(0, 1), strict=True)
        return np.sum([labels.gains(two_classes(p, axis=1)) for labels, p in pairs], 0)
