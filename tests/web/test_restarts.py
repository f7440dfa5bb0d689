"""All that the page showed as saved is there after a restart, or an older copy."""

import json
import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skbayes_al.cli import main
from skbayes_al.web._server import listen


def names(client):
    return [one["name"] for one in client.sync()["state"]["classes"]]


def test_two_folders_whose_photos_have_the_same_names(project):
    project.photos(8)
    shutil.copytree("photos", "tuesday")
    for i, path in enumerate(Path("tuesday").rglob("*.png")):
        Image.new("RGB", (9, 9), (i, 99, 0)).save(path)
    project.open("photos").save(monday := dict(list(project.truth.items())[:4]))
    before = Path("labels.csv").read_bytes()

    state = (client := project.open("tuesday")).sync()["state"]
    assert (state["labels"], state["classes"]) == (0, [])
    assert "labels go to tuesday-labels.csv" in state["warnings"][0]
    client.save(tuesday := {next(iter(monday)): "dog"})
    assert Path("labels.csv").read_bytes() == before
    assert project.open("photos").sync()["state"]["labels"] == 4
    project.close()
    Path("labels.csv").unlink()
    assert project.open("tuesday").sync()["state"]["labels"] == 1
    assert project.reread("tuesday-labels.csv", data="tuesday") == tuesday


@pytest.mark.parametrize("shared", ["Unnamed: 0", "shop"])
def test_an_unstamped_default_file_must_share_a_telling_column(project, shared):
    project.edit(f"id,label,status,{shared},text\n1,a,,0,I lost my card\n")
    cells = range(9) if shared == "Unnamed: 0" else [0] * 9
    lines = [f"{cell},{i * i}" for i, cell in enumerate(cells)]
    project.edit("\n".join([f"{shared},size", *lines]), "data.csv")
    assert project.open().sync()["state"]["file"] == "data-labels.csv"


def test_renames_and_merges_of_listed_classes_hold_everywhere(project, capsys):
    project.messages()
    project.edit("fee: charges\nloan: borrowing\ncard: cards\nspare\n", "classes.txt")
    project.edit("id,label\nm0,card\nm1,loan\nm2,fee\nm5,fee\n", "old.tsv")
    flags = {"labels": ["old.tsv"], "classes": Path("classes.txt")}
    client = project.open(**flags)
    assert client.post("rename", old="loan", new="credit").ok
    assert client.post("rename", old="fee", new="card").ok
    state = project.open(**flags).sync()["state"]
    assert [(c["name"], c["about"], c["count"]) for c in state["classes"]] == [
        *[("credit", "borrowing", 1), ("card", "cards", 3), ("spare", "", 0)]
    ]
    line = "predict data.csv --labels old.tsv labels.csv --classes classes.txt"
    assert main([*line.split(), "--find", "loan"]) == 0
    rows = project.read("predictions.csv")
    assert {*rows["label"], *rows["runner_up"]} <= {"credit", "card", "spare"}
    assert "Found 1 row of 'credit'" in capsys.readouterr().out

    project.edit("new\ncard: cards\nloan\nfee\n", "classes.txt")
    assert names(project.open(**flags)) == ["new", "card", "credit"]


def test_two_classes_can_swap_their_names(project):
    project.messages()
    project.edit("id,label\nm0,a\nm1,b\n", "old.tsv")
    (client := project.open(labels=["old.tsv"])).save({"m2": "a", "m3": "b"})
    for old, new in ["ac", "ba", "cb"]:
        assert client.post("rename", old=old, new=new).ok
    swapped = {"m0": "b", "m1": "a", "m2": "b", "m3": "a"}
    assert project.reread("old.tsv", "labels.csv") == swapped
    project.edit(project.read()[1:].to_csv(), "part.csv")
    assert project.reread("old.tsv", "part.csv", "labels.csv") == swapped
    project.edit(project.read().assign(label="a").to_csv())
    assert project.reread("old.tsv", "labels.csv") == swapped | {"m2": "a"}


def test_keys_unused_classes_and_second_looks_are_kept(project):
    project.messages()
    (client := project.open()).save(
        {"m0": "zoo", "m1": "ant", "m2": "zoo", "m3": "ant"}
    )
    client.sync({"id": "m0", "label": "", "was": "zoo"})
    client.sync({"id": "m2", "label": "zoo", "was": "zoo"})
    assert client.post("classes", name="unused").ok
    (client := project.open()).wait()
    assert names(client) == ["zoo", "ant", "unused"]
    suspects = client.get("api/suspects").json()["items"]
    assert {item["id"] for item in suspects} == {"m1", "m3"}


def test_a_class_needs_no_label_to_be_kept_and_goes_with_its_labels_file(project):
    project.messages()
    assert project.open().post("classes", name="unused").ok
    assert names(project.open()) == ["unused"]
    project.close()
    Path("labels.csv").unlink()
    (client := project.open()).save({"m0": "card"})
    assert names(client) == ["card"]
    kept = json.loads(Path("older-1-labels.classes.json").read_text())
    assert kept["classes"] == ["unused"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"skbayes_al_classes_format": 3}', "A newer skbayes-al"),
        ('{"skbayes_al_classes_format": 1, "classes": [1]}', "is damaged"),
        ("", "is damaged"),
    ],
)
def test_a_class_list_that_cannot_be_read_is_named(project, text, message):
    project.messages()
    project.edit("id,label\nm0,a\n")
    project.edit(text, "labels.classes.json")
    with pytest.raises(ValueError, match=message):
        project.reread("labels.csv")


def test_a_drawn_row_keeps_its_reason_through_a_skip_and_an_undo(project):
    project.messages()
    (client := project.open()).post("audit", rows=2)
    a, b = (item["id"] for item in client.sync(want=2)["items"])
    client.sync(
        {"id": a, "label": "", "status": "skip"},
        {"id": b, "label": "card", "status": "audit"},
        {"id": b, "label": "", "was": "card"},
    )
    (client := project.open()).save({a: "card", b: "loan"})
    assert client.sync()["state"]["audited"] == 2
    assert project.open().sync()["state"]["labels"] == 0


@pytest.mark.parametrize("is_running", [True, False])
def test_an_older_copy_keeps_both_sides_changes(project, is_running):
    project.messages()
    (client := project.open()).save({f"m{i}": project.truth[f"m{i}"] for i in range(6)})
    older = project.read()
    client.sync(
        {"id": "m0", "label": "loan", "was": "card"},
        {"id": "m1", "label": "", "status": "skip", "was": "loan"},
        {"id": "m9", "label": "card"},
    )
    assert client.post("rename", old="fee", new="card").ok
    if not is_running:
        project.close()
    older.loc[["m0", "m4"], "label"] = "mine"
    project.edit(text := older.assign(note="seen").drop("m3").to_csv())

    expected = {"m0": "loan", "m2": "card", "m4": "mine", "m5": "card", "m9": "card"}
    assert project.reread("labels.csv") == expected
    state = (client if is_running else project.open()).sync()["state"]
    assert "an older copy was saved over it" in str(state["news"] + state["warnings"])
    assert "kept as older-1-labels.csv" in state["news"][-1]
    assert Path("older-1-labels.csv").read_text() == text
    assert project.saved() == expected | {"m1": ""}
    assert project.read()["note"]["m0"] == "seen"


def test_deleting_the_last_lines_is_not_taken_for_an_older_copy(project):
    project.messages()
    client = project.open()
    for name in ["m0", "m1", "m2"]:
        client.save({name: "card"})
    project.close()
    project.edit(project.read()[:1].to_csv())
    assert project.open().sync()["state"]["labels"] == 1


def test_the_page_goes_on_from_an_unstamped_file(project):
    frame = project.messages().assign(by="post", record=range(90))
    frame.to_csv("data.csv", index=False)
    frame[:2].assign(label="card").to_csv("labels.csv", index=False)
    client = project.open()
    client.sync(
        {"id": "m1", "label": "loan", "was": "card"}, {"id": "m2", "label": "fee"}
    )
    file = project.read()
    assert list(file["by (data)"]) == ["post"] * 3 and not any(file["by"])
    assert list(file["record (data)"]) == ["0", "1", "2"]
    assert [bool(stamp) for stamp in file["record"]] == [False, True, True]
    assert project.reread("labels.csv") == {"m0": "card", "m1": "loan", "m2": "fee"}


def test_a_page_that_was_not_finished_takes_its_port_again(project):
    project.messages()
    project.open()
    project.close()
    with listen(None, Path("labels.csv")) as listener:
        assert listener.getsockname()[1] == project.port
    project.open().post("finish")
    assert project.finished.wait(30)
    project.close()
    with socket.create_server(("127.0.0.1", project.port)):
        assert not project.open().sync()["state"]["warnings"]


def test_a_deleted_rows_label_never_passes_to_its_neighbour(project):
    frame = pd.DataFrame({"kind": "a", "size": np.arange(30) ** 2, "shade": "dark"})
    frame = frame.assign(
        kind=["a"] * 15 + ["b"] * 15, shade=["dark"] * 20 + ["pale"] * 10
    )
    frame.assign(more=frame["kind"], most=frame["shade"], last=frame["kind"]).to_csv(
        "data.csv", index=False
    )
    project.open().save({"3": "gone", "7": "x", "9": "y", "12": "x"})
    pd.read_csv("data.csv").drop(2).to_csv("data.csv", index=False)
    project.open().save({"20": "y"})
    assert project.reread("labels.csv") == {"6": "x", "8": "y", "11": "x", "20": "y"}


def test_an_undo_cancels_only_the_answers_that_it_saw(project):
    project.messages()
    assert main(["suggest", "data.csv", "-n", "2"]) == 0
    a, b = project.read("next.csv").index
    (client := project.open(labels=["next.csv", "labels.csv"])).save({a: "x", b: "x"})
    client.sync(*({"id": name, "label": "", "was": "x"} for name in (a, b)))
    client.save({b: "z"})
    project.edit(project.read("next.csv").assign(label=["y", ""]).to_csv(), "next.csv")
    project.edit(f"id,label\n{a},y\n", "typed.csv")
    for other in ("next.csv", "typed.csv"):
        assert project.reread(other, "labels.csv") == {a: "y", b: "z"}
    project.edit(f"id,label\n{b},y\n", "typed.csv")
    with pytest.raises(ValueError, match="Labels conflict"):
        project.reread("typed.csv", "labels.csv")


def test_corrections_that_knew_nothing_of_each_other_conflict(project):
    project.messages()
    project.edit("id,label\nm0,card\n", "old.tsv")
    change = {"id": "m0", "was": "card"}
    (client := project.open(labels=["old.tsv", "a.csv"])).save({"m1": "x", "m2": "x"})
    client.sync(change | {"label": "loan"})
    project.open(labels=["old.tsv", "b.csv"]).sync(change | {"label": "fee"})
    with pytest.raises(ValueError, match="Labels conflict"):
        project.reread("old.tsv", "a.csv", "b.csv")


def test_a_class_list_stays_with_its_own_data(project, capsys):
    frame = project.messages().assign(topic=project.truth.values())
    frame.to_csv("data.csv", index=False)
    frame.assign(message=frame["message"].str[::-1]).to_csv("other.csv", index=False)
    assert project.open(label_column="topic").post("rename", old="fee", new="card").ok
    assert names(project.open("other.csv", label_column="topic")) == [
        "card",
        "loan",
        "fee",
    ]
    assert names(project.open(label_column="topic")) == ["card", "loan"]
    project.close()
    project.edit("id,label\nm0,fee\n")
    assert project.reread("labels.csv", data="other.csv") == {"m0": "fee"}


def test_a_name_that_is_written_after_its_rename_is_a_class_again(project):
    project.messages()
    project.edit("cat: purrs\ndog\n", "classes.txt")
    (client := project.open(classes=Path("classes.txt"))).save(
        {"m0": "cat", "m1": "dog"}
    )
    assert client.post("rename", old="cat", new="feline").ok
    project.edit(project.read().assign(label=["feline", "cat"]).to_csv())
    assert "'cat' became 'feline'" in client.sync()["state"]["news"][-1]
    client.save({"m2": "dog"})
    assert project.reread("labels.csv") == {"m0": "feline", "m1": "cat", "m2": "dog"}
    project.edit("feline: purrs\nDog\ncat: digs\n", "classes.txt")
    state = project.open(classes=Path("classes.txt")).sync()["state"]
    assert [(c["name"], c["about"], c["count"]) for c in state["classes"]] == [
        *[("feline", "purrs", 1), ("Dog", "", 1), ("cat", "digs", 1)]
    ]


def test_an_older_copy_with_no_stamps_loses_nothing(project):
    project.messages()
    project.edit(older := "id,label\nm0,card\n")
    project.open().save(later := {"m1": "loan", "m2": "fee"})
    project.close()
    project.edit(older)
    for _ in range(2):
        warning = project.open().sync()["state"]["warnings"][0]
        assert "lacks 2 answers" in warning and "removed-1-labels.csv" in warning
    assert project.reread("removed-1-labels.csv") == later
