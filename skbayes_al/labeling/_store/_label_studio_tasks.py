"""Writing tasks for Label Studio, and the labelling config that shows them."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import pandas as pd

from ..._tables import as_cells, file_digest, is_free, write_file
from .._task import join_tags
from ._label_studio_exports import (
    BY_KEY,
    CHOICE,
    ID_KEY,
    NEW_CLASS,
    RECORD_KEY,
    STATUS_KEY,
    VERSION,
    VERSION_KEY,
)
from ._stamps import BY, RECORD
from ._writing import check_can_write_suggestions

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_label_studio(
    path: str | os.PathLike[str],
    frame: pd.DataFrame,
    classes: Sequence[str],
    image_root: str | os.PathLike[str] | None = None,
    text_column: str | None = None,
    task: str = "classes",
) -> Path:
    """Write the rows as tasks, and a labelling config beside them.

    Parameters
    ----------
    path : path
        The tasks' file. The config takes its name, with ``.xml``.
    frame : DataFrame
        The columns ``id``, ``label`` and ``status``, any stamps, and others to show.
    classes : sequence of str
        The classes to choose from. A box takes any other.
    image_root : path, optional
        The folder under which the ids are images.
    text_column : str, optional
        The column to show first, as running text.
    task : {"classes", "tags", "number"}
        Whether to ask for one class, for any number of them, or for a number.

    Returns
    -------
    Path
        The config's file. One that a person has written or edited is left as it is.
    """
    path = Path(path)
    if path.suffix.lower() != ".json":
        raise ValueError(f"Label Studio needs {path} to be named *.json.")
    check_can_write_suggestions(path)
    header, *rows = as_cells(frame)
    tasks = []
    for row in rows:
        fields = dict(zip(header, row, strict=True))
        fields.pop("label", None)
        data: dict[str, object] = {
            ID_KEY: fields.pop("id"),
            STATUS_KEY: fields.pop("status", ""),
        }
        if RECORD in fields:
            data[RECORD_KEY] = fields.pop(RECORD)
            if by := fields.pop(BY):
                data[BY_KEY] = by
        if image_root is not None:
            folder = Path(os.path.abspath(image_root)).name
            location = quote(os.fsencode(f"{folder}/{data[ID_KEY]}"))
            data["image"] = f"/data/local-files/?d={location}"
        if text_column is not None:
            data["text"] = fields.pop(text_column)
        if fields:
            data["fields"] = fields
        tasks.append({"data": data | {VERSION_KEY: VERSION if BY_KEY in data else 1}})

    config_path = path.with_suffix(".xml")
    if is_free(config_path) or _is_unedited(config_path.read_bytes()):
        config = _config(classes, tasks[0]["data"] if tasks else {}, task)
        write_file(config_path, config + _stamp(config))
    write_file(path, json.dumps(tasks, indent=1) + "\n")
    return config_path


def _config(classes: Sequence[str], data: dict[str, object], task: str) -> bytes:
    view = ElementTree.Element("View")
    tags = {"image": "Image", "text": "Text", "fields": "Table"}
    shown = [key for key in tags if key in data] or [ID_KEY]
    for key in shown:
        ElementTree.SubElement(view, tags.get(key, "Text"), name=key, value=f"${key}")
    if task == "number":  # no step="any": older Label Studio reads it as NaN
        ElementTree.SubElement(view, "Number", name=CHOICE, toName=shown[0])
    else:
        _add_choices(view, shown[0], classes, task == "tags")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="utf-8") + b"\n"


def _add_choices(
    view: ElementTree.Element, target: str, classes: Sequence[str], tags: bool
) -> None:
    names = [name for name in map(str, classes) if not _NOT_XML.search(name)]
    if names or tags:
        kind = "multiple" if tags else "single"
        choices = ElementTree.SubElement(
            view, "Choices", name=CHOICE, toName=target, choice=kind
        )
        for name in names:
            # The editor takes $5 for a variable. An alias is what gets exported.
            shown_as = name.replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
            alias = {} if shown_as == name else {"alias": name}
            ElementTree.SubElement(choices, "Choice", {"value": shown_as} | alias)
        if tags:
            ElementTree.SubElement(
                choices, "Choice", value="(no tags)", alias=join_tags([])
            )
    ElementTree.SubElement(
        view,
        "TextArea",
        name=NEW_CLASS,
        toName=target,
        placeholder="Type new tags, with ; between" if tags else "Type a new class",
        maxSubmissions="1",
        editable="true",
    )


def _stamp(config: bytes) -> bytes:
    return f"<!-- skbayes-al/1/{file_digest(config)} -->\n".encode()


def _is_unedited(content: bytes) -> bool:
    config = re.sub(rb"<!-- skbayes-al/.* -->\n\Z", b"", content)
    return content == config + _stamp(config)
