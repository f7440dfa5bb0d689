"""Small operations on feature matrices, dense or CSR."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def packed(X: np.ndarray) -> sp.csr_array:
    """Return a chunk of rows as a CSR array, several times as fast as scipy does."""
    places = np.flatnonzero(X != 0).astype(np.int32)
    starts = np.searchsorted(places, np.arange(len(X) + 1) * X.shape[1])
    entries = X.ravel()[places], places % X.shape[1], starts.astype(np.int32)
    return sp.csr_array(entries, X.shape)


def extremes(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value."""
    if sp.issparse(X):
        return np.ravel(X.min(0).toarray()), np.ravel(X.max(0).toarray())
    return np.fmin.reduce(X), np.fmax.reduce(X)


def count_sketch(n_in: int, n_out: int, rng: np.random.Generator) -> sp.csr_array:
    """Return a sparse random projection that roughly keeps distances."""
    entries = np.arange(n_in), rng.integers(n_out, size=n_in)
    signs = rng.choice([-1.0, 1.0], n_in)
    return sp.csr_array((signs, entries), shape=(n_in, n_out))
