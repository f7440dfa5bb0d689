"""What a session has to tell the user."""

from collections.abc import Callable
from typing import NamedTuple


class Note(NamedTuple):
    """A line for the user. A warning asks them to check something."""

    text: str
    is_warning: bool = False


class Notes(list[Note]):
    """The notes so far. The listener gets each at once, before any slow work."""

    def __init__(self, listener: Callable[[Note], None] | None = None) -> None:
        self._listener = listener

    def add(self, text: str, is_warning: bool = False) -> None:
        self.append(note := Note(text, is_warning))
        if self._listener is not None:
            self._listener(note)

    def warn(self, text: str) -> None:
        self.add(text, is_warning=True)
