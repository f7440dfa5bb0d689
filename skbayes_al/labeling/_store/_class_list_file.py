"""The JSON file in which the page keeps the class list, beside its labels file."""

import json
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from .._notes import Notes
from .._source import Source
from ._class_list import ClassList, Rename
from ._records import OtherDataError

_KEY, _VERSION = "skbayes_al_classes_format", 2
_SAMPLE = 9  # rows, whose checksums tell this data from other data


def class_list_path(labels: Path) -> Path:
    return labels.with_name(f"{labels.stem}.classes.json")


def class_list_json(classes: ClassList, labels_file: str, source: Source) -> bytes:
    """Return the file. ``labels_file`` is the random name in that file's stamps."""
    rows = range(0, len(source.ids), 1 + len(source.ids) // _SAMPLE)
    state = {
        _KEY: _VERSION,
        "classes": classes.names,
        "descriptions": classes.listed,
        "renames": [rename._asdict() for rename in classes.renames],
        "removed": [{"round": r, "name": x} for r, x in sorted(classes.removed)],
        "is_arranged": classes.is_arranged,
        "round": classes.round,
        "classes_file": classes.from_file,
        "classes_file_descriptions": classes.file_texts,
        "labels_file": labels_file,
        "rows": [source.checksums.of(row) for row in rows],
    }
    return json.dumps(state, indent=1, ensure_ascii=False).encode() + b"\n"


def read_class_lists(files: Sequence[Path], source: Source, notes: Notes) -> ClassList:
    """Join the lists beside these labels files, unless they are for other data."""
    lists = []
    for labels in files:
        if not (path := class_list_path(labels)).is_file():
            continue
        classes, name, checksums = _read(path)
        content = labels.read_bytes()
        if f".{name}".encode() in content or _are_found(checksums, source):
            lists.append(classes)
        elif len(content.strip().splitlines()) < 2:
            raise OtherDataError(
                f"{labels} has no labels, but {path} has the classes of other data. "
                "Give each data set a labels file of its own."
            )
        else:
            notes.warn(f"{path} is for other data, so its classes are not used.")
    # A page's list includes those that it read, so the latest takes precedence.
    lists.sort(key=lambda classes: classes.round)
    return reduce(ClassList.joined, lists[::-1]) if lists else ClassList()


def _are_found(checksums: list[str], source: Source) -> bool:
    return 2 * sum(bool(source.checksums.find(x)) for x in checksums) > len(checksums)


def _read(path: Path) -> tuple[ClassList, str, list[str]]:
    try:
        state = json.loads(path.read_bytes())
        if state[_KEY] <= _VERSION:
            state = _from_version_1(state) if state[_KEY] == 1 else state
            classes = ClassList(
                tuple(map(str.strip, state["classes"])),
                {name: text.strip() for name, text in state["descriptions"].items()},
                tuple(
                    Rename(int(r["round"]), r["old"], r["new"])
                    for r in state["renames"]
                ),
                {k: x.strip() for k, x in state["classes_file"].items()},
                {k: x.strip() for k, x in state["classes_file_descriptions"].items()},
                frozenset(
                    (int(r["round"]), r["name"].strip()) for r in state["removed"]
                ),
                bool(state["is_arranged"]),
                int(state["round"]),
            )
            return classes, state["labels_file"], list(state["rows"])
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{path} keeps the classes' order and renames, and is damaged ({error}). "
            "Restore it, or move it away to continue without them."
        ) from error
    raise ValueError(f"A newer skbayes-al wrote {path}. Upgrade to use it.")


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade version 1, whose descriptions came only from the ``--classes`` file."""
    texts, from_file = state["descriptions"], state["classes_file"]
    return state | {
        "removed": [],
        "is_arranged": False,
        "round": max((int(r["round"]) for r in state["renames"]), default=0),
        "classes_file_descriptions": {
            k: texts.get(x, "") for k, x in from_file.items()
        },
    }
