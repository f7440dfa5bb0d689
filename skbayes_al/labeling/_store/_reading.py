"""People's labels, gathered from several files and matched to the data."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._tables import Table, fold, read_table, unescape
from ..._utils import listing
from .._task import split_tags
from ._ids import IdMatcher
from ._label_studio_exports import csv_export_sheet, is_csv_export, is_json, json_sheet
from ._records import Entry, Sheet, table_sheet
from ._shown_cells import Content
from ._spelling import spell_labels

Moved = Callable[[str, str], list[int]]


@dataclass
class Labels:
    """What the labels files say. Keys are positions in the data's ids.

    Attributes
    ----------
    label : dict
        Each labelled row's class, its tags as `join_tags` spells them, or its number.
    status : dict
        ``""``, ``"skip"`` or ``"audit"``, for each listed row.
    listed : list of int
        The rows in any file, labelled or not, in the order first met.
    source : dict
        For each labelled row, the index of the first file that labels it.
    place : dict
        For each labelled row, the file and the row that give its label.
    reviewed : set of int
        The rows that have a label and a suggestion in a review file.
    at_random : set of int
        The rows whose status is ``random``. In ``status`` they are ordinary rows.
    misfits : list of str
        A message for each file whose labels would go to the wrong rows.
    notes : list of str
        How the files were read, and what looks like a slip. Each names its file.
    """

    label: dict[int, str] = field(default_factory=dict)
    status: dict[int, str] = field(default_factory=dict)
    listed: list[int] = field(default_factory=list)
    source: dict[int, int] = field(default_factory=dict)
    place: dict[int, str] = field(default_factory=dict)
    reviewed: set[int] = field(default_factory=set)
    at_random: set[int] = field(default_factory=set)
    misfits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_labels(
    files: Iterable[str | os.PathLike[str] | Table],
    ids: Sequence[str],
    *,
    task: str = "classes",
    encoding: str | None = None,
    data: Table | None = None,
    id_column: str | None = None,
    moved: Moved | None = None,
) -> Labels:
    """Read labels files and Label Studio exports, for data with the given ids.

    With ``data``, the cells that a file shows are checked against it. ``moved`` takes
    an id that matches nothing, and its label, and gives the positions it may mean.
    """
    labels, matcher = Labels(), IdMatcher(ids)
    # For each row, then each label given to it: where it was given first.
    given: dict[int, dict[str, str]] = defaultdict(dict)
    reviews: dict[int, dict[str, str]] = {}
    problems: list[str] = []
    truths: dict[str, str] = {}
    for index, file in enumerate(files):
        content = None
        if isinstance(file, Table):
            sheet = table_sheet(file, with_cells=False)
        else:
            sheet = _read_sheet(Path(file), encoding, task == "tags")
            content = None if data is None else Content(sheet, data, id_column)
        misfit = content and content.renumber()
        slips = _slips(sheet.entries)
        spelt = zip(sheet.entries, spell_labels(sheet, task, truths), strict=True)
        sheet.entries = [entry._replace(label=label) for entry, label in spelt]
        matched = _match(sheet, matcher, moved, problems)
        if misfit := misfit or (content and content.misfit(matched)):
            labels.misfits.append(misfit)
        verdicts: dict[int, dict[str, str]] = defaultdict(dict)
        for position, entry in matched:
            if entry.status == "random":
                labels.at_random.add(position)
                entry = entry._replace(status="")
            if (status := labels.status.get(position, "")) != "audit":
                labels.status[position] = entry.status or status
            if entry.label:
                labels.source.setdefault(position, index)
            if entry.label or (sheet.is_review and entry.status == "skip"):
                places = (verdicts if sheet.is_review else given)[position]
                places.setdefault(entry.label, f"{sheet.path}, {entry.place}")
        reviews |= verdicts
        if sheet.is_review and sheet.table is not None:
            header = sheet.table.find("suggested") or ""
            asked = (
                at for at, e in matched if e.label and e.shown.get(header, "?").strip()
            )
            labels.reviewed.update(asked)
        labels.notes += [f"{sheet.path}: {note}" for note in sheet.notes + slips]

    labels.notes += _overrides(given, reviews, ids)
    given |= reviews
    conflicts = [
        f"{ids[position]!r} is "
        + " and ".join(f"{label!r} ({place})" for label, place in places.items())
        for position, places in given.items()
        if len(places) > 1
    ]
    if conflicts:
        problems.append(_listing("Labels conflict. Keep one for each id:", conflicts))
    if problems:  # a file for another table also has unknown ids, but that is no help
        raise ValueError("\n".join(labels.misfits or problems))
    for position, places in given.items():
        ((label, place),) = places.items()
        if not label:  # withdrawn in a review
            labels.source.pop(position, None)
            continue
        labels.label[position], labels.place[position] = label, place
        if labels.status[position] == "skip":  # passed over once, labelled elsewhere
            labels.status[position] = ""
    labels.listed = list(labels.status)
    labels.reviewed.intersection_update(labels.label)
    if task != "number":
        labels.notes += _look_alikes(labels, task == "tags")
    return labels


def _read_sheet(path: Path, encoding: str | None, tags: bool) -> Sheet:
    if is_json(path) and (sheet := json_sheet(path, encoding, tags)):
        return sheet
    table = read_table(path, names=("id", "label"), encoding=encoding)
    return csv_export_sheet(table, tags) if is_csv_export(table) else table_sheet(table)


def _overrides(
    given: dict[int, dict[str, str]],
    reviews: dict[int, dict[str, str]],
    ids: Sequence[str],
) -> list[str]:
    changes = [
        f"{ids[position]!r} from {old!r} to {repr(new) if new else 'no label'}"
        for position, verdict in reviews.items()
        for old in given.get(position, ())
        for new in verdict
        if old != new
    ]
    return [f"The review changes {listing(changes, 3)}."] if changes else []


def _listing(title: str, lines: list[str]) -> str:
    return f"{title}\n  " + listing(lines, 20, "\n  ")


def _match(
    sheet: Sheet, matcher: IdMatcher, moved: Moved | None, problems: list[str]
) -> list[tuple[int, Entry]]:
    """Pair entries with positions, and add what does not fit to the lists."""
    path, entries, notes = sheet.path, sheet.entries, sheet.notes
    matched, repaired, unknown, idle = [], [], [], []
    for entry in entries:
        found = matcher.match(entry.id) if entry.id.strip() else []
        if moved and not found and entry.id.strip():
            found = moved(entry.id, entry.label)
        where = f"{entry.id!r} in {entry.place}"
        if len(found) == 1:
            matched.append((found[0], entry))
            if (id_ := matcher.ids[found[0]]) not in (entry.id, unescape(entry.id)):
                repaired.append(f"{where} as {id_!r}")
        elif not entry.label.strip() and not (found and entry.status):
            idle.append(where)
        elif found:
            options = listing([repr(matcher.ids[i]) for i in found], 3, " or ")
            unknown.append(f"{where} could be {options}")
        else:
            unknown.append(where if entry.id.strip() else f"{entry.place} has no id")
    if unknown:
        problems.append(
            _listing(
                f"{path} has ids that match no single row of the data, whose ids are "
                f"like {listing([repr(id_) for id_ in matcher.ids[:2]])}. Correct or "
                "remove them. (A spreadsheet keeps ids intact if imported as text.)",
                unknown,
            )
        )
    if repaired:
        notes.append(f"read the id {listing(repaired, 1)}")
    if idle:
        notes.append(
            f"ignored unlabelled ids that are not in the data: {listing(idle)}"
        )
    written = {entry.id: entry.place for entry in entries}
    if not unknown and matcher.were_cut(list(written)):
        problems.append(
            f"{path}: every long id ends in zeros, as when a spreadsheet keeps only 15 "
            "digits, so they could be other rows. Import the column of ids as text."
        )
    if twins := matcher.have_twins(list(written)):
        notes.append(
            "the data also has these ids with zeros added, so check that a spreadsheet "
            f"did not strip them: {listing([f'{t!r} in {written[t]}' for t in twins])}"
        )
    return matched


def _slips(entries: list[Entry]) -> list[str]:
    labelled = [entry for entry in entries if entry.label.strip()]
    slips = {
        "dropped the spaces around the label": [
            e for e in labelled if e.label != e.label.strip()
        ],
        "the status is 'skip', so did not use the label": [
            e for e in labelled if e.status == "skip"
        ],
        "'skip' and 'audit' belong under 'status', but this is taken as a class:": [
            e for e in labelled if fold(e.label) in ("skip", "audit")
        ],
    }
    return [
        f"{what} {listing([f'{e.label!r} in {e.place}' for e in found], 3)}"
        for what, found in slips.items()
        if found
    ]


def _look_alikes(labels: Labels, tags: bool) -> list[str]:
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for position, place in labels.place.items():
        whole = labels.label[position]
        for label in split_tags(whole) if tags else [whole]:
            plain = fold(unicodedata.normalize("NFKC", label)).removesuffix(".")
            key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", plain)
            groups[re.sub(r"[\s_\u200b]", "", key)].setdefault(label, place)
    return [
        "These labels differ only in case, spacing or format, and count as separate "
        "classes: "
        + listing([f"{label!r} ({place})" for label, place in group.items()])
        for group in groups.values()
        if len(group) > 1
    ]
