"""Score-function gradients of the ELBO, and stochastic ascent with them.

They need only values of the log joint density: the "black box" of Ranganath,
Gerrish and Blei (2014).
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from ._gaussians import Covariance, Diagonal
from ._likelihood import log_likelihood
from ._problem import Fit, TrainingSet

_CLOSE = 0.15  # posterior standard deviations


class Iterate(NamedTuple):
    """The state after one step, and how far the step moved the mean."""

    mean: np.ndarray
    covariance: Covariance
    elbo: float
    length: float


def log_ratios(
    mean: np.ndarray, covariance: Covariance, noise: np.ndarray, rows: TrainingSet
) -> np.ndarray:
    """Return log p(y, z) - log q(z), (S,), for the draws z made from ``noise``."""
    draws = mean + covariance.scale(noise)  # (S, K, D)
    ratios = np.sum(noise**2 - draws**2, axis=(1, 2)) / 2 + covariance.log_determinant()
    flat = draws.reshape(-1, mean.shape[1])
    for X, y, weight in rows.chunks(len(flat)):
        logits = (flat @ X.T).reshape(len(draws), len(mean), -1)
        ratios += log_likelihood(logits, y)[0] @ weight
    return ratios


def score_gradients(
    covariance: Covariance, noise: np.ndarray, ratios: np.ndarray, *, baseline: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the ELBO's gradient in a, and in A, where both are zero.

    With F the covariance's factor, the mean moves by F a and the covariance becomes
    F exp(A) F'. For a diagonal, A is thus the change of the log variances.
    """
    n_draws = len(ratios)
    # Subtracting the mean of the *other* draws adds no bias.
    shares = (ratios - ratios.mean()) / (n_draws - 1) if baseline else ratios / n_draws
    in_mean = np.tensordot(shares, noise, axes=1)
    if isinstance(covariance, Diagonal):
        return in_mean, np.tensordot(shares, noise**2 - 1, axes=1) / 2
    if covariance.joint:
        noise = (helmert(noise.shape[1]) @ noise).reshape(n_draws, 1, -1)
    blocks = noise.transpose(1, 2, 0)
    squares = (blocks * shares) @ blocks.mT
    return in_mean, (squares - shares.sum() * np.eye(blocks.shape[1])) / 2


def batches(
    rows: TrainingSet, size: int | None, rng: np.random.Generator
) -> Iterator[TrainingSet]:
    """Yield random mini-batches without end, each weighted to stand for all rows."""
    n_rows = len(rows.y)
    while True:
        if size is None or size >= n_rows:
            yield rows
        else:
            X, y, weight = rows.take(rng.choice(n_rows, size, replace=False))
            yield TrainingSet(X, y, weight * (n_rows / size))


def adagrad_steps(
    batches: Iterable[TrainingSet],
    mean: np.ndarray,
    std: np.ndarray,
    scales: np.ndarray,
    *,
    n_draws: int,
    baseline: bool,
    rate: float,
    rng: np.random.Generator,
) -> Iterator[Iterate]:
    """Run AdaGrad on independent means and log variances: the thesis's method.

    ``scales`` turn the means into the features' own units, in which steps are measured.
    """
    # A cold start has a std of 1 in those units. A warm one needs smaller steps.
    rates = rate * np.stack([std, np.minimum(std * scales, 1)])
    parameters = np.stack([mean, 2 * np.log(std)])  # (2, K, D)
    squares = np.full_like(parameters, np.finfo(float).tiny)
    covariance = Diagonal(std)
    for rows in batches:
        noise = rng.standard_normal((n_draws, *mean.shape))
        ratios = log_ratios(parameters[0], covariance, noise, rows)
        in_mean, in_log = score_gradients(covariance, noise, ratios, baseline=baseline)
        gradient = np.stack([in_mean / covariance.factor, in_log])
        squares += gradient**2
        step = rates * gradient / np.sqrt(squares)
        if len(mean) > 1:
            # The best softmax weights sum to zero over classes; stay among those.
            step[0] -= step[0].mean(axis=0)
        parameters = parameters + step
        covariance = Diagonal(np.exp(parameters[1] / 2))
        length = float(np.linalg.norm(step[0] * scales))
        yield Iterate(parameters[0], covariance, ratios.mean(), length)


def natural_steps(
    batches: Iterable[TrainingSet],
    mean: np.ndarray,
    covariance: Covariance,
    *,
    n_draws: int,
    baseline: bool,
    rate: float,
    rng: np.random.Generator,
) -> Iterator[Iterate]:
    """Run natural-gradient ascent, measuring steps in standard deviations."""
    # The estimate's noise grows with the number of parameters.
    largest = n_draws / (n_draws + covariance.factor.size / 2)
    last, n_turns = np.zeros_like(mean), 0
    for rows in batches:
        noise = rng.standard_normal((n_draws, *mean.shape))
        ratios = log_ratios(mean, covariance, noise, rows)
        in_mean, in_log = score_gradients(covariance, noise, ratios, baseline=baseline)
        # Kesten's rule: slow down as often as the gradient turns back.
        n_turns += int(np.vdot(in_mean, last) < 0)
        norm = float(np.hypot(np.linalg.norm(in_mean), np.linalg.norm(in_log)))
        size = rate * min(largest, 1 / max(norm, 1)) / (1 + n_turns / 20)
        mean = mean + size * covariance.scale(in_mean[None])[0]
        values, vectors = np.linalg.eigh(size * in_log)
        factor = covariance.factor @ (vectors * np.exp(values)[:, None])
        covariance, last = type(covariance)(_upper_factor(factor)), in_mean
        yield Iterate(mean, covariance, ratios.mean(), size * norm)


def _upper_factor(factor: np.ndarray) -> np.ndarray:
    """Return the upper triangular factor of the same covariance."""
    upper = np.linalg.qr(factor[:, ::-1].mT).R.mT[:, ::-1, ::-1]
    return upper * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None]


def follow(
    steps: Iterable[Iterate], optimum: Fit, tol: float | None, max_iter: int
) -> Fit:
    """Take steps until one is shorter than ``tol``, or else until close to ``optimum``.

    Noisy steps can be short far from the optimum and long right beside it, so their
    length doesn't show convergence. ``optimum`` serves only to check it.
    """
    n_logits = len(optimum.mean)
    variances = optimum.covariance.variances(None, n_logits)
    n_effective = max(optimum.covariance.n_effective(), 1)

    def distance(step: Iterate) -> float:
        ratios = step.covariance.variances(None, n_logits) / variances
        squares = (step.mean - optimum.mean) ** 2 / variances + np.log(ratios) ** 2
        return float(np.sqrt(squares.sum() / n_effective))

    trace = []
    for step in islice(steps, max_iter):
        trace.append(step.elbo)
        if stopped := step.length < tol if tol else distance(step) < _CLOSE:
            break
    return Fit(step.mean, step.covariance, trace, stopped and distance(step) < 1)
