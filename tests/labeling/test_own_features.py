"""The user's own embeddings: a column of vectors, or --features."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

N, WIDTH = 240, 24


def vectors(labels, seed=0):
    """Return rows that lie around their labels' centres."""
    codes = np.unique(labels, return_inverse=True)[1]
    centres = np.random.default_rng(0).normal(size=(codes.max() + 1, WIDTH))
    noise = np.random.default_rng([1, seed]).normal(size=(len(codes), WIDTH))
    return (centres[codes] + 0.8 * noise).astype(np.float32)


@pytest.fixture
def rows(user):
    """Short texts that say nothing of their classes, with vectors that do."""
    labels = np.random.default_rng(2).choice(["a", "b", "c"], N)
    ids = [f"r{i}" for i in range(N)]
    user.truth = dict(zip(ids, labels, strict=True))
    texts = [f"message{i}" for i in range(N)]
    frame = pd.DataFrame({"id": ids, "text": [f"the {text} here" for text in texts]})
    frame.to_csv("data.csv", index=False)
    np.save("x.npy", X := vectors(labels))
    user.label(ids[:15])
    return frame.assign(embedding=[row.tolist() for row in X])


def test_every_way_to_give_vectors_has_one_result(user, rows):
    pytest.importorskip("pyarrow")
    rows.to_parquet("data.parquet")
    rows.to_json("data.jsonl", orient="records", lines=True, double_precision=15)
    rows.to_csv("cells.csv", index=False)
    rows[["id", "embedding"]][::-1].to_parquet("x.parquet")
    np.save("other.npy", np.asfortranarray(np.load("x.npy")[:, None] / 64, float))
    wide = pd.DataFrame(np.load("x.npy"), dtype=float).assign(id=rows["id"])
    wide.to_csv("x.csv")
    found = []
    for data in [
        *("data.parquet", "data.jsonl", "cells.csv --model builtin"),
        *(
            f"data.csv --features {name}"
            for name in ("x.npy", "x.parquet", "x.csv", "other.npy")
        ),
    ]:
        assert "smoothed" in user.run(f"predict {data} --labels labels.csv")
        assert user.accuracy() > 0.97
        found.append(user.read("predictions.csv"))
        assert "text" in found[-1] and "embedding" not in found[-1]
        pd.testing.assert_frame_equal(found[-1], found[0])


def test_the_next_command_keeps_the_flag_and_the_person_sees_the_text(user, rows):
    assert "--features x.npy" in user.run("suggest data.csv --features x.npy")
    assert list(user.read("next.csv")) == [
        "id",
        "label",
        "status",
        "text",
        "by",
        "record",
    ]


@pytest.mark.parametrize("flags", ["", "--text text"])
def test_apply_and_the_pipeline_take_vectors_in_either_form(user, rows, flags):
    user.run(
        f"predict data.csv --labels labels.csv --features x.npy --save-model m {flags}"
    )
    np.save("new.npy", X := vectors(list(user.truth.values()), seed=1))
    new = rows.assign(embedding=[row.tolist() for row in X])
    new.to_json("new.jsonl", orient="records", lines=True)
    for data in ("data.csv --features new.npy", "new.jsonl"):
        assert "Warning" not in user.run(f"apply m {data}")
        assert user.accuracy() > 0.97
    model, expected = pickle.loads(Path("m").read_bytes()), user.read("predictions.csv")
    given = [new.rename(columns={"embedding": "features"})] + [X] * (not flags)
    given[0].assign(features=list(X)).to_csv("spelt.csv")
    for one in [*given, pd.read_csv("spelt.csv")]:
        assert model.predict(one).tolist() == expected["label"].tolist()

    assert "24 numbers for each row, and got none" in user.run("apply m data.csv", 1)
    np.save("narrow.npy", X[:, :20])
    assert "and got 20" in user.run("apply m data.csv --features narrow.npy", 1)
    np.save("foreign.npy", np.random.default_rng(0).normal(size=X.shape) * 3)
    assert "look unlike" in user.run("apply m data.csv --features foreign.npy")


def test_a_model_of_text_refuses_features(user, rows):
    user.run("predict data.csv --labels labels.csv --save-model m")
    assert "needs none" in user.run("apply m data.csv --features x.npy", 1)
    line = "suggest data.csv --features x.npy --model a/b"
    assert "both give features" in user.run(line, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[1:], "has 239 rows, and data.csv has 240"),
        (lambda X: X.T, "Transpose"),
        (lambda X: X.reshape(N, 4, 6), "one vector a row"),
        (lambda X: X.astype(str), "array of numbers"),
        (lambda X: np.array([*X[1:], [0]], dtype=object), "Python objects"),
        (lambda X: np.where(X[7, 3] == X, np.inf, X), "the vector for 'r7'"),
        (lambda X: X * np.nan, "No row"),
    ],
)
def test_a_wrong_array_is_refused(user, rows, change, message):
    np.save("x.npy", change(np.load("x.npy")))
    assert message in user.run("suggest data.csv --features x.npy", 1)
    assert not Path("next.csv").exists()


def test_rows_without_a_vector_are_named_and_not_copies(user, rows):
    X = np.load("x.npy")
    X[[50, 60]], X[71] = np.nan, X[3]
    np.save("x.npy", X)
    output = user.run("predict data.csv --labels labels.csv --features x.npy")
    assert "no vector for 2 rows" in output and "r50" in output
    found = user.read("predictions.csv").set_index("id")
    assert found.index[found["source"] == "copy"].tolist() == ["r71"]
    assert float(found.loc["r50", "confidence"]) < 0.8


@pytest.mark.parametrize("columns", [["id", "text"], ["text"]])
def test_sorting_the_table_alone_is_noticed(user, rows, columns):
    line = "suggest data.csv --features x.npy"
    rows[columns].to_csv("data.csv", index=False)
    user.run(line)
    rows[columns][::-1].to_csv("data.csv", index=False)
    assert "have moved" in user.run(line, 1)
    np.save("x.npy", np.load("x.npy")[::-1])
    user.run(line)


@pytest.mark.parametrize("data", ["data.csv", "photos"])
def test_an_array_that_was_never_in_order_is_pointed_out(user, data):
    (user.photos if data == "photos" else user.messages)(120)
    X = vectors([user.truth[name] for name in sorted(user.truth)])
    line = f"suggest {data} --features x.npy"
    np.save("x.npy", np.random.default_rng(0).permutation(X))
    assert "another order" in user.run(line) and "another order" in user.run(line)
    np.save("x.npy", X)
    assert "Warning" not in user.run(line)


def test_suspect_rows_may_be_moved_only_into_their_order(user):
    frame, line = user.messages(120), "suggest data.csv --features x.npy"
    np.save("x.npy", vectors(list(user.truth.values())))
    frame.sample(frac=1, random_state=0).to_csv("data.csv", index=False)
    assert "another order" in user.run(line)
    frame.sample(frac=1, random_state=1).to_csv("data.csv", index=False)
    assert "have moved" in user.run(line, 1)
    frame.to_csv("data.csv", index=False)
    assert "Warning" not in user.run(line)


def test_images_take_features_in_the_order_of_their_paths(user):
    user.photos(30)
    ids = sorted(user.truth)
    user.truth = dict(zip(ids, ["x"] * 15 + ["y"] * 15, strict=True))  # not the colours
    np.save("x.npy", vectors(list(user.truth.values())))
    user.label(ids[::4])
    line = "predict photos --labels labels.csv --features x.npy --save-model m"
    assert f"in the order {ids[0]}" in user.run(line) and user.accuracy() == 1
    user.run("apply m photos --features x.npy --copy-to sorted")
    assert len(list(Path("sorted/x").iterdir())) == 15
    shutil.move(Path("photos", ids[1]), "photos/b")
    assert "have moved" in user.run(line, 1)


def test_ids_from_zero_are_not_matched_to_row_numbers(user, rows):
    rows[["text"]][:100].to_csv("data.csv", index=False)
    rows.assign(id=range(N)).to_csv("x.csv", index=False)
    assert "from 0" in user.run("suggest data.csv --features x.csv", 1)


def test_features_stand_for_documents(user):
    Path("notes").mkdir()
    for i in range(12):
        Path(f"notes/{i:02}.txt").write_text(f"This is the note number {i}.")
    np.save("x.npy", vectors(list("ab" * 6)))
    assert "TF-IDF" not in user.run("suggest notes --features x.npy -n 2")
    assert user.read("next.csv")["text"].str.startswith("This is").all()


@pytest.mark.parametrize(
    "units", [np.logspace(-2, 3, WIDTH), [100] + [1] * (WIDTH - 1)]
)
def test_measurements_in_mixed_units_are_not_smoothed(user, rows, units):
    np.save("x.npy", np.load("x.npy") * units)
    output = user.run("predict data.csv --labels labels.csv --features x.npy")
    assert "smoothed" not in output and user.accuracy() > 0.9
