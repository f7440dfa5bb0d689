"""Tags as other programs write them: a|b, a#b, "a, b" and ['a', 'b']."""

import ast
import re
from collections.abc import Collection

from .._task import join_tags, split_tags
from ._class_list import class_key
from ._records import Sheet

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((['\"].*)\)", re.S)
_EMPTY = "()", "set()", "character(0)"
_SEPARATORS = {
    "|": re.compile(r"\|"),
    "#": re.compile(r"(?<=\S)#(?=\w)|\s(?=#\w)"),  # C# is one tag, and so is #help
    ",": re.compile(r"(?<!\d)[,\uff0c\u3001]|,(?!\d{3}\b)"),
}


def read_lists(sheet: Sheet, known: Collection[str], are_tags: bool) -> None:
    """Turn printed lists into tags. A class may be a list of one quoted name."""
    labels = {record.label.strip() for record in sheet.records}
    found = {x: _items(x) for x in labels if x not in known}
    lists = {
        label: items
        for label, items in found.items()
        if items is not None and (are_tags or (items and _QUOTED.search(label)))
    }
    if all(re.fullmatch(r"[^\d,'\"]{3,}", label) for label in lists):
        lists = {}  # names in brackets, such as [WIP]
    if are_tags:
        _refuse_one_hot(sheet, lists)
    for record in sheet.records:
        # Unless empty cells say so, [] means that nobody has looked yet.
        items = lists.get(record.label.strip())
        if items or (items == [] and ("" in labels or record.stamp)):
            record.label = join_tags(items)


def _items(label: str) -> list[str] | None:
    if label in _EMPTY:
        return []
    if not (match := _LIST.fullmatch(label)):
        return None
    inside = match[1] or match[2] or match[3] or ""
    inside = re.sub(r"np\.\w+\((.*?)\)(?=, np\.|$)", r"\1", inside)
    if re.fullmatch(r"[\s,]*", _QUOTED.sub("", inside)):
        try:
            return [ast.literal_eval(x).strip() for x in _QUOTED.findall(inside)]
        except (SyntaxError, ValueError):
            return None
    if re.fullmatch(r"[\d.\s,]+|((True|False)[\s,]*)+", inside):
        return inside.replace(",", " ").split()
    is_list = "," in inside or not re.search(r"[][;]", inside)
    return [x.strip(' "') for x in inside.split(",")] if is_list else None


def _refuse_one_hot(sheet: Sheet, lists: dict[str, list[str]]) -> None:
    labels = {record.label.strip() for record in sheet.records if not record.stamp}
    rows = [lists[x] if x in lists else re.split(r"\s*[;,|# ]\s*", x) for x in labels]
    rows = [row for row in rows if any(row)]
    marks = {class_key(mark.removesuffix(".")) for row in rows for mark in row}
    is_binary = marks <= {"0", "1"} or marks <= {"true", "false"}
    if is_binary and len({*map(len, rows)}) == 1 and len(rows[0]) > 1 and len(rows) > 1:
        raise ValueError(
            f"{sheet.path}: labels such as [{', '.join(max(rows)[:20])}] mark each tag "
            "with 0 or 1 (one-hot), and don't name it. Write each row's tags by name, "
            'as in drug;sleep or ["drug", "sleep"].'
        )


def split_joined(sheet: Sheet, known: Collection[str], is_given: bool) -> None:
    """Split tags at another separator than ";", or raise if it may be part of a name.

    A part that is also a tag of its own confirms the separator. ``known`` names are
    never split.
    """
    labels = {record.label for record in sheet.records if record.answer}
    tags = {tag for label in labels for tag in split_tags(label)}
    whole = {*map(class_key, known)}
    alone = whole | {*map(class_key, tags)}
    # People were told to use ";" here, or have used it, so every part must also be a
    # tag of its own.
    is_strict = (sheet.is_ours and not is_given) or any(
        len(split_tags(label)) > 1 for label in labels
    )
    split: dict[str, list[str]] = {}
    for mark, pattern in _SEPARATORS.items():
        joined = {
            tag: parts
            for tag in sorted(tags - {*split})
            if class_key(tag) not in whole
            if len(parts := _parts(tag, pattern)) > 1
        }
        if is_strict:
            joined = {k: x for k, x in joined.items() if {*map(class_key, x)} <= alone}
        elif joined and not _are_reused(list(joined.values()), alone):
            tag = min(joined)
            place = next(r.place for r in sheet.records if tag in r.label)
            raise ValueError(
                f"{sheet.path}, {place}: {tag[:60]!r} could be one tag, or several "
                f"with {mark!r} between them. Put ';' between tags, or list the tags "
                "in a file, one a line, and give it as --classes."
            )
        if joined:
            sheet.notes.append(
                f"tags are separated by {mark!r}, as in {min(joined)[:60]!r}. To keep "
                "such a name whole, list it in --classes"
            )
            split |= joined
            is_strict = True  # the file has shown its separator
    for record in sheet.records:
        if record.answer and {*(names := split_tags(record.label))} & split.keys():
            record.label = join_tags(x for tag in names for x in split.get(tag, [tag]))


def _parts(tag: str, separator: re.Pattern[str]) -> list[str]:
    if re.fullmatch(r"(#\w+)+", tag):  # each hashtag keeps its sign
        tag = tag.replace("#", " #")
    return [part.strip() for part in separator.split(tag) if part.strip()]


def _are_reused(rows: list[list[str]], alone: set[str]) -> bool:
    """Tell whether a part is also a whole tag, or comes both first and later."""
    first = {class_key(row[0]) for row in rows}
    later = {class_key(part) for row in rows for part in row[1:]}
    return bool((first | later) & alone or first & later)
