"""One score's learning curves as tables of text."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from tabulate import tabulate

from ..metrics import learning_curves
from ._saving import Saving, label_saving
from ._summary import paired_curves, paired_difference, summarize

_MAX_ROWS = 12
Rows = list[dict[str, Any]]


class ScoreTables:
    """Labels saved, means, areas and paired differences. Accuracy is in per cent."""

    def __init__(
        self, results: pd.DataFrame, metric: str, targets: Sequence[float]
    ) -> None:
        self.results, self.metric, self.targets = results, metric, targets
        self.in_percent = metric == "accuracy"
        curves = learning_curves(results, metric)
        self.means = pd.DataFrame({arm: c.mean(axis=1) for arm, c in curves.items()})
        self.summary = summarize(results, targets=targets, baseline=None, metric=metric)
        self.repeats = results.groupby("strategy")["repeat"].agg(set)
        self.savings: dict[str, Saving] = {}
        for arm in curves:
            if arm != "random" and self._are_paired(arm, "random"):
                paired = paired_curves(results, arm, "random", metric)
                if len(paired[0]) > 1:
                    self.savings[arm] = label_saving(*paired)

    def headline(self) -> list[str]:
        """Return the saving as a sentence, if only one strategy has one."""
        if len(self.savings) != 1:
            return []
        ((arm, saving),) = self.savings.items()
        target = (
            f"random sampling's best {self.metric} ({self.score(saving.target)}"
            f"{'%' * self.in_percent} at {saving.baseline_labels:,} labels)"
        )
        if math.isinf(saving.labels):
            return [f"{arm} ended below {target}, so no saving was found."]
        saved = saving.fraction(saving.labels)
        change = f"{abs(saved):.0%} {'fewer' if round(saved, 2) >= 0 else 'more'}"
        interval = "one repeat, so no interval"
        if saving.n_repeats > 1:
            interval = f"95% interval of the saving: {_interval(saving)}"
        return [
            f"{arm} reached {target} with {saving.labels:,.0f} labels: {change} "
            f"({interval})."
        ]

    def parts(self, style: str, heading: str) -> list[str]:
        """Return each table after its title, in one of tabulate's styles."""
        of = " (%)" if self.in_percent else f" of {self.metric}"
        area = "Labels needed, and area" if self.targets else "Area"
        unit = " (percentage points)" if self.in_percent else f" ({self.metric})"
        sections = {
            f"Mean test {self.metric}{' (%)' * self.in_percent}": self._means(style),
            f"{area} under the curve{of}": self._areas(),
            f"Paired differences in area{unit}": self._differences(),
            f"Labels to reach random sampling's best {self.metric}": self._savings(),
        }
        return [
            text
            for title, rows in sections.items()
            if rows
            for text in (heading + title, table(rows, style))
        ]

    def score(self, value: float, missing: str = "not run") -> str:
        if math.isnan(value):
            return missing
        return f"{100 * value:.1f}" if self.in_percent else _digits(value, 4)

    def needed(self, arm: str, target: float) -> str:
        count = self.summary.loc[arm, f"labels_to_{target:g}"]
        return "not reached" if math.isnan(count) else f"{count:.0f}"

    def _gap(self, value: float) -> str:
        return f"{100 * value:+.2f}" if self.in_percent else _digits(value, 3, "+")

    def _means(self, style: str) -> Rows:
        stride = math.ceil(len(self.means) / _MAX_ROWS)
        counts = sorted({*self.means.index[::stride], self.means.index[-1]})
        # Stacked headers keep seven arms within a terminal's width.
        gap = "\n" if style == "simple" else "_"
        return [
            {"labels": count}
            | {
                arm.replace("_", gap): self.score(value, "")
                for arm, value in self.means.loc[count].items()
            }
            for count in counts
        ]

    def _areas(self) -> Rows:
        return [
            {
                "strategy": arm,
                "repeats": int(row["n_repeats"]),
                "max labels": int(row["n_labels"]),
                **{f"to {t:.0%}": self.needed(arm, t) for t in self.targets},
                "area": self.score(row["area"]),
            }
            for arm, row in self.summary.iterrows()
        ]

    def _savings(self) -> Rows:
        if self.headline():
            return []
        rows = []
        for arm, saving in self.savings.items():
            reached = math.isfinite(saving.labels)
            rows.append(
                {
                    "strategy": arm,
                    "target": self.score(saving.target),
                    "random needs": saving.baseline_labels,
                    "it needs": f"{saving.labels:.0f}" if reached else "not reached",
                    "saved": _saved(saving, saving.labels),
                    "95% interval": _interval(saving),
                }
            )
        return rows

    def _are_paired(self, arm: str, baseline: str) -> bool:
        return bool(self.repeats[arm] & self.repeats.get(baseline, set()))

    def _differences(self) -> Rows:
        arms = list(self.means)
        default = "random" if "random" in arms else arms[0]
        pairs = [(arm, default) for arm in arms if arm != default]
        pairs += [(arm, f"frequentist_{arm}") for arm in arms]
        rows = []
        for arm, baseline in pairs:
            if not self._are_paired(arm, baseline):
                continue
            if (baseline, arm) in pairs and baseline == default:
                continue  # the same pair, the other way round
            found = paired_difference(self.results, arm, baseline, metric=self.metric)
            if found["n_labels"] == self.means.index[0]:
                continue  # the arms share that fit, so the difference is always zero
            interval = f"{self._gap(found['low'])} to {self._gap(found['high'])}"
            rows.append(
                {
                    "strategy": arm,
                    "versus": baseline.removesuffix(f"_{arm}"),
                    "max labels": int(found["n_labels"]),
                    "mean": self._gap(found["difference"]),
                    "95% interval": interval
                    if found["n_repeats"] > 1
                    else "one repeat",
                }
            )
        return rows


def _saved(saving: Saving, labels: float) -> str:
    return "<0%" if math.isinf(labels) else f"{saving.fraction(labels):z.0%}"


def _interval(saving: Saving) -> str:
    if saving.n_repeats == 1:
        return "one repeat"
    if math.isinf(saving.fewest):
        return "<0%"
    return f"{_saved(saving, saving.most)} to {_saved(saving, saving.fewest)}"


def _digits(value: float, n: int, sign: str = "") -> str:
    """Return at least ``n`` significant digits, and a large number in full."""
    return (
        f"{value:{sign}.0f}" if abs(value) >= 10 ** (n - 1) else f"{value:{sign}#.{n}g}"
    )


def table(rows: Rows, style: str) -> str:
    align = ["left" if name in ("strategy", "versus") else "right" for name in rows[0]]
    return tabulate(rows, "keys", style, disable_numparse=True, colalign=align)
