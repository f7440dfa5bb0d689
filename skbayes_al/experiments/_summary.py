"""Summaries of a comparison: labels needed, areas and paired differences."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from .._utils import check_choice, check_number
from ..metrics import area_under_learning_curve, labels_to_accuracy, learning_curves


def summarize(
    results: pd.DataFrame,
    *,
    targets: float | Iterable[float] = (0.9, 0.95),
    baseline: str | None = "random",
    metric: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Summarise each strategy's learning curves.

    Parameters
    ----------
    results : DataFrame
        From `compare_strategies`, `load_results` or a ``results.csv``.
    targets : float or iterable of float, default=(0.9, 0.95)
        The scores for which to count labels. Higher must be better.
    baseline : str or None, default="random"
        The strategy with which the others are paired, or None for no differences.
    metric : str, default=None
        The column of scores. By default the only one, or else ``accuracy``.
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    DataFrame
        A row for each strategy, with the columns:

        - ``n_repeats``, and ``n_labels``: the last count that all of them reached;
        - ``final``: the mean score there;
        - ``area``: the mean curve's average height up to there, which is comparable
          only between strategies with equal ``n_labels``;
        - ``labels_to_0.9`` and so on: where the mean curve first reaches each
          target, or NaN if it does not;
        - ``difference``, ``low`` and ``high``: see `paired_difference`.
    """
    curves = learning_curves(results, metric)
    if baseline is not None:
        check_choice(baseline, "baseline (or None)", curves)
    targets = list(targets) if isinstance(targets, Iterable) else [targets]
    rows = {}
    for name, table in curves.items():
        mean = table.mean(axis=1)
        rows[name] = {
            "n_repeats": table.shape[1],
            "n_labels": mean.index[-1],
            "final": mean.iloc[-1],
            "area": area_under_learning_curve(mean.index, mean),
        } | {
            f"labels_to_{target:g}": labels_to_accuracy(mean.index, mean, target)
            for target in targets
        }
        if baseline is not None:
            paired = _pair(results, name, baseline, metric, level)
            for column in ("difference", "low", "high"):
                rows[name][column] = np.nan if name == baseline else paired[column]
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")


def paired_difference(
    results: pd.DataFrame,
    strategy: str,
    baseline: str = "random",
    *,
    metric: str | None = None,
    level: float = 0.95,
) -> pd.Series:
    """Estimate by how much one strategy's area under the curve exceeds another's.

    Areas are subtracted within each repeat, which cancels the effect of the starting
    set. Only the repeats and label counts that both strategies have are used.

    Parameters
    ----------
    results : DataFrame
        From `compare_strategies`, `load_results` or a ``results.csv``.
    strategy, baseline : str
        The two strategies. A positive difference favours the first.
    metric : str, default=None
        The column of scores. By default the only one, or else ``accuracy``.
    level : float, default=0.95
        The confidence level of the interval.

    Returns
    -------
    Series
        ``difference``, the mean in the score's units; ``low`` and ``high``, its
        Student's t interval, which is NaN for one repeat; and the ``n_repeats``
        and last ``n_labels`` used. The interval covers the variation between
        repeats, not that of the test set, and is not corrected for multiple
        comparisons.
    """
    curves = learning_curves(results, metric)
    check_choice(strategy, "strategy", curves)
    check_choice(baseline, "baseline", curves)
    return pd.Series(_pair(results, strategy, baseline, metric, level))


def paired_curves(
    results: pd.DataFrame, strategy: str, baseline: str, metric: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two strategies' curves, on the repeats and label counts that both have."""
    # Repeats first, or one that only one side has begun would cut the others short.
    sides = [results[results["strategy"] == name] for name in (strategy, baseline)]
    if repeats := set(sides[0]["repeat"]) & set(sides[1]["repeat"]):
        first, second = (
            learning_curves(side[side["repeat"].isin(repeats)], metric)[name]
            for name, side in zip((strategy, baseline), sides, strict=True)
        )
        first, second = first.align(second, join="inner")
        if not first.empty:
            return first, second
    raise ValueError(
        "The strategies have no repeat and n_labels in common, so they cannot be "
        "paired. Run them with the same settings."
    )


def _pair(
    results: pd.DataFrame,
    strategy: str,
    baseline: str,
    metric: str | None,
    level: float,
) -> dict[str, float]:
    if check_number(level, "level") >= 1:
        raise ValueError(f"level must lie between 0 and 1; got {level!r}.")
    first, second = paired_curves(results, strategy, baseline, metric)
    gaps = first - second
    areas = [area_under_learning_curve(gaps.index, gaps[repeat]) for repeat in gaps]
    n, mean, margin = len(areas), float(np.mean(areas)), np.nan
    if n > 1:
        error = np.std(areas, ddof=1) / np.sqrt(n)
        margin = stats.t.ppf((1 + level) / 2, n - 1) * error
    return {
        "difference": mean,
        "low": mean - margin,
        "high": mean + margin,
        "n_repeats": n,
        "n_labels": gaps.index[-1],
    }
