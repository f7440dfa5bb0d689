"""The settings that the labelling commands share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """What to read, and how to model it. Each field is a flag of the commands."""

    data: Path
    labels: Sequence[Path] = ()
    id_column: str | None = None
    text: Sequence[str] = ()
    ignore: Sequence[str] = ()
    model: str | None = None
    seed: int = 0
    task: str = "classes"
    label_column: str | None = None
    from_folders: bool = False
    classes: Path | None = None
    find: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    device: str = "auto"
    group: str | None = None
    keep: Sequence[str] = ()
    features: Path | None = None

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu"):  # now, though cached features need none
            from ..nn import resolve_device

            resolve_device(self.device)


def same_file(first: Path, second: Path) -> bool:
    """Tell whether two names, which need not exist, lead to one file."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
