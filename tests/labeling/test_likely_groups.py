"""A column that marks groups is named, and a useless ``--group`` is questioned."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Notes, Session, Store, open_source

PATIENT = np.random.default_rng(0).permutation(np.arange(800) // 20)
LINE = "suggest data.csv --labels labels.csv"


def write(column, cells, n_labels=80, alike=True, labels=None):
    rng = np.random.default_rng(1)
    X = alike * rng.normal(size=(40, 4))[PATIENT] + rng.normal(0, 0.5, (800, 4))
    frame = pd.DataFrame(X.round(3), columns=list("abcd")).assign(**{column: cells})
    frame.to_csv("data.csv", index_label="id")
    if labels is None:
        labels = rng.choice(["ill", "well"], 40)[PATIENT]
    pd.DataFrame({"label": labels[:n_labels]}).to_csv("labels.csv", index_label="id")


@pytest.mark.parametrize("column", ["patient", "subjectId", "who"])
@pytest.mark.parametrize("cells", [PATIENT + 100, [f"P-{i}" for i in PATIENT]])
def test_groups_are_named_until_the_flag_is_given(user, column, cells):
    write(column, cells)
    assert f"add --group {column}." in user.run(LINE)
    assert f"add --group {column}." in user.run(f"{LINE} --ignore {column}")
    assert "add --group" not in user.run(f"{LINE} --group {column}")


def test_groups_that_share_a_number(user):
    write("who", PATIENT, labels=(PATIENT * 7 % 40 + np.arange(800) % 3))
    assert "add --group who." in user.run(f"{LINE} --task number")


def test_a_telling_name_needs_no_labels(user):
    write("patient_id", PATIENT)
    assert "add --group patient_id." in user.run("suggest data.csv")


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("country", PATIENT, {"labels": np.arange(800) % 2}),
        ("product", PATIENT, {"alike": False}),
        ("shop_id", PATIENT, {"alike": False, "labels": np.arange(800) % 2}),
        ("site_id", PATIENT % 4, {"labels": PATIENT % 2}),
    ],
)
def test_ordinary_categories_are_not(user, column, cells, options):
    write(column, cells, **options)
    assert "--group" not in user.run(LINE)


def test_nor_is_a_measurement_that_others_follow(user):
    write("age", PATIENT, labels=PATIENT > 20)
    frame = pd.read_csv("data.csv")
    frame[list("abcd")] = frame[list("abcd")] * 0 + PATIENT[:, None] / 7
    frame[list("abcd")] += np.random.default_rng(0).normal(0, 0.5, (800, 4))
    frame.to_csv("data.csv", index=False)
    assert "--group" not in user.run(LINE)


def test_the_page_is_told_once_as_labels_arrive(user):
    write("who", PATIENT, n_labels=0)
    job, notes = Job(Path("data.csv"), [Path("labels.csv")]), Notes()
    store = Store(job, open_source(job, notes), notes, writes=True)
    (session := Session(job, notes, store=store)).embed()
    told = []
    for rows in (range(4), range(4, 80), range(80, 90)):
        with store.saving():
            for row in rows:
                store.label(row, "ab"[PATIENT[row] % 2], "")
        session.refit()
        told.append(sum(n.is_warning and "--group who" in n.text for n in notes))
    assert told == [0, 1, 1]


def test_a_group_column_with_too_few_groups_or_too_many(user):
    line = f"{LINE} --group site"
    write("site", "Oslo")
    assert "the same in every row" in user.run(line, 1)
    write("site", np.where(PATIENT < 2, PATIENT, 2))
    assert "one group holds 760 of the 800 rows" in user.run(line)
    write("site", np.arange(800))
    assert "--group site has no effect" in user.run(line)
