"""One spelling for each label, and one for each class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import pandas as pd

from ..._tables import Table, as_text, fold, is_word
from ..._utils import listing
from .._notes import Notes
from .._task import Task
from ._class_list import ClassList, class_key
from ._records import Record, Sheet

MAX_NAME, MAX_DESCRIPTION = 200, 2000
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_MAX_CASE_TYPOS = 6  # more letters in both cases are an alphabet, not typos


def tidy_labels(sheet: Sheet, task: type[Task]) -> None:
    """Normalise a file's labels for the task, and note likely mistakes."""
    labelled = [record for record in sheet.records if record.label.strip()]
    mistakes = {
        "dropped the spaces around the label": [
            r for r in labelled if r.label != r.label.strip()
        ],
        "the status is 'skip', so did not use the label": [
            r for r in labelled if not r.answer
        ],
        "'skip' and 'audit' belong under 'status', but this is taken as a class:": [
            r for r in labelled if fold(r.label) in ("skip", "audit")
        ],
    }
    sheet.notes += [
        f"{what} {listing([f'{r.label!r} in {r.place}' for r in found], 3)}"
        for what, found in mistakes.items()
        if found
    ]
    for record in sheet.records:
        record.label = unicodedata.normalize("NFC", record.label).strip()
    labels = (
        [task.tidy(r.answer) for r in sheet.records] if task.noun else _numbers(sheet)
    )
    for record, label in zip(sheet.records, labels, strict=True):
        if record.answer:
            record.label = label


def typed_label(
    text: str, task: type[Task], classes: ClassList, admit: Callable[[str], str]
) -> str:
    """Spell a label from the page as it will be read back, or raise."""

    def spelt(name: str) -> str:
        if name in classes.names:
            return name
        if len(name) > MAX_NAME or re.search(r"[\0-\x1f\ud800-\udfff]", name):
            raise ValueError(
                f"A name must be one line of at most {MAX_NAME} characters."
            )
        # The page offers "a" first, so "A" is chosen on purpose.
        return admit(
            name
            if len(name) == 1 and name.isalpha()
            else _only(name, classes.names) or name
        )

    return task.renamed(task.tidy(unicodedata.normalize("NFC", text)), spelt)


def typed_description(text: str) -> str:
    """Return a description from the page as it is kept, or raise."""
    if len(text := unicodedata.normalize("NFC", text).strip()) > MAX_DESCRIPTION:
        raise ValueError(
            f"A description can have {MAX_DESCRIPTION:,} characters, and this one has "
            f"{len(text):,}. Shorten it."
        )
    if found := re.search(r"[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", text):
        raise ValueError(
            f"A description must be one line of text, and this one has the control "
            f"character {found[0]!r}. Remove it."
        )
    return text


def same_class(name: str, classes: ClassList) -> str:
    """Return a name as the class list spells it, now or before a rename."""
    if name in classes.names or name in classes.former:
        return name
    # A spreadsheet saves 007 as 7, and 1.50 as 1.5.
    saved = [
        x
        for x in classes.names
        if _NUMBER.fullmatch(x) and as_text(float(x)) == class_key(name)
    ]
    alike = _only(name, classes.names) or _only(name, classes.former)
    return alike or (saved[0] if len(saved) == 1 else name)


def spell_labels(
    records: list[Record],
    task: type[Task],
    classes: ClassList,
    admit: Callable[[str], str],
    notes: Notes,
) -> None:
    """Give each class one name: the class list's, or else its commonest spelling."""
    if not task.noun:
        return
    records = [record for record in records if record.answer]
    counts = task.counts(record.label for record in records if record.row is not None)
    letters = Counter(
        name.lower() for name in {*counts, *classes.names} if len(name) == 1
    )
    is_alphabet = sum(n > 1 for n in letters.values()) > _MAX_CASE_TYPOS
    known = {*classes.names, *classes.former}
    spelling: dict[str, str] = {}
    commonest: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], len(name), name)):
        if is_alphabet and len(name) == 1:
            spelling[name] = name
        elif (listed := same_class(name, classes)) in known:
            spelling[name] = listed
        else:
            spelling[name] = commonest.setdefault(class_key(name), name)

    @cache
    def spelt(label: str, written_in: float) -> str:
        return task.renamed(
            label, lambda name: admit(classes.current(spelling[name], written_in))
        )

    places: dict[str, str] = {}
    renamed: dict[str, str] = {}
    retired = {x for x in known - set(classes.names) if classes.current(x) != x}
    reused: dict[str, str] = {}
    for record in records:
        if record.row is not None:
            for name in task.split(record.label):
                places.setdefault(name, record.where)
                new = classes.current(spelling[name], record.written_in)
                if new != spelling[name]:
                    renamed[name] = new
                elif new in retired:
                    reused.setdefault(new, record.where)
            label = spelt(record.label, record.written_in if classes.renames else 0)
            if classes.renames and label != record.label:
                former = task.renamed(record.label, spelling.__getitem__)
                record.former = former, record.written_in
            record.label = label
    if joined := [
        f"{x!r} ({places[x]}) as {y!r}" for x, y in spelling.items() if x != y
    ]:
        notes.add(
            f"Read {listing(joined)}. To keep two such classes apart, list both in "
            "--classes."
        )
    if renamed:
        pairs = (f"{old!r} is {new!r}" for old, new in renamed.items())
        notes.add(f"By the page's .classes.json file, {listing(pairs)}.")
    for name, where in reused.items():
        notes.warn(
            f"{name!r} became {classes.current(name)!r} on the page, and has been used "
            f"since ({where}). There it counts as a {task.noun} of its own."
        )
    _note_look_alikes(
        {x: places[x] for x in places if spelling[x] == x and x not in renamed},
        classes,
        notes,
    )


def _only(name: str, names: Iterable[str]) -> str | None:
    wanted = class_key(name)
    found = {other for other in names if class_key(other) == wanted}
    return found.pop() if len(found) == 1 else None


def _note_look_alikes(places: dict[str, str], classes: ClassList, notes: Notes) -> None:
    groups: dict[str, list[str]] = defaultdict(list)
    for name in places:
        plain = class_key(
            unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        )
        groups[re.sub(r"[\s_\u200b]", "", plain)].append(name)
    for group in groups.values():
        if len(group) > 1 and not set(group) <= set(classes.listed):
            notes.add(
                "These labels differ only in case, spacing or format, and count as "
                "separate classes: "
                + listing(f"{name!r} ({places[name]})" for name in group)
            )


def _numbers(sheet: Sheet) -> list[str]:
    labels = [record.answer for record in sheet.records]
    for record, label in zip(sheet.records, labels, strict=True):
        if is_word(label):
            raise ValueError(
                f"{sheet.path}, {record.place}: the label {label[:40]!r} is not a "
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
            f"{sheet.path}: {table.notes[0]}, but that could be a thousands separator. "
            "Write the labels without separators, or one of them with four decimals."
        )
    sheet.notes += table.notes
    return [""] * len(labels) if numbers is None else list(map(as_text, numbers))
