"""Training data, restated as a small problem with a standard normal prior."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base import Copies
from .._containers import to_dense
from ._gaussians import Covariance, Diagonal, Joint, PerClass
from ._likelihood import logit_curvature

_CHUNK = 2**20  # numbers in a working array
_MAX_BYTES = 4 * 2**30
_DRAWS = 3 * 2**23  # numbers in two samples of noise and their offsets, at the most
# A joint covariance costs the square of the number of classes more than separate ones.
_MAX_JOINT_WEIGHTS = 1000
_MAX_JOINT_CLASSES = 20


class TrainingSet(NamedTuple):
    """Features (N, D), class positions (N,) and weights (N,)."""

    X: Any
    y: np.ndarray
    weight: np.ndarray

    def take(self, index: slice | np.ndarray) -> "TrainingSet":
        return TrainingSet(self.X[index], self.y[index], self.weight[index])

    def chunks(self, width: int) -> Iterator["TrainingSet"]:
        """Split the rows for work that needs ``width`` numbers a row."""
        step = max(_CHUNK // width, 1)
        for start in range(0, len(self.y), step):
            yield self.take(slice(start, start + step))


class Fit(NamedTuple):
    """What an optimiser found."""

    mean: np.ndarray  # (K, D)
    covariance: Covariance
    elbo_trace: list[float]
    converged: bool
    noise: float = 0.0  # how far other draws would move the mean, in deviations


@dataclass(frozen=True)
class Space:
    """The directions of weight space that the data reach; the rest keep the prior."""

    scales: np.ndarray  # each column's prior scale, the intercept's last
    used: np.ndarray  # the columns that are not all zero
    basis: np.ndarray | None  # orthonormal directions among those; None for all

    def project(self, weights: np.ndarray) -> np.ndarray:
        """Take weights, in units of the prior, into the space."""
        inside = weights[..., self.used]
        return inside if self.basis is None else _times(inside, self.basis)

    def expand(self, inside: np.ndarray) -> np.ndarray:
        """Take weights out of the space, with zero in all other directions."""
        if self.basis is not None:
            inside = _times(inside, self.basis.T)
        weights = np.zeros((*inside.shape[:-1], len(self.scales)))
        weights[..., self.used] = inside
        return weights


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.tensordot(stack, matrix, axes=1)  # one product, where @ would loop


def merge_rows(rows: TrainingSet, rng: np.random.Generator) -> TrainingSet:
    """Merge equal rows, and shuffle in a way that ignores their given order.

    Each row gets its own random draws. This makes them follow its content, so that
    a weight of two and a repeated row give the same fit.
    """
    copies = Copies(*rows)
    shuffle = rng.permutation(len(copies.firsts))
    return rows.take(copies.firsts[shuffle])._replace(weight=copies.totals[shuffle])


def restate(
    rows: TrainingSet, scales: np.ndarray, n_logits: int, *, full: bool
) -> tuple[TrainingSet, Space, type[Covariance]]:
    """Return the rows in the space that they span, and the covariance to fit there.

    ``scales`` has one more entry than X has columns if there is an intercept.
    """
    with np.errstate(over="ignore"):
        X = _scale_columns(rows.X, scales)
        width = 1 if sp.issparse(X) else len(scales)
        chunks = rows._replace(X=X).chunks(width)
        squares = np.sum([c.weight @ (c.X * c.X) for c in chunks], axis=0)
    if not squares.max() < 1e60:
        raise ValueError(
            f"Column {squares.argmax()} of X, times its prior scale, is too large to "
            "compute with. Put a StandardScaler before the model."
        )
    used = np.flatnonzero(squares) if squares.any() else np.arange(1)
    X = X if len(used) == len(scales) else X[:, used]
    if not full:
        return rows._replace(X=X), Space(scales, used, None), Diagonal

    n, d = X.shape
    # Rounding would swamp the prior between huge columns that are nearly equal.
    rotate = n < d or squares.max() > 1e11
    blocks = (5 * n_logits + 2) * min(n, d) ** 2
    _check_memory(blocks + 3 * n * d * rotate + _DRAWS, n, d)
    basis = None
    if rotate:
        X = to_dense(X)
        if n < d:
            basis = np.linalg.qr(X.T).Q
        else:
            basis = np.linalg.svd(np.linalg.qr(X, "r")).Vh.T
        X = X @ basis
    joint = (
        1 < n_logits <= _MAX_JOINT_CLASSES
        and (n_logits - 1) * min(n, d) <= _MAX_JOINT_WEIGHTS
    )
    return rows._replace(X=X), Space(scales, used, basis), Joint if joint else PerClass


def _scale_columns(X: Any, scales: np.ndarray) -> Any:
    """Pad ``X`` with ones to the length of ``scales``, and multiply, in one copy."""
    ones = np.ones((X.shape[0], len(scales) - X.shape[1]))
    if sp.issparse(X):
        return sp.csr_array(sp.hstack([X, ones], "csr") * scales)
    X = np.hstack([X, ones])
    X *= scales
    return X


def _check_memory(n_numbers: int, n_rows: int, n_columns: int) -> None:
    if 8 * n_numbers > _MAX_BYTES:
        raise ValueError(
            f"A full covariance for {n_rows} rows and {n_columns} columns would need "
            f"{8 * n_numbers / 2**30:.1f} GiB of memory with these classes, and the "
            f"limit is {_MAX_BYTES // 2**30} GiB. Use covariance='diagonal', or fewer "
            "columns."
        )


def row_width(family: type[Covariance], rows: TrainingSet, n_logits: int) -> int:
    """Count the numbers that a row takes up in a covariance's working arrays."""
    if family.joint:
        return n_logits**2 * rows.X.shape[1]
    if family is Diagonal and sp.issparse(rows.X):
        return n_logits
    # Each chunk yields whole matrices, so it must be long enough to pay for them.
    return min(max(rows.X.shape[1], n_logits), 256)


def curvature_at(
    mean: np.ndarray, rows: TrainingSet, family: type[Covariance]
) -> np.ndarray:
    """Return minus the log-likelihood's Hessian at ``mean``, as a family keeps it."""
    total: Any = None
    for X, _, weight in rows.chunks(row_width(family, rows, len(mean))):
        of_logits = logit_curvature(mean @ X.T, joint=family.joint)
        of_logits *= weight[:, None, None] if family.joint else weight
        total = family.curvature(X, of_logits, total)
    return total
