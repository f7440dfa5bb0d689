"""Smoothing features over the graph of the unlabelled pool's nearest neighbours.

Shapes: P distinct pool rows, N rows to transform, K neighbours, D features. Distances
are squared Euclidean ones between rows of length 1, which rank as cosine does.
"""

import hashlib
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from .._base import check_features, restored_on_failure
from .._containers import check_finite
from .._utils import Versioned, check_integer, check_number

# Chosen on held-out training rows of Banking77 and CIFAR-10, with rare classes too.
_STEPS, _SPREAD = 10, 0.9  # of the diffusion, and the neighbours' share in each step
_DECAY = 3.0  # of a neighbour's weight, from distance 0 to that of the last one
_REACH = 3  # the power by which a neighbour fades outside its own neighbourhood

_MAX_EXACT = 20_000  # distinct rows; an exact search of these takes about ten seconds
_CELL, _PROBES = 200, 12  # rows in a cell of the approximate index, and cells searched
_ROWS, _COLUMNS = 8192, 32  # handled at once, which bounds the temporary arrays
_TINY = 1e-6  # a distance that float32 cannot tell from 0

_Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


class NeighborSmoother(
    Versioned, OneToOneFeatureMixin, TransformerMixin, BaseEstimator
):
    """Move each row towards its neighbours in the unlabelled pool.

    Rows of one cluster become more alike, so a classifier needs fewer labels. This is
    for dense, pretrained features, in which near rows mostly share a class.

    ``fit(X_pool)``, without ``y``, joins each row to its nearest by cosine and diffuses
    the features over that graph, as label spreading [1]_ diffuses labels. `transform`
    mixes any row with its neighbours' diffused features. A neighbour counts less if the
    row is outside that neighbour's own neighbourhood, which protects rare classes.

    The pool is kept by a later ``fit(X, y)`` and by ``clone``, so a Pipeline can be
    refitted on labelled rows at no cost. Steps before this one must then stay as they
    were: use stateless ones, such as the embedders, or a ``FrozenEstimator``.

    Parameters
    ----------
    n_neighbors : int, default=10
        Neighbours of a row. A pool of n distinct rows uses at most sqrt(n).
    strength : float, default=0.85
        The largest weight of the neighbours in a smoothed row, from 0 to 1.

    Attributes
    ----------
    n_features_in_ : int
        Columns of the pool.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were strings.

    Notes
    -----
    Above 20,000 distinct rows, faiss finds approximate neighbours:
    ``pip install "skbayes-al[neighbors]"``. Without it, and on macOS, the search is
    exact, and takes quadratic time. A fitted smoother, and its pickle, hold about
    twice the pool's size as float32.

    References
    ----------
    .. [1] Zhou, Bousquet, Lal, Weston and Schoelkopf (2004), "Learning with local and
       global consistency".

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.pipeline import make_pipeline
    >>> from skbayes_al import GPClassifier
    >>> from skbayes_al.embedding import NeighborSmoother
    >>> X_pool, y = make_blobs(300, n_features=50, cluster_std=8, random_state=0)
    >>> model = make_pipeline(NeighborSmoother().fit(X_pool), GPClassifier())
    >>> model.fit(X_pool[:10], y[:10]).score(X_pool, y) > 0.95
    True
    """

    _pool: "_Pool"
    _keeps_fit = False  # whether the pool came without labels, and so outlives refits

    def __init__(self, n_neighbors: int = 10, *, strength: float = 0.85) -> None:
        self.n_neighbors = n_neighbors
        self.strength = strength

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the pool ``X``, or with ``y`` keep the one already learnt.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Without ``y``, the pool. It may hold labelled rows too.
        y : array-like, default=None
            Says that ``X`` is the labelled rows; its values are not used. If there is
            no pool yet, those rows are used instead, with a warning.

        Returns
        -------
        self
        """
        n_neighbors = check_integer(self.n_neighbors, "n_neighbors")
        self._check_strength()
        if y is not None and self._keeps_fit:
            check_finite(self._check_rows(X, reset=False))
            if n_neighbors != self._pool.n_neighbors:
                self._pool = _Pool(self._pool.rows, n_neighbors)
            return self
        with restored_on_failure(self):
            self._pool = _Pool(self._check_rows(X, reset=True), n_neighbors)
            self._keeps_fit = y is None
            if y is not None:
                warnings.warn(
                    "NeighborSmoother has no pool, so it learns from the labelled rows "
                    "alone. Fit it on the pool first, without y: "
                    "make_pipeline(NeighborSmoother().fit(X_pool), classifier).",
                    stacklevel=2,
                )
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Smooth each row by itself, whether or not it is in the pool.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of float32, of shape (n_rows, n_features)
            Each row keeps its length, so a row of zeros stays one.
        """
        check_is_fitted(self)
        strength = self._check_strength()
        X = self._check_rows(X, reset=False)
        result = np.empty(X.shape, np.float32)
        for part, rows, lengths in _directions(X):
            result[part] = _unit(self._pool.smooth(rows, strength))[0] * lengths
        return result

    def _check_strength(self) -> float:
        if check_number(self.strength, "strength", allow_zero=True) > 1:
            raise ValueError(f"strength must be from 0 to 1; got {self.strength!r}.")
        return float(self.strength)

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        if sp.issparse(X):
            raise TypeError(
                "NeighborSmoother takes dense features, and X is sparse. Use an "
                "embedder's features, or leave the smoother out."
            )
        return check_features(self, X, reset=reset)

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if self._keeps_fit:  # a pool never changes, so copies share it
            copy.__dict__.update(self.__dict__ | copy.__dict__)
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class _Pool:
    """The pool's distinct unit vectors, their neighbours and diffused features."""

    def __init__(self, X: np.ndarray, n_neighbors: int) -> None:
        self.n_neighbors = n_neighbors
        # Copies of a row would fill its list of neighbours, so each is kept once.
        self.places: dict[bytes, int] = {}
        kept = np.empty(X.shape, np.float32)
        for _, rows, lengths in _directions(X):
            for row in rows[lengths[:, 0] > 0]:
                kept[self.places.setdefault(_key(row), len(self.places))] = row
        self.rows = kept[: len(self.places)]  # (P, D)
        if len(self.rows) < 2:
            return
        k = min(n_neighbors, math.isqrt(len(self.rows)))
        # A row's nearest is itself, which `smooth` counts and the graph does not.
        distances, neighbors = self._search(self.rows, k + 1)
        self.distances, self.neighbors = distances[:, :k], neighbors[:, :k]  # (P, K)
        self.radii = distances[:, k]
        graph = self._matrix(neighbors[:, 1:], _weights(distances[:, 1:]))
        self.diffused = _diffuse(self.rows, graph.maximum(graph.T))

    def smooth(self, rows: np.ndarray, strength: float) -> np.ndarray:
        """Mix unit vectors (N, D) with their neighbours' diffused features."""
        if len(self.rows) < 2:
            return rows
        places = np.array([self.places.get(_key(row), -1) for row in rows])
        distances, neighbors = self.distances[places], self.neighbors[places]
        if (new := places < 0).any():
            distances[new], neighbors[new] = self._search(rows[new], neighbors.shape[1])
        within = np.minimum(self.radii[neighbors] / distances, 1) ** _REACH
        shares = strength * _weights(distances) * within  # (N, K)
        own = 1 - shares.sum(axis=1, keepdims=True)
        return own * rows + self._matrix(neighbors, shares) @ self.diffused

    def _matrix(self, neighbors: np.ndarray, values: np.ndarray) -> sp.csr_array:
        """Spread each row's K values over the pool's columns, as (N, P)."""
        starts = np.arange(0, values.size + 1, values.shape[1])
        entries = values.flatten(), neighbors.flatten(), starts
        return sp.csr_array(entries, shape=(len(values), len(self.rows)))

    def _search(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and places of the k nearest pool rows, nearest first."""
        distances, neighbors = self._index(rows, k)
        return np.maximum(distances, _TINY, dtype=np.float32), neighbors

    @cached_property
    def _index(self) -> _Search:
        # On macOS faiss and torch each bring an OpenMP library, and the two crash.
        if len(self.rows) > _MAX_EXACT and sys.platform != "darwin":
            try:
                return _approximate(self.rows)
            except ImportError:
                warnings.warn(
                    f"An exact search of {len(self.rows):,} rows is slow. For a quick "
                    'one: pip install "skbayes-al[neighbors]"',
                    stacklevel=2,
                )
        return _exact(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        # The index is another library's format, and is rebuilt when next needed.
        return {key: value for key, value in vars(self).items() if key != "_index"}


def _exact(pool: np.ndarray) -> _Search:
    index = NearestNeighbors(algorithm="brute", metric="sqeuclidean").fit(pool)
    return index.kneighbors


def _approximate(pool: np.ndarray) -> _Search:
    import faiss

    index: Any = faiss.index_factory(pool.shape[1], f"IVF{len(pool) // _CELL},SQ8")
    index.cp.max_points_per_centroid = 40  # the fewest that faiss advises
    index.train(pool)
    index.add(pool)
    index.nprobe = _PROBES

    def search(rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, neighbors = index.search(rows, k)
        if (short := neighbors[:, -1] < 0).any():  # their cells hold fewer than k rows
            distances[short], neighbors[short] = _exact(pool)(rows[short], k)
        return distances, neighbors

    return search


def _weights(distances: np.ndarray) -> np.ndarray:
    """Turn each row's ascending distances (N, K) into weights that sum to 1."""
    weights = np.exp(-_DECAY * distances / distances[:, -1:])
    return weights / weights.sum(axis=1, keepdims=True)


def _diffuse(rows: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Repeat Z = (1 - spread) X + spread P Z, where P is the graph's random walk."""
    walk = sp.diags_array(_SPREAD / graph.sum(axis=1)) @ graph
    diffused = np.empty_like(rows)
    for columns in gen_batches(rows.shape[1], _COLUMNS):
        values = np.ascontiguousarray(rows[:, columns])
        own = (1 - _SPREAD) * values
        for _ in range(_STEPS):
            values = walk @ values
            values += own
        diffused[:, columns] = values
    return diffused


def _directions(X: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield each chunk's slice, its rows scaled to length 1, and their lengths."""
    for part in gen_batches(len(X), _ROWS):
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(X[part], np.float32)
        check_finite(rows, part.start)
        yield part, *_unit(rows)


def _unit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("nd,nd->n", rows, rows, dtype=np.float64))[:, None]
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32), lengths


def _key(row: np.ndarray) -> bytes:
    return hashlib.blake2b(row.data, digest_size=16).digest()
