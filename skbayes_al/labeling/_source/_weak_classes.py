"""Working out the classes or tags from a model's answers, when nobody listed them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ._weak_names import (
    NameMatcher,
    bare,
    is_refusal,
    name_key,
    says_no_tags,
    tag_parts,
    tokens,
    unwrapped,
)

_MAX_WORDS, _MAX_LETTERS = 6, 100
_SMALL = 30  # answers, among which a class may well come only once
_RARE = 1 / 2000  # of the answers: a rarer name is taken to be made up
# Of a class's answers: "billing issue" is rarer, and "very positive" is not.
_VARIANT = 0.05
_UNSURE_WORDS = {"none", "unknown", "unclear", "uncertain", "undetermined", "missing"}
_USUAL = 0.2  # of the answers, from which such a word is a class and not a refusal
_CONJUNCTIONS = {"or", "and", "either", "both", "maybe", "&", "+"}
_PRONOUNS = {"i", "this", "it", "it's", "that", "the"}


def find_classes(
    answers: Mapping[str, int], known: Mapping[str, str], are_tags: bool
) -> list[str]:
    """Return the names that the answers use beyond those ``known``, commonest first.

    ``answers`` counts each cell, and ``known`` is as for `NameMatcher`.
    """
    matcher = NameMatcher(known)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    counts: Counter[str] = Counter()
    for answer, n_rows in answers.items():
        for name in _candidates(answer, matcher, are_tags):
            spellings[key := name_key(name)][name] += n_rows
            counts[key] += n_rows
    n_answers = sum(answers.values())
    least = 1 if n_answers < _SMALL else max(2, _RARE * n_answers)
    names = {
        min(spelt, key=lambda name: (-spelt[name], name)): counts[key]
        for key, spelt in spellings.items()
        if counts[key] >= (_USUAL * n_answers if key in _UNSURE_WORDS else least)
    }
    names = {name: n for name, n in names.items() if not matcher.exact(name)}
    found: dict[str, str] = {}
    # A source may wrap every name, as in "1. billing". Labels then tell what is meant.
    if len(known) > 1 and not any(counts[name_key(name)] for name in known):
        names = {name: n for name, n in names.items() if not matcher.named(name)}
    # Shortest first, so that a wordy answer is compared with the names inside it.
    for size in sorted({len(tokens(name)) for name in names}):
        shorter = NameMatcher({name: name for name in (*known, *found)})
        for name in (name for name in names if len(tokens(name)) == size):
            if not _is_variant(name, shorter.named(name), counts):
                found[name] = name
    return sorted(found, key=lambda name: (-names[name], name))


def _candidates(answer: str, known: NameMatcher, are_tags: bool) -> Iterable[str]:
    if known.exact(answer):
        return [answer]
    text = unwrapped(answer)
    if is_refusal(text) or (are_tags and says_no_tags(text)):
        return []
    names = map(bare, tag_parts(text) if are_tags else [text])
    return [
        name
        for name in names
        if len(name.split()) <= _MAX_WORDS and len(name) <= _MAX_LETTERS
        if name.isprintable() and ";" not in name and not is_refusal(name)
    ]


def _is_variant(name: str, held: set[str], counts: Counter[str]) -> bool:
    """Tell whether a name is only another way to say the classes that it holds."""
    if not held:
        return False
    rest = set(tokens(name)).difference(*map(tokens, held))
    is_list = len(held) > 1 and rest <= _CONJUNCTIONS
    is_sentence = ":" in name or name.lower().split()[0] in _PRONOUNS
    usual = max(counts[name_key(other)] for other in held)
    return is_list or is_sentence or counts[name_key(name)] < _VARIANT * usual
