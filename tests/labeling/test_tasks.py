"""Tags and numbers, through every command."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.neural_network import _skorch


def rounds(user, line, n_rounds):
    """Follow the printed commands, and return the last one for predict."""
    for i in range(n_rounds):
        output = user.run(line)
        user.fill("next.csv" if i == 0 else f"next-{i + 1}.csv")
        line = re.search(r"  (skbayes-al suggest .*)", output)[1]
    return re.search(r"  (skbayes-al predict .*)", output)[1]


def test_tags(user):
    has = np.random.default_rng(0).random((200, 3)) < 0.4
    words, tags = np.array(["refund", "blocked", "quickly"]), np.array(["c", "b", "a"])
    texts = [
        " ".join([f"about my order {i}", *words[row]]) for i, row in enumerate(has)
    ]
    pd.DataFrame({"text": texts}).to_csv("data.csv", index=False)
    user.truth = {str(i + 1): "; ".join(tags[row]) or ";" for i, row in enumerate(has)}
    predict = rounds(user, "suggest data.csv --task tags --audit 20", 2)
    output = user.run(f"{predict} --save-model m.pkl")
    assert "with 3 tags" in output and "from 20 of 20 audit rows" in output
    expected = [";".join(sorted(tags[row])) or ";" for row in has]
    assert user.read("predictions.csv")["label"].tolist() == expected
    user.run("apply m.pkl data.csv")
    assert user.read("predictions.csv")["label"].tolist() == expected

    rows = user.read("next-2.csv")
    rows.loc[0, "label"] = ";".join(tags[~has[int(rows["id"][0]) - 1]]) or ";"
    rows.to_csv("next-2.csv", index=False)
    user.run(predict.replace("predict", "review"))
    name, _, suggested = user.read("review.csv").iloc[0, :3]
    assert (name, suggested) == (rows["id"][0], expected[int(name) - 1])


def test_a_single_tag_on_images(user):
    user.photos()
    user.truth = {k: "warm" if v == "red" else ";" for k, v in user.truth.items()}
    user.label(list(user.truth)[:10])
    user.run("predict photos --labels labels.csv --task tags --copy-to out")
    assert user.accuracy() == 1 and len(list(Path("out/warm").iterdir())) == 12


def test_numbers(user):
    rng = np.random.default_rng(0)
    length = rng.uniform(10, 20, 200).round(2)
    mass = (200 * length + rng.normal(0, 50, 200)).round()
    pd.DataFrame({"length": length}).to_csv("data.csv", index=False)
    user.truth = {str(i + 1): f"{value:.0f}" for i, value in enumerate(mass)}
    predict = rounds(user, "suggest data.csv --task number --audit 20", 2)
    output = user.run(f"{predict} --save-model m.pkl")
    assert "Warning" not in output
    assert "Model: a Gaussian process" in output
    user.run("apply m.pkl data.csv --out again.csv --device cpu")
    rows, again = pd.read_csv("predictions.csv"), pd.read_csv("again.csv")
    by_model = rows["source"] == "model"
    assert rows["label"][by_model].equals(again["label"][by_model])
    assert (rows["label"] == mass)[~by_model].all()
    errors = (again["label"] - mass).abs()
    assert errors.mean() < 100
    assert ((again["low"] < mass) & (mass < again["high"])).mean() > 0.85
    audited = pd.read_csv("next.csv").query("status == 'audit'")["id"] - 1
    printed = float(re.search(r"Average error .*?: (\S+)", output)[1])
    assert printed == pytest.approx(errors[audited].mean(), abs=0.6)

    rows = user.read("next-2.csv")
    rows.loc[0, "label"] += "0"
    rows.to_csv("next-2.csv", index=False)
    user.run(predict.replace("predict", "review"))
    assert user.read("review.csv")["id"][0] == rows["id"][0]


def test_a_net_of_numbers_goes_to_the_device_that_apply_names(user, monkeypatch):
    user.photos(12)
    user.truth = {name: 10 + 20 * (x == "red") for name, x in user.truth.items()}
    user.label(list(user.truth)[:9])
    user.run("predict photos --labels labels.csv --task number --save-model m.pkl")
    moves = []  # as if "auto" found a GPU
    monkeypatch.setattr(_skorch, "resolve_device", lambda d: moves.append(d) or "cpu")
    user.run("apply m.pkl photos --out again.csv --device cpu")
    assert moves[-1] == "cpu"


def test_a_skewed_positive_number_gets_skewed_positive_bounds(user):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400).round(4)
    price = np.exp(1.2 * x + rng.normal(0, 0.5, 400)).round(4)
    pd.DataFrame({"x": x}).to_csv("data.csv", index=False)
    user.truth = {str(i + 1): value for i, value in enumerate(price)}
    user.label(list(user.truth)[:80])
    user.run("suggest data.csv --labels labels.csv --task number -n 0 --audit 60")
    audited = np.array(user.fill("next.csv"), dtype=int) - 1
    line = "predict data.csv --labels labels.csv next.csv --task number"
    output = user.run(f"{line} --save-model m.pkl")
    rows = pd.read_csv("predictions.csv")
    is_inside = rows["low"].le(price) & rows["high"].ge(price)
    assert f"held {is_inside[audited].sum()} of the 60" in output
    assert is_inside[80:].mean() > 0.9 and (rows["low"] > 0).all()
    guessed = rows.query("source == 'model'")
    guess, low, high = guessed["label"], guessed["low"], guessed["high"]
    assert np.median((high - guess) / (guess - low)) > 1.3
    model = pickle.loads(Path("m.pkl").read_bytes())
    ends = model[-1].predict_interval(model[0].transform(pd.read_csv("data.csv")))
    # The file rounds at the third digit of each row's deviation.
    gaps = (rows[["low", "high"]] - ends).abs().max(axis=1)
    assert (gaps <= 0.0051 * rows["uncertainty"]).all()


def test_numbers_in_a_column_with_gaps_and_decimal_commas(user):
    lines = [f"{i * 1.5};{f'{i},5' if i % 2 else 'NA'}" for i in range(12)]
    Path("data.csv").write_text("\n".join(["size;mass", *lines]))
    output = user.run("predict data.csv --label mass --task number")
    assert "6 labels to learn from, between 1.5 and 11.5" in output
    line = "predict data.csv --label mass --task number --max-error 5%"
    assert "low and high" in user.run(line, 1)


@pytest.mark.parametrize("data", ["data.csv", "photos"])
def test_numbers_from_text_and_from_pixels(user, data):
    user.messages(24) if data == "data.csv" else user.photos(12)
    values = {"card": 10, "loan": 20, "NA": 30, "red": 10, "blue": 30}
    user.truth = {name: values[label] for name, label in user.truth.items()}
    user.label(list(user.truth)[:9])
    user.run(f"predict {data} --labels labels.csv --task number")
    rows = user.read("predictions.csv")
    assert (rows["label"].astype(float) - rows["id"].map(user.truth)).abs().mean() < 4
