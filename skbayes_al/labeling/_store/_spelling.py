"""One spelling for each label: a class, a set of tags or a number."""

import unicodedata
from dataclasses import replace

import pandas as pd

from ..._tables import Table, as_text, is_word
from .._task import join_tags, split_tags
from ._records import Sheet


def spell_labels(sheet: Sheet, task: str, truths: dict[str, str]) -> list[str]:
    """Return each entry's label, or "". ``truths`` keeps how TRUE was first spelt."""
    labels = [
        ""
        if entry.status == "skip"
        else unicodedata.normalize("NFC", entry.label).strip()
        for entry in sheet.entries
    ]
    if task == "number":
        return _numbers(sheet, labels)
    if task == "tags":
        return [label and join_tags(split_tags(label)) for label in labels]
    # Spreadsheets turn a typed true into TRUE, and pandas turns that into True.
    return [
        truths.setdefault(label.lower(), label)
        if label.lower() in ("true", "false")
        else label
        for label in labels
    ]


def _numbers(sheet: Sheet, labels: list[str]) -> list[str]:
    for entry, label in zip(sheet.entries, labels, strict=True):
        if is_word(label):
            raise ValueError(
                f"{sheet.path}, {entry.place}: the label {label[:40]!r} is not a "
                "number. Correct it, or leave out --task number."
            )
    if (table := sheet.table) is None:  # Label Studio's, with decimal points
        rows = list(range(1, len(labels) + 1))
        table = Table(sheet.path, pd.DataFrame(), rows, [], typed={"label"})
    name = table.find("label") or "label"
    table = replace(table, frame=table.frame.assign(**{name: labels}), notes=[])
    numbers = table.numbers(name)
    # Misreading 1,234 as 1.234 only rescales a feature, but it makes a label wrong.
    decimal_commas = table.separator == ";" and "." not in "".join(labels)
    if table.notes and table.separator != "," and not decimal_commas:
        raise ValueError(
            f"{sheet.path}: {table.notes[0]}, but that could be a thousands mark. "
            "Write the labels without such marks, or one of them with four decimals."
        )
    sheet.notes += table.notes
    return [""] * len(labels) if numbers is None else list(map(as_text, numbers))
