"""Telling whether texts are in English, with no download."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import py3langid

_LATIN = re.compile("[a-zA-Z\xc0-\u024f\u1e00-\u1eff]")
_AS_ENGLISH = {"en", "pcm", "zxx"}  # with Nigerian Pidgin, and codes of no language
_EXCERPT = 500  # characters
# Log odds against English. Few names, product titles and bank statements reach the
# first, and most of Django's messages in a dozen languages do.
_SURE, _LIKELY = 20, 3
# One word in 15 is among these in over 90% of Banking77's messages, and of abstracts.
# "is", "i", "to" and "for" are left out, as other languages are full of them.
_PLAIN = re.compile(
    r"\b(?:the|and|you|your|my|this|that|with|what|how|why|when|where|which|who|not|it"
    r"|from|are|can|does|they|their|were|been|would|could|should|there|about|please)\b"
)
_PLAIN_EVERY = 15


def plain_english(texts: Sequence[str]) -> float:
    """Return the share that is obviously English, without loading py3langid."""
    found = [
        not _is_other_script(text)
        and _PLAIN_EVERY * len(_PLAIN.findall(text.lower())) >= len(text.split())
        for text in _excerpts(texts)
    ]
    return sum(found) / len(found) if found else 1.0


def other_scripts(texts: Sequence[str]) -> float:
    """Return the share of the texts that are mostly in another script than Latin."""
    found = [_is_other_script(text) for text in _excerpts(texts)]
    return sum(found) / max(len(found), 1)


def other_languages(texts: Sequence[str]) -> tuple[float, str]:
    """Return the share of the texts that are not English, and their commonest language.

    A name or a terse title often resembles some language. So a text counts only if it
    is clearly in one, or is probably in the one that most of the others are.
    """
    guesses = [_guess(text) for text in _excerpts(texts)]
    likely = Counter(language for language, odds in guesses if odds > _LIKELY)
    main = {language for language, n in likely.items() if 2 * n > len(guesses)}
    found = Counter(x for x, odds in guesses if odds > _SURE or x in main)
    commonest = max(sorted(found), key=found.__getitem__, default="")
    return found.total() / max(len(guesses), 1), commonest


def _excerpts(texts: Sequence[str]) -> Iterator[str]:
    """Yield the middle, which is past any header, of each text that has letters."""
    for text in texts:
        start = max(len(text) - _EXCERPT, 0) // 2
        if any(map(str.isalpha, text)):
            yield unicodedata.normalize("NFKC", text[start : start + _EXCERPT])


def _is_other_script(text: str) -> bool:
    return 2 * len(_LATIN.findall(text)) < sum(map(str.isalpha, text))


def _guess(text: str) -> tuple[str, float]:
    """Return the likeliest other language, and its log odds against English."""
    scores = dict(py3langid.rank(text))
    english = max(scores.pop(language) for language in _AS_ENGLISH)
    language = max(scores, key=scores.__getitem__)
    if _is_other_script(text):
        return language, float("inf")  # even in a script that the library lacks
    odds = scores[language] - english
    return language, min(odds, _SURE) if text.istitle() else odds  # as names are
