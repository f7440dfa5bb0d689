"""A pool in memory, as data that the page can show and a labels file can name."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from PIL import Image

from ..._containers import (
    count_rows,
    fingerprint,
    is_dataset,
    is_dict,
    is_frame,
    take_rows,
    to_dense,
)
from ..._images import read_image, upright_rgb
from ..._tables import Table
from ._base import Positions
from ._checksums import CellChecksums, Checksums, FileChecksums
from ._folder import SUFFIXES
from ._table import TableSource

_CHANNELS = (1, 3, 4)


@dataclass
class PoolSource(TableSource):
    """Rows numbered from 1, as the commands number a table's.

    ``table`` holds what the labels file repeats, so that it can't be used with another
    pool: the texts, paths or cells, or else a fingerprint of each row.
    """

    X: Any = None  # the features
    items: Any = None  # what is shown of each row
    is_array: bool = False
    brightness: tuple[float, float] = (0, 255)

    @classmethod
    def of(cls, X: Any, display: Any = None) -> Self:
        """Show texts, image files, pictures, a DataFrame or an array."""
        rows, name = (X, "X_pool") if display is None else (display, "display")
        n_rows, has_images, is_array = count_rows(rows, name), False, False
        if not n_rows:
            raise ValueError(f"{name} is empty, so there is nothing to label.")
        if sp.issparse(rows) or is_dict(rows) or is_dataset(rows):
            raise TypeError(
                f"The page can't show the rows of a {type(rows).__name__}. Pass "
                "display=, with a text, an image or a table's row for each."
            )
        if is_frame(rows):
            cells = {str(column): _texts(rows[column]) for column in rows.columns}
        elif isinstance(first := take_rows(rows, 0), str | os.PathLike):
            rows = _texts(rows)
            has_images = _is_image_file(first)
            cells = {"image" if has_images else "text": rows}
        else:
            has_images = isinstance(first, Image.Image) or _is_picture(first, name)
            rows = rows.to_numpy() if isinstance(rows, pd.Series) else rows
            cells, is_array = {"fingerprint": list(map(fingerprint, rows))}, True
        numbers = list(range(1, n_rows + 1))
        table = Table(Path(name), pd.DataFrame(cells, dtype=object), numbers, [])
        pool = cls(Path("X_pool"), list(map(str, numbers)), table, X=X, items=rows)
        pool.has_images, pool.is_array = has_images, is_array
        if is_array and has_images and not isinstance(first, Image.Image):
            sample = [to_dense(rows[i]) for i in range(0, n_rows, 1 + n_rows // 500)]
            low, high = min(map(np.nanmin, sample)), max(map(np.nanmax, sample))
            pool.brightness = min(float(low), 0.0), float(high)
        return pool

    @cached_property
    def checksums(self) -> Checksums:
        if self.has_images and not self.is_array:  # other photos may have these paths
            return FileChecksums(self.items.__getitem__, len(self.ids))
        return CellChecksums(self.table, self.columns)

    def shown(self, rows: Positions) -> pd.DataFrame:
        if not self.is_array:
            return self.content(rows)
        frame = pd.DataFrame([to_dense(self.items[row]).ravel() for row in rows])
        cells = frame.map(lambda x: f"{x:.6g}" if isinstance(x, float) else str(x))
        return cells.add_prefix("column ")

    def thumbnail(self, row: int, side: int) -> Image.Image:
        item = self.items[row]
        if isinstance(item, str):
            image = read_image(item, side)
        else:
            is_drawn = isinstance(item, Image.Image)
            image = upright_rgb(item if is_drawn else self._draw(to_dense(item)))
        image.thumbnail((side, side))
        return image

    def _draw(self, pixels: np.ndarray) -> Image.Image:
        if pixels.ndim == 3:
            if pixels.shape[2] not in _CHANNELS:
                pixels = np.moveaxis(pixels, 0, 2)
            pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        black, white = self.brightness
        shares = np.nan_to_num((pixels.astype(float) - black) / (white - black or 1))
        return Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8))


def _texts(values: Any) -> list[str]:
    return ["" if pd.isna(value) is True else str(value) for value in values]


def _is_image_file(name: Any) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES and os.path.isfile(name)


def _is_picture(row: Any, name: str) -> bool:
    shape = to_dense(row).shape
    if len(shape) > 3 or (len(shape) == 3 and not {shape[0], shape[2]} & {*_CHANNELS}):
        raise ValueError(
            f"The page can't show the rows of {name}, which have the shape {shape}. "
            "Pass display=, with a text, an image or a table's row for each."
        )
    return len(shape) > 1
