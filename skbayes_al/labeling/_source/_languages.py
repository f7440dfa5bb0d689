"""Telling whether texts are in English, with no download."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import py3langid

_LATIN = re.compile("[a-zA-Z\xc0-\u024f\u1e00-\u1eff]")
_AS_ENGLISH = {"en", "pcm", "zxx"}  # with Nigerian Pidgin, and codes of no language
_EXCERPT = 500  # characters
# Log odds against English. Few names, product titles and bank statements reach the
# first, and most of Django's messages in a dozen languages do.
_SURE, _LIKELY = 20, 3


def other_languages(texts: Sequence[str]) -> tuple[float, str]:
    """Return the share of the texts that are not English, and their commonest language.

    A name or a terse title often resembles some language. So a text counts only if it
    is clearly in one, or is probably in the one that most of the others are.
    """
    guesses = [_guess(text) for text in texts if any(map(str.isalpha, text))]
    likely = Counter(language for language, odds in guesses if odds > _LIKELY)
    main = {language for language, n in likely.items() if 2 * n > len(guesses)}
    found = Counter(x for x, odds in guesses if odds > _SURE or x in main)
    commonest = max(sorted(found), key=found.__getitem__, default="")
    return found.total() / max(len(guesses), 1), commonest


def _guess(text: str) -> tuple[str, float]:
    """Return the likeliest language but English, and its log odds against English."""
    start = max(len(text) - _EXCERPT, 0) // 2  # past any header
    text = unicodedata.normalize("NFKC", text[start : start + _EXCERPT])
    scores = dict(py3langid.rank(text))
    english = max(scores.pop(language) for language in _AS_ENGLISH)
    language = max(scores, key=scores.__getitem__)
    if 2 * len(_LATIN.findall(text)) < sum(map(str.isalpha, text)):
        return language, float("inf")  # even in a script that the library lacks
    odds = scores[language] - english
    return language, min(odds, _SURE) if text.istitle() else odds  # as names are
