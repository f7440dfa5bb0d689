"""The settings that the labelling commands share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SIGNS = {"max": 1, "min": -1}  # the values of --find for numbers
ADJECTIVES = {"max": "highest", "min": "lowest"}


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
    weak_labels: Sequence[str] = ()
    weak_confidences: Sequence[str] = ()
    by: str | None = None
    team: Sequence[str] = ()

    @property
    def sought(self) -> str | None:
        """The class or the tag to find. For numbers, ``find`` names none."""
        return None if self.task == "number" else self.find

    def __post_init__(self) -> None:
        if self.task == "number" and self.find not in (None, *SIGNS):
            raise ValueError(
                f"With --task number, --find takes max or min; got {self.find!r}. For "
                "a column of the data that holds the numbers, use --label."
            )
        if len(self.weak_confidences) > len(self.weak_labels):
            raise ValueError(
                f"--weak-confidence {self.weak_confidences[-1]} has no --weak-label of "
                "its own. Give at most one for each --weak-label, in the same order."
            )
        if self.device not in ("auto", "cpu"):  # fail early, even with cached features
            from ..nn import resolve_device

            resolve_device(self.device)


def same_file(first: Path, second: Path) -> bool:
    """Tell whether two names, which need not exist, lead to one file."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
