"""Each edit of the classes, as the next state and a function that undoes the edit.

An undo is given the state as it is by then. It keeps the work done since, or raises.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..._utils import count, listing
from ._class_list import ClassList, class_key
from ._state import State
from ._unmerge import MergedLines

Edit = tuple[State, Callable[[State], State]]


def add(state: State, name: str) -> Edit:
    if name in state.classes.names:
        return _nothing(state)
    after = state.with_classes(state.classes.added(name)).classes

    def undo(now: State) -> State:
        if (today := _follow(now, name, after.round)) != name:
            raise ValueError(f"{name!r} has since been renamed to {today!r}.")
        if now.classes.listed.get(name) != after.listed[name]:
            raise ValueError(f"{name!r} has since been described, so it is kept.")
        return delete(now, name)[0]

    return state.with_classes(after), undo


def describe(state: State, name: str, text: str) -> Edit:
    if text == ((was := state.classes.listed.get(name)) or ""):
        return _nothing(state)
    round = state.round + 1

    def undo(now: State) -> State:
        if now.classes.listed.get(today := _follow(now, name, round)) != text:
            raise ValueError(f"The description of {today!r} has since been changed.")
        return now.with_classes(now.classes.described(today, was))

    return state.with_classes(state.classes.described(name, text)), undo


def order(state: State, names: Sequence[str]) -> Edit:
    before = state.classes
    if sorted(names) != sorted(before.names):
        faults = {
            "lacks": [x for x in before.names if x not in names],
            "has the unknown": [x[:200] for x in names if x not in before.names],
            "repeats": [x for x in before.names if names.count(x) > 1],
        }
        found = (f"{k} {listing(map(repr, x), 3)}" for k, x in faults.items() if x)
        raise ValueError(
            f"An order must name each class once, and this one {' and '.join(found)}. "
            "Order the classes as they are now."
        )
    after = replace(before, names=tuple(names), is_arranged=True)
    round = state.round + 1

    def undo(now: State) -> State:
        classes = now.classes
        today = {x: new for x in after.names if (new := classes.followed(x, round))}
        if [x for x in classes.names if x in today.values()] != [*today.values()]:
            raise ValueError("The classes have since been put in another order.")
        earlier = (today[x] for x in before.names if x in today)
        back = [next(earlier) if x in today.values() else x for x in classes.names]
        return now.with_classes(
            replace(classes, names=tuple(back), is_arranged=before.is_arranged)
        )

    return state.with_classes(after), undo


def delete(state: State, name: str) -> Edit:
    if n_rows := state.n_rows_with(name):
        noun = state.task.noun
        raise ValueError(
            f"{name!r} is the {noun} of {count(n_rows, 'row')}. Merge it into another "
            f"{noun}, or change those labels first."
        )
    before, round = state.classes, state.round + 1

    def undo(now: State) -> State:
        if (round, name) not in now.classes.removed:
            raise ValueError(f"{name!r} has already been brought back.")
        classes = _with_name_free(now, name, before, round)
        return now.with_classes(classes.restored(name, before, round, now.round + 1))

    return state.with_classes(before.deleted(name, round)), undo


def rename(state: State, old: str, new: str) -> Edit:
    if new == old:
        return _nothing(state)
    if new in state.classes.names:
        return _merge(state, old, new)
    before, round = state.classes, state.round + 1

    def undo(now: State) -> State:
        if (today := _follow(now, new, round)) != new:
            raise ValueError(f"{new!r} has since been renamed to {today!r}.")
        classes = _with_name_free(now, old, before, round, besides=new)
        now = replace(now, classes=classes).with_rename(new, old)
        if class_key(new) == class_key(old):
            return now
        # In a file from before the rename, or with no stamps, `new` is another class.
        classes, last = now.classes, now.round + 1
        return now.with_classes(
            classes.bypassed(old, round, last).bypassed(new, round, last)
        )

    return state.with_rename(old, new), undo


def _merge(state: State, old: str, new: str) -> Edit:
    before, lines = state.classes, MergedLines(state, old)
    after = state.with_rename(old, new)
    round, inherited = after.round, after.classes.listed.get(new)

    def undo(now: State) -> State:
        classes = now.classes
        if (round, old) not in classes.removed:
            raise ValueError(f"The merge of {old!r} has already been undone.")
        # After a second merge of these rows, their original classes are unknown.
        near = {classes.current(x, round - 1) for x in [new, *lines.names]}
        for later in classes.renames:
            is_merge = later.round > round and later[:2] in classes.removed
            if is_merge and classes.current(later.new, later.round) in near:
                raise ValueError(
                    f"{later.old!r} has since been merged into {later.new!r}. Undo "
                    "that first."
                )
        classes = _with_name_free(now, old, before, round)
        classes = classes.restored(old, before, round, now.round + 1)
        target = classes.followed(new, round)
        if target and classes.listed.get(target) == inherited:
            classes = classes.described(target, before.listed.get(new))
        return lines.restore(now, classes)

    return after, undo


def _nothing(state: State) -> Edit:
    return state, lambda now: now


def _follow(now: State, name: str, since: int) -> str:
    if today := now.classes.followed(name, since):
        return today
    if (into := now.classes.current(name, since)) in now.classes.names and into != name:
        raise ValueError(f"{name!r} has since been merged into {into!r}.")
    raise ValueError(f"{name!r} has since been deleted.")


def _with_name_free(
    now: State, name: str, before: ClassList, since: int, besides: str = ""
) -> ClassList:
    """Drop an unused class that has taken a name since, or raise if it is in use.

    A label that was given and taken back leaves such a class.
    """
    classes = now.classes
    older = {classes.followed(x, since): x for x in before.names if x != name}
    for twin in classes.names:
        if class_key(twin) != class_key(name) or twin in (besides, older.get(twin)):
            continue
        if twin in older:
            raise ValueError(f"{older[twin]!r} has since been renamed to {twin!r}.")
        if n_rows := now.n_rows_with(twin):
            raise ValueError(
                f"{twin!r} has since become the {now.task.noun} of "
                f"{count(n_rows, 'row')} again. Rename it, or change those labels."
            )
        classes = classes.deleted(twin, now.round + 1)
    # The name is reused at once, so later undos must not see it as removed.
    return replace(classes, removed=classes.removed - {(now.round + 1, name)})
