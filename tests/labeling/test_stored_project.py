"""A project's files, as a release left them. Never write those in stored/ again."""

import gzip
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skbayes_al.labeling import check_can_write_predictions, check_can_write_suggestions
from skbayes_al.labeling._store._classes_file import read_classes

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
STORED = Path(__file__).with_name("stored") / "project"
IDS = [f"{i:03}" for i in range(18)]


@pytest.fixture
def user(user):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    for path in STORED.glob("*.gz"):
        Path(path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return user


def test_the_classes_keep_their_descriptions():
    assert read_classes(STORED / "classes.txt") == {
        "card": "Lost or blocked cards",
        "loan": "Borrowing and repaying",
        "NA": "",
    }


def test_a_review_overrides_the_labels(user):
    assert user.read("labels.csv")["label"][3] == "loan"
    user.run("predict data.csv --labels review.csv labels.csv --classes classes.txt")
    assert user.read("predictions.csv")["label"][3] == "card"


def test_an_unfilled_workbook_opens_and_may_be_replaced(user, read_labels):
    pytest.importorskip("openpyxl")
    labels = read_labels([Path("next.xlsx")], IDS)
    assert len(labels.listed) == 3 and not labels.label
    check_can_write_suggestions(Path("next.xlsx"))


@pytest.mark.parametrize(
    ("task", "expected"),
    [("tags", ["card;urgent", "loan", ";"]), ("number", ["10.5", "20", "-3"])],
)
def test_tags_and_numbers_are_read_as_they_were(user, task, expected):
    user.run(f"predict data.csv --labels {task}.csv --task {task}")
    assert user.read("predictions.csv")["label"][:12].tolist() == expected * 4


@pytest.mark.parametrize("task", ["tags", "number"])
def test_a_model_of_tags_or_numbers_predicts_as_it_did(user, task):
    check_can_write_predictions(stored := Path(f"{task}-predictions.csv"))
    user.run(f"apply {task}.pkl data.csv")
    found, expected = (
        pd.read_csv(path).drop(columns="predicted_by")
        for path in ("predictions.csv", stored)
    )
    assert_frame_equal(found, expected, rtol=1e-2, atol=1e-3)


def test_a_model_of_images_tags_them_as_it_did(user):
    user.photos(6)
    user.truth = {k: "warm" if v == "red" else ";" for k, v in user.truth.items()}
    user.run("apply images.pkl photos")
    assert user.accuracy() == 1
