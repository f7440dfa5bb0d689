"""A grid of the images about which a model is most uncertain."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._containers import count_rows, from_tensor, take_rows
from .._draws import is_dense
from .._utils import check_integer
from ..strategies import bald_sampling

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHANNELS = (1, 3, 4)


class UncertainImagesDisplay:
    """Images in a grid, in reading order.

    Make one with `from_estimator`, or from images that a strategy has picked.

    Parameters
    ----------
    images : array-like of shape (n, H, W), (n, H, W, C) or (n, C, H, W)
        Pixels on any scale, the same for all images.
    titles : sequence of shape (n,), default=None
        Text to put above each image.

    Attributes
    ----------
    figure_ : Figure
    ax_ : Axes
        The axes that hold the grid.
    axes_ : list of Axes
        The cell of each image.
    positions_ : ndarray of shape (n,)
        After `from_estimator`, the images' positions in the pool.
    """

    positions_: np.ndarray

    def __init__(self, images: Any, *, titles: Sequence[Any] | None = None) -> None:
        self.images = images
        self.titles = titles

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X_pool: Any,
        *,
        n_instances: int = 30,
        strategy: Callable[..., np.ndarray] = bald_sampling,
        n_columns: int = 10,
        ax: "Axes | None" = None,
    ) -> Self:
        """Show a pool's most uncertain images, each with its predicted class.

        Parameters
        ----------
        estimator : ActiveLearner or estimator
            A fitted classifier.
        X_pool : array-like of shape (n, H, W), (n, H, W, C) or (n, C, H, W)
            The images to choose from.
        n_instances : int, default=30
            How many to show.
        strategy : callable, default=bald_sampling
            The function from `skbayes_al.strategies` that ranks them.
        n_columns : int, default=10
            The width of the grid.
        ax : Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        UncertainImagesDisplay
        """
        n_instances = check_integer(n_instances, "n_instances")
        if is_dense(estimator):
            raise ValueError(
                "This is a segmentation model. Use UncertaintyMapsDisplay."
            )
        if count_rows(X_pool, "X_pool"):
            as_pictures(take_rows(X_pool, slice(0, 1)))  # refuse before the query
        positions = strategy(estimator, X_pool, n_instances=n_instances)
        images = take_rows(X_pool, positions)
        display = cls(images, titles=estimator.predict(images))
        display.positions_ = positions
        return display.plot(ax, n_columns=n_columns)

    def plot(self, ax: "Axes | None" = None, *, n_columns: int = 10) -> Self:
        """Draw the grid. See `from_estimator` for the arguments."""
        pictures = as_pictures(self.images)
        titles = [""] * len(pictures) if self.titles is None else list(self.titles)
        if len(titles) != len(pictures):
            raise ValueError(f"Got {len(titles)} titles for {len(pictures)} images.")
        n_columns = min(check_integer(n_columns, "n_columns"), len(pictures))
        n_rows = -(-len(pictures) // n_columns)
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(figsize=(n_columns, 1.2 * n_rows), layout="tight")
        ax.set_axis_off()
        self.ax_, self.figure_, self.axes_ = ax, ax.figure, []
        width, height = 1 / n_columns, 1 / n_rows
        for i, (picture, title) in enumerate(zip(pictures, titles, strict=True)):
            row, column = divmod(i, n_columns)
            corner = ((column + 0.03) * width, 1 - (row + 1) * height)
            cell = ax.inset_axes((*corner, 0.94 * width, 0.8 * height))
            cell.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            cell.set_title(str(title), fontsize="small", pad=2)
            cell.set_axis_off()
            self.axes_.append(cell)
        return self


def as_pictures(images: Any) -> np.ndarray:
    """Return images with their channels last and their values from 0 to 1."""
    given = np.asarray(from_tensor(images))
    X = given
    if X.ndim == 4 and X.shape[-1] not in _CHANNELS:
        X = X.transpose(0, 2, 3, 1)
    if not X.size or not (X.ndim == 3 or (X.ndim == 4 and X.shape[-1] in _CHANNELS)):
        raise ValueError(
            "Images must have the shape (n, H, W), (n, H, W, C) or (n, C, H, W), "
            f"with 1, 3 or 4 channels; got {given.shape}. Reshape them."
        )
    X = X.astype(np.float64)
    return (X - X.min()) / (np.ptp(X) or 1)
