"""The recommended strategy."""

from typing import Any

import numpy as np

from .._draws import reduce_draws
from .._models import unwrap
from .._random import RandomStateLike
from ._cover import cover_rows
from ._coverage import cover_evenly
from ._features import is_fitted
from ._query import Query
from ._scoring import score_candidates
from ._selection import select_best


def auto_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    X_labeled: Any = None,
) -> np.ndarray:
    """Pick a varied batch of typical rows about which the model is unsure."""
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    if not is_fitted(learner) or len(getattr(unwrap(learner)[1], "classes_", ())) < 2:
        return cover_evenly(query, X_labeled)
    chunks = score_candidates(query, _doubt, needs_draws=False, progress=progress)
    positions, doubt = select_best(chunks, 30 * query.n_instances, query.rng)
    return cover_rows(query, positions, doubt + 1e-9, X_labeled)


def _doubt(draws: np.ndarray) -> np.ndarray:
    def score(_: np.ndarray, mean: np.ndarray) -> np.ndarray:
        top = np.sort(mean, axis=1)[:, -2:]
        return 1 + top[:, 0] - top[:, -1]

    return reduce_draws(draws, score)
