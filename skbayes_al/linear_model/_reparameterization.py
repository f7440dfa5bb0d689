"""Reparameterised estimates of the ELBO and its gradients.

Noise is drawn for each row's logits rather than for the weights, so its error
averages out over rows.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import ndtr, ndtri

from ._gaussians import Covariance
from ._likelihood import log_likelihood
from ._problem import TrainingSet, row_width


class Sample(NamedTuple):
    """Chunks of rows, and noise for their logits that is used with both signs."""

    chunks: list[TrainingSet]
    noise: list[np.ndarray]  # (S / 2, K, N) for each chunk
    mass: np.ndarray  # (S / 2,), the probability that a draw stands for


def draw_sample(
    rows: TrainingSet,
    family: type[Covariance],
    n_logits: int,
    n_pairs: int,
    rng: np.random.Generator,
) -> Sample:
    """Cut the normal distribution into bands, and draw one value from each."""
    edges = np.linspace(0, 0.5, n_pairs + 1)
    if n_logits == 1:
        # Narrow bands in the tail, where most of the error arises. Several logits
        # pair their bands at random, so those must be equally likely.
        edges = ndtr(np.sqrt(3) * ndtri(edges))
    mass = np.diff(edges)
    width = max(row_width(family, rows, n_logits), n_pairs * n_logits)
    sample = Sample(list(rows.chunks(width)), [], mass)
    for chunk in sample.chunks:
        shape = (n_pairs, n_logits - family.joint, len(chunk.y))
        within = np.tile(rng.uniform(1e-12, 1, shape[1:]), (n_pairs, 1, 1))
        within[1::2] = 1 - within[1::2]  # the errors of neighbouring bands cancel
        noise = ndtri(edges[:-1, None, None] + mass[:, None, None] * within)
        if n_logits > 1:
            noise = rng.permuted(noise, axis=0) * rng.choice([-1.0, 1.0], shape)
        sample.noise.append(noise)
    return sample


class Objective:
    """An unbiased estimate of the ELBO at one covariance, as the mean varies."""

    def __init__(self, covariance: Covariance, sample: Sample) -> None:
        self._sample = sample
        self._factors = [covariance.logit_factor(rows.X) for rows in sample.chunks]
        self._offsets = [
            _joint_offsets(factor, noise) if covariance.joint else factor * noise
            for factor, noise in zip(self._factors, sample.noise, strict=True)
        ]
        self._kl_at_zero = covariance.kl()

    def __call__(self, mean: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the ELBO and its gradient (K, D)."""
        chunks, _, mass = self._sample
        elbo, gradient = -self._kl_at_zero - np.vdot(mean, mean) / 2, -mean
        for (X, y, weight), offsets in zip(chunks, self._offsets, strict=True):
            logits = mean @ X.T  # (K, N)
            slopes = np.zeros(logits.size)
            # A few draws at a time stay in the processor's cache.
            step = max(2**15 // logits.size, 1)
            for start in range(0, len(offsets), step):
                some = slice(start, start + step)
                for side in (np.add, np.subtract):
                    value, slope = log_likelihood(side(logits, offsets[some]), y)
                    elbo += mass[some] @ (value @ weight)
                    slopes += np.dot(mass[some], slope.reshape(len(slope), -1))
            gradient += (slopes.reshape(logits.shape) * weight) @ X
        return float(elbo), gradient

    def curvature(self, mean: np.ndarray, family: type[Covariance]) -> np.ndarray:
        """Return -2 times the expected log-likelihood's gradient in the covariance.

        A natural-gradient step of size one makes this, plus the prior's, the precision.
        """
        chunks, noises, mass = self._sample
        total: Any = None
        parts = zip(chunks, noises, self._factors, self._offsets, strict=True)
        for (X, y, weight), noise, factor, offsets in parts:
            logits = mean @ X.T
            fall = log_likelihood(logits - offsets, y)[1]
            fall -= log_likelihood(logits + offsets, y)[1]  # (S / 2, K, N)
            fall *= mass[:, None, None] * weight
            if family.joint:
                of_logits = _joint_curvature(factor, noise, fall)
            else:
                of_logits = np.einsum("skn,skn->kn", fall, noise) / factor
            total = family.curvature(X, of_logits, total)
        return total


def _joint_offsets(factors: np.ndarray, noise: np.ndarray) -> np.ndarray:
    contrasts = helmert(factors.shape[1] + 1)  # (J, K)
    return np.ascontiguousarray((contrasts.T @ factors @ noise.T.copy()).T)


def _joint_curvature(
    factors: np.ndarray, noise: np.ndarray, fall: np.ndarray
) -> np.ndarray:
    """Differentiate through each row's Cholesky factor, giving (N, K, K)."""
    contrasts = helmert(fall.shape[1])
    in_factor = contrasts @ (fall.T.copy() @ noise.T.copy().mT)  # (N, J, J)
    lower = np.tril(factors.mT @ in_factor)
    back = np.linalg.inv(factors) @ contrasts
    return back.mT @ (lower + np.tril(lower, -1).mT) @ back
