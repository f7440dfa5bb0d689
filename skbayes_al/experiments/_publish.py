"""Writing a protocol's table, figures and report from the steps in its folder."""

import io
import os
import warnings

import pandas as pd
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from .._utils import write_atomically
from ..plotting import (
    BayesianFrequentistDisplay,
    LearningCurveDisplay,
    UncertainImagesDisplay,
)
from ._folder import CURVES, REPORT, UNCERTAIN, VERSUS, Folder
from ._protocols import ARMS, PROTOCOLS
from ._report import Report

_CAPTIONS = {
    CURVES: "Learning curves",
    VERSUS: "Bayesian against frequentist scores",
    UNCERTAIN: "The most uncertain images",
}


def publish(folder: Folder, data: Bunch | None = None) -> None:
    """Write the derived files. Without ``data``, the grid of images stays as it is."""
    folder.write_results()
    report = Report(folder)
    results = report.results
    # Quartiles of a handful of repeats would hide how far apart they are.
    band = (0.25, 0.75) if results["repeat"].nunique() > 5 else (0.0, 1.0)
    figures = {
        CURVES: _curves(results, band, report.protocol.title),
        VERSUS: _versus(results, band),
        UNCERTAIN: None if data is None else _uncertain(folder, data),
    }
    for name, figure in figures.items():
        if figure is not None:
            content = io.BytesIO()
            figure.savefig(content, format="png", dpi=120)
            write_atomically(folder.path / name, content.getvalue())
    drawn = {k: text for k, text in _CAPTIONS.items() if (folder.path / k).exists()}
    write_atomically(folder.path / REPORT, report.markdown(drawn))


def republish(out: str | os.PathLike[str]) -> str:
    """Return a folder's tables, and bring its derived files up to date if we may."""
    folder = Folder.read(out)
    if folder.header["settings"].get("protocol") not in PROTOCOLS:
        raise ValueError(
            f"{out} holds none of the protocols of `skbayes-al run`. Read it with "
            "skbayes_al.experiments.load_results."
        )
    tables = Report(folder).brief()
    try:
        publish(folder)
    except OSError as error:  # such as someone else's folder, or an archived one
        warnings.warn(
            f"The files in {out} were not brought up to date: {error}", stacklevel=2
        )
    return tables


def _curves(results: pd.DataFrame, band: tuple[float, float], title: str) -> Figure:
    arms = list(results["strategy"].unique())
    # An arm that has a panel in the other figure would only crowd this one.
    shown = [arm for arm in arms if arm not in [f"frequentist_{a}" for a in arms]]
    figure = Figure((7, 4.5), layout="constrained")
    ax = figure.add_subplot(title=title)
    LearningCurveDisplay.from_results(results, strategies=shown, band=band, ax=ax)
    return figure


def _versus(results: pd.DataFrame, band: tuple[float, float]) -> Figure | None:
    arms = set(results["strategy"])
    n_pairs = sum(f"frequentist_{arm}" in arms for arm in arms)
    if not n_pairs:
        return None
    figure = Figure((5 * n_pairs, 4), layout="constrained")
    axes = figure.subplots(1, n_pairs, sharey=True)
    BayesianFrequentistDisplay.from_results(results, band=band, ax=axes)
    return figure


def _uncertain(folder: Folder, data: Bunch) -> Figure | None:
    """Show the best picks of one arm's latest models, which cost nothing more."""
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
