"""The regressor's posterior: a mix of three predictions, with calibrated errors.

They are a linear regression on the sources' answers, that plus the features' prediction
of its residuals, and the features alone. So a useless source gets no share.

Shapes: N rows, S draws.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base import Copies, Warp
from .._utils import child_seed
from ._number_errors import ErrorModel, mixing_shares
from ._number_features import FeatureFit, FeatureLearner
from ._number_line import Design, Line, design, fit_line
from ._number_sources import NumberRows, ScaledAnswers, Sources

_MIN_LABELS = 3  # for held-out errors to judge the features by
_LABELS_FOR_BOUND = 6


@dataclass(frozen=True)
class Stack:
    """``shares`` are those of the line, of the corrected line and of the features."""

    sources: Sources
    line: Line
    correction: FeatureFit | None
    direct: FeatureFit | None
    shares: np.ndarray
    errors: ErrorModel
    bound: Warp | None  # keeps predictions on the labels' side of zero

    def _fits(self) -> list[tuple[float, FeatureFit]]:
        pairs = zip(self.shares[1:], (self.correction, self.direct), strict=True)
        return [(share, fit) for share, fit in pairs if share and fit is not None]

    def _design(self, rows: NumberRows) -> tuple[ScaledAnswers, Design]:
        answers = self.sources(rows)
        return answers, design(self.sources, answers, self.line.coefficients)

    def _mean(self, rows: NumberRows, found: Design) -> np.ndarray:
        mean = (1 - self.shares[2]) * (found.columns @ self.line.coefficients)
        return mean + sum(
            s * fit.model.predict(rows.features) for s, fit in self._fits()
        )

    def _bounded(self, values: np.ndarray) -> np.ndarray:
        return values if self.bound is None else self.bound.within_bound(values)

    def mean(self, rows: NumberRows) -> np.ndarray:
        return self._bounded(self._mean(rows, self._design(rows)[1]))

    def summary(self, rows: NumberRows, confidence_level: float) -> np.ndarray:
        """Return (N, 4) means, deviations and the bounds of intervals."""
        answers, found = self._design(rows)
        columns = found.columns
        line = np.stack([columns @ self.line.coefficients, self.line.variance(columns)])
        others = [share * fit.moments(rows.features) for share, fit in self._fits()]
        mean, variance = _mix(self.shares, self.line, line, found, others)
        variance *= self.errors.factor(_error_predictors(self.sources, answers, found))
        return self.describe(mean, variance, confidence_level)

    def describe(
        self, mean: np.ndarray, variance: np.ndarray, confidence_level: float
    ) -> np.ndarray:
        deviation = np.sqrt(variance)
        ends = np.outer(deviation, self.errors.errors.interval(confidence_level))
        return np.c_[
            self._bounded(mean), deviation, self._bounded(mean[:, None] + ends)
        ]

    def epistemic_variance(self, rows: NumberRows) -> np.ndarray:
        """Return the variance that many draws approach."""
        line = (1 - self.shares[2]) * self.line.variance(self._design(rows)[1].columns)
        return line + sum(
            share * fit.epistemic_variance(rows.features) for share, fit in self._fits()
        )

    def draws(self, rows: NumberRows, n_draws: int, seed: int) -> np.ndarray:
        """Return (S, N) values of whole functions.

        The parts' errors are correlated, but their draws are independent. So their
        variances are mixed, since mixing the draws would understate the spread.
        """
        found = self._design(rows)[1]
        line = self.line.deviations(found.columns, n_draws, seed)
        draws = (
            self._bounded(self._mean(rows, found)) + np.sqrt(1 - self.shares[2]) * line
        )
        for i, (share, fit) in enumerate(self._fits()):
            own = child_seed(seed, i)
            draws += np.sqrt(share) * fit.deviations(rows.features, n_draws, own)
        return draws

    def embedding(self, rows: NumberRows) -> tuple[Any, np.ndarray]:
        """Return the features as a fitted model sees them, and the filled answers."""
        fits = [self.direct, self.correction]
        fits += [one.fit for one in self.sources.imitations if one is not None]
        models = [fit.model for fit in fits if fit and hasattr(fit.model, "embed")]
        features = models[0].embed(rows.features) if models else rows.features
        return features, self._design(rows)[1].filled * np.sqrt(self.sources.shares)


def fit_stack(
    sources: Sources,
    rows: NumberRows,
    y: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray | None,
    learner: FeatureLearner,
) -> tuple[Stack, np.ndarray]:
    """Return the posterior, and each row's leave-one-out `Stack.summary`."""
    answers = sources(rows)
    columns = design(sources, answers).columns
    units, evidence = _holdout_units(columns, y, weight, groups)
    line, held_out, evidence = fit_line(sources, columns, y, evidence, units)
    found = design(sources, answers, line.coefficients)

    correction = direct = None
    shares, others = np.array([1.0, 0, 0]), []
    if rows.features is not None and not sources.shares.any():
        direct, shares = learner.fit(rows.features, y, weight, groups), shares[::-1]
        others = [direct.held_out]
    elif rows.features is not None and len(set(units[weight > 0])) >= _MIN_LABELS:
        direct = learner.fit(rows.features, y, weight, groups)
        rest = y - columns @ line.coefficients
        correction = learner.fit(rows.features, rest, weight, groups)
        means = held_out[0], held_out[0] + correction.held_out[0], direct.held_out[0]
        shares = mixing_shares(y - np.stack(means), evidence)
        others = [shares[1] * correction.held_out, shares[2] * direct.held_out]

    mean, variance = _mix(shares, line, held_out, found, others)
    predictors = _error_predictors(sources, answers, found)
    errors = ErrorModel.of(y - mean, variance, predictors, evidence)
    stack = Stack(
        sources,
        line,
        correction if shares[1] else None,
        direct if shares[2] else None,
        shares,
        errors,
        None,
    )
    if np.count_nonzero(used := evidence > 0) >= _LABELS_FOR_BOUND:
        error = np.sqrt(np.average((y - mean) ** 2, weights=evidence))
        bound = Warp.spanning(y[used], evidence[used]).bounded(y[used], error)
        # The sources may well point to rows nearer to zero than any label.
        stack = replace(stack, bound=replace(bound, edge=0.0))
    return stack, stack.describe(mean, variance * errors.factor(predictors), 0.95)


def _mix(
    shares: np.ndarray,
    line: Line,
    moments: np.ndarray,
    found: Design,
    others: list[np.ndarray],
) -> np.ndarray:
    """Add the line's share of the means and variances (2, N) to the others'."""
    mixed = (1 - shares[2]) * moments + sum(others)
    mixed[1] += shares[0] * line.noise + (1 - shares[2]) * found.gap_variance
    mixed[1] = np.maximum(mixed[1], 1e-12 * line.noise)
    return mixed


def _error_predictors(
    sources: Sources, answers: ScaledAnswers, found: Design
) -> np.ndarray:
    """Return (N, F) predictors of the size of a row's error.

    They are each source's level, its confidence, whether it abstains, and how far its
    answer is from the features' prediction.
    """
    gaps = np.isnan(answers.given)
    deviations = np.sqrt(sources.covariance.diagonal())
    surprise = abs(answers.given - answers.expected) / deviations
    predictors = [
        2 * answers.confidence,
        gaps,
        np.where(gaps, 0, surprise.clip(0, 3) - 0.8) / 2,
    ]
    for scale, filled in zip(sources.scales, found.filled.T, strict=True):
        angles = np.pi * scale.rank(filled)
        predictors.append(np.cos(np.outer(angles, [1, 2, 3, 4])) / [1, 1, 2, 2])
    return np.hstack(predictors)


def _holdout_units(
    columns: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return codes of the rows to hold out together, and what each row counts for.

    Copies count as one row. A group's rows count as the root of their number, which is
    between all and one.
    """
    units = np.arange(len(y))
    # Without features that vary, equal answers and labels are no sign of a copy.
    if weight.any() and len(np.unique(columns, axis=0)) > len(y) / 4:
        copies = Copies(columns, y, weight)
        units[copies.order] = copies.firsts[copies.codes()[copies.order]]
    sizes = np.bincount(units)[units]
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        return units, weight / sizes / np.sqrt(np.bincount(units, 1 / sizes)[units])
    return units, weight / sizes
