"""Labels that only say "not labelled yet", such as -1, ? or NaN.

They come from other programs. In a file that a command wrote, a person typed the label.
"""

import re
from collections import Counter
from collections.abc import Collection

from ..._tables import is_number, read_number
from ..._utils import count, listing
from .._job import Job
from ._class_list import class_key
from ._records import Sheet

# "None", "NA", "null" and "unknown" are common names of classes.
_WORDS = re.compile(
    r"\?+|nan|NaN|NAN|<NA>|#N/A|NULL|\\N|\[\]|(?i:(un|not[ _])label+ed|no[ _]label)"
)
_NOTHING = {"None", "null", "N/A", "n/a", "-"}  # placeholders only among numeric labels
_SENTINELS = {"-1", "-99", "-100", "-999", "-9999"}
_COMMON = 0.2  # of the labels; a real numeric value is rarely this common


def drop_placeholders(
    sheet: Sheet, job: Job, declared: Collection[str], is_given: bool
) -> None:
    """Empty such labels, or raise if one could as well be a class.

    A name that was ``declared`` is a class. ``is_given`` marks the data's own labels.
    """
    if sheet.is_ours and not is_given:
        return
    records = [record for record in sheet.records if record.stamp is None]
    counts = Counter(record.label.strip() for record in records)
    has_blanks, classes = bool(counts.pop("", 0)), {*map(class_key, declared)}
    classes |= {class_key(job.sought)} if job.sought else set()
    found = [x for x in counts if _WORDS.fullmatch(x) or class_key(x) in _SENTINELS]
    if is_given and job.task != "number":
        words = [x for x in counts if x in _NOTHING]
        rest = {class_key(x) for x in counts if x not in (*found, *words, "NA")}
        found += words if rest and _are_codes(rest) else []
        found += ["NA"] * ("NA" in counts)  # R's missing value
    others = {class_key(x) for x in counts if x not in found}
    dropped = []
    for name in (name for name in found if class_key(name) not in classes):
        share = counts[name] / counts.total()
        verdict: bool | None
        if job.task == "number":
            verdict = _is_numeric_placeholder(name, others, share, sheet)
        else:
            verdict = job.classes is not None or _is_placeholder(name, others, share)
        # A search needs unread rows. If no cell is empty, these must be the ones.
        if verdict is None and (has_blanks or not job.sought):
            place = next(r.place for r in records if r.label.strip() == name)
            raise ValueError(
                f"{sheet.path}, {place}: the label {name!r}, which "
                f"{count(counts[name], 'row')} {'have' if counts[name] > 1 else 'has'}"
                ", could be a class, or mean that a row is not labelled yet. List the "
                f"classes in a file, one a line, and give it as --classes: {name} is "
                "a class only if it is listed."
            )
        if verdict is not False:
            dropped.append(name)
        elif class_key(name) == "-1" and others == {"1"} and job.sought:
            sheet.notes.append(
                f"{name!r} is a class, as only 1 is beside it. If it marks unread "
                "rows, list 1 and 0 in --classes"
            )
    for record in records:
        if record.label.strip() in dropped:
            record.label = ""
    if dropped:
        described = listing(f"{x!r} ({count(counts[x], 'row')})" for x in dropped)
        advice = "" if job.task == "number" else ". To keep one, list it in --classes"
        sheet.notes.append(f"taken as not labelled yet: {described}{advice}")


def _are_codes(keys: set[str]) -> bool:
    return all(x in ("true", "false") or is_number(x) for x in keys)


def _is_placeholder(name: str, others: set[str], share: float) -> bool | None:
    """Tell a placeholder from a class, by the other labels. None means either."""
    if name == "NA":
        return True if _are_codes(others) else None if share > 0.5 else False
    if (key := class_key(name)) not in _SENTINELS:
        is_mark = name[0] == "?" and others and not re.search(r"\w", "".join(others))
        return not is_mark  # as among classes of punctuation
    mirror = key[1:]
    if others == {mirror} or f"+{mirror}" in others or min([0, *_values(others)]) < 0:
        return False
    return None if others and others <= {"0", mirror} and key == "-1" else True


def _is_numeric_placeholder(
    name: str, others: set[str], share: float, sheet: Sheet
) -> bool:
    """Take -999 as missing if no label is near it, and -100 if it is also common."""
    if (key := class_key(name)) not in _SENTINELS:
        return True
    values = _values(others)
    if key != "-1":
        is_alone = min(values, default=0) > float(key) / 10
        is_common = share > _COMMON and -float(key) not in values
        return is_alone and (is_common or key.startswith("-999"))
    if share > _COMMON and min(values, default=0) >= 0 and max(values, default=0) > 2:
        sheet.warnings.append(
            f"{share:.0%} of the labels are -1, and no other is negative. They count "
            "as numbers. If those rows are not labelled yet, empty their cells."
        )
    return False


def _values(labels: set[str]) -> list[float]:
    readings = ([x for x in read_number(label) if x is not None] for label in labels)
    return [found[0] for found in readings if found and found[0] == found[0]]
