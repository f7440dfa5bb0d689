"""Reading learning curves out of a tidy table of results."""

import pandas as pd

from ._validation import check_choice

_KEYS = ["strategy", "repeat", "n_labels"]


def choose_metric(results: pd.DataFrame, metric: str | None) -> str:
    """Name the column of scores: by default the only one, or else accuracy."""
    if not isinstance(results, pd.DataFrame) or not set(_KEYS) <= set(results):
        raise ValueError(
            f"results must be a DataFrame with the columns {_KEYS}, as "
            "compare_strategies returns."
        )
    if results.empty:
        raise ValueError("The results hold no finished step yet.")
    scores = [name for name in results if name not in {*_KEYS, "step", "picked"}]
    if metric is None and (len(scores) == 1 or "accuracy" in scores):
        return scores[0] if len(scores) == 1 else "accuracy"
    return check_choice(metric, "metric", scores)


def learning_curves(
    results: pd.DataFrame, metric: str | None
) -> dict[str, pd.DataFrame]:
    """Give each strategy's scores, with label counts as rows and repeats as columns.

    Only counts that all of its repeats have reached are kept: a mean over a
    changing set of repeats would jump.
    """
    metric = choose_metric(results, metric)
    if results.duplicated(_KEYS).any():
        raise ValueError(
            "results has several rows for one strategy, repeat and n_labels. Before "
            "joining runs, give their strategies or repeats different names."
        )
    if results[metric].isna().any():
        raise ValueError(f"The column {metric!r} holds NaN. Drop those rows first.")
    curves = {}
    for name, rows in results.groupby("strategy", sort=False, observed=True):
        table = rows.pivot(index="n_labels", columns="repeat", values=metric).dropna()
        if table.empty:
            raise ValueError(f"The repeats of {name!r} have no n_labels in common.")
        curves[name] = table
    return curves
