"""What every source of rows offers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ..._tables import Table
from .._job import Job
from .._notes import Notes
from ._checksums import Checksums

Positions = np.ndarray | Sequence[int]
_MAX_SHOWN = 30_000  # characters; Excel holds 32,767, and counts an emoji as two


@dataclass
class Source:
    """Rows, each with an id, and what a person needs to see to label them."""

    path: Path
    ids: list[str]
    id_column: str | None = field(default=None, kw_only=True)
    label_column: str | None = field(default=None, kw_only=True)
    has_images: bool = field(default=False, kw_only=True)
    group_column: str | None = field(default=None, kw_only=True)

    @property
    def noun(self) -> str:
        """What messages call a row."""
        return "image" if self.has_images else "row"

    @property
    def is_numbered(self) -> bool:
        """Whether the ids are row numbers, which change when rows move."""
        return False

    @cached_property
    def groups(self) -> tuple[np.ndarray, list[str]] | None:
        """With ``--group``, each row's group as a number, and the groups' names."""
        return None

    @cached_property
    def checksums(self) -> Checksums:
        """The checksums of the rows' content."""
        raise NotImplementedError

    def content(self, rows: Positions, beside: Sequence[str] = ()) -> pd.DataFrame:
        """Return the cells that our files repeat: all but the id and the label.

        Headers that our files use, or that are in ``beside``, gain " (data)".
        """
        return pd.DataFrame(index=range(len(rows)))

    def with_content(
        self, rows: Positions, columns: pd.DataFrame, beside: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return the rows as our files list them: id, these columns, the content."""
        ids = pd.Series([self.ids[row] for row in rows], name="id", dtype=object)
        content = self.content(rows, [*columns, *beside])
        return pd.concat([ids, columns.reset_index(drop=True), content], axis=1)

    def shown(self, rows: Positions) -> pd.DataFrame:
        """Return the cells that the page shows, if the rows are not images."""
        return self.content(rows)

    def file(self, row: int) -> Path | None:
        """Return the row's own file, if the data is a folder."""
        return None

    def thumbnail(self, row: int, side: int) -> Image.Image:
        """Return a row's image as the model sees it, or raise UnreadableImageError."""
        raise NotImplementedError

    def given_labels(
        self, job: Job, classes: Iterable[str], notes: Notes
    ) -> list[Table]:
        """Return any labels that the data itself holds, laid out as labels files."""
        return []

    def moved(self, name: str, label: str) -> list[int]:
        """Return the rows that an unknown id with this label could have moved to."""
        return []


def cut_short(cell: Any) -> Any:
    """Shorten a text that Excel would spill over several rows of a CSV file."""
    is_long = isinstance(cell, str) and len(cell) > _MAX_SHOWN + 1
    return f"{cell[:_MAX_SHOWN]}…" if is_long else cell
