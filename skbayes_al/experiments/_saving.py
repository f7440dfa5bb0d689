"""How many fewer labels a strategy needs to match a baseline's best score."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

_ROUND_OFF = 1e-12


@dataclass(frozen=True)
class Saving:
    """Label counts are infinite where the curve ends below ``target``.

    ``fewest`` and ``most`` are the 95% interval of ``labels``, or NaN for one repeat.
    """

    target: float
    baseline_labels: int
    labels: float
    fewest: float
    most: float
    n_repeats: int

    def fraction(self, labels: float) -> float:
        """Return the share of the baseline's labels that this count saves."""
        return 1 - labels / self.baseline_labels


def label_saving(scores: pd.DataFrame, baseline: pd.DataFrame) -> Saving:
    """Compare paired curves, with label counts as rows and repeats as columns.

    The target is the baseline's best mean score, at the first count that has it. The
    strategy reaches it where its own mean curve rises to it and stays there. So noise
    in either curve tends to lower the saving.

    The interval inverts a paired t test, as in Fieller's method: it spans each count
    at which the strategy's score does not differ significantly from the target.
    """
    means = baseline.mean(axis=1)
    best = means.index[means >= means.max() - _ROUND_OFF][0]
    gaps = scores - baseline.loc[best] + _ROUND_OFF
    mean, n = gaps.mean(axis=1), gaps.shape[1]
    fewest = most = math.nan
    if n > 1:
        margin = stats.t.ppf(0.975, n - 1) * gaps.sem(axis=1)
        # The running maximum stays above zero from where the bound first gets there.
        fewest = _last_crossing((mean + margin).cummax())
        most = _last_crossing(mean - margin)
    return Saving(means[best], int(best), _last_crossing(mean), fewest, most, n)


def _last_crossing(gap: pd.Series) -> float:
    """Interpolate the whole label count from which a curve stays at or above zero."""
    below = np.flatnonzero(gap < 0)
    if not len(below):
        return float(gap.index[0])
    if below[-1] == len(gap) - 1:
        return math.inf
    ends = gap.iloc[below[-1] : below[-1] + 2]
    return float(math.ceil(np.interp(0, ends, ends.index)))
