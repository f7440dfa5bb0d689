"""Files that release 0.1.0 and its page wrote. Never write those in stored/ again.

The data is made up, and a script gave the labels. Only public entry points are used.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import requests
from modAL.models import ActiveLearner

from skbayes_al import GPClassifier, web
from skbayes_al.labeling import Job, Session
from skbayes_al.strategies import auto_sampling

STORED = Path(__file__).with_name("stored") / "page"
ROWS = np.arange(30)
# The labels file, then the pool and classes that web.label was given.
POOLS = {
    "array.csv": (np.c_[ROWS / 4, ROWS % 2 * 3.0], [0, 1]),
    "frame.csv": (
        pd.DataFrame({"length": ROWS / 4, "width": ROWS % 2 * 3}),
        ["narrow", "wide"],
    ),
}


@pytest.fixture
def user(user):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    return user


def labels_in(rows):
    return rows[rows["label"] != ""].set_index("id")["label"].to_dict()


def given(user):
    return labels_in(user.read("predictions.csv").query("source == 'given'"))


def test_a_tables_labels_skip_and_audit(user):
    said = user.run("predict data.csv --labels table.csv")
    assert given(user) == labels_in(user.read(STORED / "table.csv"))
    assert "20 labels to learn from, in 3 classes: card 7, loan 7, café 6" in said
    assert "1 row marked skip" in said
    assert "of 2 audit rows" in said


def test_no_answered_row_is_asked_for_again(user):
    user.run("suggest data.csv --labels table.csv -n 60")
    answered = set(user.read("table.csv")["id"])
    assert set(user.read("next.csv")["id"]) == {f"{i:03}" for i in range(60)} - answered


def test_a_correction_overrides_the_label_column(user):
    column = labels_in(user.read("topics.csv").rename(columns={"topic": "label"}))
    assert column["003"] == "loan"
    user.run("predict topics.csv --label topic --labels corrected.csv")
    assert given(user) == column | {"003": "card", "014": "café", "017": "café"}


def test_a_search_keeps_its_random_rows(user):
    said = user.run("predict inbox.csv --labels search.csv --find fraud")
    assert given(user) == labels_in(user.read(STORED / "search.csv"))
    assert "Found 8 rows of 'fraud', in 75 read of 120" in said
    session = Session(Job(Path("inbox.csv"), [Path("search.csv")], find="fraud"))
    drawn = user.read("search.csv").query("status == 'random'")["id"]
    rows = np.flatnonzero(session.answers.reason == "random")
    assert len(drawn) and {session.source.ids[row] for row in rows} == set(drawn)
    assert "Read on: it is too early" in said and "more will do" not in said
    user.read("search.csv").assign(status="").to_csv("picked.csv", index=False)
    said = user.run("predict inbox.csv --labels picked.csv --find fraud")
    assert "42 more will do" in said


def test_images_labels_beside_unfilled_suggestions(user):
    said = user.run("predict photos --labels photos.csv photos-next.csv")
    assert given(user) == labels_in(user.read(STORED / "photos.csv"))
    assert "8 labels to learn from, in 2 classes: red 5, blue 3" in said
    assert "1 row marked skip" in said
    assert "of 1 audit row" in said
    assert "2 rows left blank" in said
    assert "1 audit row left blank" in said


@pytest.mark.parametrize(
    ("command", "file"),
    [("suggest", "photos-next.csv"), ("predict", "photos-predictions.csv")],
)
def test_output_for_images_is_replaced_unless_it_was_edited(user, command, file):
    rows = user.read(file).assign(label="green")
    rows.to_csv("edited.csv", index=False, lineterminator="\n")
    user.run(f"{command} photos --labels photos.csv --out edited.csv", status=1)
    assert user.read("edited.csv").equals(rows)
    user.read("photos.csv")[:-1].to_csv("fewer.csv", index=False)
    user.run(f"{command} photos --labels fewer.csv --out {file}")
    assert Path(file).read_bytes() != (STORED / file).read_bytes()


def test_predictions_for_images_are_not_taken_for_labels(user):
    said = user.run("predict photos --labels photos-predictions.csv", status=1)
    assert "predicted_by" in said


@pytest.mark.parametrize(
    ("task", "control", "answers", "expected"),
    [
        (
            "tags",
            "Choices",
            [["card", "urgent"], [";"], ["loan"]],
            "card;urgent ; loan",
        ),
        ("number", "Number", [10.5, -3, 20], "10.5 -3 20"),
    ],
)
def test_label_studio_tasks_come_back_with_their_answers(
    user, task, control, answers, expected
):
    config = ElementTree.parse(f"{task}-tasks.xml").find(control).attrib
    tasks = json.loads(Path(f"{task}-tasks.json").read_text())
    for item, answer in zip(tasks, answers, strict=True):
        result = {"from_name": config["name"], "to_name": config["toName"]}
        result |= {"type": control.lower(), "value": {control.lower(): answer}}
        item["annotations"] = [{"result": [result]}]
    Path("export.json").write_text(json.dumps(tasks))
    said = user.run(f"predict data.csv --labels export.json --task {task}")
    ids = [item["data"]["row_id"] for item in tasks]
    assert given(user) == dict(zip(ids, expected.split(), strict=True))
    assert "2 labels to learn from" in said
    assert "1 audit row" in said


@pytest.mark.parametrize("task", ["tags", "number"])
def test_unfilled_tasks_and_their_config_are_replaced(user, task):
    user.run(f"suggest data.csv -n 5 --out {task}-tasks.json")
    assert len(json.loads(Path(f"{task}-tasks.json").read_text())) == 5
    config = Path(f"{task}-tasks.xml")
    assert config.read_bytes() != (STORED / config).read_bytes()


@pytest.fixture
def resume(user, monkeypatch):
    """Call web.label on a stored file, and press Finish at once."""
    pytest.importorskip("flask")
    pytest.importorskip("waitress")

    def finish(address):
        with requests.Session() as http:
            http.trust_env = False
            http.post(address.replace("/?", "/api/finish?"), json={})

    def label(pool, classes, file):
        learner = ActiveLearner(GPClassifier(random_state=0), auto_sampling)
        return learner, *web.label(learner, pool, classes=classes, labels=file, port=0)

    monkeypatch.setattr("webbrowser.open", finish)
    return label


@pytest.mark.parametrize("file", POOLS)
def test_a_pools_labels_are_taught_in_their_order(resume, file):
    pool, classes = POOLS[file]
    learner, positions, y = resume(pool, classes, file)
    # Row 11 was skipped, and row 13 is an audit row.
    assert positions.tolist() == [5, 19, 3, 15, 8, 26, 17, 10, 28, 7]
    assert y.tolist() == [classes[row % 2] for row in positions]
    assert np.array_equal(learner.X_training, np.asarray(pool)[positions])


@pytest.mark.parametrize("file", POOLS)
def test_a_pools_labels_are_refused_for_other_rows(resume, file):
    pool, classes = POOLS[file]
    with pytest.raises(ValueError, match=file):
        resume(pool[::-1], classes, file)
