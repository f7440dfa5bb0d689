"""No label is lost, and nobody else's edit is overwritten."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from skbayes_al.cli import main
from skbayes_al.labeling._store import _page_file


def test_the_other_commands_read_the_file(project):
    project.messages()
    items = project.open().label(project.truth, 30)
    file = project.read()
    assert list(file.columns) == ["label", "status", "message", "by", "record"]
    assert list(file.index) == [item["id"] for item in items]
    assert list(file["status"]) == ([""] * 9 + ["audit"]) * 3
    assert main(["predict", "data.csv", "--labels", "labels.csv"]) == 0
    assert project.read("predictions.csv")["label"].to_dict() == project.truth


def test_odd_names_come_back_as_given(project):
    project.messages()
    names = ["=1+1", 'a,"b"', "NA", "猫", "-x", "a;b", "007"]
    labels = {f"m{i}": name for i, name in enumerate(names)}
    project.open().save(labels)
    assert ",'=1+1," in Path("labels.csv").read_text("utf-8")
    project.open().save({"m20": "card"})
    assert project.reread("labels.csv") == labels | {"m20": "card"}


def test_bad_answers_are_refused_one_by_one(project):
    project.messages()
    reply = project.open().sync(
        {"key": "id", "id": "nobody", "label": "card"},
        {"key": "long", "id": "m1", "label": "x" * 201},
        {"key": "lines", "id": "m2", "label": "a\nb"},
        {"id": "m3", "label": "card"},
    )
    assert set(reply["refused"]) == {"id", "long", "lines"}
    assert project.saved() == {"m3": "card"}


def test_a_resent_or_outdated_answer_changes_nothing(project):
    project.messages()
    client = project.open()
    client.sync(first := {"key": "a", "id": "m0", "label": "card"})
    client.sync({"id": "m0", "label": "loan", "was": "card"})
    assert not client.sync(first)["refused"]
    reply = client.sync({"key": "b", "id": "m0", "label": "fee"})
    assert "since labelled it 'loan'" in reply["refused"]["b"]
    assert project.saved() == {"m0": "loan"}


def test_a_full_disk_confirms_nothing_and_keeps_the_file(project, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.messages()
    (client := project.open()).save({"m0": "card"})
    change = {"key": "a", "id": "m1", "label": "loan"}
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        reply = client.sync(change)
        assert client.post("rename", old="card", new="x").status_code == 409
    assert not reply["saved"] and "No space left" in reply["problem"]
    assert reply["state"]["labels"] == 1 and project.saved() == {"m0": "card"}
    assert client.sync(change)["saved"]
    assert project.saved() == {"m0": "card", "m1": "loan"}


def test_outside_edits_are_followed_and_kept(project):
    project.messages()
    (client := project.open()).save({"m0": "card", "m1": "loan", "m2": "fee"})
    project.edit(
        "id;note;label\nm0;unsure;fee\nm1;;loan\nm9;mine;card\ngone;keep me;\n"
    )
    client.save({"m3": "card"})
    file = project.read()
    assert file["label"].to_dict() == {
        "m0": "fee",
        "m1": "loan",
        "m9": "card",
        "gone": "",
        "m3": "card",
    }
    assert list(file["note"]) == ["unsure", "", "mine", "keep me", ""]
    assert "removed or replaced 2 answers" in client.sync()["state"]["news"][0]
    assert project.reread("removed-1-labels.csv") == {"m0": "card", "m2": "fee"}


def test_a_broken_half_written_or_open_file_is_left_alone(project, monkeypatch):
    project.messages()
    (client := project.open()).save({"m0": "card"})
    change = {"id": "m1", "label": "loan"}
    project.edit(broken := "id,label\nm0,card\nm0,fee\n")
    assert "Labels conflict" in client.sync(change)["problem"]
    assert Path("labels.csv").read_text() == broken

    with monkeypatch.context() as patch:
        patch.setattr(_page_file, "_SETTLING_SECONDS", 60)
        Path("labels.csv").write_text("id,label\nm0,fe")
        assert not client.sync(change)["saved"]
    project.edit("id,label\nm0,fee\n")
    (lock := Path("~$labels.csv")).touch()
    assert "open in a spreadsheet" in client.sync(change)["problem"]
    lock.unlink()
    assert client.sync(change)["saved"]
    assert project.saved() == {"m0": "fee", "m1": "loan"}


def test_a_deleted_file_is_written_again(project):
    project.messages()
    (client := project.open()).save({"m0": "card"})
    Path("labels.csv").unlink()
    assert "written again" in client.sync()["state"]["news"][0]
    assert project.saved() == {"m0": "card"}


def test_labels_from_a_column_can_be_corrected_without_touching_the_data(project):
    frame = project.messages()
    frame.assign(kind=["card", "loan", "fee", "card"] + [""] * 86).to_csv(
        "data.csv", index=False
    )
    before = Path("data.csv").read_bytes()
    (client := project.open(label_column="kind")).save({"m5": "fee"})
    reply = client.sync(
        {"id": "m0", "label": "loan", "was": "card"},
        {"id": "m1", "label": "", "status": "skip", "was": "loan"},
        {"id": "m3", "label": "", "was": "card"},
    )
    assert not reply["refused"]
    assert client.post("rename", old="fee", new="charge").ok
    expected = {"m0": "loan", "m2": "charge", "m5": "charge"}
    assert project.reread("labels.csv", label_column="kind") == expected
    assert Path("data.csv").read_bytes() == before
    project.open(label_column="kind")
    answers = project.store.answers
    assert list(answers.reviewed.nonzero()[0]) == [0]  # a rename is no second look
    assert answers.skipped[1] and answers.open[3]


def test_a_later_review_file_is_not_contradicted(project):
    project.messages()
    project.edit("id,label,suggested\nm0,card,fee\n", "review.csv")
    client = project.open(labels=["review.csv", "labels.csv"])
    reply = client.sync({"key": "a", "id": "m0", "label": "fee", "was": "card"})
    assert "settled in review.csv" in reply["refused"]["a"]


def test_files_that_the_page_cannot_keep_are_never_written(project):
    project.messages()
    project.edit(text := "id\tlabel\nm0\tcard\n", "old.tsv")
    project.open(labels=["old.tsv"]).save({"m1": "loan"})
    assert Path("old.tsv").read_text() == text and project.saved() == {"m1": "loan"}
    project.edit("My labels\n\nid,label\nm0,card\nm1,loan\n", "titled.csv")
    with pytest.raises(ValueError, match="without changing its layout"):
        project.open(labels=["titled.csv"])
    with pytest.raises(ValueError, match="is the data"):
        project.open("labels.csv")


@pytest.mark.parametrize("other", ["table.csv", "photos"])
def test_the_default_file_is_not_taken_for_other_data(project, capsys, other):
    project.messages().drop(columns="id").to_csv("data.csv", index=False)
    project.open().save({"1": "card", "2": "loan"})
    project.close()
    project.photos(2)
    Path("table.csv").write_text("size,weight\n1,2\n3,4\n5,6\n")
    before = Path("labels.csv").read_bytes()
    client = project.open(other)
    assert client.sync()["state"]["file"] == f"{Path(other).stem}-labels.csv"
    assert client.sync()["state"]["labels"] == 0
    assert main(["label", other, "--labels", "labels.csv", "--port", "0"]) == 1
    assert "is for other data" in capsys.readouterr().err
    assert Path("labels.csv").read_bytes() == before


def test_an_unusable_default_file_is_named_with_the_way_out(project, capsys):
    project.messages()
    project.edit("id,label\nnobody,card\n")
    assert main(["label", "data.csv", "--no-browser", "--port", "0"]) == 1
    assert "For other data, name a new file" in capsys.readouterr().err


def test_classes_keep_their_keys_between_runs(project):
    project.messages()
    project.open().save({"m9": "zoo", "m1": "ant", "m5": "zoo", "m0": "bee"})
    assert project.queue.classes == ["zoo", "ant", "bee"]
    project.open()
    assert project.queue.classes == ["zoo", "ant", "bee"]


def test_the_command_holds_its_file_until_it_is_killed(project, capsys):
    project.messages()
    words = ["label", "data.csv", "--model", "builtin", "--no-browser", "--port", "0"]
    command = [sys.executable, "-m", "skbayes_al", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if line.startswith("http"))
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}\n", line)
            assert main(words) == 1
            assert "already writing labels.csv" in capsys.readouterr().err
            project.Client(line.strip()).save({"m0": "card", "m1": "loan"})
        finally:
            server.kill()
    assert project.open().sync()["state"]["labels"] == 2


def test_the_command_names_a_missing_extra_and_a_taken_port(
    project, capsys, monkeypatch
):
    project.messages()
    project.open(labels=["other.csv"])
    assert main(["label", "data.csv", "--port", str(project.port)]) == 1
    assert "Choose another port" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "flask", None)
    assert main(["label", "data.csv"]) == 1
    assert 'pip install "skbayes-al[web]"' in capsys.readouterr().err


def test_the_state_counts_each_tag_and_leaves_copies_out_of_the_audits_left(project):
    frame = project.messages(n_rows=12)
    frame.loc[9:, "message"] = frame["message"][8]
    frame.to_csv("data.csv", index=False)
    (client := project.open(task="tags")).save({"m0": "a;b", "m1": "a;b", "m2": "b"})
    state = client.wait()
    assert {x["name"]: x["count"] for x in state["classes"]} == {"a": 2, "b": 3}
    assert state["auditsLeft"] == 6
