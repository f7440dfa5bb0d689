"""A run's results as Markdown, and a protocol's beside the published figures."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _reference_results as published
from ._folder import Folder
from ._protocols import PROTOCOLS
from ._records import COLUMNS, device_kinds
from ._score_tables import ScoreTables, table

_METHOD = (
    "Area is the learning curve's mean height. Intervals are Student's t over the "
    "repeats, paired."
)
_SAVING_METHOD = (
    "Labels saved: the target is random sampling's best mean score. A strategy reaches "
    "it where its mean curve, interpolated between steps, rises to it and stays there. "
    "The interval covers the variation between repeats, not that of the test set."
)


def report_of(folder: Folder) -> "Report":
    """Return a folder's report, which is a protocol's if it ran one."""
    if not any(folder.curves.values()):
        raise ValueError(f"{folder.path} holds no finished step yet.")
    is_protocol = folder.header["settings"].get("protocol") in PROTOCOLS
    return ProtocolReport(folder) if is_protocol else Report(folder)


class Report:
    """Tables of the steps in a folder, for each score."""

    title = "Query strategies compared"
    targets: Sequence[float] = (0.9, 0.95)  # of accuracy

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.settings = folder.header["settings"]
        self.results = folder.results()
        metrics = self.results.columns.drop([*COLUMNS, "picked"])
        self.undefined = [m for m in metrics if not np.isfinite(self.results[m]).all()]
        self.scores = [
            ScoreTables(self.results, m, self.targets if m == "accuracy" else ())
            for m in metrics.drop(self.undefined)
        ]

    def brief(self) -> str:
        """Return the tables for the terminal."""
        headlines = [textwrap.fill(line, 80) for line in self._headlines()]
        return "\n\n".join([*headlines, *self._tables("simple", "")])

    def markdown(self, figures: dict[str, str]) -> str:
        """Return the whole report. ``figures`` maps file names to captions."""
        lines = self._setting()
        if any(score.savings for score in self.scores):
            lines.append(_SAVING_METHOD)
        if len(kinds := sorted(device_kinds(self.folder.curves))) > 1:
            lines.append(f"**The steps ran on a mix of devices:** {', '.join(kinds)}.")
        parts = [f"# {self.title}", *self._headlines()]
        parts.append("\n".join(f"- {line}" for line in lines))
        parts += self._tables("pipe", "## ")
        parts += self._beside_published()
        parts += ["## Figures"] * bool(figures)
        parts += [f"![{caption}]({name})" for name, caption in figures.items()]
        return "\n\n".join(parts) + "\n"

    def _headlines(self) -> list[str]:
        return [line for score in self.scores for line in score.headline()]

    def _tables(self, style: str, heading: str) -> list[str]:
        return [
            *(part for score in self.scores for part in score.parts(style, heading)),
            *(
                f"{metric} is NaN or infinite at some steps: see results.csv."
                for metric in self.undefined
            ),
        ]

    def _setting(self) -> list[str]:
        model = self.settings["estimator"]["class"].split()[0].rpartition(".")[2]
        return [
            f"Model: {model}. The data's checksum is `{self.settings['data']}`.",
            f"{self._sizes()} The curves have reached {self._reached()}.",
            _METHOD,
            self._cost(),
        ]

    def _sizes(self) -> str:
        settings = self.settings
        return (
            f"{settings['n_initial']} labels to start and {settings['n_instances']:,} "
            f"a step, with seed {settings['seed']}."
        )

    def _reached(self) -> str:
        steps = self.results.groupby(["strategy", "repeat"])["step"].max()
        between = f"between step {steps.min()} and " * (steps.nunique() > 1)
        return f"{between}step {steps.max()}"

    def _cost(self) -> str:
        records = [record for curve in self.folder.curves.values() for record in curve]
        shared = {r["repeat"]: r["fit_seconds"] for r in records if r["step"] == 0}
        seconds = sum(shared.values())
        seconds += sum(r["fit_seconds"] for r in records if r["step"] > 0)
        seconds += sum(r["other_seconds"] for r in records)
        environment = self.folder.header["environment"]
        return (
            f"The steps took {seconds / 60:,.1f} minutes in all, each on one thread: "
            + ", ".join(f"{name} {value}" for name, value in environment.items())
            + "."
        )

    def _beside_published(self) -> list[str]:
        return []


class ProtocolReport(Report):
    """The report of one of the named protocols."""

    def __init__(self, folder: Folder) -> None:
        self.name = folder.header["settings"]["protocol"]
        self.protocol = PROTOCOLS[self.name]
        self.title, self.targets = self.protocol.title, self.protocol.targets
        super().__init__(folder)

    def _setting(self) -> list[str]:
        settings = self.settings
        lines = [
            f"Data: {self.protocol.credit}; {settings['n_train']:,} training and "
            f"{settings['n_test']:,} test images (checksum `{settings['data']}`).",
            f"{self._sizes()} The whole protocol has "
            f"{self.protocol.n_repeats} repeats of {self.protocol.n_steps} steps; "
            f"the curves in this folder have reached {self._reached()}.",
        ]
        if self.protocol.model is None:
            model = "Model: `GPClassifier()`, with its defaults."
            return [*lines, model, _METHOD, self._cost()]
        epochs = settings["model"]["max_epochs"]
        usual = self.protocol.model["max_epochs"]
        lines += [
            f"Epochs: {epochs}"
            + ("." if epochs == usual else f", **not the protocol's {usual}**."),
            f"Accuracy is from one pass with dropout off. {_METHOD}",
            self._cost(),
        ]
        if (precision := settings["model"].get("precision", "float32")) != "float32":
            lines.append(f"Precision: {precision}, **not the protocol's float32**.")
        return lines

    def _beside_published(self) -> list[str]:
        parts, (ours,) = [], self.scores
        if sources := published.LABELS.get(self.name):
            rows = [
                {
                    "strategy": arm,
                    "max labels": int(ours.summary.loc[arm, "n_labels"]),
                    "ours": _slashed(ours.needed(arm, t) for t in self.targets),
                }
                | {name: _slashed(by.get(arm, ())) for name, by in sources.items()}
                for arm in ours.means
            ]
            levels = _slashed(f"{target:.0%}" for target in self.targets)
            parts += [f"Labels to {levels}:", table(rows, "pipe")]
        means = ours.means.assign(
            **{published.ALL_ARMS: ours.means.mean(axis=1, skipna=False)}
        )
        if rows := [
            {
                "strategy": arm,
                "labels": count,
                "ours": ours.score(means[arm].get(count, math.nan)),
                "thesis": accuracy,
            }
            for arm, points in published.ACCURACY.get(self.name, {}).items()
            if arm in means
            for count, accuracy in points.items()
        ]:
            parts += ["Accuracy (%):", table(rows, "pipe")]
        if not parts:
            return []
        return ["## Beside the published results", published.NOTE, *parts]


def _slashed(values: Any) -> str:
    return " / ".join(map(str, values))
