"""Labels that were probably not meant: typos, outliers, or the wrong ``--task``."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..._tables import is_word
from ..._utils import count, listing
from ._answers import Answers

_MIN_AMOUNTS = 10
_MAX_TYPOS = 2  # times that one typo is made
_FAR = 5  # ranges of the other numbers; an extra digit usually goes further
_FAR_TOGETHER = 20  # for several, which may also be the tail of skewed numbers
_ALIKE = 0.85  # difflib's ratio: one letter added to three, or changed among seven


def find_typos(
    answers: Answers,
    ids: Sequence[str],
    task: str,
    counts: Counter[str],
    listed: Mapping[str, str],
) -> list[str]:
    """Return warnings about the labels, whose classes or tags have these counts."""
    if task == "number":
        return _name_far_numbers(answers, ids)
    if task == "classes" and not listed and (other := _another_task(counts)):
        return [other]

    def named(name: str) -> str:
        rows = np.flatnonzero(answers.label == name)
        place = answers.place[rows[0]] if len(rows) else None
        return f"{name!r} ({place})" if place else repr(name)

    noun = "tag" if task == "tags" else "class"
    pairs = dict(_misspelt(counts, listed))
    found = [
        f"{named(rare)} may be a typo for {common!r}. As it is, it counts as a {noun} "
        "of its own, and can be predicted."
        for rare, common in pairs.items()
    ]
    if listed and (extra := sorted(counts.keys() - listed.keys() - pairs.keys())):
        found.append(
            "These labels are used, but are not in the --classes file: "
            + listing(map(named, extra))
        )
    if task == "tags" and (commas := [name for name in counts if "," in name]):
        found.append(f"{commas[0]!r} counts as one tag. Separate tags with ';'.")
    if counts["NA"] > counts.total() / 2 and "NA" not in listed:
        found.append(
            f"{count(counts['NA'], 'row')} have the label 'NA', which counts as a "
            f"{noun}. If they are not labelled yet, empty those cells."
        )
    return found


def far_numbers(answers: Answers) -> np.ndarray:
    """Return the few rows whose numbers are far beyond the rest."""
    rows = np.flatnonzero(answers.label != "")
    if len(rows) < _MIN_AMOUNTS:
        return rows[:0]
    values, n_ends = answers.label[rows].astype(float), 1 + len(rows) // 50
    low, high = np.sort(values)[[n_ends, -1 - n_ends]]
    reach = _FAR * (high - low)
    is_far = ((values < low - reach) | (values > high + reach)) & (reach > 0)
    return rows[is_far | _beyond_a_gap(values, low) | _beyond_a_gap(-values, -high)]


def _beyond_a_gap(values: np.ndarray, low: float) -> np.ndarray:
    """Mark up to a fifth that lie far above the rest, and so mask each other."""
    top = np.sort(values)[-1 - len(values) // 5 :]
    reach = _FAR_TOGETHER * (top[:-1] - low)
    last_usual = top[:-1][(np.diff(top) > reach) & (reach > 0)]
    return np.asarray(values > last_usual.min(initial=np.inf))


def _name_far_numbers(answers: Answers, ids: Sequence[str]) -> list[str]:
    if not len(far := far_numbers(answers)):
        return []
    named = listing((f"{answers.label[row]} (row {ids[row]!r})" for row in far), 3)
    return [
        f"These labels are far from the others, and can spoil the model: {named}. "
        "Correct any that are typos."
    ]


def _another_task(counts: Counter[str]) -> str | None:
    numbers = [name for name in counts if not is_word(name)]
    if len(numbers) >= max(_MIN_AMOUNTS, 0.9 * len(counts)):
        # Classes numbered from 0 or 1 repeat, or stay near their own count.
        codes = all(n.isdecimal() and int(n) <= 2 * len(counts) for n in numbers)
        if not codes and len(counts) > counts.total() / 5:
            return (
                f"The labels are numbers, such as {listing(numbers[:3])}, and each of "
                f"the {len(counts):,} counts as a class. If they are amounts, add "
                "--task number."
            )
    if joined := [
        name
        for name in counts
        if re.search(r"[^;\s]\s*;\s*[^;\s]", name)
        or any(part.strip() in counts for part in re.split("[|#,]", name)[1:])
    ]:
        return (
            f"Labels such as {joined[0]!r} each count as one class. If they are "
            "several tags, add --task tags."
        )
    return None


def _misspelt(
    counts: Counter[str], listed: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    for name, n in counts.items():
        if name in listed or (n > _MAX_TYPOS and not listed):
            continue
        usual = listed or [other for other, m in counts.most_common() if m > 2 * n]
        if meant := next((other for other in usual if _is_typo(name, other)), None):
            yield name, meant


def _is_typo(typed: str, meant: str) -> bool:
    a, b = typed.casefold(), meant.casefold()
    if min(len(a), len(b)) < 3 or re.findall(r"\d+", a) != re.findall(r"\d+", b):
        return False  # such as class_1 and class_2
    if len(a) == len(b):
        n_changed = sum(x != y for x, y in zip(a, b, strict=True))
        if (n_changed == 2 and sorted(a) == sorted(b)) or (n_changed == 1 < len(a) - 3):
            return not re.search(r"[\W_][a-z]$", b)  # such as type_a and type_b
    return bool(difflib.get_close_matches(a, [b], 1, _ALIKE))
