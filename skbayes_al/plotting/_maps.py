"""Images beside their predicted masks and both kinds of uncertainty."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._containers import (
    count_rows,
    from_tensor,
    is_dataset,
    is_dict,
    read_rows,
    take_rows,
)
from .._draws import unwrap
from .._utils import check_integer
from ..strategies import bald_sampling
from ..uncertainty import score_maps
from ._images import as_pictures

_TITLES = ("image", "prediction", "aleatoric: noise", "epistemic: lack of labels")
_MAX_LISTED = 10  # classes


class UncertaintyMapsDisplay:
    """A row for each image: itself, its prediction, and two maps of uncertainty.

    The aleatoric map is the expected entropy, and the epistemic one is BALD. Each has
    one colour scale for all images, in nats.

    Parameters
    ----------
    images : array-like of shape (n, H, W), (n, H, W, C) or (n, C, H, W)
        Pixels on any scale, the same for all images. Channels are averaged unless
        there are three.
    maps : Bunch
        What `skbayes_al.uncertainty.score_maps` gives for the images.
    classes : array-like of shape (n_classes,), default=None
        The classes' names. By default, their numbers.

    Attributes
    ----------
    figure_ : Figure
    axes_ : ndarray of Axes, of shape (n, 4)
    positions_ : ndarray of shape (n,)
        After `from_estimator`, the images' positions in the pool.
    """

    positions_: np.ndarray

    def __init__(self, images: Any, maps: Any, *, classes: Any = None) -> None:
        self.images = images
        self.maps = maps
        self.classes = classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X_pool: Any,
        *,
        n_instances: int = 3,
        strategy: Callable[..., np.ndarray] | None = bald_sampling,
        ax: Any = None,
    ) -> Self:
        """Show a pool's most uncertain images.

        Parameters
        ----------
        estimator : ActiveLearner or estimator
            A classifier that was fitted to a label for each pixel.
        X_pool : array-like, Dataset or dict of images
            The images to choose from.
        n_instances : int, default=3
            How many to show.
        strategy : callable or None, default=bald_sampling
            The function from `skbayes_al.strategies` that ranks them. None takes the
            first ones.
        ax : array-like of Axes, of shape (n, 4), default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        UncertaintyMapsDisplay
        """
        n_instances = check_integer(n_instances, "n_instances")
        first = take_rows(X_pool, slice(1))
        _check_maps(score_maps(estimator, first, n_samples=1), _pixels(first))
        if strategy is None:
            positions = np.arange(min(n_instances, count_rows(X_pool)))
        else:
            positions = strategy(estimator, X_pool, n_instances=n_instances)
        rows, classes = take_rows(X_pool, positions), unwrap(estimator)[1].classes_
        display = cls(_pixels(rows), score_maps(estimator, rows), classes=classes)
        display.positions_ = positions
        return display.plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the grid. See `from_estimator` for the argument."""
        import matplotlib.pyplot as plt
        from matplotlib.colors import ListedColormap

        pictures = _check_maps(self.maps, self.images)
        n_rows, height, width, n_classes = self.maps["proba"].shape
        if ax is None:
            size = (10, 1.1 + n_rows * 2.55 * np.clip(height / width, 0.25, 2))
            _, ax = plt.subplots(n_rows, 4, figsize=size, layout="constrained")
        if np.size(ax) != 4 * n_rows:
            raise ValueError(f"ax must hold {n_rows} by 4 Axes; got {np.size(ax)}.")
        self.axes_ = np.reshape(ax, (n_rows, 4))
        self.figure_ = self.axes_[0, 0].figure

        few = n_classes <= 11
        palette = plt.get_cmap("tab10") if few else plt.get_cmap("turbo", n_classes)
        colors = ListedColormap(["black", *palette(np.arange(n_classes - 1))])
        columns = [
            (pictures, "gray", 0, 1),
            (self.maps["proba"].argmax(-1), colors, -0.5, n_classes - 0.5),
            *(
                (self.maps[name], "magma", 0, self.maps[name].max() or 1)
                for name in ("expected_entropy", "bald")
            ),
        ]
        bars = []
        for cells, title, column in zip(self.axes_.T, _TITLES, columns, strict=True):
            values, cmap, low, high = column
            for cell, value in zip(cells, values, strict=True):
                shown = cell.imshow(value, cmap, vmin=low, vmax=high)
                shown.set_interpolation("nearest" if cmap is colors else "antialiased")
                cell.set_axis_off()
            cells[0].set_title(title, fontsize="medium")
            if values is not pictures:
                place = cells[-1].inset_axes((0.05, -0.12, 0.9, 0.06))
                bars.append(self.figure_.colorbar(shown, place, location="bottom"))
        names = np.arange(n_classes) if self.classes is None else self.classes
        listed = np.arange(0, n_classes, -(-n_classes // _MAX_LISTED))
        bars[0].set_ticks(listed, labels=[str(names[i]) for i in listed])
        for bar in bars[1:]:
            bar.set_label("nats")
        return self


def _pixels(rows: Any) -> Any:
    """Read the images of a Dataset or a dict: its entry with the most axes."""
    if is_dataset(rows) or is_dict(rows):
        rows = read_rows(rows)
    return max(rows.values(), key=np.ndim) if is_dict(rows) else rows


def _check_maps(maps: Any, images: Any) -> np.ndarray:
    """Return the images as pictures, if there is a map for each."""
    shape = maps["proba"].shape[:-1]
    if len(shape) != 3:
        raise ValueError(
            f"Expected maps of shape (n, H, W); got {shape}. For "
            "tokens, print the values that score_maps gives."
        )
    images = np.asarray(from_tensor(images))
    if images.ndim == 4:
        if images.shape[1:3] != shape[1:] and images.shape[2:] == shape[1:]:
            images = np.moveaxis(images, 1, -1)
        if images.shape[1:3] == shape[1:] and images.shape[-1] != 3:
            images = images.mean(-1)
    pictures = as_pictures(images)
    if len(pictures) != shape[0]:
        raise ValueError(f"Got maps of {shape[0]} images for {len(pictures)} images.")
    return pictures
