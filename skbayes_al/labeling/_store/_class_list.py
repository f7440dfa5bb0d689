"""The classes' order, descriptions, renames, merges and deletions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

_TEMPORARY = "\t"  # starts a temporary name; no real name can start with a tab


def class_key(name: str) -> str:
    """Normalise a class name, ignoring case, spacing and a final .0."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", " ".join(name.lower().split()))


class Rename(NamedTuple):
    """A rename or a merge. It applies to what was written before its round."""

    round: int
    old: str
    new: str


@dataclass(frozen=True)
class ClassList:
    """The classes or tags, in the order of their shortcut keys. Immutable.

    ``listed`` has the description of each that was declared, in ``--classes`` or on the
    page. The model learns them in that order, which reordering the keys does not
    change. For each name in the ``--classes`` file, ``from_file`` has today's class, or
    "" if that was deleted, and ``file_texts`` the description as it was last read
    there. ``removed`` holds the round and the name of each class that was merged or
    deleted.
    """

    names: tuple[str, ...] = ()
    listed: dict[str, str] = field(default_factory=dict)
    renames: tuple[Rename, ...] = ()
    from_file: dict[str, str] = field(default_factory=dict)
    file_texts: dict[str, str] = field(default_factory=dict)
    removed: frozenset[tuple[int, str]] = frozenset()
    is_arranged: bool = False
    round: int = 0  # of the last edit

    @property
    def former(self) -> list[str]:
        """The names that have been renamed or merged."""
        return [old for _, old, _ in self.renames if not old.startswith(_TEMPORARY)]

    @property
    def undone(self) -> set[tuple[int, str]]:
        """The round and the name of each rename, merge or deletion that was undone."""
        return {step[:2] for step in self.renames if step.new.startswith(_TEMPORARY)}

    def missing_edits(self, other: Self) -> Self:
        """Return another list's renames, merges and deletions that this one lacks."""
        known = {*self.removed, *(step[:2] for step in self.renames)}
        # An undo's temporary names are only for labels that the edit has not changed.
        rounds = {round for round, _ in other.undone & known}
        detours = {
            x.new for x in other.renames if x.round in rounds and x[:2] in other.undone
        }
        steps = (
            step
            for step in other.renames
            if step[:2] not in known and not {step.old, step.new} & detours
        )
        return type(self)(renames=tuple(steps), removed=other.removed - known)

    def current(self, name: str, written_in: float = 0) -> str:
        """Return today's name for one that was written in some round."""
        for round, old, new in self.renames:
            if name == old and written_in < round:
                name = new
        return name

    def followed(self, name: str, since: int = 0) -> str:
        """Return today's name of a class, or "" if it was merged or deleted since."""
        steps = {(round, old): new for round, old, new in self.renames}
        steps |= dict.fromkeys(self.removed, "")
        for (round, old), new in sorted(steps.items()):
            if name == old and since < round:
                name = new
        return name

    def including(self, names: Iterable[str]) -> Self:
        """Append any new names. A deleted class regains its ``--classes`` entry."""
        new = [name for name in dict.fromkeys(names) if name not in self.names]
        back = [name for name in new if self.from_file.get(name) == ""]
        return replace(
            self,
            names=(*self.names, *new),
            listed=self.listed | {x: self.file_texts.get(x, "") for x in back},
            from_file=self.from_file | {name: name for name in back},
        )

    def added(self, name: str) -> Self:
        """Declare a class, unless it is one already."""
        if name in self.names:
            return self
        new = self.including([name])
        return new.described(name, new.listed.get(name, ""))

    def described(self, name: str, text: str | None) -> Self:
        """Declare a class with this description or, given None, undeclare it."""
        listed = (self.listed | {name: text}).items()
        return replace(self, listed={k: x for k, x in listed if x is not None})

    def renamed(self, old: str, new: str, round: int) -> Self:
        """Rename a class, which keeps its key, or merge it into ``new``."""
        listed = dict(self.listed)
        if old in listed:
            listed[new] = listed.get(new) or listed[old]
        return replace(
            self,
            names=_renamed(self.names, old, new),
            listed={name: listed[name] for name in _renamed(self.listed, old, new)},
            renames=(*self.renames, Rename(round, old, new)),
            from_file={k: new if x == old else x for k, x in self.from_file.items()},
            removed=self.removed | ({(round, old)} if new in self.names else set()),
        )

    def deleted(self, name: str, round: int) -> Self:
        return replace(
            self.described(name, None),
            names=tuple(x for x in self.names if x != name),
            from_file={k: "" if x == name else x for k, x in self.from_file.items()},
            removed=self.removed | {(round, name)},
        )

    def restored(self, name: str, before: Self, removed_in: int, round: int) -> Self:
        """Bring back a merged or deleted class, as ``before`` has it."""

        def placed(then: Iterable[str], now: Iterable[str]) -> list[str]:
            then, now = list(then), [x for x in now if x != name]
            if name in then:
                ahead = (self.followed(x, removed_in) for x in then[: then.index(name)])
                places = [now.index(x) + 1 for x in ahead if x in now]
                now.insert(places[-1] if places else 0, name)
            return now

        texts = self.listed | {name: before.listed.get(name, "")}
        lines = {k: x for k, x in before.from_file.items() if x == name}
        return replace(
            self.bypassed(name, removed_in, round),
            names=tuple(placed(before.names, self.names)),
            listed={x: texts[x] for x in placed(before.listed, self.listed)},
            from_file=self.from_file | lines,
            removed=self.removed - {(removed_in, name)},
        )

    def bypassed(self, name: str, first: int, last: int) -> Self:
        """Keep a name written before round ``first`` out of the renames up to ``last``.

        Another class may have had the name meanwhile, so it goes through a temporary
        one.
        """
        temporary = f"{_TEMPORARY}{name}{_TEMPORARY}{first}"
        renames = [r for r in self.renames if r[:2] != (first, name)]
        renames += [Rename(first, name, temporary), Rename(last, temporary, name)]
        return replace(self, renames=tuple(sorted(renames)))

    def with_file(self, described: dict[str, str]) -> Self:
        """Merge in a ``--classes`` file. A change to it overrides the page's edits."""
        before = self.from_file
        # Once the file has a class's new name too, the old name is another class.
        taken = described.keys() - before.keys()
        now = {x: x if before.get(x) in taken else before.get(x, x) for x in described}
        was, texts = _by_class(self.file_texts, before), _by_class(described, now)
        listed = self.listed | {
            name: text
            for name, text in texts.items()
            if name not in self.listed or text != was.get(name, "")
        }
        new = replace(self, listed=listed, from_file=now, file_texts=described)
        in_file = [name for name in now.values() if name]
        if list(described) == list(before):
            return new.including(in_file)
        keys = {class_key(name) for name in texts if len(name) > 1}
        others = (x for x in self.names if x not in before.values())
        names = [*in_file, *(x for x in others if class_key(x) not in keys)]
        return replace(
            new,
            names=tuple(dict.fromkeys(names)),
            listed={name: listed[name] for name in names if name in listed},
            is_arranged=False,
        )

    def joined(self, older: Self) -> Self:
        """Add the classes and the edits of another page's list."""
        first, second = self._with_edits_of(older), older._with_edits_of(self)
        with_file = first if first.from_file else second
        undone = self.undone | older.undone
        steps = (
            step
            for step in {*self.renames, *older.renames}
            if step[:2] not in undone or step.new.startswith(_TEMPORARY)
        )
        back = {name for _, name in (self.removed | older.removed) & undone}
        return replace(
            first,
            names=tuple(dict.fromkeys([*first.names, *second.names])),
            listed=first.listed | (second.listed | first.listed),
            renames=tuple(sorted(steps)),
            from_file={
                k: k if k in back else x for k, x in with_file.from_file.items()
            },
            file_texts=with_file.file_texts,
            removed=(self.removed | older.removed) - undone,
        )

    def _with_edits_of(self, other: Self) -> Self:
        """Apply the renames, merges and deletions that only another list has."""
        news = self.missing_edits(other)
        now = {name: new for name in self.names if (new := news.followed(name))}
        return replace(
            self,
            names=tuple(dict.fromkeys(now.values())),
            listed={now[name]: x for name, x in self.listed.items() if name in now},
            from_file={
                k: x if (x := news.current(name)) in now.values() else now.get(name, "")
                for k, name in self.from_file.items()
            },
        )


def _renamed(names: Iterable[str], old: str, new: str) -> tuple[str, ...]:
    names = tuple(names)
    return tuple(new if x == old else x for x in names if x != old or new not in names)


def _by_class(texts: dict[str, str], classes: dict[str, str]) -> dict[str, str]:
    """Return each class's description, given those in the ``--classes`` file."""
    found: dict[str, str] = {}
    # After a merge, the description of the class that kept its name counts.
    for name in sorted(texts, key=lambda name: classes.get(name) != name):
        if now := classes.get(name):
            found[now] = found.get(now) or texts[name]
    return found
