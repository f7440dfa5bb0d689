"""Finding wrong labels, by held-out predictions and by their spelling."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_wrong_labels_come_first_and_corrections_override(user):
    user.messages()
    right = dict(user.truth)
    user.truth |= {"003": "loan", "010": "NA", "020": "card"}
    user.label(list(user.truth)[:45])
    Path("audit.csv").write_text("id,label,status\n099,loan,audit\n")
    line = "data.csv --labels labels.csv audit.csv"
    assert "differs for 3 of them" in user.run(f"review {line} -n 3")
    rows = user.read("review.csv")
    assert list(rows)[:3] == ["id", "label", "suggested"] and "message" in rows
    assert set(rows["id"][:3]) == {"003", "010", "020"}
    assert rows["label"].equals(rows["id"].map(user.truth))
    assert rows["suggested"].equals(rows["id"].map(right))

    user.truth = right
    reviewed = user.fill("review.csv")
    held = Path("review.csv").read_bytes()
    assert "not in --labels" in user.run(f"review {line}")
    Path("review-2.csv").unlink()
    user.run(f"review {line} review.csv -n 99")
    assert set(user.read("review-2.csv")["id"]) == {*list(right)[:45]} - {*reviewed}
    assert Path("review.csv").read_bytes() == held
    user.run("predict data.csv --labels review.csv labels.csv")
    rows = user.read("predictions.csv")
    assert rows["label"].equals(rows["id"].map(right))


def test_a_misfiled_image_is_shown_with_both_labels(user):
    user.photos(12)
    user.truth["a/0.png"] = "blue"
    user.label(user.truth)
    user.run("review photos --labels labels.csv -n 1 --task tags")
    assert user.read("review.csv").iloc[0, :3].tolist() == ["a/0.png", "blue", "red"]
    assert "label: blue, suggested: red" in Path("review.html").read_text()


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (np.arange(3000, 4500, 25), "--task number"),
        (np.arange(60) / 7, "--task number"),
        (["Adelie; female", "female; Adelie", "Gentoo"], "--task tags"),
        (["card_arrival"] * 9 + ["card_arival", "loan"], "row 11) may be a typo"),
        (["dog"] * 5 + ["dgo", "cat"], "a typo for 'dog'"),
        (["NA"] * 9 + ["a", "b"], "empty those cells"),
        (np.arange(60) % 40, None),
        ([1, 2, 3, 4, 5] * 4, None),
        (["class_1"] * 9 + ["class_2", "class_11"], None),
        (["type_a"] * 9 + ["type_b"], None),
        (["female"] * 9 + ["male"], None),
        (["cat"] * 9 + ["car"], None),
    ],
)
def test_labels_that_were_probably_not_meant(user, labels, warning):
    ids = user.messages()["id"][: len(labels)]
    pd.DataFrame({"id": ids, "label": labels}).to_csv("labels.csv", index=False)
    output = user.run("suggest data.csv --labels labels.csv -n 1")
    assert warning in output if warning else "Warning" not in output
