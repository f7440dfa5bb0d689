"""The distribution of a regressor's error on a new row, from its held-out errors."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln, ndtr, stdtr, stdtrit

# Chosen on the tuning tables of benchmarks/shared/regression_tables.py.
_PRIOR_ROWS = 2.0  # pseudo-observations that shrink the scale towards 1
_DOF_PER_ERROR = 1 / 3  # below 1, since the errors share their training rows
_HALF_EMPIRICAL = 100.0  # errors, at which their own shape counts as much as the t's


@dataclass(frozen=True)
class HeldOutErrors:
    """Errors in units of their predicted deviations, which ``scale`` corrects.

    A new error, divided by ``scale`` too, follows Student's t while the errors are
    few. As they grow it follows their own smoothed distribution, skew and tails too.
    """

    scale: float
    n_rows: float
    errors: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, errors: np.ndarray, weight: np.ndarray) -> "HeldOutErrors":
        """Summarise standardised errors, each of which counts ``weight`` times."""
        n_rows = float(weight.sum())
        scale = np.sqrt((weight @ errors**2 + _PRIOR_ROWS) / (n_rows + _PRIOR_ROWS))
        return cls(float(scale), n_rows, errors / scale, weight / (n_rows or 1))

    @property
    def _dof(self) -> float:
        return max(_DOF_PER_ERROR * self.n_rows, 2)

    def interval(self, confidence_level: float) -> np.ndarray:
        """Return the bounds that leave equal tails outside."""
        tail = (1 - confidence_level) / 2
        return np.array([self._quantile(tail, 1), -self._quantile(tail, -1)])

    def _quantile(self, tail: float, sign: int) -> float:
        """Return the quantile of the errors times ``sign``."""
        errors, dof = sign * self.errors, self._dof
        empirical = self.n_rows / (self.n_rows + _HALF_EMPIRICAL)
        width = 0.5 * dof**-0.2 * (self.shares @ abs(errors) + 1e-9)

        def excess(x: float) -> float:
            seen = self.shares @ ndtr((x - errors) / width)
            return empirical * seen + (1 - empirical) * stdtr(dof, x) - tail

        far = abs(errors).max(initial=0) + 9 * width - stdtrit(dof, tail) + 1
        return brentq(excess, -far, far)

    def log_density(self, errors: np.ndarray) -> np.ndarray:
        """Return Student's log density of new errors, given in units of ``scale``."""
        dof = self._dof
        constant = betaln(dof / 2, 0.5) + np.log(dof) / 2
        return -(dof + 1) / 2 * np.log1p(errors**2 / dof) - constant
