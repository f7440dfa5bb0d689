"""Saving results: tables that a stopped run resumes from, and printed reports."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pandas as pd

from skbayes_al._utils import write_atomically


def note_resumed(path: Path) -> None:
    """Say that earlier results are reused, since the code may have changed."""
    if path.exists():
        print(f"Resuming from {path}. Delete it to measure again.", file=sys.stderr)


class Results:
    """A CSV file with rows for each finished run, which the columns ``keys`` name."""

    def __init__(self, path: Path, keys: Sequence[str], digits: int = 4) -> None:
        note_resumed(path)
        self.path, self.keys, self.digits = path, list(keys), digits
        self.rows = pd.read_csv(path).to_dict("records") if path.exists() else []

    def __contains__(self, key: tuple) -> bool:
        return any(tuple(row[name] for name in self.keys) == key for row in self.rows)

    def add(self, key: tuple, *rows: dict) -> None:
        self.rows += [dict(zip(self.keys, key, strict=True)) | row for row in rows]
        write_atomically(self.path, self.frame.to_csv(index=False))

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows).round(self.digits)


@contextmanager
def saved_output(path: Path) -> Iterator[None]:
    """Print as usual, and save all that was printed if the block ends normally."""
    screen = sys.stdout

    class Copy(io.StringIO):
        def write(self, text: str) -> int:
            print(text, end="", file=screen, flush=True)
            return super().write(text)

    with redirect_stdout(Copy()) as copy:
        yield
    write_atomically(path, copy.getvalue())
