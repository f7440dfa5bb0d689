"""How columns are used, and the saved Pipeline of a table."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import entropy
from sklearn.base import clone

STORED = Path(__file__).with_name("stored")


def roles(output):
    lines = re.findall(
        r"^  (Text|Numbers|Categories|Dates|Not used .*?): (.*)", output, re.M
    )
    return {name: role for role, names in lines for name in names.split(", ")}


def test_each_kind_of_column(user):
    frame, rng = user.messages(), np.random.default_rng(0)
    topic = frame["id"].map(user.truth)
    columns = {
        "age": ("Numbers", rng.choice(["31", "4.5", "", "NA"], 120)),
        "weight": ("Numbers", ["about 3", "<1", "a", "b", *rng.random(116)]),
        "due": ("Dates", [f"{i % 28 + 1} March 2020" for i in range(120)]),
        "paid": ("Dates", [f"Mar {i % 28 + 1}, 2020" for i in range(120)]),
        "country": ("Categories", rng.choice(["New Zealand", "NA", "Peru", ""], 120)),
        "Status": ("Categories", rng.choice(["open", "closed"], 120)),
        "shop_id": ("Categories", rng.integers(4, size=120)),
        "note": ("Text", [f"我的卡丢了{'啊' * (i % 9)}请帮我" for i in range(120)]),
        "ticket": ("Not used (an identifier)", [f"T-{i * 7}" for i in range(120)]),
        "userId": ("Not used (an identifier)", rng.integers(10**9, size=120)),
        "n": ("Not used (an identifier)", rng.permutation(120)),
        "sent": (
            "Dates",
            [f"2020-01-{i % 28 + 1} 10:00" for i in range(120)],
        ),
        "bank": ("Not used (the same in every row)", "ours"),
        "spare": ("Not used (empty)", ""),
        "secret": ("Not used (ignored)", rng.random(120)),
        "code": ("Text", rng.choice(["a", "b"], 120)),
        "topic": ("Not used (gives the answer away)", topic.str.upper()),
        "done": ("Not used (gives the answer away)", topic.where(frame.index < 2, "")),
        "queue": ("Not used (gives the answer away)", topic.factorize()[0]),
    }
    frame = frame.assign(LABEL=topic, **{k: cells for k, (_, cells) in columns.items()})
    frame.to_csv("data.csv", index=False)
    user.label(frame["id"][:21])
    output = user.run(
        "suggest data.csv --labels labels.csv --ignore SECRET --text code"
    )
    found = roles(output)
    assert found.pop("LABEL").startswith("Not used (labels")
    expected = {name: role for name, (role, _) in columns.items()}
    assert found == {"id": "Not used (the id)", "message": "Text", **expected}
    assert (
        "4 cells with no number, taken as empty, such as 'about 3' in row 2" in output
    )
    assert "add --keep queue." in output

    rows = user.read("next.csv").set_index("id")
    shown = user.read("data.csv").set_index("id").loc[rows.index]
    assert rows["Status (data)"].equals(shown["Status"])
    assert rows["country"].equals(shown["country"])
    user.fill("next.csv")
    user.run("predict data.csv --labels labels.csv next.csv")


def test_columns_left_out_have_no_effect(user):
    frame = user.messages()
    user.label(frame["id"][:6])
    results = []
    for extra in ({}, dict.fromkeys(["label", "copy"], frame["id"].map(user.truth))):
        frame.assign(**extra).to_csv("data.csv", index=False)
        user.run("predict data.csv --labels labels.csv")
        results.append(user.read("predictions.csv").iloc[:, :7].to_csv())
    assert results[0] == results[1]


def test_column_order_and_curly_quotes_have_no_effect(user):
    frame, rng = user.messages(), np.random.default_rng(0)
    frame = frame.assign(a=rng.random(120), b=rng.random(120))
    frame["note"] = rng.choice(["it's all the same to me", "do as you like"], 120)
    user.label(frame["id"][:6])
    results = []
    for table in (frame, frame.iloc[:, ::-1].replace("'", "\u2019", regex=True)):
        table.to_csv("data.csv", index=False)
        user.run("predict data.csv --labels labels.csv")
        results.append(user.read("predictions.csv").iloc[:, :7].to_csv())
    assert results[0] == results[1]


def test_a_flag_that_agrees_with_a_few_labels_is_still_a_feature(user):
    frame = user.messages().assign(flag=np.arange(120) % 2)
    frame.to_csv("data.csv", index=False)
    user.truth = dict(zip(frame["id"], frame["flag"], strict=True))
    for n_labels, role in [(6, "Numbers"), (20, "Not used (gives the answer away)")]:
        user.label(frame["id"][:n_labels])
        assert roles(user.run("suggest data.csv --labels labels.csv"))["flag"] == role


def test_empty_rows_that_row_numbers_pass_over_are_counted(user):
    Path("data.csv").write_text("size,kind\n1,a\n,\n\n2,b\n4,a\n\n")
    assert "They skip 2 rows" in user.run("suggest data.csv")
    assert sorted(user.read("next.csv")["id"]) == ["1", "2", "3"]


def test_a_sweep_in_steps_of_one_can_be_kept(user):
    row = np.arange(30)
    columns = {"id": row, "heat": row + 20, "gap": row + 1.5, "lot_id": row * 7}
    pd.DataFrame(columns).assign(site="ours").to_csv("data.csv", index=False)
    output = user.run("suggest data.csv --task number")
    assert roles(output)["gap"] == "Numbers" and "identifier" in roles(output)["heat"]
    assert "add --keep heat." in output and "--keep lot_id" not in output
    assert "add --keep heat." in user.run("suggest data.csv --ignore gap", 1)

    user.truth = dict(zip(map(str, row), np.sin(row / 5).round(2), strict=True))
    user.label(list(user.truth)[::2])
    flags = "--task number --labels labels.csv --keep heat --keep lot_id --keep site"
    output = user.run(f"predict data.csv {flags} --save-model m.pkl")
    assert roles(output)["heat"] == roles(output)["lot_id"] == "Numbers"
    assert "add --keep" not in output and "--keep has no effect on site" in output
    user.run("apply m.pkl data.csv --out applied.csv")


def test_nothing_to_learn_from(user):
    user.messages()
    assert "--text" in user.run("suggest data.csv --ignore message", 1)
    Path("sizes.csv").write_text("size\n1.5\n3\n")
    assert "no column is read as text" in user.run("suggest sizes.csv --model a/b", 1)


@pytest.mark.parametrize("with_text", [False, True])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_the_saved_pipeline_takes_the_table_as_pandas_reads_it(
    user, with_text, options
):
    frame, rng = user.messages(), np.random.default_rng(0)
    kind = np.arange(120) % 3
    frame = frame.assign(
        **{
            " size ": np.where(rng.random(120) < 0.1, np.nan, kind + rng.random(120)),
            "price": [f"${value:,}" for value in rng.integers(900, 1200, 120)],
            "member": rng.choice(["TRUE", "FALSE"], 120),
            "shop_id": rng.choice(["007", "12", ""], 120),
            "region": np.array(["NA", "EU", "Asia"])[kind],
            "": rng.random(120),
        }
    )
    if options:
        frame["price"] = frame["price"].str.replace(",", ".")
    frame.loc[[5, 6], "message"] = ["", "None"]
    frame.to_csv("data.csv", index=False, **options)
    user.label(frame["id"][:40])
    flags = "--keep region" + ("" if with_text else " --ignore message")
    user.run(f"predict data.csv --labels labels.csv --save-model m.pkl {flags}")
    assert user.accuracy() > 0.85

    model = pickle.loads(Path("m.pkl").read_bytes())
    written = user.read("predictions.csv")[40:]
    for table in (
        pd.read_csv("data.csv", **options),
        pd.read_csv("data.csv", sep=options.get("sep", ",")).iloc[:, ::-1],
    ):
        proba = model.predict_proba(table[40:])
        assert model.predict(table[40:]).tolist() == written["label"].tolist()
        for name, value in [
            ("confidence", proba.max(axis=1)),
            ("uncertainty", entropy(proba, axis=1)),
        ]:
            np.testing.assert_allclose(written[name].astype(float), value, atol=1e-4)
    assert clone(model).fit(table, kind).score(table, kind) > 0.85
    with pytest.raises(ValueError, match=r"lacks the columns \['region'\]"):
        model.predict(table.drop(columns="region"))
    with pytest.warns(UserWarning, match="'price' has cells with no number.*'dear'"):
        model.predict(table.assign(price="dear"))


def test_steps_pickled_by_the_first_release(tmp_path):
    """Never regenerate this file: if it fails, so do users' saved Pipelines."""
    numbers, categories, text, pixels = pickle.loads(
        (STORED / "steps.pkl").read_bytes()
    )
    frame = pd.DataFrame({"a": ["1,500", "?"], "b": [" X", "007"], "c": [None, "hi"]})
    np.testing.assert_array_equal(numbers.transform(frame), [[1.5], [np.nan]])
    assert categories.transform(frame).tolist() == [["x", ""], ["7.0", "hi"]]
    assert text.transform(frame) == ["X", "007\nhi"]
    Image.new("L", (5, 9), 77).save(tmp_path / "a.png")
    found = pixels.transform([tmp_path / "a.png"])
    np.testing.assert_array_equal(found, np.full((1, 32, 32, 3), 77))
