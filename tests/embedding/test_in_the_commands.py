"""How the labelling commands read other languages and long texts."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from skbayes_al.cli import main
from skbayes_al.embedding import TextEmbedder, _networks, _source
from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._source import _text_features, steps_of
from skbayes_al.labeling._source._languages import other_languages

ENGLISH = ["My card has not arrived yet", "Where can I change the address?"]
OTHERS = {
    "th": ["บัตรของฉันหาย", "อยากกู้เงิน"],
    "zh": ["我的银行卡丢了", "这个月的利息是多少"],
    "ru": ["Я потерял свою карту", "Сколько стоит перевод?"],
    "ar": ["لقد فقدت بطاقتي أمس", "أريد الحصول على قرض"],
    "de": ["Meine Karte ist noch nicht angekommen", "Wo kann ich die Adresse ändern?"],
    "es": ["Mi tarjeta todavía no ha llegado", "¿Dónde puedo cambiar la dirección?"],
}


def numbered(texts, n_rows=20):
    return [f"{texts[i % len(texts)]} {i}" for i in range(n_rows)]


@pytest.fixture
def run(text, tmp_path, monkeypatch, capsys):
    """Run a command on some texts, with a tiny model under every name."""
    tiny = _source.find_model(text, "text", TextEmbedder()._check_settings())
    monkeypatch.setattr(_source, "_on_hub", lambda name, kind: tiny)
    monkeypatch.chdir(tmp_path)

    def run(line, texts, labels=""):
        frame = pd.DataFrame({"text": texts, "kind": labels})
        frame.to_csv("data.csv", index=False)
        assert main(line.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def models(path="m.pkl"):
    steps = steps_of(pickle.loads(Path(path).read_bytes()), TextEmbedder)
    return [(step.model.partition("/")[2][:10], step.long_texts) for step in steps]


@pytest.mark.parametrize("language", OTHERS)
def test_other_languages_are_recognised_even_in_a_mix(language):
    assert other_languages(OTHERS[language]) == (1, language)
    assert other_languages(OTHERS[language] + ENGLISH * 4 + ["", "12"])[0] == 0.2


def test_short_texts_and_unknown_scripts_are_recognised():
    assert other_languages(["Karte verloren", "neues Konto", "Geld zurück"])[0] > 0.5
    assert other_languages(["ᎣᏏᏲ ᏙᎯᏧ", "ދިވެހި"])[0] == 1


def test_odd_english_is_english():
    texts = ["José García wants a refund", "ERR_4012 at /api/v2", "love it 😍😍😍"]
    texts += ["Samsung Galaxy S21 case blk", "Nike Air Max men sz 10", "Søren Nielsen"]
    texts += ["POS STARBUCKS 4412 SAN JOSE CA", "the café's naïve menu", "CC(=O)Nc1cc1"]
    assert other_languages(texts) == (0, "")


def test_plain_english_needs_no_library(run, monkeypatch):
    monkeypatch.delattr("py3langid.rank")
    assert "English" not in run("suggest data.csv", numbered(ENGLISH))


@pytest.mark.parametrize("other", ["Waar is mijn bestelling", "我的银行卡丢了 it"])
def test_a_word_that_looks_english_does_not_make_it_so(run, other):
    assert "multilingual model reads" in run("suggest data.csv", numbered([other]))


def test_a_few_texts_in_another_script_are_pointed_out(run):
    texts, labels = [*numbered(ENGLISH, 19), OTHERS["th"][0]], ["a", "b"] * 10
    for line in ("predict data.csv --label kind --save-model", "apply"):
        output = run(f"{line} m.pkl{' data.csv' * (line == 'apply')}", texts, labels)
        assert "5% of the texts are in a script" in output
    assert models() == [("all-MiniLM", "mean")]


def test_the_choice_does_not_depend_on_the_order(monkeypatch):
    monkeypatch.setattr(_text_features, "_SAMPLE", 10)
    frame = pd.DataFrame({"text": numbered(ENGLISH + OTHERS["th"], 99)})
    first, second = (_text_features._sample(x, ["text"]) for x in (frame, frame[::-1]))
    assert first == second
    assert len(first) == 10


def test_thai_gets_the_multilingual_model_and_its_letters(run):
    # The tiny model knows no Thai letter, so only the letter groups can do this.
    line = "predict data.csv --label kind --save-model m.pkl"
    texts, labels = numbered(OTHERS["th"]), ["card", "loan"] * 4 + [""] * 12
    output = run(line, texts, labels)
    assert "not English (mostly th)" in output
    assert "--model sentence-transformers/all-MiniLM-L6-v2" in output
    assert models() == [("paraphrase", "mean")]
    assert pd.read_csv("predictions.csv")["label"].tolist() == ["card", "loan"] * 10
    assert "English" not in run("apply m.pkl data.csv", texts)

    assert "English" not in run(f"{line} --model {TextEmbedder().model}", texts, labels)
    assert models() == [("all-MiniLM", "mean")]


def test_an_english_model_says_what_it_cannot_read(run):
    labels = ["a", "b"] * 4 + [""] * 12
    line = "predict data.csv --label kind --save-model m.pkl"
    assert "English" not in run(line, numbered(ENGLISH), labels)
    assert "only English" in run("apply m.pkl data.csv", numbered(OTHERS["de"]))


def test_a_model_that_cuts_texts_says_so(run, monkeypatch):
    monkeypatch.setitem(TextEmbedder.__init__.__kwdefaults__, "long_texts", "truncate")
    labels = ["a", "b"] * 4 + [""] * 12
    run("predict data.csv --label kind --save-model m.pkl", numbered(ENGLISH), labels)
    assert "only the start" in run("apply m.pkl data.csv", ["and so on " * 99, "ok"])


def test_cut_texts_are_counted(run, monkeypatch):
    monkeypatch.setattr(_text_features, "MAX_CHARACTERS", 30)
    assert "30 characters of 10 longer" in run("suggest data.csv", numbered(ENGLISH))


@pytest.mark.parametrize("decider", ["last sentence", "topic"])
def test_long_texts_are_learnt_by_a_sentence_or_by_their_topic(
    run, monkeypatch, decider
):
    def bags_of_words(source, texts, device, precision):
        return HashingVectorizer(n_features=128).transform(texts).toarray()

    monkeypatch.setattr(_networks, "encode_texts", bags_of_words)
    monkeypatch.setattr(_source.Source, "safe_token_limit", lambda self: 256)
    rng, texts, truth = np.random.default_rng(0), [], ["yes", "no"] * 35
    words = ["the", "my", "card", "was", "not", "sent", "and", "we", "have", "lost"]
    sentences = [" ".join(rng.choice(words, 4)) + "." for _ in range(12)]
    for label in truth:
        shares = rng.dirichlet([0.5] * 12)
        ending = {"yes": "Request granted.", "no": "Claim refused."}[label]
        if decider == "topic":  # both classes have every sentence, but not as often
            shares, ending = np.tile([4, 1][:: 1 if label == "yes" else -1], 6) / 30, ""
        body = [*rng.choice(sentences, 100, p=shares), *sentences]
        texts.append(f"{' '.join(body)} {ending}")
    line = "predict data.csv --label kind --save-model m.pkl"
    assert "read twice" in run(line, texts, truth[:20] + [""] * 50)
    assert models() == [("all-MiniLM", "mean"), ("all-MiniLM", "sentences")]
    assert pd.read_csv("predictions.csv")["label"].tolist() == truth
    run("apply m.pkl data.csv --out new.csv", texts)
    assert pd.read_csv("new.csv")["label"].tolist() == truth


@pytest.mark.parametrize("language", ["th", "zh"])
def test_a_search_finds_words_in_long_texts_without_spaces(run, language):
    wanted, other = OTHERS[language]
    texts = [other * (20 + i) + wanted * (i % 2) + other for i in range(12)]
    assert "suits a search" in run("suggest data.csv --find a", texts)
    session = Session(Job(Path("data.csv"), find="a"))
    session.embed()
    has = session.encoding.X.toarray() > 0
    assert (has[1::2].all(axis=0) & ~has[::2].any(axis=0)).any()
