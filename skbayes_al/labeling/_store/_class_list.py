"""The classes' order, descriptions, renames and merges, kept beside a labels file."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

_KEY, _VERSION = "skbayes_al_classes_format", 1


class Rename(NamedTuple):
    """A rename or a merge. ``until`` is the round in which ``old`` was used anew."""

    round: int
    old: str
    new: str
    until: int | None = None


@dataclass(frozen=True)
class ClassList:
    """The classes or tags, in the order of their keys. A change makes a new object.

    ``listed`` has the description of each that was declared, in ``--classes`` or on the
    page. ``from_file`` holds the names as the ``--classes`` file last had them.
    """

    names: tuple[str, ...] = ()
    listed: dict[str, str] = field(default_factory=dict)
    renames: tuple[Rename, ...] = ()
    from_file: tuple[str, ...] = ()

    @property
    def round(self) -> int:
        return max((rename.until or rename.round for rename in self.renames), default=0)

    def current(self, name: str, written_in: float = 0) -> str:
        """Return today's name for one that was written in some round."""
        for _, old, new, until in self.renames:
            if name == old and (until is None or written_in < until):
                name = new
        return name

    def including(self, names: Iterable[str]) -> Self:
        """Give a key to each name that has none."""
        return replace(self, names=tuple(dict.fromkeys([*self.names, *names])))

    def added(self, name: str, round: int) -> Self:
        """Declare a class, which may take a name that another had before."""
        if name in self.names:
            return self
        renames = tuple(
            r._replace(until=round) if r.old == name and r.until is None else r
            for r in self.renames
        )
        listed = self.listed | {name: ""}
        return replace(self, names=(*self.names, name), listed=listed, renames=renames)

    def renamed(self, old: str, new: str, round: int) -> Self:
        """Rename a class, which keeps its key, or merge it into ``new``."""
        names = [n for n in self.names if n != old or new not in self.names]
        names = [new if name == old else name for name in names]
        listed = self.listed
        if old in listed:
            listed = listed | {new: listed.get(new) or listed[old]}
        return replace(
            self,
            names=tuple(names),
            listed={name: listed[name] for name in names if name in listed},
            renames=(*self.added(new, round).renames, Rename(round, old, new)),
        )

    def with_file(self, described: dict[str, str]) -> Self:
        """Take in a ``--classes`` file. If it has changed, its order leads again."""
        listed: dict[str, str] = {}
        # After a merge, the description of the class that kept its name counts.
        for name in sorted(described, key=lambda name: self.current(name) != name):
            new = self.current(name)
            listed[new] = listed.get(new) or described[name]
        names = [*self.names, *map(self.current, described)]
        if tuple(described) != self.from_file:
            dropped = set(map(self.current, self.from_file)) - set(listed)
            names = [
                *map(self.current, described),
                *(n for n in names if n not in dropped),
            ]
        listed = self.listed | listed
        return replace(
            self,
            names=tuple(dict.fromkeys(names)),
            listed={name: listed[name] for name in names if name in listed},
            from_file=tuple(described),
        )

    def to_json(self) -> str:
        state = {
            _KEY: _VERSION,
            "classes": self.names,
            "descriptions": self.listed,
            "renames": [rename._asdict() for rename in self.renames],
            "classes_file": self.from_file,
        }
        return json.dumps(state, indent=1, ensure_ascii=False) + "\n"


def class_list_path(labels: Path) -> Path:
    return labels.with_name(f"{labels.stem}.classes.json")


def read_class_lists(labels: Sequence[Path]) -> ClassList:
    """Join the lists that are kept beside these labels files."""
    paths = [path for path in map(class_list_path, labels) if path.is_file()]
    joined = ClassList()
    # A page's list repeats those that it read, so the latest one leads.
    for older in sorted(map(_read, paths), key=lambda one: one.round)[::-1]:
        renames = {r[:3]: r for r in (*older.renames, *joined.renames)}
        joined = replace(
            joined, renames=tuple(sorted(renames.values(), key=lambda r: r.round))
        )
        now = {name: joined.current(name, older.round) for name in older.names}
        listed = {now.get(name, name): text for name, text in older.listed.items()}
        joined = replace(
            joined.including(now.values()),
            listed=joined.listed | listed | joined.listed,
            from_file=joined.from_file or older.from_file,
        )
    return joined


def _read(path: Path) -> ClassList:
    try:
        state = json.loads(path.read_bytes())
        if not (is_newer := state[_KEY] > _VERSION):
            found = ClassList(
                tuple(map(str.strip, state["classes"])),
                {name: text.strip() for name, text in state["descriptions"].items()},
                tuple(Rename(**rename) for rename in state["renames"]),
                tuple(state["classes_file"]),
            )
            found.round + 1  # raises unless the rounds are numbers
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{path} keeps the classes' order and renames, and is damaged ({error}). "
            "Restore it, or move it away to go on without them."
        ) from error
    if is_newer:
        raise ValueError(f"A newer skbayes-al wrote {path}. Upgrade to use it.")
    return found
