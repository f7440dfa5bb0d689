"""The roles of columns beside the user's own vectors."""

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling._job import Job
from skbayes_al.labeling._notes import Notes
from skbayes_al.labeling._source import ColumnChoice
from skbayes_al.labeling._source._columns import TEXT, read_columns
from skbayes_al.labeling._source._table import open_table

LABELS = np.array(["a", "b"] * 20, dtype=object)


def opened(path, width, **flags):
    texts = [f"this is the message number {i}" for i in range(40)]
    frame = pd.DataFrame({"message": texts, "user": np.arange(40) // 2, "copy": LABELS})
    frame.to_csv(path / "data.csv", index=False)
    job = Job(path / "data.csv", **flags)
    data = open_table(job, Notes())
    if width:
        data.table.vectors["e"] = np.random.default_rng(0).random((40, width), "f")
    return job, data


@pytest.mark.parametrize(
    ("width", "flags", "used"),
    [(16, {}, []), (2, {}, ["message"]), (16, {"text": ["message"]}, ["message"])],
)
def test_wide_vectors_stand_for_the_text(tmp_path, width, flags, used):
    job, data = opened(tmp_path, width, ignore=["user"], **flags)
    columns = ColumnChoice(job, data, lambda x: [x], notes := Notes()).choose(LABELS)
    assert list(columns.frame) == columns.by_role[TEXT] == used
    assert len(columns.frame) == len(columns.vectors["e"]) == 40
    assert f"  Vectors: e ({width} numbers)" in [note.text for note in notes]


@pytest.mark.parametrize("is_copy", [True, False])
def test_one_hot_vectors_are_checked_for_the_answer_and_leave_the_text(
    tmp_path, is_copy
):
    job, data = opened(tmp_path, 0, ignore=["user", "copy"])
    places = np.arange(40) % 2 if is_copy else np.arange(40) // 10
    data.table.vectors["e"] = np.eye(20, dtype="f")[places]
    columns = ColumnChoice(job, data, lambda x: [x], Notes()).choose(LABELS)
    assert list(columns.vectors) == ([] if is_copy else ["e"])
    assert columns.by_role[TEXT] == ["message"]


def test_ignored_vectors_leave_the_text_and_a_features_file_does_not(tmp_path):
    _, data = opened(tmp_path, 16)
    data.ignore = ("e",)
    columns = read_columns(data, Notes())
    assert columns.by_role[TEXT] == ["message"]
    assert not columns.vectors
    assert not read_columns(data, Notes(), has_features=True).by_role[TEXT]
