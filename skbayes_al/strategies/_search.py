"""Bayesian optimisation over a pool: greedy batches for an acquisition function.

A pass over the pool keeps a shortlist, and the score of the best row left out. Scores
never rise as the batch grows, so a pick that beats that score is the best of the whole
pool. Once none does, the pool is read again.

Shapes: S draws, N rows, T sets of scores, which the picks use in turn.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from modAL.models import Committee
from sklearn.base import BaseEstimator, is_classifier

from .._containers import check_finite, count_rows
from .._draws import chunk_sampler, unwrap
from .._utils import as_seed, check_flag
from ._coverage import cover_evenly, random_instead
from ._distances import NoDistancesError, is_fitted
from ._query import Query, labeled_rows
from ._scoring import map_chunks

_SHORTLIST = 4096
_LEAST_PER_TURN = 128
_NEAR = 0.1  # of a pick's deviation: the RMS gap between its draws and a near copy's
_BLOCK = 256


class Acquisition(Protocol):
    """An acquisition function. Pick number i goes by row ``i % T`` of its scores."""

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """Score (S, N) draws as (T, N), given the picks so far."""

    def add(self, draws: np.ndarray) -> None:
        """Condition on a pick's (S,) draws. No score may rise."""


def search(
    query: Query,
    rule: Acquisition,
    maximize: bool,
    X_labeled: Any,
    progress: bool,
    *,
    fresh_draws: bool = False,
) -> np.ndarray:
    """Return the rule's picks, or before the first fit, rows that cover the pool."""
    sign = 1 if check_flag(maximize, "maximize") else -1
    _refuse_classifier(query.learner)
    if not is_fitted(query.learner):
        try:
            return cover_evenly(query, X_labeled, progress)
        except NoDistancesError as error:
            return random_instead(query, error, stacklevel=4)
    seed = as_seed(query.rng) if fresh_draws and _takes_seed(query.learner) else None
    sample = chunk_sampler(query.learner, "predict_samples", query.n_samples, seed)
    batch = _Batch(query, rule, lambda rows: sign * _one_target(sample(rows)))
    batch.add_pending(X_labeled)
    while len(batch.picks) < query.n_instances:
        batch.extend(progress)
    if not batch.has_spread:
        warnings.warn(
            "The model's draws are equal on every row, so the picks are greedy, by its "
            "prediction alone. Use several draws from a posterior with some spread "
            "(n_samples above 1, a dropout rate above 0, not 'map').",
            stacklevel=3,
        )
    return np.array(batch.picks, np.intp)


def mean_and_deviations(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split (S, N) draws into means, and deviations whose products are covariances."""
    shifted = draws - draws[0]  # so that equal draws give exact zeros
    mean = sum(shifted) / len(draws)  # rounded alike for any number of rows
    return draws[0] + mean, (shifted - mean) / np.sqrt(len(draws))


class _Batch:
    """The picks so far, and the draws of the rows whose near copies are skipped."""

    def __init__(
        self, query: Query, rule: Acquisition, predict: Callable[[Any], np.ndarray]
    ) -> None:
        self.query, self.rule, self.predict = query, rule, predict
        self.picks: list[int] = []
        self.has_spread = False
        self._taken: list[np.ndarray] = []
        self._skips_copies = True
        self._tie_seed = as_seed(query.rng)

    def add_pending(self, X_labeled: Any) -> None:
        """Skip near copies of the pending rows, which are asked for but not taught."""
        if X_labeled is None or not count_rows(X_labeled, "X_labeled"):
            return
        draws = self._draws_of(X_labeled)
        if (taught := getattr(self.query.learner, "X_training", None)) is not None:
            draws = draws[:, ~_near_copies(draws, self._draws_of(taught))]
        self._taken.extend(draws.T)

    def _draws_of(self, X: Any) -> np.ndarray:
        with labeled_rows(self.query.learner, X) as rows:
            chunks = map_chunks(rows, self.predict, _checked, None, False)
            return np.hstack([draws for _, draws in chunks])

    def extend(self, progress: bool) -> None:
        """Read the pool once, and make as many picks as that pass can settle."""
        positions, draws, cutoffs = _shortlist(self._open_rows(progress), self.rule)
        if not len(positions):
            self._skips_copies = False
        scores, is_open = self.rule.scores(draws), np.ones(len(positions), bool)
        n_before, means = len(self.picks), draws.mean(axis=0)
        while len(self.picks) < self.query.n_instances and is_open.any():
            turn = len(self.picks) % len(scores)
            best = np.where(is_open, scores[turn], -np.inf).argmax()
            if len(self.picks) > n_before and scores[turn, best] < cutoffs[turn]:
                return
            self.picks.append(positions[best])
            self._taken.append(draws[:, best].copy())
            self.rule.add(draws[:, best])
            scores, is_open[best] = self.rule.scores(draws), False
            if self._skips_copies:
                # A near copy has a similar mean. The 2 allows for round-off.
                like = abs(means - means[best]) <= 2 * _NEAR * draws[:, best].std()
                is_open[like] &= ~_near_copies(draws[:, like], draws[:, [best]])

    def _open_rows(self, progress: bool) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield the positions, tie-breaks and draws of rows that may be picked."""
        rng = np.random.default_rng(self._tie_seed)
        chunks = map_chunks(self.query, self.predict, _checked, None, progress)
        for positions, draws in chunks:
            self.has_spread |= bool((draws != draws[0]).any())
            ties, is_open = rng.random(len(positions)), ~np.isin(positions, self.picks)
            if self._taken and self._skips_copies:
                is_open &= ~_near_copies(draws, np.column_stack(self._taken))
            yield positions[is_open], ties[is_open], draws[:, is_open]


def _shortlist(
    chunks: Iterator[tuple[np.ndarray, ...]], rule: Acquisition
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each turn's best rows in tie-break order, their draws, and (T,) cutoffs.

    No row that is left out scores above a turn's cutoff.
    """
    held: list[np.ndarray] = []
    for chunk in chunks:
        parts = [*chunk, rule.scores(chunk[-1])]
        if held:
            parts = [np.hstack(pair) for pair in zip(held, parts, strict=True)]
        _, ties, _, scores = parts
        depth = max(_SHORTLIST // len(scores), _LEAST_PER_TURN)
        kept, cutoffs = np.argsort(ties), np.full(len(scores), -np.inf)
        if len(kept) >= depth:
            scores = scores[:, kept]
            cutoffs = np.partition(scores, -depth, axis=1)[:, -depth]
            above, level = scores > cutoffs[:, None], scores == cutoffs[:, None]
            room = depth - above.sum(axis=1, keepdims=True)
            kept = kept[(above | (level & (level.cumsum(axis=1) <= room))).any(axis=0)]
        held = [part[..., kept] for part in parts]
    return held[0], held[2], cutoffs


def _near_copies(draws: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Mark the rows that have nearly the same draws as one of the others."""
    mean, deviations = mean_and_deviations(draws)
    variance = np.einsum("sn,sn->n", deviations, deviations)
    near = np.zeros(len(mean), bool)
    for start in range(0, others.shape[1], _BLOCK):
        its_mean, its_deviations = mean_and_deviations(others[:, start:][:, :_BLOCK])
        its_variance = (its_deviations**2).sum(axis=0)
        gaps = (mean[:, None] - its_mean) ** 2 + variance[:, None] + its_variance
        gaps -= 2 * deviations.T @ its_deviations
        near |= (gaps <= _NEAR**2 * its_variance).any(axis=1)
    return near


def _one_target(draws: np.ndarray) -> np.ndarray:
    draws = np.asarray(draws, np.float64)
    if draws.ndim > 2 and (n_targets := np.prod(draws.shape[2:])) > 1:
        raise ValueError(
            f"The best row is the best by one number, and this model has {n_targets} "
            "targets. Fit it to one of them, or to a score that combines them."
        )
    return draws.reshape(draws.shape[:2])


def _checked(draws: np.ndarray) -> np.ndarray:
    check_finite(draws.T)
    return draws


def _refuse_classifier(learner: Any) -> None:
    model = unwrap(learner, allow_unfitted=True)[1]
    if isinstance(model, Committee) or (
        isinstance(model, BaseEstimator) and is_classifier(model)
    ):
        raise TypeError(
            "This strategy looks for the highest or lowest number, and "
            f"{type(model).__name__} is a classifier. Use a regressor such as "
            "GPRegressor, or relevance_sampling to find the rows of one class."
        )


def _takes_seed(learner: Any) -> bool:
    """Return whether the draws can be reseeded, which a user's model may not allow."""
    method = getattr(unwrap(learner)[1], "predict_samples", None)
    return method is None or "random_state" in inspect.signature(method).parameters
