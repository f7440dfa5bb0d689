"""Reading what Label Studio exports: JSON, JSON-MIN and CSV."""

import json
import re
from pathlib import Path
from typing import Any

from ._delimited import read_text
from ._entries import Entry, read_status
from ._grid import first_bytes, some
from ._table import Table

# Label Studio puts its own number under "id" in the flat formats.
ID_KEY, STATUS_KEY, VERSION_KEY = "row_id", "row_status", "skbayes_al_format"
EXPORT_HEADERS = {"annotation_id", "annotator", "lead_time"}
CHOICE, NEW_CLASS = "label", "new_label"  # the names of the config's two controls


def is_json(path: Path) -> bool:
    """Tell JSON from a table by how it starts, in any Unicode encoding."""
    start = first_bytes(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    return bool(re.match(rb'\s*(\[\s*[{\]]|\{\s*["}])', start))


def json_entries(path: Path) -> tuple[list[Entry], list[str]]:
    """Return the rows of a JSON or JSON-MIN export, and notes."""
    return _entries(path, _load(path))


def csv_export_entries(table: Table) -> tuple[list[Entry], list[str]]:
    """Return the rows of a CSV export, and notes."""
    raise ValueError(f"{table.path} is Label Studio's CSV. Export as JSON.")


def unfilled_tasks(path: Path) -> tuple[list[Entry], bool]:
    """Return a file's rows, and whether it holds nothing but tasks that we wrote."""
    tasks = _load(path)
    ours = all(set(task) == {"data"} and VERSION_KEY in task["data"] for task in tasks)
    return _entries(path, tasks)[0], ours


def _load(path: Path) -> list[dict[str, Any]]:
    try:
        return json.loads(read_text(path)[0])
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def _entries(path: Path, tasks: list[Any]) -> tuple[list[Entry], list[str]]:
    entries = []
    for number, task in enumerate(tasks, 1):
        data, place = task["data"], f"task {number}"
        status = read_status(data[STATUS_KEY], path, place)
        entries.append(Entry(data[ID_KEY], "", status, place))
        for annotation in task.get("annotations", []):
            if annotation.get("was_cancelled"):
                entries.append(Entry(data[ID_KEY], "", "skip", place))
                continue
            for result in annotation["result"]:
                label = some(result["value"]["choices"])
                entries.append(Entry(data[ID_KEY], label, status, place))
    return entries, []
