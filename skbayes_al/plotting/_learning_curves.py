"""Scores against the number of labels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._utils import check_choice
from ..metrics import choose_metric, learning_curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FREQUENTIST = "frequentist_"
_BASELINE = {"color": "0.3", "linestyle": ":"}


class LearningCurveDisplay:
    """Each strategy's mean learning curve, with a band over its repeats.

    Make one with `from_results`.

    Parameters
    ----------
    curves : dict of str to DataFrame
        Each strategy's scores, with label counts as the index and a column for each
        repeat.
    metric : str, default="accuracy"
        The name of the scores.

    Attributes
    ----------
    figure_ : Figure
    ax_ : Axes
    lines_, bands_ : dict of str to Artist
        The mean and the band of each strategy. One repeat has no band.
    """

    def __init__(
        self, curves: Mapping[str, pd.DataFrame], *, metric: str = "accuracy"
    ) -> None:
        self.curves = curves
        self.metric = metric

    @classmethod
    def from_results(
        cls,
        results: pd.DataFrame,
        *,
        strategies: Sequence[str] | None = None,
        metric: str | None = None,
        band: tuple[float, float] | None = (0.25, 0.75),
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the results of a comparison.

        Parameters
        ----------
        results : DataFrame
            From `skbayes_al.experiments.compare_strategies`, or a ``results.csv``.
        strategies : list of str, default=None
            The strategies to show. By default, all.
        metric : str, default=None
            The column of scores. By default the only one, or else ``accuracy``.
        band : (float, float) or None, default=(0.25, 0.75)
            The quantiles of the repeats between which to shade.
        ax : Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        LearningCurveDisplay
        """
        metric = choose_metric(results, metric)
        curves = learning_curves(results, metric)
        if strategies is not None:
            names = [strategies] if isinstance(strategies, str) else strategies
            curves = {
                name: curves[check_choice(name, "A strategy", curves)] for name in names
            }
        return cls(curves, metric=metric).plot(ax, band=band)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        band: tuple[float, float] | None = (0.25, 0.75),
    ) -> Self:
        """Draw the curves. See `from_results` for the arguments."""
        from matplotlib.ticker import MaxNLocator

        if band is not None and not (
            np.shape(band) == (2,) and 0 <= band[0] < band[1] <= 1
        ):
            raise ValueError(
                f"band must be None or two increasing quantiles in [0, 1]; got {band}."
            )
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self.lines_: dict[str, Any] = {}
        self.bands_: dict[str, Any] = {}
        for name, table in self.curves.items():
            style: dict[str, Any] = {"marker": "o" if len(table) <= 12 else None}
            style |= _BASELINE if name == "random" else {}
            style |= {"linestyle": "--"} if str(name).startswith(_FREQUENTIST) else {}
            mean = table.mean(axis=1)
            (line,) = ax.plot(mean.index, mean, label=name, markersize=3, **style)
            self.lines_[name] = line
            if band is not None and table.shape[1] > 1:
                low, high = np.quantile(table, band, axis=1)
                self.bands_[name] = ax.fill_between(
                    mean.index, low, high, color=line.get_color(), alpha=0.15, lw=0
                )
        ax.set(xlabel="Labels", ylabel=f"Test {self.metric}")
        ax.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
        ax.grid(alpha=0.3)
        title = None
        if band is not None and self.bands_:
            spread = "range" if tuple(band) == (0, 1) else "{:.0%} to {:.0%}"
            counts = sorted({table.shape[1] for table in self.curves.values()})
            number = " or ".join(map(str, counts))
            title = f"Mean and {spread.format(*band)} of {number} repeats"
        ax.legend(title=title, fontsize="small", title_fontsize="small")
        return self


class BayesianFrequentistDisplay:
    """A panel for each score, with its Bayesian and its frequentist curve.

    Make one with `from_results`.

    Parameters
    ----------
    curves : dict of str to DataFrame
        As for `LearningCurveDisplay`. A strategy ``name`` gets a panel if there is
        a ``frequentist_name`` too, and ``random`` is added to every panel.
    metric : str, default="accuracy"
        The name of the scores.

    Attributes
    ----------
    figure_ : Figure
    axes_ : ndarray of Axes
    displays_ : dict of str to LearningCurveDisplay
        The panel of each score.
    """

    def __init__(
        self, curves: Mapping[str, pd.DataFrame], *, metric: str = "accuracy"
    ) -> None:
        self.curves = curves
        self.metric = metric

    @classmethod
    def from_results(
        cls,
        results: pd.DataFrame,
        *,
        metric: str | None = None,
        band: tuple[float, float] | None = (0.25, 0.75),
        ax: "Axes | Sequence[Axes] | None" = None,
    ) -> Self:
        """Plot each strategy that has a frequentist counterpart beside it.

        Parameters
        ----------
        results : DataFrame
            From `skbayes_al.experiments.compare_strategies`, or a ``results.csv``.
        metric : str, default=None
            The column of scores. By default the only one, or else ``accuracy``.
        band : (float, float) or None, default=(0.25, 0.75)
            The quantiles of the repeats between which to shade.
        ax : Axes or list of Axes, default=None
            Where to draw: one for each pair. By default, in a new figure.

        Returns
        -------
        BayesianFrequentistDisplay
        """
        metric = choose_metric(results, metric)
        return cls(learning_curves(results, metric), metric=metric).plot(ax, band=band)

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        band: tuple[float, float] | None = (0.25, 0.75),
    ) -> Self:
        """Draw the panels. See `from_results` for the arguments."""
        names = [name for name in self.curves if _FREQUENTIST + name in self.curves]
        if not names:
            raise ValueError(
                "This plot needs a pair of strategies such as 'entropy' and "
                f"'frequentist_entropy'; got {list(self.curves)}."
            )
        if ax is None:
            import matplotlib.pyplot as plt

            size = (5 * len(names), 4)
            _, ax = plt.subplots(
                1, len(names), figsize=size, sharey=True, layout="constrained"
            )
        self.axes_ = np.array(ax, dtype=object).ravel()
        if len(self.axes_) != len(names):
            raise ValueError(
                f"ax must hold one Axes for each of {names}; got {len(self.axes_)}."
            )
        self.figure_ = self.axes_[0].figure
        self.displays_ = {}
        for name, panel in zip(names, self.axes_, strict=True):
            shown = [name, _FREQUENTIST + name, "random"]
            curves = {arm: self.curves[arm] for arm in shown if arm in self.curves}
            display = LearningCurveDisplay(curves, metric=self.metric)
            self.displays_[name] = display.plot(panel, band=band)
            lines, title = display.lines_, panel.get_legend().get_title().get_text()
            lines[name].set_label("Bayesian")
            lines[_FREQUENTIST + name].set_label("frequentist")
            panel.legend(title=title, fontsize="small", title_fontsize="small")
            panel.set_title(name.replace("_", " ").capitalize())
        return self
