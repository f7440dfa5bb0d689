"""Reading what Label Studio exports: JSON, JSON-MIN and CSV."""

import json
import re
from pathlib import Path
from typing import Any

from ._body import is_total
from ._entries import Entry, read_status
from ._grid import as_text, first_bytes, some
from ._header import fold
from ._table import Table
from ._text import read_text

# Not "id": JSON-MIN puts Label Studio's own task number there.
ID_KEY, STATUS_KEY, VERSION_KEY = "row_id", "row_status", "skbayes_al_format"
VERSION = 1
CHOICE, NEW_CLASS = "label", "new_label"  # the names of the config's two controls

Task = dict[str, Any]


def is_json(path: Path) -> bool:
    """Tell JSON from a table by how it starts, in any Unicode encoding."""
    start = first_bytes(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    return path.suffix.lower() == ".json" or bool(
        re.match(rb'\s*(\[\s*[{\]]|\{\s*["}])', start)
    )


def is_csv_export(table: Table) -> bool:
    """Tell an export, whose "id" is a task's number, from a labels file."""
    return {"annotation_id", "annotator", "lead_time"} <= set(map(_key, table.frame))


def _key(header: str) -> str:
    return fold(header).replace(" ", "_")


def json_entries(path: Path) -> tuple[list[Entry], list[str]]:
    """Return the rows of a JSON or JSON-MIN export, and notes."""
    tasks, notes = _load(path)
    places = [
        f"task {task['id']}" if isinstance(task.get("id"), int) else f"item {number}"
        for number, task in enumerate(tasks, 1)
    ]
    return _entries(path, tasks, places, notes)


def csv_export_entries(table: Table) -> tuple[list[Entry], list[str]]:
    """Return the rows of a CSV export, and notes."""
    keys = list(map(_key, table.frame))
    records, places = table.frame.to_numpy().tolist(), [f"row {n}" for n in table.rows]
    if records and is_total(records[-1], [], []):  # a task's row has dates too
        records.pop()
        table.notes.append(f"skipped {places.pop()} as totals")
    tasks: list[Task] = [dict(zip(keys, row, strict=True)) for row in records]
    for task in tasks:
        for name in (CHOICE, NEW_CLASS):
            if re.match(r'\[?\{"(choices|text)":', task.get(name, "")):
                task[name] = {}  # several values, which JSON-MIN also gives as a dict
    return _entries(table.path, tasks, places, table.notes)


def unfilled_tasks(path: Path) -> tuple[list[Entry], bool]:
    """Return a file's rows, and whether it holds nothing but tasks that we wrote."""
    entries, _ = json_entries(path)
    keys = {ID_KEY, STATUS_KEY, VERSION_KEY, "image", "text", "fields"}
    return entries, bool(entries) and all(
        set(task) == {"data"} and {VERSION_KEY} <= set(task["data"]) <= keys
        for task in _load(path)[0]
    )


def _load(path: Path) -> tuple[list[Task], list[str]]:
    text, notes = read_text(path)
    try:
        tasks = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg})."
        ) from error
    except (RecursionError, ValueError):
        tasks = None
    if isinstance(tasks, dict):  # one task, or a page from the API
        tasks = tasks.get("tasks", [tasks])
    if not isinstance(tasks, list) or not all(isinstance(t, dict) for t in tasks):
        raise ValueError(f"{path} is not a list of Label Studio's tasks.")
    return tasks, notes


def _entries(
    path: Path, tasks: list[Task], places: list[str], notes: list[str]
) -> tuple[list[Entry], list[str]]:
    entries, empty, drafts = [], [], []
    for task, place in zip(tasks, places, strict=True):
        where = f"{path}, {place}"
        try:
            id_, status = _identify(task, where)
            status = read_status(status, path, place)
            annotations = _annotations(task)
            kept = [a for a in annotations if not _is_skip(a)]
            # A reviewer's verdict settles a disagreement.
            kept = [a for a in kept if a.get("ground_truth")] or kept
            labels = [label for a in kept for label in _labels(a, where)]
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"{where}: this is not laid out as Label Studio exports it."
            ) from error
        entries += [Entry(id_, label, status, place) for label in labels or [""]]
        if not labels and len(kept) < len(annotations):
            entries.append(Entry(id_, "", "skip", place))
        elif not labels and kept:
            empty.append(place)
        elif not labels and task.get("drafts"):
            drafts.append(place)
    if empty and not any(entry.label for entry in entries):
        raise ValueError(
            f"{path} has annotations ({some(empty, most=3)}), but none holds a class. "
            f"Export as JSON from a project whose config has Choices named {CHOICE!r}."
        )
    if empty:
        notes.append(f"submitted without a class: {some(empty)}")
    if drafts:
        notes.append(f"drafts count only once submitted: {some(drafts)}")
    if any(not _is_full(task) for task in tasks):
        notes.append(
            "this format leaves out skipped tasks; export as JSON to keep them"
        )
    return entries, notes


def _is_full(task: Task) -> bool:
    return isinstance(task.get("data"), dict)


def _identify(task: Task, where: str) -> tuple[str, str]:
    """Return the id and the status that the task was imported with."""
    data = task["data"] if _is_full(task) else task
    version = as_text(data.get(VERSION_KEY)).removesuffix(".0")
    if version.isdecimal() and float(version) > VERSION:
        raise ValueError(
            f"{where}: {VERSION_KEY} is {version[:20]}, and this release reads "
            f"{VERSION}. If that is a sum and not a task, remove the row. Otherwise a "
            "newer skbayes-al wrote it: upgrade."
        )
    if ID_KEY in data:
        return as_text(data[ID_KEY]), as_text(data.get(STATUS_KEY))
    named = {fold(key): as_text(value) for key, value in data.items()}
    if _is_full(task) and "id" in named:  # imported from next.csv, or from the data
        status = fold(named.get("status", ""))
        return named["id"], status if status in ("audit", "skip") else ""
    raise ValueError(
        f"{where}: nothing says which row of the data this is. Import the tasks that "
        "suggest writes, or a table with an 'id' column, and export as JSON."
    )


def _annotations(task: Task) -> list[Task]:
    """Return people's annotations, never a model's predictions, in the full form."""
    if _is_full(task):
        return task.get("annotations") or task.get("completions") or []
    results = [
        {"from_name": name, "value": {"choices": _flat_values(task[name])}}
        for name in (CHOICE, NEW_CLASS)
        if task.get(name) not in (None, "")
    ]
    return [{"result": results}] if results or task.get("annotation_id") else []


def _flat_values(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _is_skip(annotation: Task) -> bool:
    return bool(annotation.get("was_cancelled") or annotation.get("skipped"))


def _labels(annotation: Task, where: str) -> list[str]:
    """Return the classes given by our controls, or else by any Choices."""
    results = annotation["result"] or []
    ours = [r for r in results if r.get("from_name") in (CHOICE, NEW_CLASS)]
    if not ours:
        ours = [r for r in results if r.get("type") == "choices"]
    values = []
    for result in ours:
        value = result["value"]
        key = "text" if result.get("type") == "textarea" else "choices"
        values += _flat_values(value.get(key, []))
    several = any(isinstance(value, dict | list) for value in values)
    labels = [as_text(value) for value in values if as_text(value).strip()]
    if several or len({label.strip() for label in labels}) > 1:
        raise ValueError(
            f"{where}: one annotation gives several classes"
            f"{'' if several else f' ({some(labels)})'}. Keep one, and export again."
        )
    return labels[:1]
