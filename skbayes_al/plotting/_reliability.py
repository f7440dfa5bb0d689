"""A classifier's accuracy against its confidence."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._draws import check_method, unwrap
from ..metrics import calibration_bins

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ReliabilityDisplay:
    """A reliability diagram: accuracy against confidence, for any number of classes.

    Make one with `from_estimator` or `from_predictions`. Each dot is a bin of
    `~skbayes_al.metrics.expected_calibration_error`, with an area that grows with its
    share of the rows. Dots below the diagonal are overconfident.

    Parameters
    ----------
    accuracy, confidence, counts : array-like of shape (n_bins,)
        Each bin's accuracy, mean confidence and number of rows.
    name : str, default=None
        The model's name in the legend.
    multilabel : bool, default=False
        Whether the bins hold tags' probabilities, and how often the tags are present.

    Attributes
    ----------
    figure_ : Figure
    ax_ : Axes
    line_, dots_ : Artist
    error_ : float
        The expected calibration error, which the legend shows.

    Examples
    --------
    >>> proba = [[0.75, 0.25], [0.75, 0.25]]
    >>> ReliabilityDisplay.from_predictions(["a", "b"], proba).error_
    0.25
    """

    def __init__(
        self,
        accuracy: ArrayLike,
        confidence: ArrayLike,
        counts: ArrayLike,
        *,
        name: str | None = None,
        multilabel: bool = False,
    ) -> None:
        self.accuracy = accuracy
        self.confidence = confidence
        self.counts = counts
        self.name = name
        self.multilabel = multilabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        n_bins: int = 15,
        name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot a fitted classifier's predictions on rows that it has not seen.

        Parameters
        ----------
        estimator : ActiveLearner or estimator
            A fitted model with ``predict_proba``, however it is wrapped.
        X : array-like of shape (n_rows, ...)
            Test rows.
        y : array-like of shape (n_rows,) or (n_rows, n_tags)
            Their labels, or a 0/1 matrix of tags.
        n_bins, name, ax
            As in `from_predictions`. The name is by default the estimator's class.

        Returns
        -------
        ReliabilityDisplay
        """
        inner = unwrap(estimator)[1]
        check_method(inner, "predict_proba")
        return cls.from_predictions(
            y,
            estimator.predict_proba(X),
            classes=getattr(inner, "classes_", None),
            n_bins=n_bins,
            name=type(inner).__name__ if name is None else name,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        classes: ArrayLike | None = None,
        n_bins: int = 15,
        name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot predicted probabilities against the true labels.

        Parameters
        ----------
        y_true, y_proba, classes, n_bins
            As in `~skbayes_al.metrics.expected_calibration_error`.
        name : str, default=None
            The model's name in the legend.
        ax : Axes, default=None
            Where to draw, which may hold other models. By default, in a new figure.

        Returns
        -------
        ReliabilityDisplay
        """
        bins = calibration_bins(y_true, y_proba, classes, n_bins)
        multilabel = np.shape(y_true)[1:] not in ((), (1,))
        return cls(*bins, name=name, multilabel=multilabel).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the diagram. See `from_predictions` for the argument."""
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(figsize=(4.8, 4.8), layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        x, y = np.asarray(self.confidence), np.asarray(self.accuracy)
        shares = np.asarray(self.counts) / np.sum(self.counts)
        self.error_ = float(shares @ np.abs(y - x))
        if "calibrated" not in ax.get_legend_handles_labels()[1]:
            ax.plot([0, 1], [0, 1], color="0.3", linestyle=":", label="calibrated")
        label = f"ECE {self.error_:.3f}"
        label = f"{self.name}, {label}" if self.name else label
        (self.line_,) = ax.plot(x, y, linewidth=1, label=label)
        self.dots_ = ax.scatter(
            x, y, 4 + 500 * shares, color=self.line_.get_color(), alpha=0.6, lw=0
        )
        ax.set(
            xlabel="Probability of a tag" if self.multilabel else "Confidence",
            ylabel="Share present" if self.multilabel else "Accuracy",
            aspect="equal",
        )
        ax.grid(True, alpha=0.3)
        ax.legend(fontsize="small")
        return self
