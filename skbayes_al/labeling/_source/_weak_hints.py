"""Suggesting ``--weak-label`` where a column seems to hold a model's answers."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from ..._tables import is_number
from ..._utils import shell_words
from ._table import TableSource
from ._weak_names import bare, is_refusal, name_key, unwrapped
from ._weak_numbers import weak_confidences

_MACHINE = re.compile(
    r"\b((chat ?)?gpt\w*|llms?|openai|zero ?shot|few ?shot|deepseek|qwen\d*"
    r"|llama ?\d\w*|pred|preds|predicted|predictions?|y ?hat|ypred)\b"
)
# These are also people, cars or signs, so alone they say nothing.
_PERHAPS = re.compile(r"\b(claude|gemini|llama|mistral|gemma|model|ai|auto|weak)\b")
_ANSWER = re.compile(r"\b(labels?|answer|output|response|guess|tags)\b")
_HUMAN = re.compile(r"\b(true|truth|gold|human|manual|checked|verified|corrected)\b")
_CONFIDENCE = re.compile(
    r"\b(confidence|conf|certainty|proba?|probability|log ?probs?)\b"
)
_EXPLANATION = re.compile(r"\b(reason|reasoning|rationale|explanation|raw|thoughts?)\b")
_CHATTY = re.compile(r"(?i)^\W*(i (think|believe|would)|the (answer|label) is|answer:)")
_SAMPLE = 2000
_MAX_NAMES = 200
_MIN_CHATTY = 0.02  # of the cells
_MIN_VARIED = 10  # answers other than the commonest, before a match is no accident
_MAX_DIFFERENT = 0.1  # of that number


def check_not_repeated(data: TableSource) -> None:
    """Refuse a column that repeats a weak one, as raw answers do beside tidied ones."""
    named = {*data.text, *data.keep, *data.ignore, data.group_column}
    for source in data.weak:
        answers = _cells(data, source.name).map(_key)
        n_varied = len(answers) - max(Counter(answers).values(), default=0)
        for name in data.columns if n_varied >= _MIN_VARIED else []:
            cells = data.table.frame[name][answers.index]
            differing = (x for x, y in zip(cells, answers, strict=True) if _key(x) != y)
            n_allowed = int(_MAX_DIFFERENT * n_varied)
            if name not in named and not [*islice(differing, n_allowed, n_allowed + 1)]:
                raise ValueError(
                    f"The column {name} repeats --weak-label {source.name}, and would "
                    f"show its answers to whoever labels. Take it out of {data.path}. "
                    f"If people may see it, add {flag_with('--ignore', name)}."
                )


def _key(answer: str) -> str:
    return name_key(bare(unwrapped(answer)))


def weak_label_hints(data: TableSource, task: str) -> Iterator[str]:
    """Warn of a model's answers taken for true labels, or left for a person to see."""
    label = data.label_column
    if label is not None and (sign := _sign_of_machine(data, label)):
        yield (
            f"The column {label} looks like a model's answers: {sign}. --label treats "
            "them all as true. To learn how far to trust them, and check the uncertain "
            f"ones, use {_flags(data, label)} instead."
        )
    shown = [name for name in data.columns if name not in (*data.text, *data.keep)]
    for name in shown:
        owner = next((x for x in data.weak if _belongs(name, x.name)), None)
        if owner and _CONFIDENCE.search(_words(name)) and owner.confidence is None:
            yield (
                f"The column {name} looks like the confidence of {owner.name}, and is "
                f"shown with each row. To use it as that, and hide it, add "
                f"{flag_with('--weak-confidence', name)}."
            )
        elif owner and _EXPLANATION.search(_words(name)):
            yield (
                f"The column {name} is shown with each row, and may give away the "
                f"answer in {owner.name}. If so, take it out of {data.path}."
            )
        elif (data.weak or name not in data.ignore) and _holds_answers(
            data, name, task
        ):
            other = f" If it is not, add {flag_with('--keep', name)}."
            other = "" if name in data.ignore else other
            yield (
                f"The column {name} looks like a model's answers. As it is, it is "
                "shown with each row, which biases annotators and the audit. To hide "
                f"it and learn from it, add {_flags(data, name)}." + other
            )


def flag_with(flag: str, name: str) -> str:
    """Write a flag with a column's name. Most can have double quotes, in any shell."""
    if not set(name).isdisjoint('"$`!\\'):
        return shell_words(*([f"{flag}={name}"] if name[0] == "-" else [flag, name]))
    value = name if name.replace("_", "").isalnum() else f'"{name}"'
    return f"{flag}{'=' if name.startswith('-') else ' '}{value}"


def _flags(data: TableSource, name: str) -> str:
    text = flag_with("--weak-label", name)
    is_next = all(column.confidence for column in data.weak)
    if is_next and (confidence := _confidence_of(data, name)):
        text += f" {flag_with('--weak-confidence', confidence)}"
    return text


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[\W_]+", " ", name).lower().strip()


def _belongs(name: str, owner: str) -> bool:
    """Tell whether a header is named after another, as gpt_reason after gpt_label."""
    rest = _EXPLANATION.sub("", _CONFIDENCE.sub("", _words(name)))
    return set(rest.split()) - {"score"} <= set(_words(owner).split())


def _is_machine_name(name: str) -> bool:
    words = _words(name)
    is_perhaps = _PERHAPS.search(words) and _ANSWER.search(words)
    return bool(_MACHINE.search(words) or is_perhaps) and not _HUMAN.search(words)


def _cells(data: TableSource, name: str) -> pd.Series:
    cells = data.table.frame[name].iloc[:: 1 + len(data.ids) // _SAMPLE].str.strip()
    return cells[cells != ""]


def _confidence_of(data: TableSource, name: str) -> str | None:
    """Find a column of confidences that is named after this one, or is next to it."""
    headers = list(data.table.frame)
    after = headers[headers.index(name) + 1 :][:1]
    for other in data.columns:
        words = _words(other)
        if other != name and _CONFIDENCE.search(words) and _belongs(other, name):
            is_bare = not _CONFIDENCE.sub("", words).replace("score", "").strip()
            values = weak_confidences(_cells(data, other).tolist())
            if (other in after or not is_bare) and not np.isnan(values).all():
                return other
    return None


def _sign_of_machine(data: TableSource, name: str) -> str:
    if _HUMAN.search(_words(name)):
        return ""
    if _is_machine_name(name):
        return "its name says so"
    cells = _cells(data, name)
    # People's labels come with a confidence too, but seldom for every row.
    is_full = (data.table.frame[name] != "").mean() > 0.9
    if is_full and (confidence := _confidence_of(data, name)):
        return f"it has a confidence, {confidence}"
    counts = Counter(cells)
    usual = {
        name_key(cell) for cell, n in counts.items() if n > 1 and cell == bare(cell)
    }
    chatty = Counter(
        {
            cell: n
            for cell, n in counts.items()
            if (_CHATTY.match(cell) and name_key(bare(cell)) in usual)
            or (re.match(r"(?i)\W*(i|i'm|as an ai|sorry)\b", cell) and is_refusal(cell))
        }
    )
    # An answer to a survey, such as "I don't know", is always worded in one way.
    if len(chatty) > 1 and chatty.total() >= _MIN_CHATTY * len(cells):
        return f"it has answers such as {chatty.most_common(1)[0][0][:40]!r}"
    return ""


def _holds_answers(data: TableSource, name: str, task: str) -> bool:
    words = _words(name)
    if not _is_machine_name(name) or _CONFIDENCE.search(words):
        return False
    cells = _cells(data, name)
    # A forecast is a usual feature, and GPT is also a liver enzyme.
    if cells.map(is_number).mean() > 0.5 or re.search(r"\bpred", words):
        return _confidence_of(data, name) is not None
    n_names = cells.map(bare).nunique()
    return 1 < n_names <= min(_MAX_NAMES, len(cells) / 3) and task != "number"
