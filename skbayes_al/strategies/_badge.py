"""BADGE. Shapes: N rows, C classes, D features."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from .._containers import row_bytes
from .._draws import call_estimator, check_method, unwrap
from .._utils import RandomStateLike
from ._query import Query
from ._scoring import draws_at, mean_proba, score_candidates, take_chunks

_MAX_HELD_BYTES = 2**27


def badge_sampling(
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
    """Pick rows that would change the last layer much, and in different ways.

    This is BADGE (Ash et al. 2020). A row's gradient embedding is the gradient of the
    loss in the last layer's weights, if its predicted label were true. k-means++
    seeding picks among the embeddings, starting from the largest. With ``p`` the mean
    of a row's draws and ``e`` the model's ``embed``, the embedding is::

        outer(p - onehot(argmax(p)), e)

    If the candidates' features and probabilities exceed 128 MiB, a random share of them
    is considered: about 120,000 rows with 128 features.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted model with ``embed`` and draws, however it is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, in the order picked.

    References
    ----------
    Ash et al. (2020), "Deep batch active learning by diverse, uncertain gradient lower
    bounds".

    Examples
    --------
    The first two rows are copies, so the batch holds only one of them.

    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = [[-2, 0], [-1, 0], [1, 0], [2, 0]], [0, 0, 1, 1]
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> picks = badge_sampling(model, [[0, 5], [0, 5], [1, 0]], n_instances=2)
    >>> int(picks[1])
    2
    """
    query = Query(
        learner, X_pool, n_instances, exclude, subsample, n_samples, random_state
    )
    check_method(unwrap(learner)[1], "embed")
    # Sparse rows differ in size, so several are measured.
    some = query.positions(
        np.arange(0, query.n_candidates, 1 + query.n_candidates // 32)
    )
    n_classes = draws_at(query, some).shape[2]
    query.limit(_MAX_HELD_BYTES // (row_bytes(_features(query, some)) + 8 * n_classes))
    chunks = score_candidates(query, mean_proba, needs_draws=False, progress=progress)
    positions, errors = map(np.concatenate, zip(*chunks, strict=True))
    if query.multilabel:
        errors -= errors > 0.5
    else:
        errors[np.arange(len(errors)), errors.argmax(1)] -= 1
    features = _features(query, positions)
    return positions[kmeans_plus_plus(errors, features, query.n_instances, query.rng)]


def _features(query: Query, positions: np.ndarray) -> Any:
    parts = [
        call_estimator(query.learner, "embed", rows).astype(np.float64)
        for rows in take_chunks(query, positions)
    ]
    return sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.concatenate(parts)


def kmeans_plus_plus(
    errors: np.ndarray, features: Any, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Seed k-means++ on the outer products of (N, C) errors and (N, D) features.

    The products are never formed: their inner products factor.
    """
    norms = row_norms(errors, squared=True) * row_norms(features, squared=True)
    distances = np.full(len(norms), np.inf)
    picks = [rng.choice(np.flatnonzero(norms == norms.max()))]
    while len(picks) < k:
        last = picks[-1]
        products = safe_sparse_dot(features, features[[last]].T, dense_output=True)
        scale = norms + norms[last]
        squares = scale - 2 * (errors @ errors[last]) * products.ravel()
        distances = np.minimum(distances, np.where(squares > 1e-12 * scale, squares, 0))
        distances[last] = 0
        # Where only copies of the picks are left, any of them will do.
        weights = distances.copy() if distances.any() else np.ones(len(norms))
        weights[picks] = 0
        picks.append(rng.choice(len(weights), p=weights / weights.sum()))
    return np.array(picks)
