"""Keeping the best of a stream of scores."""

from collections.abc import Iterable

import numpy as np

_KEYS = [("score", float), ("tie_break", float)]


def select_best(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]], k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``k`` best positions and scores of all chunks, highest first.

    Each row takes the generator's next number to break ties, so the result does not
    depend on where the chunks end. A position may be a record, to carry more along.
    """
    held: list[np.ndarray] = []
    for positions, scores in chunks:
        entries = np.empty(len(positions), [("position", positions.dtype), *_KEYS])
        entries["position"], entries["score"] = positions, scores
        entries["tie_break"] = rng.random(len(positions))
        held.append(entries)
        # Sorting after every chunk would take quadratic time for a large k.
        if sum(map(len, held)) >= 2 * k:
            held = [_best(held, k)]
    best = _best(held, k)
    return best["position"].copy(), best["score"].copy()


def perturbed(scores: np.ndarray, beta: float, rng: np.random.Generator) -> np.ndarray:
    """Return keys whose highest are a sample in proportion to ``scores ** beta``."""
    with np.errstate(divide="ignore"):
        return beta * np.log(scores) + rng.gumbel(size=len(scores))


def _best(held: list[np.ndarray], k: int) -> np.ndarray:
    entries = np.concatenate(held)
    return entries[np.lexsort((entries["tie_break"], -entries["score"]))[:k]]
