"""Samples of what release 0.2.0 writes. Never write those in stored/ again.

The data is made up, and a script gave the labels.
"""

import gzip
import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from pandas.testing import assert_frame_equal

from skbayes_al.labeling import Job, Notes, SavedModel, Session

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
STORED = Path(__file__).with_name("stored")
WEAK = "data.csv --weak-label gpt --weak-confidence gpt_conf"


def copy(folder):
    shutil.copytree(STORED / folder, ".", dirs_exist_ok=True)
    for path in Path().glob("*.gz"):
        Path(path.stem).write_bytes(gzip.decompress(path.read_bytes()))


def open_files(data, *files, **flags):
    return Session(Job(Path(data), [*map(Path, files)], **flags), Notes())


def labels_of(session):
    pairs = zip(session.source.ids, session.answers.label, strict=True)
    return {name: label for name, label in pairs if label}


@pytest.mark.parametrize(
    ("name", "flags"),
    [("groups", "--features new.npy"), ("weak-tags", ""), ("weak-number", "")],
)
@pytest.mark.usefixtures("stored_imputer")
def test_a_model_of_format_6_predicts_as_it_did(user, name, flags):
    """They were saved with --group and --features; with --task tags and --weak-label;
    and with --task number, --weak-label and --find max.
    """
    copy("models-6")
    assert "Warning" not in user.run(f"apply {name}.pkl new.csv {flags}")
    found, expected = (
        pd.read_csv(path).drop(columns="predicted_by")
        for path in ("predictions.csv", f"{name}.csv")
    )
    assert_frame_equal(found, expected, atol=2e-3)


@pytest.mark.usefixtures("stored_imputer")
def test_a_model_of_format_6_keeps_what_it_checks_new_rows_with(user):
    copy("models-6")
    model = SavedModel.load(Path("groups.pkl"))
    assert model.reference.group_size == 3 and len(model.reference.groups) == 45
    rows = pd.read_csv("new.csv")
    rows.assign(gpt_number=1000 * rows["gpt_number"]).to_csv("new.csv", index=False)
    output = user.run("apply weak-number.pkl new.csv")
    assert "gpt_number" in output.partition("Warning")[2]


def test_stamps_of_version_2_mean_what_they_did(user):
    """On the page, ann labelled r0-0, changed r0-2 to a skip, undid r0-3, and labelled
    r0-4, ruled on it and took the ruling back.
    """
    copy("weak")
    flags = {"weak_labels": ["gpt"], "weak_confidences": ["gpt_conf"]}
    session = open_files("data.csv", "next.csv", "labels.csv", **flags)
    answers = session.answers
    rows = answers.oldest_first(np.flatnonzero(~answers.unanswered))
    assert [(row, answers.label[row], answers.status(row)) for row in rows] == [
        *[(18, "card", ""), (22, "loan", ""), (17, "fee", ""), (19, "loan", "")],
        *[(1, "loan", "audit"), (15, "card", "audit")],
        *[(0, "card", "random"), (2, "", "skip"), (4, "loan", "")],
    ]
    assert answers.answered_by[:5].tolist() == [("ann",), (), ("ann",), (), ("ann",)]
    assert not answers.ruled.any() and answers.drawn_from[1] == 24
    error = user.run("suggest data.csv --labels next.csv", status=1)
    assert "made with --weak-label gpt --weak-confidence gpt_conf" in error


@pytest.mark.parametrize(("by", "kind"), [("bob", "xlsx"), ("cy", "json")])
def test_a_persons_unfilled_batch_opens_and_may_be_replaced(user, by, kind):
    pytest.importorskip("openpyxl")
    copy("weak")
    file, flags = Path(f"next-{by}.{kind}"), {"weak_labels": ["gpt"]}
    answers = open_files("data.csv", file, **flags, ignore=["gpt_conf"]).answers
    assert answers.waits_for[answers.listed].tolist() == [(by,)] * 3
    user.run(f"suggest {WEAK} --by {by} -n 2 --out {file}")
    assert file.read_bytes() != (STORED / "weak" / file).read_bytes()


def test_predictions_with_decisions_are_replaced(user):
    copy("weak")
    user.run(f"predict {WEAK} --labels next.csv")
    assert "decision" not in user.read("predictions.csv")


def test_estimates_are_replaced_only_by_estimates_and_only_if_unedited(user):
    copy("weak")
    copy("estimates")
    stored, rows = Path("estimates.csv").read_bytes(), pd.read_csv("estimates.csv")
    assert rows["name"].tolist() == ["card", "loan", "fee"]
    assert rows["estimate"].between(rows["low"], rows["high"]).all()
    assert rows["estimated_by"].str.startswith("skbayes-al/1/").all()
    Path("edited.csv").write_bytes(stored.replace(b"all,fee,", b"all,fees,"))
    start = f"{WEAK} --labels next.csv --out"
    for command, file, why in [
        ("estimate", "edited.csv", "has changed since estimate wrote it"),
        ("estimate", "predictions.csv", "was not written by estimate"),
        ("predict", "estimates.csv", "was not written by predict"),
    ]:
        assert why in user.run(f"{command} {start} {file}", status=1)
    assert "Drew them in estimates.png" in user.run(f"estimate {start} estimates.csv")
    assert Path("estimates.csv").read_bytes() != stored


@pytest.mark.parametrize("data", ["notes", "papers.ris", "vectors.csv", "photos"])
def test_stamps_fit_each_kind_of_data(user, data):
    copy("sources")
    shutil.copytree(STORED / "page" / "photos", "photos")
    rows = user.read(file := f"{Path(data).stem}-next.csv")
    session = open_files(data, file)
    assert labels_of(session) == dict(zip(rows["id"], rows["label"], strict=True))
    source = session.source
    for name, stamp in zip(rows["id"], rows["record"], strict=True):
        assert source.checksums.fits(stamp.split("/")[3], source.ids.index(name))


def test_found_references_open_and_are_replaced(user):
    copy("sources")
    titles = open_files("found.ris").source.table.frame["title"]
    assert titles.str.split().str[-1].tolist() == ["bee", "elk"]
    user.run("predict papers.ris --labels papers-next.csv --find no --out found.ris")
    assert b"habits of the cow" in Path("found.ris").read_bytes()


def test_a_contact_sheet_is_replaced(user):
    copy("sources")
    user.photos(4)
    user.run("suggest photos -n 2 --out sheet.csv")
    assert Path("sheet.html").read_text("utf-8").count("<figure>") == 2


@pytest.mark.parametrize(("version", "by"), [(2, []), (3, ["ann"])])
def test_answers_that_a_browser_kept_are_saved(user, monkeypatch, version, by):
    """The samples are the values in Chromium's storage. Their keys hold paths."""
    pytest.importorskip("flask")
    pytest.importorskip("waitress")
    copy("browser")
    changes, prefixes = json.loads(Path(f"format-{version}.json").read_text()), []

    def visit(address):
        def url(name):
            return address.replace("/?", f"/api/{name}?")

        body = {"tab": "1", "changes": changes, "held": {}, "want": 0, "need": 0}
        with requests.Session() as http:
            http.trust_env = False
            try:
                prefixes.extend(http.get(url("project")).json()["prefixes"])
                http.post(url("sync"), json=body)
            finally:
                http.post(url("finish"), json={})

    monkeypatch.setattr("webbrowser.open", visit)
    user.run(" ".join(["label data.csv --port 0", *(f"--by {x}" for x in by)]))
    file = "-".join(["labels", *by]) + ".csv"
    name = ascii([*map(os.path.realpath, ["data.csv", file]), "classes", *by])
    digest = hashlib.sha256(name.encode()).hexdigest()[:16]
    assert f"skbayes-al/{version}/{digest}/" in prefixes
    for path in (file, f"unsaved-{version}.csv"):  # as from "Download unsaved"
        session = open_files("data.csv", path)
        assert labels_of(session) == {"m8": "card", "m10": "loan"}
        assert session.answers.answered_by[8] == tuple(by)
