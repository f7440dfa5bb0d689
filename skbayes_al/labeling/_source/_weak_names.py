"""Finding the classes or tags that a model's answer names, however it is worded."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

_MAX_READ = 2000  # characters of one answer
_HAN = "\u3040-\u30ff\u3400-\u9fff"  # no spaces between words, so each letter is one
_TOKEN = re.compile(
    rf"(?<![\w.])[-+]?\d+(?:\.\d+)?(?![^\W_])|[{_HAN}]|[^\W_{_HAN}]+|(?<=\w)-$"
    r"|[^\s\w.,:;!?'\"`*()\[\]{}/\\|\u2010-\u2027\u00ab\u00bb\u3001-\u3011-]"
)
_BREAK = re.compile(r"[,:;!?()\[\]{}\"*`\n\u3001\u3002]|\.(?!\d)|\s[-\u2013\u2014]+\s")
_FIELDS = (
    *("label", "labels", "class", "category", "categories", "tags", "answer"),
    *("intent", "prediction", "score", "rating", "result"),
)
_LEAD = re.compile(
    r"(?i)\W*?(?:(?:i(?: would|'d)? (?:think|believe|guess|say|choose)(?: that)?"
    r"|(?:it|this|that)(?: is|'s)|probably|(?:most )?likely|maybe|perhaps"
    r"|(?:(?:the|my) )?(?:(?:final|best|correct|predicted) )?"
    r"(?:answer|label|class|category|classification|intent|sentiment|stance|topic|tag)"
    r"s?\**(?: is| are| would be|(?=\s*[:=])))[\s:=,*]+)+"
)
_REASON = re.compile(r"\n|[.!]\s+(?=[A-Z])|\s[-\u2013\u2014]+\s|,? (?:because|since) ")
_CONFIDENCE = re.compile(  # as in "(0.9)", "(high confidence)" or "| Confidence: 90%"
    r"(?i)(?<=\S)(?:\s*[(\[](?:[01]\.\d+|[\w %]{0,12}confiden[\w :=.%]{0,16})[)\]]"
    r"|\s*[,|]\s*confidence\b[\w :=.%]{0,16})\W{0,3}$"
)
_OTHER_FIELDS = re.compile(
    "confiden|prob|certain|reason|rationale|expla|thought|justif"
)
_WRAPPING = " \t\r\n\"'`*\u2018\u2019\u201c\u201d\u00ab\u00bb"
_REFUSAL = re.compile(
    r"(?i)^\W*(n/?a|n\.a|nan|null|nil|error|timeout|timed out|refused|refusal|unsure"
    r"|not (applicable|available|sure)|no (answer|response|label|idea)|)\W*$"
    r"|^\W*(\w*error|exception)\s*(:|\d|code)|^#(n/a|\w+[!?])$"
    r"|\b(i|we)('m| am| are)? (really )?(can ?not|can't|could not|couldn't|do not|don't"
    r"|won't|unable|not (sure|able|certain)|unsure|sorry|apologi[sz]e|have no)\b"
    r"|\b(can ?not|can't|unable to|impossible to|hard to) (be )?"
    r"(tell|say|determin|classif|decid|answer)|^\W*sorry\b|\bas an ai\b"
    r"|\b(not enough|insufficient) (information|context)\b|\bnone of the\b"
)
_NOTHING = {"none", "notags", "notag"}
_NEGATIONS = {
    *("not", "no", "non", "never", "neither", "nor", "without", "than", "t", "cannot"),
    *("nicht", "kein", "keine", "pas", "não", "не", "不", "非", "没", "无"),
}
_REACH = 3  # words from a negation to the name, as in "not really about billing"
# As part of a sentence, these words hardly name a class.
_COMMON = {"yes", "no", "not", "none", "other", "true", "false", "it", "is", "in", "on"}


def tokens(text: str) -> tuple[str, ...]:
    """Return the words and symbols, without case, punctuation or a number's ".0"."""
    return tuple(_plain(found) for found in _TOKEN.findall(_folded(text)))


def name_key(text: str) -> str:
    """Normalise a name, so that card_arrival and CardArrival are equal."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(tokens(text))) or text.strip()


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:_MAX_READ]).casefold().strip()
    return re.sub("[\u200b\ufe0f\ufeff]", "", text.replace("\u2019", "'"))


def _plain(token: str) -> str:
    if not token[-1].isdigit():  # most are words, and a column can hold millions
        return token
    return re.sub(r"^\+?(-?\d+)(\.0+)?$", r"\1", token)


def is_refusal(answer: str) -> bool:
    """Tell whether the source declined to answer, or failed."""
    answer = _folded(answer)
    is_symbol = any(unicodedata.category(x)[0] == "S" for x in answer[:1])
    return bool(_REFUSAL.search(answer)) and not (is_symbol and len(answer) < 4)


def unwrapped(answer: str) -> str:
    """Take an answer out of a code block or JSON. A list is joined by ";"."""
    text = re.sub(r"(?s)^<think>.*</think>", "", answer.strip()).strip()
    text = re.sub(r"(?s)^```(?:json)?(.*)```$", r"\1", text).strip()
    text = re.sub(r"(?s)^<(\w+)>(.*)</\1>$", r"\2", text)
    if not text.startswith(("{", "[")) or len(text) > 10 * _MAX_READ:
        return text
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(text)
            if isinstance(value, dict):
                fields = {str(name).lower(): item for name, item in value.items()}
                named = [fields[name] for name in _FIELDS if name in fields]
                rest = [
                    x for name, x in fields.items() if not _OTHER_FIELDS.search(name)
                ]
                value = [*named, *rest, *fields.values(), None][0]
            if isinstance(value, list | tuple | set):
                return ";".join(map(str, value)) or ";"
            return "" if value is None else str(value)
    return text


def bare(answer: str) -> str:
    """Drop the quotes, the full stop, any "I think" before and any reason after."""
    text = answer[:_MAX_READ].strip(_WRAPPING)
    if (lead := _LEAD.match(text)) and lead.end() < len(text):
        text = text[lead.end() :]
    text = _REASON.split(text.strip(_WRAPPING).removeprefix("- "))[0]
    text = _CONFIDENCE.sub("", text)
    text = re.sub(r"^\[([^][]*)\]$", r"\1", re.sub(r"\s\((\S+\s){2}.*", "", text))
    return text.strip(_WRAPPING).rstrip(".!\u3002").strip(_WRAPPING) or answer.strip()


def lines_of(answer: str) -> list[str]:
    """Return an answer's lines. Models often answer on one, and explain below it."""
    return [line for line in unwrapped(answer)[:_MAX_READ].splitlines() if line.strip()]


def tag_parts(answer: str) -> list[str]:
    """Split a list of tags at ";" if it has one, and else at commas, bars or lines."""
    marks = "[;\uff1b]" if re.search("[;\uff1b]", answer) else "[,|\n\uff0c\u3001]"
    parts = (part.strip(" []") for part in re.split(marks, answer))
    return [part.removeprefix("and ") for part in parts if part.strip()]


def says_no_tags(answer: str) -> bool:
    return answer.strip() == ";" or name_key(bare(answer)) in _NOTHING


class _Mention(NamedTuple):
    start: int
    end: int
    name: str


class NameMatcher:
    """Matches answers to classes. ``meanings`` maps each name to its class.

    That is "" for a name that is known, and means no class.
    """

    def __init__(self, meanings: Mapping[str, str]) -> None:
        self.meanings = dict(meanings)
        self._by_key: dict[str, set[str]] = {}
        self._by_tokens: dict[tuple[str, ...], set[str]] = {}
        for name, meaning in meanings.items():
            self._by_key.setdefault(name_key(name), set()).add(meaning)
            self._by_tokens.setdefault(tokens(name), set()).add(meaning)
        self._sizes = sorted({*map(len, self._by_tokens)} - {0}, reverse=True)

    def exact(self, answer: str) -> set[str]:
        """Return the classes of which the whole answer is a spelling."""
        for text in (answer.strip(), answer.strip(_WRAPPING + ".")):
            if text in self.meanings:
                return {self.meanings[text]}
        return self._by_key.get(name_key(answer), set())

    def named(self, answer: str) -> set[str]:
        """Return all the classes that an answer names, and does not deny."""
        if found := self.exact(answer) or self.exact(answer := unwrapped(answer)):
            return found
        if is_refusal(answer):
            return set()
        clauses = _BREAK.split(answer[:_MAX_READ])
        found = {name for clause in clauses for name in self._in_clause(clause)}
        core = self.exact(bare(answer))  # its name may hold punctuation
        inside = (self._in_clause(x) for x in _BREAK.split(bare(answer)) if core)
        return found.difference(*inside) | core

    def one(self, answer: str) -> str:
        """Return the only class that fits, or ""."""
        if len(found := self.named(answer)) > 1 and len(lines := lines_of(answer)) > 1:
            first, *others = (self.exact(bare(line)) for line in lines)
            if first and first == self.named(lines[0]):
                found = first.union(*others)
        return next(iter(found)) if len(found) == 1 else ""

    def several(self, answer: str) -> list[str] | None:
        """Return an answer's tags, which may be none, or None for no answer."""
        text = unwrapped(answer)
        if not (found := self.exact(answer) if ";" not in text else set()):
            if says_no_tags(text):
                return []
            if ";" not in text and is_refusal(text):
                return None
            parts = text.split(";") if ";" in text else [text]
            found = {name for part in parts for name in self.named(part)}
            found = found.union(*map(self.exact, tag_parts(text)))
        return sorted(found - {""}) or None

    def _in_clause(self, clause: str) -> Iterable[str]:
        if found := self._by_key.get(name_key(bare(clause))):
            return found
        text = _folded(clause)
        matches = list(_TOKEN.finditer(text))
        words = tuple(_plain(match[0]) for match in matches)
        mentions = [
            _Mention(start, start + size, name)
            for size in self._sizes
            for start in range(len(words) - size + 1)
            for name in self._by_tokens.get(words[start : start + size], ())
            # Part of virtual_card_lost is not the class card_lost.
            if not text.endswith("_", 0, matches[start].start())
            if not text.startswith("_", matches[start + size - 1].end())
        ]
        in_names = {at for x in mentions for at in range(x.start, x.end - 1)}
        return [
            x.name
            for x in mentions
            if not any(_holds(other, x) for other in mentions)
            if not (x.end - x.start == 1 and _is_common(words[x.start]))
            if not any(
                words[at] in _NEGATIONS and at not in in_names
                for at in range(max(x.start - _REACH, 0), x.start)
            )
        ]


def _holds(outer: _Mention, inner: _Mention) -> bool:
    is_around = outer.start <= inner.start and inner.end <= outer.end
    return is_around and outer[:2] != inner[:2]


def _is_common(word: str) -> bool:
    return word in _COMMON or (len(word) == 1 and word.isascii() and word.isalpha())
