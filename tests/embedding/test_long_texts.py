"""Long texts are read whole, in pieces."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from skbayes_al.embedding import TextEmbedder, _long_texts

PARTS = ["the first one is here.", "then comes another.", "last of all the end."]


def letters(texts):
    return [len("".join(text.split())) for text in texts]


def test_passages_are_averaged(text):
    X = TextEmbedder(text, long_texts="truncate").transform(PARTS)
    expected = normalize([[len(part) for part in PARTS] @ X]) * 4
    found = TextEmbedder(text).transform(["a", " ".join(PARTS), PARTS[0]])
    assert_allclose(found[1:], [*expected, X[0]], atol=1e-5)


@pytest.mark.parametrize("reading", ["mean", "sentences"])
@pytest.mark.parametrize("filler", ["some words. ", "no stops ", "nospaces"])
def test_the_end_is_read_up_to_the_limit(text, monkeypatch, reading, filler):
    monkeypatch.setattr("skbayes_al.embedding._text.MAX_CHARACTERS", 500)
    texts = [(filler * n)[:-1] + end for n in (11, 99) for end in (" yes", " no")]
    X = TextEmbedder(text, long_texts=reading).transform(texts)
    assert not np.allclose(X[0], X[1], atol=1e-4)
    assert_allclose(X[2], X[3])


def test_cut_features_never_stand_in_for_whole_ones(text, embedded):
    texts = ["short", " ".join(PARTS)]
    cut = TextEmbedder(text, long_texts="truncate").transform(texts)
    embedded.clear()
    whole = TextEmbedder(text).transform(texts)
    assert sorted(embedded) == sorted(PARTS)
    assert not np.allclose(whole[1], cut[1], atol=1e-3)
    by_sentence = TextEmbedder(text, long_texts="sentences").transform(texts)
    assert not np.allclose(by_sentence[1], whole[1], atol=1e-3)
    assert_allclose(TextEmbedder(text, long_texts="truncate").transform(texts), cut)


@pytest.mark.parametrize("n_repeats", [10, 50])  # fewer and more than the features
def test_what_is_said_once_is_not_drowned(n_repeats):
    often, once = np.eye(20)[:2]
    vectors = np.array([*[often] * n_repeats, 7 * once])
    expected = often * n_repeats / (n_repeats + 0.3) + once / 1.3
    assert_allclose(_long_texts.generalized_max(vectors, []), expected, atol=1e-12)


@pytest.mark.parametrize(
    "expected",
    [
        ["It costs 3.50, e.g. here. ", 'He said "no." ', "Dr. Why? ", "So be it"],
        ["# Title\n\n", "A line that was\nwrapped\n", "- an item"],
        ["我的卡丢了。", "请帮我冻结\uff01", "谢谢你们"],
    ],
)
def test_sentences(expected):
    assert _long_texts.sentences("".join(expected), letters, 99) == expected


@settings(derandomize=True, deadline=None)
@given(st.text("ab .\n。", max_size=80), st.integers(1, 20))
def test_pieces_fit_and_lose_nothing(whole, limit):
    for split in (_long_texts.sentences, _long_texts.passages):
        pieces = split(whole, letters, limit)
        assert "".join(pieces) == whole
        assert max(letters(pieces)) <= limit


def test_an_unknown_reading_is_named(text):
    with pytest.raises(ValueError, match="long_texts must be"):
        TextEmbedder(text, long_texts="max").fit([])
