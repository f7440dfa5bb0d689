"""Weights for several scores of each answer: a Bayesian conditional logit.

The prior is a mixture of normals, one for each thing that the sources may be: good,
useless and so on. The true labels choose among them. Each is narrow, because rows that
were picked for being uncertain would bias free weights. Shapes use D for scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

_MAX_STEPS = 50


class Normal(NamedTuple):
    """A distribution of weights, and the logarithm of its weight in a mixture."""

    mean: np.ndarray
    covariance: np.ndarray
    log_mass: float


def fit_weights(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray, priors: Sequence[Normal]
) -> list[Normal]:
    """Return the posterior's parts, given scores (N, C, D) and the right answers."""
    return [_laplace(scores, y, weight, prior) for prior in priors]


def average(parts: Sequence[Normal]) -> Normal:
    """Return the normal distribution with the moments of a mixture."""
    shares = softmax([part.log_mass for part in parts])
    mean = shares @ [part.mean for part in parts]
    spreads = [p.covariance + np.outer(p.mean - mean, p.mean - mean) for p in parts]
    return Normal(mean, np.tensordot(shares, spreads, 1), 0.0)


def _laplace(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray, prior: Normal
) -> Normal:
    """Return Laplace's approximation, whose mass is the prior's times the evidence."""
    precision, right = np.linalg.inv(prior.covariance), (np.arange(len(y)), y)

    def cost(theta: np.ndarray) -> float:
        gap = theta - prior.mean
        return (
            gap @ precision @ gap / 2 - weight @ log_softmax(scores @ theta, 1)[right]
        )

    theta, gain, least = prior.mean, np.inf, cost(prior.mean)
    for _ in range(_MAX_STEPS):  # Newton's method; the cost is convex
        proba = softmax(scores @ theta, axis=1)
        centred = scores - proba[:, None] @ scores
        gradient = precision @ (theta - prior.mean) - weight @ centred[right]
        centred *= np.sqrt(proba * weight[:, None])[..., None]
        flat = centred.reshape(-1, len(theta))
        hessian = precision + flat.T @ flat
        step = np.linalg.solve(hessian, gradient)
        if (gain := gradient @ step) < 1e-10:
            break
        while (found := cost(theta - step)) > least - gain / 10 and gain > 1e-12:
            step, gain = step / 2, gain / 2
        theta, least = theta - step, found
    volume = np.linalg.slogdet(prior.covariance @ hessian)[1] / 2
    return Normal(theta, np.linalg.inv(hessian), prior.log_mass - least - volume)
