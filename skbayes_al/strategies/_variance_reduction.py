"""Greedily lowering the posterior's variance over a pool (Cohn et al. 1996).

The posterior is treated as a Gaussian whose covariance is the draws'. A label at row i
then lowers the variance at row j by cov(i, j)^2 / (var(i) + noise(i)), whatever the
label turns out to be, so a whole batch can be planned.

Shapes: N candidates, L labelled rows, S draws, T targets.
"""

import numpy as np

# Chosen on the tuning tables of benchmarks/shared/regression_tables.py.
_NOISE_FACTOR = 2.0  # a label is less informative than the model assumes
_TYPICAL = 0.9  # no row counts for more than this quantile of the variances
_LEAST_NOISE = 1e-6  # of the mean variance


class _Posterior:
    """One target's covariance ``rows @ rows.T``, as labels are added."""

    def __init__(self, rows: np.ndarray, noise: np.ndarray, n_known: int) -> None:
        """The first ``n_known`` of the (L + N, S) rows are labelled already."""
        variance = _squares(rows)
        noise = _NOISE_FACTOR * noise + (_LEAST_NOISE * variance.mean() or 1)
        # Cap the variances, or a few outliers would attract all the picks.
        most = np.quantile(variance[n_known:], _TYPICAL) or np.inf
        rows = rows / np.sqrt(np.maximum(variance / most, 1))[:, None]
        known = rows[:n_known] / np.sqrt(noise[:n_known, None])
        gains, axes = np.linalg.eigh(known.T @ known)
        self._rows = rows = rows[n_known:] @ (axes / np.sqrt(1 + gains.clip(0)))
        self._noise = noise[n_known:]
        # For each row, the sum of its squared covariances.
        self._shared = np.einsum("ij,ij->i", rows @ (rows.T @ rows), rows)

    def gains(self) -> np.ndarray:
        """Return how far each row's label would lower the other rows' variances."""
        variance = _squares(self._rows)
        return (self._shared - variance**2) / (variance + self._noise)

    def observe(self, i: int) -> None:
        rows, row = self._rows, self._rows[i].copy()
        deviation = np.sqrt(row @ row + self._noise[i])
        change = rows @ row / deviation  # the covariance loses its outer product
        self._shared += change * (
            change * (change @ change) - 2 * rows @ (change @ rows)
        )
        rows -= np.outer(change, row / (deviation + np.sqrt(self._noise[i])))


def reduce_variance(
    rows: np.ndarray, noise: np.ndarray, n_known: int, n_picks: int
) -> np.ndarray:
    """Pick among the rows after the first ``n_known``, counting from there.

    ``rows`` holds (T, L + N, S) deviations whose products are covariances, and
    ``noise`` (T, L + N) variances. Copies of a labelled or picked row come last.
    """
    targets = [_Posterior(*parts, n_known) for parts in zip(rows, noise, strict=True)]
    kinds = _copies(rows)
    uses, kinds = np.bincount(kinds[:n_known], minlength=len(kinds)), kinds[n_known:]
    picks, free = np.empty(n_picks, np.intp), np.ones(len(kinds), bool)
    for i in range(n_picks):
        fresh = free & (uses[kinds] == uses[kinds[free]].min())
        gains = sum(target.gains() for target in targets)
        picks[i] = pick = int(np.where(fresh, gains, -np.inf).argmax())
        free[pick] = False
        uses[kinds[pick]] += 1
        for target in targets:
            target.observe(pick)
    return picks


def _copies(rows: np.ndarray) -> np.ndarray:
    """Give a number to each set of rows whose draws agree but for round-off."""
    keys = np.hstack(list(rows[:, :, :16]))
    order = (keys @ np.sqrt(np.arange(keys.shape[1]) + 2)).argsort()
    apart = _squares(np.diff(keys[order], axis=0)) > 1e-8 * np.median(_squares(keys))
    return np.r_[0, apart.cumsum()][order.argsort()]


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
