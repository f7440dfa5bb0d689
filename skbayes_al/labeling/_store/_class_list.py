"""The classes' order, descriptions, renames and merges."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self


def class_key(name: str) -> str:
    """Return what the spellings of one class share: case, spacing and .0 aside."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", " ".join(name.lower().split()))


class Rename(NamedTuple):
    """A rename or a merge. It applies to what was written before its round."""

    round: int
    old: str
    new: str


@dataclass(frozen=True)
class ClassList:
    """The classes or tags, in the order of their keys. A change makes a new object.

    ``listed`` has the description of each that was declared, in ``--classes`` or on the
    page. ``from_file`` has today's class for each name in the ``--classes`` file.
    """

    names: tuple[str, ...] = ()
    listed: dict[str, str] = field(default_factory=dict)
    renames: tuple[Rename, ...] = ()
    from_file: dict[str, str] = field(default_factory=dict)

    @property
    def round(self) -> int:
        return max((rename.round for rename in self.renames), default=0)

    def current(self, name: str, written_in: float = 0) -> str:
        """Return today's name for one that was written in some round."""
        for round, old, new in self.renames:
            if name == old and written_in < round:
                name = new
        return name

    def including(self, names: Iterable[str]) -> Self:
        """Give a key to each name that has none."""
        return replace(self, names=tuple(dict.fromkeys([*self.names, *names])))

    def added(self, name: str) -> Self:
        """Declare a class, unless it is one already."""
        if name in self.names:
            return self
        return replace(self, names=(*self.names, name), listed=self.listed | {name: ""})

    def renamed(self, old: str, new: str, round: int) -> Self:
        """Rename a class, which keeps its key, or merge it into ``new``."""
        names = [n for n in self.names if n != old or new not in self.names]
        listed = self.listed
        if old in listed:
            listed = listed | {new: listed.get(new) or listed[old]}
        return replace(
            self._with([new if name == old else name for name in names], listed),
            renames=(*self.renames, Rename(round, old, new)),
            from_file={k: new if x == old else x for k, x in self.from_file.items()},
        )

    def with_file(self, described: dict[str, str]) -> Self:
        """Take in a ``--classes`` file. If it has changed, its order leads again."""
        before = self.from_file
        # Once the file has a class's new name too, the old name is another class.
        taken = described.keys() - before.keys()
        now = {x: x if before.get(x) in taken else before.get(x, x) for x in described}
        listed: dict[str, str] = {}
        # After a merge, the description of the class that kept its name counts.
        for name in sorted(described, key=lambda name: now[name] != name):
            listed[now[name]] = listed.get(now[name]) or described[name]
        names = [*self.names, *now.values()]
        if list(described) != list(before):
            keys = {class_key(name) for name in listed if len(name) > 1}
            others = (x for x in self.names if x not in before.values())
            names = [*now.values(), *(x for x in others if class_key(x) not in keys)]
        return replace(self._with(names, self.listed | listed), from_file=now)

    def joined(self, older: "ClassList") -> Self:
        """Add the classes and the renames of another page's list."""
        new = replace(self, renames=tuple(sorted({*self.renames, *older.renames})))
        now = {name: new.current(name, older.round) for name in older.names}
        listed = {now.get(name, name): text for name, text in older.listed.items()}
        from_file = {k: new.current(x, older.round) for k, x in older.from_file.items()}
        return replace(
            new._with([*self.names, *now.values()], listed | self.listed),
            from_file=self.from_file or from_file,
        )

    def _with(self, names: list[str], listed: dict[str, str]) -> Self:
        listed = {name: listed[name] for name in names if name in listed}
        return replace(self, names=tuple(dict.fromkeys(names)), listed=listed)
