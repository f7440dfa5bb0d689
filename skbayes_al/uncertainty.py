"""Uncertainty scores: pure functions from posterior draws to one number a row.

Each takes class probabilities shaped ``(n_samples, n_rows, n_classes)``, as
``predict_proba_samples`` gives them. A higher score is more uncertain. With
``multilabel=True`` each tag is scored as two classes, present and absent.

Draws for each pixel or token, ``(n_samples, n_rows, ..., n_classes)``, give scores
shaped ``(n_rows, ...)``, which are 0 at padding. `score_maps` gets those from a model
without holding its draws.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from ._base import put_rows
from ._containers import NonFiniteRowError, count_rows, from_tensor, renumbering
from ._draws import is_dense, summarize_draws, unwrap

__all__ = [
    "bald",
    "expected_entropy",
    "mean_std",
    "predictive_entropy",
    "score_maps",
    "variation_ratios",
]

# Shapes: S draws, N rows, C classes.

_TINY = np.finfo(np.float64).tiny
# A block and its temporaries stay in the processor's cache.
_BLOCK_ENTRIES = 2**16
# Wide enough for half precision, and far too narrow for logits or swapped axes.
_SUM_TOLERANCE = 0.01
_ROUNDING = 1e-6  # by which a mean of probabilities may pass 1 in float32


def predictive_entropy(draws: ArrayLike, *, multilabel: bool = False) -> np.ndarray:
    """Compute the entropy of the mean prediction: the total uncertainty.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, ..., n_classes)
        Class probabilities under each posterior draw.
    multilabel : bool, default=False
        Take the last axis as tags, each with its own probability, and add up
        their scores.

    Returns
    -------
    ndarray of shape (n_rows, ...)
        Nats, from 0 to ``log(n_classes)``, in float64.

    Examples
    --------
    >>> predictive_entropy([[[1.0, 0.0]], [[0.0, 1.0]]]).round(3)
    array([0.693])
    """
    if (draws := np.asarray(from_tensor(draws))).ndim > 3:
        return _by_position(predictive_entropy, draws, multilabel)
    if multilabel:
        return _by_tag(predictive_entropy, draws, np.sum)
    return reduce_draws(draws, lambda _, mean: _entropy_terms(mean).sum(axis=1))


def expected_entropy(draws: ArrayLike, *, multilabel: bool = False) -> np.ndarray:
    """Compute the mean entropy of the draws: the aleatoric uncertainty.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, ..., n_classes)
        Class probabilities under each posterior draw.
    multilabel : bool, default=False
        Take the last axis as tags, each with its own probability, and add up
        their scores.

    Returns
    -------
    ndarray of shape (n_rows, ...)
        Nats, from 0 to ``log(n_classes)``, in float64.

    Examples
    --------
    >>> expected_entropy([[[1.0, 0.0]], [[0.0, 1.0]]])
    array([0.])
    """
    if (draws := np.asarray(from_tensor(draws))).ndim > 3:
        return _by_position(expected_entropy, draws, multilabel)
    if multilabel:
        return _by_tag(expected_entropy, draws, np.sum)
    return reduce_draws(
        draws, lambda block, _: _entropy_terms(block).mean(axis=0).sum(axis=1)
    )


def bald(draws: ArrayLike, *, multilabel: bool = False) -> np.ndarray:
    """Compute the mutual information between a row's label and the model.

    This is `predictive_entropy` minus `expected_entropy`: the epistemic uncertainty,
    which more labels can remove (Houlsby et al., 2011, "Bayesian Active Learning for
    Classification and Preference Learning").

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, ..., n_classes)
        Class probabilities under each posterior draw.
    multilabel : bool, default=False
        Take the last axis as tags, each with its own probability, and add up
        their scores.

    Returns
    -------
    ndarray of shape (n_rows, ...)
        Nats, from 0 to the predictive entropy, in float64. Exactly 0 where the
        draws differ only by the rounding of their dtype.

    Examples
    --------
    The draws disagree on the first row, and agree that the second is a coin toss.

    >>> bald([[[1.0, 0.0], [0.5, 0.5]], [[0.0, 1.0], [0.5, 0.5]]]).round(3)
    array([0.693, 0.   ])
    """
    if (draws := np.asarray(from_tensor(draws))).ndim > 3:
        return _by_position(bald, draws, multilabel)
    if multilabel:
        return _by_tag(bald, draws, np.sum)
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


def variation_ratios(
    draws: ArrayLike, *, votes: bool = False, multilabel: bool = False
) -> np.ndarray:
    """Compute 1 minus the largest mean probability.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, ..., n_classes)
        Class probabilities under each posterior draw.
    votes : bool, default=False
        Let each draw vote for its likeliest class, and give the share of votes
        that the winner did not get.
    multilabel : bool, default=False
        Take the last axis as tags, each with its own probability, and average
        their scores.

    Returns
    -------
    ndarray of shape (n_rows, ...)
        From 0 to ``1 - 1 / n_classes``, in float64.

    Examples
    --------
    >>> draws = [[[0.9, 0.1]], [[0.6, 0.4]]]
    >>> variation_ratios(draws), variation_ratios(draws, votes=True)
    (array([0.25]), array([0.]))
    """
    if (draws := np.asarray(from_tensor(draws))).ndim > 3:
        return _by_position(partial(variation_ratios, votes=votes), draws, multilabel)
    if multilabel:
        return _by_tag(partial(variation_ratios, votes=votes), draws, np.mean)

    def score(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
        support = _count_votes(block) if votes else mean  # (N, C)
        total = support.sum(axis=1)
        # Adding up the losers keeps a score that 1 - max would round away.
        support[np.arange(len(support)), support.argmax(axis=1)] = 0
        return support.sum(axis=1) / total

    return reduce_draws(draws, score)


def mean_std(draws: ArrayLike, *, multilabel: bool = False) -> np.ndarray:
    """Compute each class's standard deviation over the draws, averaged over classes.

    Parameters
    ----------
    draws : array-like of shape (n_samples, n_rows, ..., n_classes)
        Class probabilities under each posterior draw.
    multilabel : bool, default=False
        Take the last axis as tags, each with its own probability, and average
        their scores.

    Returns
    -------
    ndarray of shape (n_rows, ...)
        From 0 to 0.5, in float64, with ``ddof=0``. Exactly 0 where the draws differ
        only by the rounding of their dtype.

    Examples
    --------
    >>> mean_std([[[1.0, 0.0]], [[0.0, 1.0]]])
    array([0.5])
    """
    if (draws := np.asarray(from_tensor(draws))).ndim > 3:
        return _by_position(mean_std, draws, multilabel)
    if multilabel:
        return _by_tag(mean_std, draws, np.mean)
    draws = check_draws(draws)

    def score(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
        deviation = _ratio(block, mean)  # (S, N, C)
        deviation -= 1
        deviation *= deviation
        relative_std = np.sqrt(deviation.mean(axis=0))  # (N, C)
        return (mean * relative_std).mean(axis=1) * _differ(relative_std, mean, draws)

    return reduce_draws(draws, score)


def score_maps(model: Any, X: Any, *, n_samples: int | None = None) -> Bunch:
    """Compute every score for each pixel or token, without holding the draws.

    The results equal the other functions' on ``predict_proba_samples``, to within
    about 1e-5. Memory does not grow with the number of draws.

    Parameters
    ----------
    model : estimator
        A `BNNClassifier` that was fitted to a label for each pixel or token, however
        it is wrapped.
    X : array-like, Dataset or dict of n_rows
        Images or texts, as ``predict_proba`` takes them.
    n_samples : int, default=None
        The number of draws. By default, the estimator's.

    Returns
    -------
    Bunch
        ``proba``, as from ``predict_proba``; and ``predictive_entropy``,
        ``expected_entropy``, ``bald``, ``mean_std`` and ``variation_ratios``, each a
        float32 array of shape (n_rows, H, W) or (n_rows, T). All are 0 at padding.

    Examples
    --------
    >>> from torch import nn
    >>> from skbayes_al import BNNClassifier
    >>> images = np.random.default_rng(0).random((4, 8, 6))
    >>> net = nn.Sequential(nn.Conv2d(1, 9, 1), nn.Dropout2d(), nn.Conv2d(9, 2, 1))
    >>> model = BNNClassifier(net, max_epochs=5).fit(images, images > 0.5)
    >>> score_maps(model, images).bald.shape
    (4, 8, 6)
    """
    if not is_dense(model):
        check_is_fitted(unwrap(model)[1])
        raise ValueError(
            "score_maps needs a BNNClassifier that was fitted to a label for each "
            "pixel or token. For other models, pass predict_proba_samples(model, X) to "
            "a score, such as bald."
        )
    if not (n_rows := count_rows(X)):
        raise ValueError("X has 0 rows, and at least one is needed.")
    names = [name for name in __all__ if name != "score_maps"]
    maps = Bunch()
    for rows, summary in summarize_draws(model, X, names, n_samples):
        parts = {name: getattr(summary, name)() for name in names}
        for name, part in {"proba": summary.proba, **parts}.items():
            maps[name] = put_rows(maps.get(name), n_rows, rows, part)
    return maps


def _by_position(score: Callable[..., np.ndarray], draws: Any, tags: bool) -> Any:
    """Score each pixel or token as a row. Padding has no probability at all."""
    if tags:
        raise ValueError(
            "With multilabel=True, draws must have shape (n_samples, n_rows, n_tags); "
            f"got shape {draws.shape}."
        )
    n_samples, n_rows, *middle, n_classes = draws.shape
    scores = np.zeros((n_rows, *middle))
    for row in range(n_rows):
        flat = draws[:, row].reshape(n_samples, scores[row].size, n_classes)
        real: Any = np.any(check_draws(flat).any(axis=0), axis=1)
        with renumbering(np.broadcast_to(row, len(real))):
            scores[row].reshape(-1)[real] = score(flat if real.all() else flat[:, real])
    return scores


def _by_tag(
    score: Callable[[np.ndarray], np.ndarray], draws: Any, join: Callable[..., Any]
) -> np.ndarray:
    """Score each tag as two classes, and join the scores of a row's tags."""
    draws = check_draws(draws)
    dtype = np.float64 if draws.dtype.itemsize >= 8 else np.float32

    def joined(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
        # Near 1, a probability's rounding would be a large part of its complement.
        equal = np.ptp(block, axis=0) <= 16 * np.finfo(dtype).eps * mean
        block = np.where(equal, block[0], block).reshape(len(block), -1)
        scores = score(two_classes(block.astype(dtype, copy=False)))
        return join(scores.reshape(mean.shape), axis=1)

    return reduce_draws(draws, joined, multilabel=True)


def two_classes(proba: np.ndarray, axis: int = -1) -> np.ndarray:
    """Give tags' probabilities a new axis: absent, then present."""
    return np.stack([np.maximum(1 - proba, 0), proba], axis)


def _entropy_terms(proba: np.ndarray) -> np.ndarray:
    # Normalising makes a certain prediction exactly 1, and its entropy exactly 0.
    proba = proba / np.maximum(proba.sum(axis=-1, keepdims=True), _TINY)
    return proba * abs(np.log(np.maximum(proba, _TINY)))


def _ratio(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Divide the draws by their mean in place, avoiding zeros."""
    block *= 1 / np.maximum(mean, _TINY)
    block += _TINY
    return block


def _differ(
    relative_std: np.ndarray, mean: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Return for each row whether any class varies by more than round-off."""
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


class BadDrawsError(NonFiniteRowError):
    """A row's draws are not probabilities."""

    def __str__(self) -> str:
        return (
            f"The draws for row {self.row} (counting from 0) are not probabilities: "
            "they hold NaN or a negative value, or do not sum to 1 over the classes. "
            "Check that row of X for NaN, and that the draws are probabilities, not "
            "logits, shaped (n_samples, n_rows, n_classes). For several tags a row, "
            "pass multilabel=True to a score, or give the model multilabel_ = True."
        )


def check_draws(draws: Any) -> np.ndarray:
    """Return ``draws`` as an (S, N, C) array, without reading its values."""
    draws = np.asarray(from_tensor(draws))
    if draws.ndim != 3 or draws.shape[0] == 0 or draws.shape[2] == 0:
        raise ValueError(
            "draws must have shape (n_samples, n_rows, n_classes), with at least one "
            f"draw and one class; got shape {draws.shape}. Use predict_proba_samples, "
            "or proba[None] for the output of predict_proba."
        )
    if draws.dtype.kind not in "biuf":
        raise ValueError(f"draws must hold numbers; got dtype {draws.dtype}.")
    return draws


def reduce_draws(
    draws: Any,
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    multilabel: bool = False,
) -> np.ndarray:
    """Apply ``score(block, mean)`` to blocks of rows, checking each.

    ``block`` is a float64 (S, N, C) copy that ``score`` may overwrite, and ``mean``
    its (N, C) mean. A score that sums over the draws first and the classes last
    gives each row the same bits whatever other rows come with it.
    """
    draws = check_draws(draws)
    n_samples, n_rows, n_classes = draws.shape
    step = max(1, _BLOCK_ENTRIES // (n_samples * n_classes))
    scores = np.empty(n_rows)
    for start in range(0, n_rows, step):
        block = draws[:, start : start + step].astype(np.float64, order="C")
        with np.errstate(invalid="ignore", over="ignore"):
            mean = block.sum(axis=0) / n_samples
            if multilabel:
                valid = block.max(axis=0).max(axis=1) <= 1 + _ROUNDING
            else:
                totals = np.einsum("snc->sn", block)  # faster than sum on a short axis
                valid = (abs(totals - 1) <= _SUM_TOLERANCE).all(axis=0)
        if not valid.all() or block.min() < 0:
            valid &= (block >= 0).all(axis=(0, 2))
            raise BadDrawsError(start + int(valid.argmin()))
        scores[start : start + step] = score(block, mean)
    return scores
