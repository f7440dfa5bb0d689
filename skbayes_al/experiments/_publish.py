"""Writing a run's table, figures and report from the steps in its folder."""

import io
import os
import warnings
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from .._utils import write_atomically
from ..plotting import (
    BayesianFrequentistDisplay,
    LearningCurveDisplay,
    UncertainImagesDisplay,
)
from ._folder import CURVES, REPORT, UNCERTAIN, VERSUS, Folder
from ._protocols import ARMS
from ._report import ProtocolReport, Report, report_of
from ._saving import Saving

_CAPTIONS = {
    CURVES: "Learning curves",
    VERSUS: "Bayesian against frequentist scores",
    UNCERTAIN: "The most uncertain images",
}
_SIGNATURE = "Written by skbayes-al"


def publish(folder: Folder, data: Bunch | None = None) -> None:
    """Write the derived files. Without ``data``, the grid of images stays as it is."""
    folder.write_results()
    report = report_of(folder)
    # Quartiles of a handful of repeats would hide how far apart they are.
    band = (0.25, 0.75) if report.results["repeat"].nunique() > 5 else (0.0, 1.0)
    figures = {
        CURVES: _curves(report, band),
        VERSUS: _versus(report, band),
        UNCERTAIN: None if data is None else _uncertain(folder, data),
    }

    def is_ours(name: str) -> bool:
        # People save figures of their own in the folder of compare_strategies.
        path = folder.path / name
        return path.exists() and (isinstance(report, ProtocolReport) or _signed(path))

    def write(name: str, content: str | bytes) -> None:
        if is_ours(name) or not (folder.path / name).exists():
            write_atomically(folder.path / name, content)
        else:
            warnings.warn(
                f"{folder.path / name} was not written by skbayes-al, so it was not "
                "overwritten. Rename it, and run the command again.",
                stacklevel=2,
            )

    for name, figure in figures.items():
        if figure is not None:
            content = io.BytesIO()
            about = {"Comment": _SIGNATURE}
            figure.savefig(content, format="png", dpi=120, metadata=about)
            write(name, content.getvalue())
    drawn = {name: text for name, text in _CAPTIONS.items() if is_ours(name)}
    write(REPORT, f"{report.markdown(drawn)}\n<!-- {_SIGNATURE} -->\n")


def _signed(path: Path) -> bool:
    return _SIGNATURE.encode() in path.read_bytes()


def republish(out: str | os.PathLike[str]) -> str:
    """Return a folder's tables, and update its derived files if it is writable."""
    folder = Folder.read(out)
    tables = report_of(folder).brief()
    try:
        publish(folder)
    except OSError as error:  # such as someone else's folder, or an archived one
        warnings.warn(f"The files in {out} could not be updated: {error}", stacklevel=2)
    return tables


def _curves(report: Report, band: tuple[float, float]) -> Figure | None:
    if not report.scores:
        return None
    arms = list(report.results["strategy"].unique())
    # An arm that has a panel in the other figure would only crowd this one.
    shown = [arm for arm in arms if arm not in [f"frequentist_{a}" for a in arms]]
    figure = Figure((7, 4.5 * len(report.scores)), layout="constrained")
    axes = figure.subplots(len(report.scores), squeeze=False)[:, 0]
    axes[0].set_title(report.title)
    for score, ax in zip(report.scores, axes, strict=True):
        LearningCurveDisplay.from_results(
            report.results, strategies=shown, metric=score.metric, band=band, ax=ax
        )
        if len(score.savings) == 1:
            _mark_saving(ax, *score.savings.values())
    return figure


def _mark_saving(ax: Axes, saving: Saving) -> None:
    """Draw an arrow from random sampling's best point to where the strategy has it."""
    if (saved := saving.fraction(saving.labels)) < 0.01:
        return
    start, end = (saving.baseline_labels, saving.target), (saving.labels, saving.target)
    arrow = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=arrow)
    ax.annotate(
        f"{saved:.0%} fewer labels",
        ((start[0] + end[0]) / 2, saving.target),
        (0, 3),
        textcoords="offset points",
        ha="center",
    )


def _versus(report: Report, band: tuple[float, float]) -> Figure | None:
    arms = set(report.results["strategy"])
    n_pairs = sum(f"frequentist_{arm}" in arms for arm in arms)
    if not (n_pairs and report.scores):
        return None
    figure = Figure((5 * n_pairs, 4), layout="constrained")
    axes = figure.subplots(1, n_pairs, sharey=True)
    BayesianFrequentistDisplay.from_results(
        report.results, metric=report.scores[0].metric, band=band, ax=axes
    )
    return figure


def _uncertain(folder: Folder, data: Bunch) -> Figure | None:
    """Show the last picks of one arm, which the journal already records."""
    latest = [
        curve[-1]
        for arm in dict.fromkeys([*ARMS, *folder.header["strategies"]])
        for (name, _), curve in sorted(folder.curves.items())
        if name == arm != "random" and curve and curve[-1]["next"]
    ]
    if not latest:
        return None
    arm = latest[0]["strategy"]
    records = [record for record in latest if record["strategy"] == arm][:3]
    rows = [row for record in records for row in record["next"][: 30 // len(records)]]
    figure = Figure((10, 0.4 + 1.2 * -(-len(rows) // 10)), layout="constrained")
    ax = figure.add_subplot()
    sizes = " and ".join(dict.fromkeys(f"{r['n_labels']:,}" for r in records))
    repeats = f" in {len(records)} repeats" if len(records) > 1 else ""
    ax.set_title(
        f"Most uncertain by {arm} after {sizes} labels{repeats}, with true classes"
    )
    titles = [data.class_names[label] for label in data.y_train[rows]]
    UncertainImagesDisplay(data.X_train[rows], titles=titles).plot(ax)
    return figure
