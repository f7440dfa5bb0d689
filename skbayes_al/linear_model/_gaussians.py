"""Gaussian covariances for weights (K, D) whose prior is standard normal.

Each is built from its precision and holds a factor F, with covariance F F'.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import helmert

from .._containers import to_dense

# Keeps a row of zeros, whose logits cannot vary, from dividing by zero.
_JITTER = 1e-12


class Covariance(ABC):
    """What the optimisers need of a covariance."""

    joint = False  # whether the logits of a row are correlated
    factor: np.ndarray

    def __init__(self, factor: np.ndarray) -> None:
        self.factor = factor

    @classmethod
    @abstractmethod
    def from_curvature(cls, curvature: np.ndarray) -> "Covariance":
        """Invert the precision, which is the identity plus ``curvature``."""

    @staticmethod
    @abstractmethod
    def curvature(X: Any, of_logits: np.ndarray, total: Any = None) -> np.ndarray:
        """Carry each row's curvature from its logits to the weights, and sum.

        The sum starts from ``total``, which it may overwrite.
        """

    @abstractmethod
    def scale(self, noise: np.ndarray) -> np.ndarray:
        """Give standard normal noise (S, K, D) this covariance."""

    @abstractmethod
    def times(self, gradient: np.ndarray) -> np.ndarray:
        """Multiply a gradient (K, D) by the covariance."""

    @abstractmethod
    def logit_factor(self, X: Any) -> np.ndarray:
        """Return the standard deviations (K, N) of the logits."""

    @abstractmethod
    def variances(self, basis: np.ndarray | None, n_logits: int) -> np.ndarray:
        """Return the variances (K, D) of the weights, or of ``basis`` times them."""

    @abstractmethod
    def squared_size(self, change: np.ndarray) -> float:
        """Measure a change of precision relative to the precision: |F' change F|^2."""

    @abstractmethod
    def _pivots(self) -> np.ndarray:
        """Return the numbers whose product is the factor's determinant."""

    def log_determinant(self) -> float:
        """Return the logarithm of the factor's determinant."""
        return float(np.log(self._pivots()).sum())

    def n_effective(self) -> float:
        """Count the directions in which the data outweigh the prior."""
        return self._pivots().size - float(np.vdot(self.factor, self.factor))

    def kl(self) -> float:
        """Return the KL divergence from the prior, for a mean of zero."""
        return -self.n_effective() / 2 - self.log_determinant()


class Diagonal(Covariance):
    """Independent weights. The factor is their standard deviations (K, D)."""

    @classmethod
    def from_curvature(cls, curvature: np.ndarray) -> "Diagonal":
        return cls((1 + curvature) ** -0.5)

    @staticmethod
    def curvature(X: Any, of_logits: np.ndarray, total: Any = None) -> np.ndarray:
        return np.maximum(of_logits, 0) @ (X * X) + (0 if total is None else total)

    def scale(self, noise: np.ndarray) -> np.ndarray:
        return self.factor * noise

    def times(self, gradient: np.ndarray) -> np.ndarray:
        return self.factor**2 * gradient

    def logit_factor(self, X: Any) -> np.ndarray:
        return np.sqrt(self.factor**2 @ (X * X).T + _JITTER)

    def variances(self, basis: np.ndarray | None, n_logits: int) -> np.ndarray:
        return self.factor**2 if basis is None else self.factor**2 @ basis.T**2

    def squared_size(self, change: np.ndarray) -> float:
        return float(np.sum((self.factor**2 * change) ** 2))

    def _pivots(self) -> np.ndarray:
        return self.factor


class PerClass(Covariance):
    """A full covariance for each logit's weights. The factor is (K, D, D).

    With two classes there is one logit, so nothing is left out.
    """

    @classmethod
    def from_curvature(cls, curvature: np.ndarray) -> "PerClass":
        factor = np.zeros(curvature.shape)
        for block, out in zip(curvature, factor, strict=True):
            precision = block.copy()
            precision.flat[:: len(block) + 1] += 1
            _invert_cholesky(precision, out)
        return cls(factor)

    @staticmethod
    def curvature(X: Any, of_logits: np.ndarray, total: Any = None) -> np.ndarray:
        if total is None:
            total = np.zeros((len(of_logits), X.shape[1], X.shape[1]))
        for k, root in enumerate(np.sqrt(np.maximum(of_logits, 0))):
            rows = X * root[:, None]
            total[k] += to_dense(rows.T @ rows)
        return total

    def scale(self, noise: np.ndarray) -> np.ndarray:
        return (noise.swapaxes(0, 1) @ self.factor.mT).swapaxes(0, 1)

    def times(self, gradient: np.ndarray) -> np.ndarray:
        pairs = zip(self.factor, gradient, strict=True)
        return np.array([factor @ (row @ factor) for factor, row in pairs])

    def logit_factor(self, X: Any) -> np.ndarray:
        return np.sqrt(_squared_rows(X, self.factor) + _JITTER)

    def variances(self, basis: np.ndarray | None, n_logits: int) -> np.ndarray:
        return _squared_rows(basis, self.factor)

    def squared_size(self, change: np.ndarray) -> float:
        # Random probes give the size to a few percent, without a cubic cost.
        size = change.shape[-1]
        probes = np.eye(size)
        if size > 64:
            probes = np.random.default_rng(0).choice([-0.25, 0.25], (size, 16))
        return float(np.sum((self.factor.mT @ (change @ (self.factor @ probes))) ** 2))

    def _pivots(self) -> np.ndarray:
        return np.diagonal(self.factor, axis1=1, axis2=2)


class Joint(PerClass):
    """One covariance for all the weights of a softmax.

    Adding a vector to every class changes no probability, so the data say nothing
    of it. The factor, (1, J D, J D), covers only the J = K - 1 contrasts of classes.
    """

    joint = True

    @staticmethod
    def curvature(X: Any, of_logits: np.ndarray, total: Any = None) -> np.ndarray:
        X = to_dense(X)
        contrasts = helmert(of_logits.shape[1])  # (J, K)
        (n, d), j = X.shape, len(contrasts)
        of_contrasts = contrasts @ of_logits @ contrasts.T  # (N, J, J)
        blocks = np.empty((j, d, j, d))
        for a in range(j):
            rows = of_contrasts[:, a, a:, None] * X[:, None, :]
            blocks[a, :, a:] = (X.T @ rows.reshape(n, -1)).reshape(d, -1, d)
            blocks[a:, :, a] = blocks[a, :, a:].transpose(1, 2, 0)
        return blocks.reshape(1, j * d, j * d) + (0 if total is None else total)

    def scale(self, noise: np.ndarray) -> np.ndarray:
        contrasts = helmert(noise.shape[1])
        inside = contrasts @ noise  # (S, J, D)
        scaled = inside.reshape(len(noise), -1) @ self.factor[0].T
        return noise + contrasts.T @ (scaled.reshape(inside.shape) - inside)

    def times(self, gradient: np.ndarray) -> np.ndarray:
        contrasts = helmert(len(gradient))
        product = super().times((contrasts @ gradient).reshape(1, -1))
        return contrasts.T @ product.reshape(len(contrasts), -1)

    def logit_factor(self, X: Any) -> np.ndarray:
        """Return Cholesky factors (N, J, J) for the contrasts of the logits."""
        factor = self.factor[0]
        rows = to_dense(X) @ factor.reshape(-1, X.shape[1], len(factor))  # (J, N, JD)
        covariance = rows.swapaxes(0, 1) @ rows.transpose(1, 2, 0)
        jitter = _JITTER * (1 + np.trace(covariance, axis1=1, axis2=2))
        covariance += jitter[:, None, None] * np.eye(len(rows))
        return np.linalg.cholesky(covariance)

    def variances(self, basis: np.ndarray | None, n_logits: int) -> np.ndarray:
        factor = self.factor[0].reshape(n_logits - 1, -1, self.factor.shape[-1])
        by_class = np.tensordot(helmert(n_logits).T, factor, axes=1)
        shared = 1 if basis is None else np.vecdot(basis, basis)
        return _squared_rows(basis, by_class) + shared / n_logits


def _squared_rows(X: Any, factors: np.ndarray) -> np.ndarray:
    products = (factor if X is None else X @ factor for factor in factors)
    return np.array([np.vecdot(rows, rows) for rows in products])


def _invert_cholesky(precision: np.ndarray, out: np.ndarray) -> None:
    """Fill the upper triangle of ``out`` so that ``out @ out.T`` is the inverse.

    numpy has no triangular inverse, and calling scipy's between numpy's products
    sets their two thread pools against each other. So halve, and use products.
    """
    if len(precision) <= 48:
        out[:] = np.linalg.inv(np.linalg.cholesky(precision).T)
        return
    h = len(precision) // 2
    _invert_cholesky(precision[:h, :h], out[:h, :h])
    corner = out[:h, :h].T @ precision[:h, h:]
    _invert_cholesky(precision[h:, h:] - corner.T @ corner, out[h:, h:])
    out[:h, h:] = -out[:h, :h] @ corner @ out[h:, h:]
