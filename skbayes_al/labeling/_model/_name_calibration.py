"""Calibrating a GP classifier that is trained on class names and few labels.

The usual link takes the classes' rates from all the rows, a held-out row's included.
With a name and 1 or 2 labels per class, the classes that happen to have a label then
seem far too likely. Here only labelled rows are scored, each without its own count.

Shapes: N rows, of which L have labels, and K classes.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ...gaussian_process import group_sums

# A tight prior on the log factors of the link's rise and knee, and on the power of the
# class counts. Chosen on held-out rows of Banking77.
_MEANS, _DEVIATIONS = np.array([0.18, 0, 0.3]), np.array([0.25, 0.7, 0.3])
_RISE, _RISE_AT, _SPREAD = 0.75, 0.3, 0.8  # as in gaussian_process/_link.py


def fit_link_with_names(
    link: Any, held_out: Any, counts: np.ndarray, units: np.ndarray, n_labels: int
) -> tuple[Any, np.ndarray]:
    """Return a link like this one, and the held-out probabilities (L, K).

    ``counts`` (N, K) has each row's weight under its class, and the names come last.
    """
    n_classes, labelled = counts.shape[1], slice(n_labels)
    latent, variance = held_out.mean[labelled], held_out.variance[labelled]
    own, totals = group_sums(counts, units)[labelled], counts[labelled].sum(axis=0)
    # Held out, a class with no name and no other label can't be predicted.
    evidence = counts[labelled] * (counts.sum(axis=0) - own > 0.5)
    size = _SPREAD * np.sqrt(np.sum(held_out.amplitude**2) / (n_classes - 1))
    even = np.full(n_classes, 1 / n_classes)

    def trial(theta: np.ndarray, seen: np.ndarray) -> Any:
        log_rise, log_knee, power = _MEANS + _DEVIATIONS * theta
        knee = 2 * (even * (1 - even)) ** 0.75 * np.exp(log_knee)
        slope = _RISE * np.exp(log_rise) / np.sqrt(even) / np.arcsinh(_RISE_AT / knee)
        spread, offset = slope * np.arcsinh(size / knee), power * np.log1p(seen)
        return replace(link, knee=knee, slope=slope, offset=offset, spread=spread)

    def probabilities(theta: np.ndarray) -> np.ndarray:
        without = trial(theta, (totals - own).clip(0))
        return without.expected(without.logits(latent), variance)

    def cost(theta: np.ndarray) -> float:
        logs = np.log(probabilities(theta).clip(1e-15))
        return theta @ theta / 2 - np.sum(evidence * logs)

    bounds = [(-12, 4), (-4, 4), (-_MEANS[2] / _DEVIATIONS[2], 4)]
    options = {"eps": 1e-5, "ftol": 1e-5, "gtol": 0.05}
    theta = minimize(cost, np.zeros(3), bounds=bounds, options=options).x
    return trial(theta, totals), probabilities(theta)
