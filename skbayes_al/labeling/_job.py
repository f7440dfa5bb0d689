"""The arguments that `suggest` and `predict` share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ._words import command_line


@dataclass(frozen=True)
class Job:
    """What to read, and how to model it."""

    data: Path
    labels: list[Path]
    id_column: str | None
    text: list[str]
    ignore: list[str]
    model: str | None
    seed: int

    def command(self, name: str, labels: list[Path], more: Sequence[str] = ()) -> str:
        """Return what to type to run a command on these labels, with today's flags."""
        words = ["skbayes-al", name, str(self.data), "--labels", *map(str, labels)]
        for flag, value in [
            ("--id", self.id_column),
            *(("--text", column) for column in self.text),
            *(("--ignore", column) for column in self.ignore),
            ("--model", self.model),
            ("--seed", str(self.seed or "")),
        ]:
            words += [flag, value] if value else []
        return command_line([*words, *more])


def same_file(first: Path, second: Path) -> bool:
    """Tell whether two names, which need not exist, lead to one file."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
