"""A weight for each column: by its scale, and by its relevance to the targets.

Shapes: N rows, D columns, K targets.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc, chdtri

from ._matrices import extremes
from ._scaling import find_words

# Chosen on the tuning tables of benchmarks/shared/tables.py, and on TF-IDF features.
_FALSE_DISCOVERIES = 0.3  # the false discovery rate among relevant columns
_RELEVANCE_GAIN = 2.0
_SUPPORT = 5.0  # expected rows outside the commonest class, at which a test half counts
_MAX_USELESS = 128  # the total weight, in columns, of those that fail the test
_SPARSE = 1.5  # the squared log ratio of scales that is tolerated in sparse data


class ColumnStatistics:
    """The moments of an array's or a CSR array's columns, over weighted rows."""

    def __init__(self, X: Any, weight: np.ndarray) -> None:
        self._low, self._high = extremes(X)
        self._weight, self._words = weight, find_words(X)
        self._n_filled = np.ravel((X != 0).sum(axis=0))
        share = weight / weight.sum()
        self.mean = share @ X
        # Centring avoids cancellation in columns such as time stamps.
        self._X = X if sp.issparse(X) else X - self.mean
        self._centre = self.mean * sp.issparse(X)
        self.variance = share @ (self._X * self._X) - self._centre**2
        # A column that varies only by round-off, as 0.1 + 0.2 and 0.3 do, is constant.
        round_off = 1e-15 * np.maximum(self._high, -self._low)
        self.varies = (self._high > self._low + round_off) & (self.variance > 0)

    def even_units(self) -> np.ndarray:
        """Return weights that undo the significant differences between column scales.

        So a table of mixed units is standardised, and embeddings and TF-IDF are not.
        """
        low, high, mean, varies = self._low, self._high, self.mean, self.varies
        if not varies.any():
            return np.ones(len(mean))
        # A column's scale is that of its non-zero values, however rare they are.
        n_rows, n_values = len(self._weight), self._n_filled[varies]
        two_valued = self.variance >= (1 - 1e-6) * (high - mean) * (mean - low)
        when_filled = np.sqrt(self.variance[varies] * n_rows / n_values)
        logs = np.log(np.where(two_valued[varies], (high - low)[varies], when_filled))
        gaps = logs - np.median(logs)
        chance = 6 / np.maximum(n_values - 1, 1)  # a dozen variances of a log deviation
        chance += _SPARSE * (1 - n_values.mean() / n_rows)
        corrections = gaps * (1 - chance / np.maximum(gaps**2, chance))
        # A word that is in every text hardly varies, but must not be scaled up.
        corrections[self._words[varies] & (corrections < 0)] = 0
        # A column that is constant so far may turn out as wide as the widest.
        weights = np.full(len(mean), np.exp(-corrections.max()))
        weights[varies] = np.exp(-corrections)
        return weights

    def relevance(self, targets: np.ndarray, exclusive: bool) -> np.ndarray:
        """Weigh columns by how far a chi-squared test exceeds chance.

        The (N, K) targets are shares of classes that are ``exclusive``, or of tags.
        Weights that overfitted would make the leave-one-out predictions optimistic.
        """
        weight = self._weight
        totals = weight @ targets
        spread = totals if exclusive else totals * (1 - totals / weight.sum())
        seen = spread > 1e-9 * weight.sum()
        if (dof := seen.sum() - exclusive) < 1:
            return np.ones(len(self.mean))
        # The test gives false positives on a rare value in a rare class.
        rates = totals[seen] / weight.sum()
        rest = 1 - rates.max() if exclusive else np.minimum(rates, 1 - rates).mean()
        return self._weights_from_test(targets[:, seen], spread[seen], dof, rest)

    def relevance_to_numbers(self, targets: np.ndarray) -> np.ndarray:
        """As `relevance`, by each column's correlations with (N, K) real targets."""
        weight = self._weight
        targets = targets - np.average(targets, axis=0, weights=weight)
        spread = weight @ targets**2
        if not (seen := spread > 0).any():
            return np.ones(len(self.mean))
        return self._weights_from_test(targets[:, seen], spread[seen], seen.sum(), 0.5)

    def _weights_from_test(
        self, targets: np.ndarray, spread: np.ndarray, dof: int, rest: float
    ) -> np.ndarray:
        varies, weights = self.varies, np.ones(len(self.mean))
        if not varies.any():
            return weights
        totals, mean = self._weight @ targets, self._centre[varies]
        # (K, D), and sparse if X is.
        sums = sp.csr_array(targets.T * self._weight) @ self._X[:, varies]
        # The squares of sums - totals * mean, expanded so that nothing becomes dense.
        statistic = (1 / spread) @ (sums * sums) - 2 * mean * ((totals / spread) @ sums)
        statistic += mean**2 * (totals**2 / spread).sum()
        statistic /= self.variance[varies]
        # Benjamini and Hochberg's threshold, which falls as more columns pass it.
        levels = _FALSE_DISCOVERIES * np.arange(1, len(mean) + 1) / len(mean)
        passed = np.sort(chdtrc(dof, np.maximum(statistic, 0))) <= levels
        chance = chdtri(dof, levels[passed].max(initial=levels[0]))
        support = self._n_filled[varies] * rest
        excess = np.maximum(statistic - chance, 0) / dof
        # Thousands of irrelevant columns would drown the few relevant ones. They count
        # in full only as far as their statistics together exceed chance.
        if (others := (excess == 0) & ~self._words[varies]).sum() > _MAX_USELESS:
            signal = statistic[others].mean() / dof - 1
            weights[~self._words] = np.clip(signal, _MAX_USELESS / others.sum(), 1)
        weights[varies] += _RELEVANCE_GAIN * excess * support / (support + _SUPPORT)
        return np.sqrt(weights)
