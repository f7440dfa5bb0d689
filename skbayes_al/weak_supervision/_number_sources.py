"""Numeric weak labels: putting the sources on one scale, and imputing missing ones.

Nothing here depends on a true label. Shapes: N rows, J sources, K imputations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._containers import count_rows, stack_rows, take_rows
from ._columns import Ranks, as_numbers
from ._number_features import FeatureFit, FeatureLearner
from ._seen import SeenRows

# Answers that the features learn from. Chosen in benchmarks/weak_labels/regression.py.
_MAX_ANSWERS = 1000
_MIN_ANSWERS = 5
_FAR = 2.0  # ranges of the other answers, beyond which one is an outlier
_N_IMPUTATIONS = 16
_N_KNOTS = 101


@dataclass(frozen=True)
class NumberRows:
    """Some rows' features or None, answers (N, J) with NaN, and confidences."""

    features: Any
    answers: np.ndarray
    confidences: np.ndarray

    @classmethod
    def of(
        cls, features: Any, answers: Sequence[Any], confidences: Sequence[Any]
    ) -> "NumberRows":
        """Check what `split_columns` gives."""
        n_rows = len(answers[0]) if features is None else count_rows(features)
        columns = [
            as_numbers(column, "A regressor's weak columns") for column in answers
        ]
        columns += [np.full(n_rows, np.nan) if c is None else c for c in confidences]
        if any(len(column) != n_rows for column in columns):
            raise ValueError(
                f"Each weak or confidence column needs one number a row, {n_rows} in "
                f"all; got {[len(column) for column in columns]}."
            )
        return cls(features, *np.hsplit(np.column_stack(columns), 2))

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, some: Any) -> "NumberRows":
        features = None if self.features is None else take_rows(self.features, some)
        return NumberRows(features, self.answers[some], self.confidences[some])


@dataclass(frozen=True)
class Scale:
    """Standardises one source's answers. An outlier becomes NaN."""

    mean: float
    deviation: float
    fence: tuple[float, float]
    knots: np.ndarray  # distinct standardised answers, and their ranks from 0 to 1
    ranks: np.ndarray

    @classmethod
    def of(cls, answers: np.ndarray) -> "Scale":
        values = np.sort(answers[abs(answers) < 1e100])
        if not len(values):
            return cls(0.0, 1.0, (np.inf, -np.inf), np.zeros(1), np.full(1, 0.5))
        fence = _fence(values)
        values = values[(fence[0] <= values) & (values <= fence[1])]
        mean = values.mean()
        deviation = values.std() if np.ptp(values) else abs(mean) or 1.0
        shares = np.linspace(0, 1, _N_KNOTS)
        knots = np.unique(np.quantile(values, shares, method="nearest"))
        twice = values.searchsorted(knots) + values.searchsorted(knots, "right")
        knots = (knots - mean) / deviation
        return cls(mean, deviation, fence, knots, twice / (2 * len(values)))

    def __call__(self, answers: np.ndarray) -> np.ndarray:
        is_inlier = (self.fence[0] <= answers) & (answers <= self.fence[1])
        return (np.where(is_inlier, answers, np.nan) - self.mean) / self.deviation

    def rank(self, standardised: np.ndarray) -> np.ndarray:
        return np.interp(standardised, self.knots, self.ranks)


def _fence(values: np.ndarray) -> tuple[float, float]:
    """Grow the sorted values' middle outward, until a wide gap, and add a margin."""
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    if low == high:  # where most answers are zero, say, the few others are the signal
        low, high = np.quantile(np.unique(values), [0.1, 0.9], method="nearest")
    far = _FAR + 40 / len(values)  # few answers show little of their range
    # Two steps take in a long tail. More would take in scattered outliers too.
    for _ in range(2):
        margin = far * (high - low)
        near = values[(low - margin <= values) & (values <= high + margin)]
        low, high = near[[0, -1]]
    margin = far * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin


@dataclass(frozen=True)
class Imitation:
    """Predicts a source's answers from the features, never from a row's own answer."""

    fit: FeatureFit
    seen: SeenRows

    def __call__(self, features: Any) -> np.ndarray:
        places = self.seen.find(features)
        guesses = self.fit.held_out[0, places]
        if len(new := np.flatnonzero(places < 0)):
            guesses[new] = self.fit.model.predict(take_rows(features, new))
        return guesses


@dataclass(frozen=True)
class ScaledAnswers:
    """Standardised answers and the features' predictions of them, all (N, J)."""

    given: np.ndarray  # NaN where missing
    expected: np.ndarray
    confidence: np.ndarray  # ranks from -1/2 to 1/2, and 0 where missing


@dataclass(frozen=True)
class Sources:
    """The sources' scales and imitations, and their covariance.

    Without a true label, the target is ``mean + deviation * answers @ shares``.
    """

    scales: list[Scale]
    ranks: list[Ranks]
    imitations: list[Imitation | None]
    covariance: np.ndarray  # (J, J), of the answers less the features' predictions
    shares: np.ndarray
    mean: float
    deviation: float

    @classmethod
    def of(
        cls,
        parts: Sequence[NumberRows],
        groups: np.ndarray | None,
        learner: FeatureLearner,
    ) -> "Sources":
        """Learn from sets of rows. ``groups`` runs through them all."""
        answers = np.vstack([part.answers for part in parts])
        scales = [Scale.of(column) for column in answers.T]
        ranks = [Ranks(c) for c in np.vstack([part.confidences for part in parts]).T]
        given = _standardised(scales, answers)
        order = np.random.default_rng(learner.seed).permutation(len(given))
        expected, imitations = np.full(given.shape, np.nan), list[Imitation | None]()
        for column, guesses in zip(given.T, expected.T, strict=True):
            rows = np.sort(order[~np.isnan(column[order])][:_MAX_ANSWERS])
            varies = len(rows) >= _MIN_ANSWERS and np.ptp(column[rows]) > 0
            if parts[0].features is None or not varies:
                guesses[:] = 0
                imitations.append(None)
                continue
            X, own = _features_at(parts, rows), None if groups is None else groups[rows]
            fit = learner.fit(X, column[rows], np.ones(len(rows)), own)
            guesses[rows] = fit.held_out[0]
            imitations.append(Imitation(fit, SeenRows(X)))
        has_answers = ~np.isnan(given).all(axis=0)
        shares = _reliability(given, expected) * has_answers
        shares /= shares.sum() or 1
        units = _common_units(scales, shares)
        return cls(
            scales, ranks, imitations, _covariance(given - expected), shares, *units
        )

    def __call__(self, rows: NumberRows) -> ScaledAnswers:
        given = _standardised(self.scales, rows.answers)
        expected = np.zeros(given.shape)
        for column, imitation in zip(expected.T, self.imitations, strict=True):
            if imitation is not None and len(rows):
                column[:] = imitation(rows.features)
        pairs = zip(self.ranks, rows.confidences.T, strict=True)
        confidence = np.column_stack([rank(column) for rank, column in pairs])
        return ScaledAnswers(given, expected, confidence * ~np.isnan(given))

    def imputations(self, given: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return (K, N, J) answers, imputed from the features and the other sources."""
        filled = np.repeat(given[None], _N_IMPUTATIONS, axis=0)
        patterns, kinds = np.unique(np.isnan(given), axis=0, return_inverse=True)
        for kind, gaps in enumerate(patterns):
            rows, C = np.flatnonzero(kinds.ravel() == kind), self.covariance
            gain = np.linalg.solve(C[~gaps][:, ~gaps], C[~gaps][:, gaps])
            spread = np.linalg.cholesky(C[gaps][:, gaps] - C[gaps][:, ~gaps] @ gain)
            mean = expected[rows][:, gaps] + (given - expected)[rows][:, ~gaps] @ gain
            noise = _normal_points(int(gaps.sum())) @ spread.T
            filled[:, rows[:, None], np.flatnonzero(gaps)] = mean + noise[:, None]
        return filled


def _standardised(scales: list[Scale], answers: np.ndarray) -> np.ndarray:
    return np.column_stack([s(a) for s, a in zip(scales, answers.T, strict=True)])


def _features_at(parts: Sequence[NumberRows], rows: np.ndarray) -> Any:
    """Take sorted rows of the parts, without stacking a whole pool."""
    found, start = [], 0
    for part in parts:
        if len(own := rows[(start <= rows) & (rows < start + len(part))]):
            found.append(take_rows(part.features, own - start))
        start += len(part)
    return stack_rows(found)


def _correlations(columns: np.ndarray) -> np.ndarray:
    """Correlate each pair where both are known, shrunk by 10 uncorrelated rows."""
    known = (~np.isnan(columns)).astype(float)
    n_pairs = known.T @ known
    return pd.DataFrame(columns).corr().fillna(0).to_numpy() * n_pairs / (n_pairs + 10)


def _covariance(residuals: np.ndarray) -> np.ndarray:
    correlation = _correlations(residuals)
    np.fill_diagonal(correlation, 1)
    # Pairs that come from different rows need not make a valid matrix.
    sizes, axes = np.linalg.eigh(correlation)
    n_known = (~np.isnan(residuals)).sum(axis=0)
    deviation = np.sqrt((np.nansum(residuals**2, axis=0) + 1) / (n_known + 1))
    return (axes * sizes.clip(0.01)) @ axes.T * np.outer(deviation, deviation)


def _reliability(given: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Weigh each source by its best correlation with another, or the features."""
    correlation = _correlations(np.hstack([given, expected]))[: given.shape[1]]
    np.fill_diagonal(correlation, 0)
    best = correlation.max(axis=1).clip(0.05, 0.95)
    return best / (1 - best**2)  # the weights of a one-factor model


def _common_units(scales: list[Scale], shares: np.ndarray) -> tuple[float, float]:
    """Average the units of the sources that are on the scale of the most trusted."""
    means, deviations = np.array([(s.mean, s.deviation) for s in scales]).T
    alike = abs(np.log(deviations[:, None] / deviations)) < np.log(2.5)
    alike &= abs(means[:, None] - means) < 2 * deviations
    # Between two scales with much the same support, the first source's is taken.
    support = alike @ shares
    weight = alike[np.argmax(support >= support.max() / 2)] * (shares + 1e-12)
    return weight @ means / weight.sum(), weight @ deviations / weight.sum()


def _normal_points(n_columns: int) -> np.ndarray:
    """Return K fixed points whose columns are standard normal, and hardly related."""
    half = ndtri(0.5 + (np.arange(_N_IMPUTATIONS // 2) + 0.5) / _N_IMPUTATIONS)
    rng = np.random.default_rng(0)
    points = rng.permuted(np.tile(half, (n_columns, 1)), axis=1).T
    points = points * rng.choice([-1, 1], points.shape) / np.sqrt(np.mean(half**2))
    return np.vstack([points, -points])
