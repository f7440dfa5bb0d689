"""Stamped files and class lists, as version 0.2.0 wrote them. Never write them again.

The data is made up, and a script gave the labels. In records/, it renamed bird to
flier, and then beast to bird. older.csv is labels.csv before those renames and one
correction.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from skbayes_al.labeling import Job, Session

# Each word's label, reason and whether it was reviewed, oldest first.
EXPECTED = [
    ("cow", "bird", "", False),
    ("gnu", "insect", "", True),
    ("kite", "bird", "", False),
    ("jay", "flier", "audit", False),
    ("bee", "bird", "", True),
    ("doe", "bird", "", False),
    ("elk", "", "audit", False),
    ("ibis", "flier", "", False),
]


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("step", [1, -1])
def test_they_mean_what_they_did(user, is_older, step):
    shutil.copytree(
        Path(__file__).with_name("stored") / "records", ".", dirs_exist_ok=True
    )
    user.read("data.csv")[::step].to_csv("data.csv", index=False)
    if is_older:
        shutil.copy("older.csv", "labels.csv")
    (task,) = json.loads(Path("tasks.json").read_text())
    Path("export.json").write_text(json.dumps([task["data"] | {"label": "flier"}]))
    files = map(Path, ["export.json", "review.csv", "labels.csv", "next.csv"])
    store = Session(Job(Path("data.csv"), [*files], classes=Path("classes.txt"))).store
    answers, words = store.answers, user.read("data.csv")["text"].str.split().str[-1]
    assert [
        (words[i], answers.label[i], answers.reason[i], answers.reviewed[i])
        for i in answers.oldest_first(np.flatnonzero(~answers.unanswered))
    ] == EXPECTED
    assert store.classes == ["flier", "bird", "insect", "unused"]
    assert store.listed_classes["flier"] == "it flies"


@pytest.mark.parametrize("has_file", [False, True])
def test_a_class_list_of_version_2_means_what_it_did(user, has_file):
    """A script merged beast into bird and undid that, merged fish into insect, which it
    renamed to bug, deleted unused, described bird and reversed the order.
    """
    shutil.copytree(
        Path(__file__).with_name("stored") / "class-list-2", ".", dirs_exist_ok=True
    )
    files, classes = [Path("old.csv"), Path("labels.csv")], Path("classes.txt")
    job = Job(Path("data.csv"), files, classes=classes if has_file else None)
    store = Session(job).store
    assert store.answers.label[:6].tolist() == ["beast", "bird", "bug"] * 2
    assert list(store.descriptions.items()) == [
        *[("bug", "it swims"), ("beast", "it walks"), ("bird", "it has feathers")]
    ]
    assert store.is_arranged and store.round == 10
    assert [store.today(x, 0) for x in ("beast", "fish")] == ["beast", "bug"]
