"""Reading what Label Studio exports: JSON, JSON-MIN and CSV."""

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._tables import (
    TOTAL,
    Table,
    as_text,
    filled,
    first_bytes,
    fold,
    is_word,
    json_values,
    read_text,
)
from ..._utils import listing
from ._people import person, read_name
from ._records import MAIN_TEXT, Record, Sheet, read_status
from ._stamps import BY, RECORD, START

# Not "id": JSON-MIN puts Label Studio's own task number there.
ID_KEY, STATUS_KEY, VERSION_KEY = "row_id", "row_status", "skbayes_al_format"
RECORD_KEY, BY_KEY = "row_record", "row_by"
VERSION = 2  # which adds BY_KEY; tasks without it are written as 1
CHOICE, NEW_CLASS = "label", "new_label"  # the names of the config's two controls

_TASK_KEYS = {ID_KEY, "annotation_id", "annotations", "completions", "tasks"}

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


def json_sheet(path: Path, encoding: str | None, tags: bool) -> Sheet | None:
    """Return the rows of a JSON or JSON-MIN export, or None for other JSON Lines."""
    text, notes = read_text(path, encoding)
    if (tasks := _load(path, text)) is None:
        return None
    places = [
        f"task {task['id']}" if isinstance(task.get("id"), int) else f"item {number}"
        for number, task in enumerate(tasks, 1)
    ]
    return _sheet(path, tasks, places, notes, tags)


def csv_export_sheet(table: Table, tags: bool) -> Sheet:
    """Return the rows of a CSV export."""
    keys = list(map(_key, table.frame))
    records, places = table.frame.to_numpy().tolist(), [f"row {n}" for n in table.rows]
    word, *rest = filled(records[-1]) if records else [""]
    if TOTAL.fullmatch(fold(word)) and not any(map(is_word, rest)):  # tasks have dates
        records.pop()
        table.notes.append(f"skipped {places.pop()} as totals")
    tasks: list[Task] = [dict(zip(keys, row, strict=True)) for row in records]
    for task in tasks:
        for name in (CHOICE, NEW_CLASS, "fields"):
            # A cell with several values holds JSON, as in JSON-MIN.
            if re.match(r'\[?\{"|\["', task.get(name, "")):
                with suppress(ValueError, RecursionError):
                    task[name] = json.loads(task[name])
    notes = [note for note in table.notes if not note.startswith("kept row")]
    return _sheet(table.path, tasks, places, notes, tags)


def unfilled_tasks(path: Path) -> tuple[list[Record], bool]:
    """Return a file's rows, and whether it holds nothing but tasks that we wrote."""
    if (sheet := json_sheet(path, None, tags=True)) is None:
        return [], False
    keys = {ID_KEY, STATUS_KEY, RECORD_KEY, BY_KEY, VERSION_KEY}
    keys |= {"image", "text", "fields"}
    return sheet.records, bool(sheet.records) and all(
        set(task) == {"data"} and {VERSION_KEY} <= set(task["data"]) <= keys
        for task in _load(path, read_text(path)[0]) or []
    )


def _load(path: Path, text: str) -> list[Task] | None:
    tasks: Any = [value for _, value in json_values(path, text)]
    if tasks and all(isinstance(task, dict) for task in tasks):
        if not any(_is_full(task) or _TASK_KEYS & set(task) for task in tasks):
            return None
        if len(tasks) == 1:  # one task, or a page from the API
            tasks = tasks[0].get("tasks", tasks)
    else:
        tasks = tasks[0] if len(tasks) == 1 else None
    if not isinstance(tasks, list) or not all(isinstance(t, dict) for t in tasks):
        raise ValueError(f"{path} is not a list of Label Studio's tasks.")
    return tasks


def _sheet(
    path: Path, tasks: list[Task], places: list[str], notes: list[str], tags: bool
) -> Sheet:
    records, empty, drafts = [], [], []
    signed: list[tuple[Record, str, str]] = []
    for task, place in zip(tasks, places, strict=True):
        where = f"{path}, {place}"
        try:
            id_, status = _identify(task, where)
            status = read_status(status, path, place)
            annotations = _annotations(task)
            kept = [a for a in annotations if not _is_skip(a)]
            labels = [(a, label) for a in kept for label in _labels(a, where, tags)]
            shown = _shown(task)
            meant_for = _meant_for(task, shown)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"{where}: this is not laid out as Label Studio exports it."
            ) from error
        for annotation, label in labels:
            record = Record(id_, label, status, place, dict(shown))
            record.is_ground_truth = bool(annotation.get("ground_truth"))
            records.append(record)
            signed.append((record, _annotator(annotation), meant_for))
        if not labels:
            records.append(Record(id_, "", status, place, dict(shown), by=meant_for))
        if not labels and len(kept) < len(annotations):
            for annotation in filter(_is_skip, annotations):
                records.append(Record(id_, "", "skip", place, dict(shown)))
                signed.append((records[-1], _annotator(annotation), meant_for))
        elif not labels and kept:
            empty.append(place)
        elif not labels and task.get("drafts"):
            drafts.append(place)
    _name_annotators(signed)
    if empty and not any(record.label for record in records):
        raise ValueError(
            f"{path} has annotations ({listing(empty, 3)}), but none holds a class. "
            f"Export as JSON from a project whose config has Choices named {CHOICE!r}."
        )
    if empty:
        notes.append(f"submitted without a class: {listing(empty)}")
    if drafts:
        notes.append(f"drafts count only once submitted: {listing(drafts)}")
    if any(not _is_full(task) for task in tasks):
        notes.append(
            "this format leaves out skipped tasks; export as JSON to keep them"
        )
    return Sheet(path, records, notes, is_ours=all(map(_is_ours, tasks)))


def _annotator(annotation: Task) -> str:
    """Return an annotator's email address, or else such as "annotator 3"."""
    who = annotation.get("completed_by")
    if isinstance(who, dict):
        who = who.get("email") or who.get("id")
    name = read_name(as_text(who)).removesuffix(".0")
    return f"annotator {name}" if name.isdecimal() else name


def _meant_for(task: Task, shown: dict[str, str]) -> str:
    """Return the ``--by`` of the command that wrote a task, or the CSV behind it."""
    data = task["data"] if _is_full(task) else task
    is_stamped = not _is_ours(task) and START.match(shown.get(RECORD, ""))
    return read_name(as_text(data.get(BY if is_stamped else BY_KEY)))


def _name_annotators(signed: list[tuple[Record, str, str]]) -> None:
    """Give each record a name, from its annotator and whom its task was meant for.

    Whoever did most of a person's tasks, and mostly theirs, is that person. A sole
    annotator may be user 1 of everyone's own Label Studio, or a login that all share,
    so each task then keeps its name.
    """
    pairs = Counter((who, name) for _, who, name in signed if who and name)
    # An email address that starts with the name breaks a tie.
    leads = {
        (who, name): (n, person(who.partition("@")[0]) == person(name))
        for (who, name), n in pairs.items()
    }
    names = {
        who: name
        for (who, name), lead in leads.items()
        if all(lead > x for (a, b), x in leads.items() if (a == who) != (b == name))
    }
    is_sole = len({who for _, who, _ in signed}) == 1
    for record, who, name in signed:
        record.by = name if name and (is_sole or not who) else names.get(who, who)


def _is_full(task: Task) -> bool:
    return isinstance(task.get("data"), dict)


def _is_ours(task: Task) -> bool:
    return ID_KEY in (task["data"] if _is_full(task) else task)


def _shown(task: Task) -> dict[str, str]:
    """Return the cells of the data that the task was imported with."""
    cells = task["data"] if _is_full(task) else task
    if _is_ours(task):
        fields = cells["fields"] if isinstance(cells.get("fields"), dict) else {}
        ours = {MAIN_TEXT: "text", RECORD: RECORD_KEY}
        cells = fields | {h: cells[key] for h, key in ours.items() if key in cells}
    return {header: as_text(cell) for header, cell in cells.items()}


def _identify(task: Task, where: str) -> tuple[str, str]:
    """Return the id and the status that the task was imported with."""
    data = task["data"] if _is_full(task) else task
    version = as_text(data.get(VERSION_KEY)).removesuffix(".0")
    if version.isdecimal() and float(version) > VERSION:
        raise ValueError(
            f"{where}: {VERSION_KEY} is {version[:20]}, and this release reads up to "
            f"{VERSION}. If this row is a total and not a task, remove the row. "
            "Otherwise a newer skbayes-al wrote it: upgrade."
        )
    if ID_KEY in data:
        return as_text(data[ID_KEY]), as_text(data.get(STATUS_KEY))
    named = {fold(key): as_text(value) for key, value in data.items()}
    if _is_full(task) and "id" in named:  # imported from next.csv, or from the data
        status = fold(named.get("status", ""))
        return named["id"], status if status in ("audit", "random", "skip") else ""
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
    annotation = {"result": results, "completed_by": task.get("annotator")}
    return [annotation] if results or task.get("annotation_id") else []


def _flat_values(value: object) -> list[object]:
    """Unwrap such as {"choices": ["a", "b"]} and [{"number": 3}]."""
    if isinstance(value, dict):
        value = next(
            (value[k] for k in ("choices", "text", "number") if k in value), [[]]
        )
    if not isinstance(value, list):
        return [value]
    return [
        x
        for item in value
        for x in (_flat_values(item) if isinstance(item, dict) else [item])
    ]


def _is_skip(annotation: Task) -> bool:
    return bool(annotation.get("was_cancelled") or annotation.get("skipped"))


def _labels(annotation: Task, where: str, tags: bool) -> list[str]:
    """Return the label given by our controls, or else by any Choices or Number."""
    results = annotation["result"] or []
    ours = [r for r in results if r.get("from_name") in (CHOICE, NEW_CLASS)]
    for kind in ("choices", "number"):
        ours = ours or [r for r in results if r.get("type") == kind]
    values = []
    for result in ours:
        key = {"textarea": "text", "number": "number"}.get(
            result.get("type"), "choices"
        )
        values += _flat_values(result["value"].get(key, []))
    nested = any(isinstance(value, list) for value in values)
    labels = [as_text(value) for value in values if as_text(value).strip()]
    if nested or (not tags and len({label.strip() for label in labels}) > 1):
        raise ValueError(
            f"{where}: one annotation gives several classes"
            f"{'' if nested else f' ({listing(labels)})'}. Keep one and export again, "
            "or give --task tags."
        )
    return [";".join(labels)] if tags and labels else labels[:1]
