"""What a batch's labels together tell about the draw.

Shapes: S draws, N rows, C classes, T tuples of labels.
"""

import numpy as np

_MAX_TUPLES = 4096
_BLOCK = 2**17  # probabilities computed at once, which stay in the processor's cache
_MIN_ROWS = 8  # in a block, to pay for reading the weights
_SATURATED = 1e-3  # of the first pick's gain
# Added to probabilities and weights. It spares a test for log(0), and their products
# the subnormal range, where arithmetic is many times slower.
_FLOOR = 1e-18
# float32 is twice as fast, and its gains are good to about 1e-6 nats.
_MIN_SCORE_FOR_FLOAT32 = 0.1


def greedy_batch(
    draws: np.ndarray,
    scores: np.ndarray,
    ties: np.ndarray,
    k: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return up to ``k`` rows of (N, C, S) draws, given BALD scores and tie-breaks."""
    _, n_classes, n_draws = draws.shape
    coarse = scores.max() > _MIN_SCORE_FOR_FLOAT32
    labels = _Labels(n_draws, np.float32 if coarse else np.float64)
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
        proba = _normalized(proba)
        given = self._weights @ proba.T  # (T, C)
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
        weights = self._weights[tuples] * proba[classes]
        self._set(chances, weights / given[tuples, classes, None])

    def gains(self, draws: np.ndarray) -> np.ndarray:
        """Return what each row's label tells about the draw, beyond the batch's."""
        draws = _normalized(draws) + _FLOOR  # (N, C, S)
        flat = draws.reshape(-1, draws.shape[2]).astype(self._dtype, copy=False)
        given = flat @ self._factors  # (N * C, T)
        given *= np.log(given)
        total = given.reshape(*draws.shape[:2], -1).sum(1) @ self._chances
        # The sampled tuples' own weights make the errors of the two terms cancel.
        return (draws * np.log(draws)).sum(1) @ self._mean_weights - total


def _normalized(draws: np.ndarray) -> np.ndarray:
    """In float32 a sum is off by more than a small gain."""
    return draws / draws.sum(-2, keepdims=True, dtype=np.float64)
