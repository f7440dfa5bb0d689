"""A saved model on next week's data."""

import gzip
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def table(user):
    """Next week's rows, after a model of this week's was saved."""
    frame, rng = user.messages(300), np.random.default_rng(0)
    frame = frame.rename(columns={"id": "ticket"}).assign(
        grams=rng.normal(4000, 500, 300).round(1), shop=rng.choice(["a", "b"], 300)
    )
    frame[:200].to_csv("week1.csv", index=False)
    user.label(frame["ticket"][:30])
    user.run("predict week1.csv --labels labels.csv --id ticket --save-model m.pkl")
    return frame[200:]


def test_apply_gives_what_predict_gives(user, table):
    user.run("apply m.pkl week1.csv --out again.csv")
    first, again = (user.read(f)[30:] for f in ("predictions.csv", "again.csv"))
    assert list(first) == [
        *("id", "label", "confidence", "uncertainty", "source", "runner_up"),
        *("runner_up_confidence", "message", "grams", "shop", "predicted_by"),
    ]
    assert first.iloc[:, :-1].equals(again.iloc[:, :-1])
    assert (first["runner_up"] != first["label"]).all()


def test_new_rows_however_they_are_saved(user, table):
    results = []
    for frame, options in [
        (table, {}),
        (table.iloc[:, ::-1].rename(columns=str.upper), {"sep": ";", "decimal": ","}),
    ]:
        frame.to_csv("week2.csv", index=False, **options)
        assert "Warning" not in user.run("apply m.pkl week2.csv")
        results.append(user.read("predictions.csv").iloc[:, :7])
        assert user.accuracy() > 0.9
    assert results[0].equals(results[1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"grams": 4.1}, "'grams' is far outside"),
        ({"grams": ""}, "'grams' has no number"),
        ({"shop": "Z"}, "'shop' is new values, such as 'Z'"),
        ({"message": "où est passé mon colis ?"}, "100% are far from them"),
    ],
)
def test_rows_unlike_the_old_are_pointed_out(user, table, change, cause):
    table.assign(**change).to_csv("week2.csv", index=False)
    output = user.run("apply m.pkl week2.csv")
    assert "look unlike" in output and cause in output


def test_mistakes(user, table):
    table.drop(columns=["shop", "grams"]).to_csv("week2.csv", index=False)
    assert "needs: 'grams', 'shop'" in user.run("apply m.pkl week2.csv", 1)
    user.photos(2)
    assert "takes a table" in user.run("apply m.pkl photos", 1)
    assert "not be overwritten" in user.run("apply m.pkl week1.csv --out labels.csv", 1)
    assert "needs labelled audit" in user.run("apply m.pkl week1.csv --max-error 5%", 1)
    saved = Path("m.pkl").read_bytes()
    Path("m.pkl").write_bytes(saved[:200] + saved[-200:])
    assert "damaged" in user.run("apply m.pkl week1.csv", 1)
    Path("m.pkl").write_bytes(saved[:-2] + b"9\n")
    assert "newer" in user.run("apply m.pkl week1.csv", 1)


def test_last_weeks_labels_do_not_attach_to_this_weeks_rows(user):
    frame = user.messages(240)[["message"]]
    frame[:120].to_csv("week1.csv", index=False)
    user.truth = {str(int(name) + 1): topic for name, topic in user.truth.items()}
    user.run("suggest week1.csv")
    frame[119:].to_csv("week2.csv", index=False)
    user.fill("next.csv")
    assert "apply" in user.run("predict week2.csv --labels next.csv", 1)
    assert not Path("predictions.csv").exists()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["model-1", "model-2", "model-3"])
@pytest.mark.usefixtures("stored_imputer")
def test_stored_models(user, name):
    """Never regenerate these files: if they fail, so do users' saved models."""
    Path("m.pkl").write_bytes(gzip.decompress((STORED / f"{name}.pkl.gz").read_bytes()))
    expected = pd.read_csv(STORED / f"{name}.csv", keep_default_na=False)
    expected[["message", "grams", "shop"]].to_csv("new.csv", index=False)
    output = user.run("apply m.pkl new.csv")
    rows = user.read("predictions.csv")
    assert rows["label"].tolist() == expected["label"].tolist()
    if "decision" in expected:
        assert rows["decision"].tolist() == expected["decision"].tolist()
        assert "of 0.526 or more" in output and "count as mistakes" in output
    confidence = rows["confidence"].astype(float)
    np.testing.assert_allclose(confidence, expected["confidence"], atol=2e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.usefixtures("stored_imputer")
def test_a_stored_model_of_vectors_dates_and_units(user):
    """Never regenerate this file either."""
    Path("m.pkl").write_bytes(gzip.decompress((STORED / "model-4.pkl.gz").read_bytes()))
    expected = user.read(STORED / "model-4.csv")
    expected.drop(columns=["label", "confidence"]).to_csv("new.csv", index=False)
    user.run("apply m.pkl new.csv")
    rows = user.read("predictions.csv")
    assert rows["label"].tolist() == expected["label"].tolist()
    ours, stored = (frame["confidence"].astype(float) for frame in (rows, expected))
    np.testing.assert_allclose(ours, stored, atol=2e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["number-4", "number-5"])
@pytest.mark.usefixtures("stored_imputer")
def test_stored_models_of_numbers(user, name):
    """Nor these: a net, then a process, behind the weights of a text and a column."""
    Path("m.pkl").write_bytes(gzip.decompress((STORED / f"{name}.pkl.gz").read_bytes()))
    expected = pd.read_csv(STORED / f"{name}.csv")
    expected.sort_values("id")[["note", "grams"]].to_csv("new.csv", index=False)
    user.run("apply m.pkl new.csv")
    found = pd.read_csv("predictions.csv")[list(expected)]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_steps_for_names_and_other_languages():
    texts, steps = pickle.loads((STORED / "text-steps.pkl").read_bytes())
    assert len(steps) == 2
    for step, expected in steps:
        np.testing.assert_allclose(step.transform(texts), expected, rtol=1e-6)


def test_a_model_of_few_rows_is_not_taken_for_an_old_one(user):
    user.messages(9)
    user.label(list(user.truth)[:6])
    user.run("predict data.csv --labels labels.csv --text message --save-model m.pkl")
    output = user.run("apply m.pkl data.csv")
    assert "too few rows" in output and "format 1" not in output


def test_a_new_folder_is_sorted_and_no_file_overwritten(user):
    user.photos(40)
    user.label(list(user.truth)[:8])
    user.run("predict photos --labels labels.csv --save-model m.pkl")
    shutil.copy("photos/a/0.png", "photos/0.png")  # a twin
    shutil.copy("photos/a/6.png", "photos/b/0.png")  # another, of the same name
    Path("sorted/red").mkdir(parents=True)
    Path("sorted/red/2.png").write_text("mine")
    output = user.run("apply m.pkl photos --copy-to sorted")
    assert "Copied 41 images" in output and "Warning" not in output
    assert Path("sorted/red/2.png").read_text() == "mine"
    for name, colour in user.truth.items():
        copies = {path.read_bytes() for path in Path("sorted", colour).iterdir()}
        assert Path("photos", name).read_bytes() in copies
    assert "Copied 0 images" in user.run("apply m.pkl photos --copy-to sorted")

    for path in Path("photos").rglob("*.png"):
        Image.new("RGB", (9, 9), "green").save(path)
    assert "look unlike" in user.run("apply m.pkl photos")
    assert "takes a folder" in user.run("apply m.pkl labels.csv", 1)


def test_a_model_from_another_scikit_learn_gets_a_message(user, monkeypatch):
    user.messages()
    user.label(list(user.truth)[:30], "labels.csv")
    user.run("predict data.csv --labels labels.csv --save-model model.pkl")
    monkeypatch.setattr(
        "sklearn.feature_extraction.text.TfidfVectorizer.transform",
        lambda self, X: self.added_in_this_version_,
    )
    assert "another version of scikit-learn" in user.run("apply model.pkl data.csv", 1)
