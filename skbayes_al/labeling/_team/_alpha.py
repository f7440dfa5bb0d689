"""Krippendorff's alpha: agreement beyond chance, for any number of people, with gaps.

Krippendorff (2011), "Computing Krippendorff's alpha-reliability". Shapes use U for rows
with several answers and V for the different answers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._task import Task

_RESAMPLES = 400
_MIN_FOR_INTERVAL = 10


def alpha(
    units: Sequence[Sequence[str]], task: type[Task]
) -> tuple[float | None, tuple[float, float] | None]:
    """Return alpha and its 95% bootstrap interval, given each row's answers.

    Classes have the nominal distance, tags Jaccard's, and numbers the squared
    difference. If all answers are the same, chance explains them and there is no alpha.
    """
    units = sorted(sorted(unit) for unit in units if len(unit) > 1)
    codes, values = pd.factorize(np.array([x for u in units for x in u], dtype=object))
    if len(values) < 2:
        return None, None
    sizes = np.array([*map(len, units)])
    rows = np.repeat(np.arange(len(units)), sizes)
    counts = sp.csr_array((np.ones(len(codes)), (rows, codes)))  # (U, V)
    spread = _spread(list(values), task)
    within = spread(counts) / (sizes - 1)

    def of(weights: np.ndarray) -> np.ndarray:
        total = spread(sp.csr_array(weights @ counts)) / (weights @ sizes - 1)
        return 1 - (weights @ within) / np.where(total > 0, total, np.nan)

    if np.isnan(found := float(of(np.ones((1, len(units))))[0])):
        return None, None
    if len(units) < _MIN_FOR_INTERVAL or not within.any():
        return found, None
    chances = np.full(len(units), 1 / len(units))
    weights = np.random.default_rng(0).multinomial(len(units), chances, _RESAMPLES)
    low, high = np.nanquantile(of(weights), [0.025, 0.975])
    return found, (float(low), float(high))


def _spread(values: list[str], task: type[Task]) -> Callable[[Any], np.ndarray]:
    """Return a function from counts (U, V) to each row's sum of pairwise distances."""
    if not task.noun:
        x = np.array(values, dtype=float)
        x -= np.median(x)
        return lambda n: 2 * (n.sum(axis=1) * (n @ x**2) - (n @ x) ** 2)
    if task.name == "classes":
        return lambda n: n.sum(axis=1) ** 2 - (n * n).sum(axis=1)
    has = task().matrix(values, sorted(task.counts(values))).astype(float)
    both, sizes = has @ has.T, has.sum(axis=1)
    either = sizes[:, None] + sizes - both
    distances = (either - both) / np.maximum(either, 1)  # (V, V)
    return lambda n: (n * (n @ distances)).sum(axis=1)
