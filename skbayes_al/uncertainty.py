"""Uncertainty scores: pure functions from posterior draws to one number a row.

Each takes class probabilities shaped ``(n_samples, n_rows, n_classes)``, as
``predict_proba_samples`` gives them. A higher score is more uncertain.
"""

import numpy as np
from numpy.typing import ArrayLike

from ._draws import check_draws, reduce_draws

__all__ = [
    "bald",
    "expected_entropy",
    "mean_std",
    "predictive_entropy",
    "variation_ratios",
]

# Shapes: S draws, N rows, C classes.

_TINY = np.finfo(np.float64).tiny


def predictive_entropy(draws: ArrayLike) -> np.ndarray:
    """Compute the entropy of the mean prediction: the total uncertainty.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, n_classes)
        Class probabilities under each posterior draw.

    Returns
    -------
    ndarray of shape (n_rows,)
        Nats, from 0 to ``log(n_classes)``, in float64.

    Examples
    --------
    >>> predictive_entropy([[[1.0, 0.0]], [[0.0, 1.0]]]).round(3)
    array([0.693])
    """
    return reduce_draws(draws, lambda _, mean: _entropy_terms(mean).sum(axis=1))


def expected_entropy(draws: ArrayLike) -> np.ndarray:
    """Compute the mean entropy of the draws: the uncertainty that labels won't remove.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, n_classes)
        Class probabilities under each posterior draw.

    Returns
    -------
    ndarray of shape (n_rows,)
        Nats, from 0 to ``log(n_classes)``, in float64.

    Examples
    --------
    >>> expected_entropy([[[1.0, 0.0]], [[0.0, 1.0]]])
    array([0.])
    """
    return reduce_draws(
        draws, lambda block, _: _entropy_terms(block).mean(axis=0).sum(axis=1)
    )


def bald(draws: ArrayLike) -> np.ndarray:
    """Compute the mutual information between a row's label and the model.

    This is `predictive_entropy` minus `expected_entropy`: the uncertainty that
    labels can remove (Houlsby et al., 2011, "Bayesian Active Learning for
    Classification and Preference Learning").

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, n_classes)
        Class probabilities under each posterior draw.

    Returns
    -------
    ndarray of shape (n_rows,)
        Nats, from 0 to the predictive entropy, in float64. Exactly 0 where the
        draws differ only by the rounding of their dtype.

    Examples
    --------
    The draws disagree on the first row, and agree that the second is a coin toss.

    >>> bald([[[1.0, 0.0], [0.5, 0.5]], [[0.0, 1.0], [0.5, 0.5]]]).round(3)
    array([0.693, 0.   ])
    """
    draws = check_draws(draws)

    def score(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
        # Subtracting two entropies would cancel a small score's digits. With
        # r = p / mean, each term r log r - (r - 1) is non-negative instead, and
        # close to half the squared relative deviation.
        ratio = _ratio(block, mean)  # (S, N, C)
        terms = np.log(ratio)
        terms *= ratio
        ratio -= 1
        terms -= ratio
        spread = np.maximum(terms.mean(axis=0), 0)  # (N, C)
        information = (mean * spread).sum(axis=1) / mean.sum(axis=1)
        information = np.minimum(information, _entropy_terms(mean).sum(axis=1))
        return information * _differ(np.sqrt(2 * spread), mean, draws)

    return reduce_draws(draws, score)


def variation_ratios(draws: ArrayLike, *, votes: bool = False) -> np.ndarray:
    """Compute 1 minus the largest mean probability.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, n_classes)
        Class probabilities under each posterior draw.
    votes : bool, default=False
        Let each draw vote for its likeliest class, and give the share of votes
        that the winner did not get.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0 to ``1 - 1 / n_classes``, in float64.

    Examples
    --------
    >>> draws = [[[0.9, 0.1]], [[0.6, 0.4]]]
    >>> variation_ratios(draws), variation_ratios(draws, votes=True)
    (array([0.25]), array([0.]))
    """

    def score(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
        support = _count_votes(block) if votes else mean  # (N, C)
        total = support.sum(axis=1)
        # Adding up the losers keeps a score that 1 - max would round away.
        support[np.arange(len(support)), support.argmax(axis=1)] = 0
        return support.sum(axis=1) / total

    return reduce_draws(draws, score)


def mean_std(draws: ArrayLike) -> np.ndarray:
    """Compute each class's standard deviation over the draws, averaged over classes.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, n_classes)
        Class probabilities under each posterior draw.

    Returns
    -------
    ndarray of shape (n_rows,)
        From 0 to 0.5, in float64, with ``ddof=0``. Exactly 0 where the draws differ
        only by the rounding of their dtype.

    Examples
    --------
    >>> mean_std([[[1.0, 0.0]], [[0.0, 1.0]]])
    array([0.5])
    """
    draws = check_draws(draws)

    def score(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
        deviation = _ratio(block, mean)  # (S, N, C)
        deviation -= 1
        deviation *= deviation
        relative_std = np.sqrt(deviation.mean(axis=0))  # (N, C)
        return (mean * relative_std).mean(axis=1) * _differ(relative_std, mean, draws)

    return reduce_draws(draws, score)


def _entropy_terms(proba: np.ndarray) -> np.ndarray:
    # Normalising makes a certain prediction exactly 1, and its entropy exactly 0.
    proba = proba / np.maximum(proba.sum(axis=-1, keepdims=True), _TINY)
    return proba * abs(np.log(np.maximum(proba, _TINY)))


def _ratio(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Divide the draws by their mean in place, keeping clear of zero."""
    block *= 1 / np.maximum(mean, _TINY)
    block += _TINY
    return block


def _differ(
    relative_std: np.ndarray, mean: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Tell for each row whether any class varies by more than round-off."""
    precision = np.finfo(np.float64 if draws.dtype.itemsize >= 8 else np.float32)
    # A probability inherits the rounding of its logit, which grows with |log p|.
    # Taking the mean adds a rounding for each draw.
    noise = 16 * float(precision.eps) * (1 - np.log(np.maximum(mean, _TINY)))
    noise += len(draws) * np.finfo(np.float64).eps
    return ((relative_std > noise) & (mean > precision.tiny)).any(axis=1)


def _count_votes(block: np.ndarray) -> np.ndarray:
    _, n_rows, n_classes = block.shape
    cells = block.argmax(axis=2) + n_classes * np.arange(n_rows)  # (S, N)
    counts = np.bincount(cells.ravel(), minlength=n_rows * n_classes)
    return counts.reshape(n_rows, n_classes)
