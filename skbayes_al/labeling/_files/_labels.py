"""People's labels, gathered from several files and matched to the data."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ._entries import Entry, table_entries
from ._exports import csv_export_entries, is_csv_export, is_json, json_entries
from ._formulas import unescape
from ._grid import some
from ._header import fold
from ._ids import IdMatcher
from ._table import Table, read_table


@dataclass
class Labels:
    """What the labels files say. Keys are positions in the data's ids.

    Attributes
    ----------
    label : dict
        The class of each labelled row.
    status : dict
        ``""``, ``"skip"`` or ``"audit"``, for each listed row.
    listed : list of int
        The rows in any file, labelled or not, in the order first met.
    source : dict
        For each labelled row, the index of the first file that labels it.
    notes : list of str
        How the files were read, and what looks like a slip. Each names its file.
    """

    label: dict[int, str] = field(default_factory=dict)
    status: dict[int, str] = field(default_factory=dict)
    listed: list[int] = field(default_factory=list)
    source: dict[int, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_labels(
    files: Iterable[str | os.PathLike[str] | Table], ids: Sequence[str]
) -> Labels:
    """Read labels files and Label Studio exports, for data with the given ids."""
    labels, matcher = Labels(), IdMatcher(ids)
    # For each row, then each label given to it: where it was given first.
    given: dict[int, dict[str, str]] = defaultdict(dict)
    problems: list[str] = []
    for index, file in enumerate(files):
        if isinstance(file, Table):
            path, entries, notes = file.path, table_entries(file), file.notes
        else:
            entries, notes = _read_entries(path := Path(file))
        matched = _match(path, entries, matcher, notes, problems)
        for position, entry in matched:
            if labels.status.get(position) != "audit":
                labels.status[position] = entry.status or labels.status.get(
                    position, ""
                )
            label = unicodedata.normalize("NFC", entry.label).strip()
            if label and entry.status != "skip":
                given[position].setdefault(label, f"{path}, {entry.place}")
                labels.label.setdefault(position, label)
                labels.source.setdefault(position, index)
        notes += _slips([entry for _, entry in matched])
        labels.notes += [f"{path}: {note}" for note in notes]

    conflicts = [
        f"{ids[position]!r} is "
        + " and ".join(f"{label!r} ({place})" for label, place in places.items())
        for position, places in given.items()
        if len(places) > 1
    ]
    if conflicts:
        problems.append(_listing("Labels conflict. Keep one for each id:", conflicts))
    if problems:
        raise ValueError("\n".join(problems))
    for position in labels.label:
        if labels.status[position] == "skip":  # passed over once, labelled elsewhere
            labels.status[position] = ""
    labels.listed = list(labels.status)
    labels.notes += _look_alikes(given.values())
    return labels


def _read_entries(path: Path) -> tuple[list[Entry], list[str]]:
    if is_json(path):
        return json_entries(path)
    table = read_table(path, names=("id", "label"))
    if is_csv_export(table):
        return csv_export_entries(table)
    return table_entries(table), table.notes


def _listing(title: str, lines: list[str]) -> str:
    return f"{title}\n  " + some(lines, "\n  ", most=20)


def _match(
    path: Path,
    entries: list[Entry],
    matcher: IdMatcher,
    notes: list[str],
    problems: list[str],
) -> list[tuple[int, Entry]]:
    """Pair entries with positions, and add what does not fit to the two lists."""
    matched, repaired, unknown, idle = [], [], [], []
    for entry in entries:
        found = matcher.match(entry.id) if entry.id.strip() else []
        where = f"{entry.id!r} in {entry.place}"
        if len(found) == 1:
            matched.append((found[0], entry))
            if (id_ := matcher.ids[found[0]]) not in (entry.id, unescape(entry.id)):
                repaired.append(f"{where} as {id_!r}")
        elif not entry.label.strip() and not (found and entry.status):
            idle.append(where)
        elif found:
            options = some([repr(matcher.ids[i]) for i in found], " or ", most=3)
            unknown.append(f"{where} could be {options}")
        else:
            unknown.append(where if entry.id.strip() else f"{entry.place} has no id")
    if unknown:
        problems.append(
            _listing(
                f"{path} has ids that match no single row of the data, whose ids are "
                f"like {some([repr(id_) for id_ in matcher.ids[:2]])}. Correct or "
                "remove them. (A spreadsheet keeps ids intact if imported as text.)",
                unknown,
            )
        )
    if repaired:
        notes.append(f"read the id {some(repaired, most=1)}")
    if idle:
        notes.append(f"ignored unlabelled ids that are not in the data: {some(idle)}")
    written = {entry.id: entry.place for entry in entries}
    if not unknown and matcher.were_cut(list(written)):
        problems.append(
            f"{path}: every long id ends in zeros, as when a spreadsheet keeps only 15 "
            "digits, so they could be other rows. Import the column of ids as text."
        )
    if twins := matcher.have_twins(list(written)):
        notes.append(
            "the data also has these ids with zeros added, so check that a spreadsheet "
            f"did not strip them: {some([f'{t!r} in {written[t]}' for t in twins])}"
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
        f"{what} {some([f'{e.label!r} in {e.place}' for e in found], most=3)}"
        for what, found in slips.items()
        if found
    ]


def _look_alikes(given: Iterable[dict[str, str]]) -> list[str]:
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for places in given:
        for label, place in places.items():
            key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", fold(label))
            groups[re.sub(r"[\s_\u200b]", "", key)].setdefault(label, place)
    return [
        "These labels differ only in case, spacing or format, and count as separate "
        "classes: " + some([f"{label!r} ({place})" for label, place in group.items()])
        for group in groups.values()
        if len(group) > 1
    ]
