"""A stamped answer knows its row, its order and its reason."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skbayes_al.labeling import Job, Notes, Session, open_source

PREDICT = "predict data.csv --labels next.csv"


def table(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    words = [" ".join(rng.choice([*"abcdefgh"], 9)) for _ in range(n_rows)]
    columns = {"text": words, "size": rng.normal(size=n_rows).round(3)}
    return pd.DataFrame(columns | {"kind": rng.choice([*"xyz"], n_rows)})


def asked(user, frame, flags=""):
    """Fill in a round, and return the label of each row of the frame, or ""."""
    frame.to_csv("data.csv", index=False)
    user.run(f"suggest data.csv {flags}")
    ids = frame["id"] if "id" in frame else map(str, range(1, len(frame) + 1))
    user.truth = {name: "ab"[i % 2] + str(i % 3) for i, name in enumerate(ids)}
    filled = set(user.fill("next.csv"))
    return pd.Series([x if name in filled else "" for name, x in user.truth.items()])


def held(*files):
    return Session(
        Job(Path("data.csv"), list(map(Path, files or ["next.csv"])))
    ).answers


def edit(user, change, path="next.csv"):
    change(user.read(path)).to_csv(path, index=False)


def test_checksums_are_those_that_stored_files_hold(user):
    Path("data.csv").write_text(
        "id,a,label,b\n1,Caf\xe9  X,,6.0\n2,cafe\u0301 x,y,6\n", "utf-8"
    )
    Path("photos").mkdir()
    Path("photos/small.png").write_bytes(b"abc")
    Path("photos/large.png").write_bytes(bytes(range(251)) * 4000)
    cells, files = (
        open_source(Job(Path(x)), Notes()).checksums for x in ("data.csv", "photos")
    )
    assert [cells.of(0), cells.of(1)] == ["2-8f576b5108"] * 2
    assert [files.of(0), files.of(1)] == ["1004000-2c1ae76e96", "3-44229fc0ef"]


CHANGES = {
    "renamed": lambda f: f.rename(columns=str.upper).add_prefix("the "),
    "added last": lambda f: f.assign(new=range(0, 180, 3)),
    "added first": lambda f: pd.concat([f["size"].rename("new") * 2, f], axis=1),
    "renamed and added": lambda f: pd.concat(
        [f["size"] * 2, f.add_prefix("x")], axis=1
    ),
    "reordered": lambda f: f[f.columns[::-1]],
    "resaved": lambda f: f.assign(
        size=f["size"].map("{:.5f}".format), text=f["text"].str.upper()
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_labels_follow_their_rows_through_a_sort(user, change):
    labels = asked(user, frame := table())
    (frame := CHANGES[change](frame.sort_values("size"))).to_csv(
        "data.csv", index=False
    )
    assert held().label.tolist() == labels[frame.index].tolist()


@pytest.mark.parametrize("change", ["renamed", "added last", "added first", "resaved"])
def test_the_stamp_alone_knows_its_row_under_any_header(user, change):
    labels = asked(user, frame := table())
    edit(
        user,
        lambda rows: rows[["record", "label", "id"]].rename(columns={"record": "x"}),
    )
    CHANGES[change](frame).to_csv("data.csv", index=False)
    assert held().label.tolist() == labels.tolist()
    table(seed=1).to_csv("data.csv", index=False)
    assert "is for other data" in user.run(PREDICT, 1)


@pytest.mark.parametrize(
    "change", [lambda f: f.drop(columns="kind"), lambda f: f.assign(kind="w")]
)
def test_a_column_may_be_removed_or_brought_up_to_date(user, change):
    labels = asked(user, frame := table())
    change(frame).to_csv("data.csv", index=False)
    assert held().label.tolist() == labels.tolist()


def test_copies_of_a_row_keep_a_label_each_through_a_sort(user):
    frame = table(20)
    labels = asked(
        user, frame := pd.concat([frame, frame[:3]], ignore_index=True), "-n 23"
    )
    (frame := frame.sort_values("size")).to_csv("data.csv", index=False)
    user.run("review data.csv --labels next.csv -n 23")
    for files in (["next.csv"], ["next.csv", "review.csv"]):
        found = sorted(zip(frame["text"], held(*files).label, strict=True))
        assert found == sorted(zip(frame["text"], labels[frame.index], strict=True))


@pytest.mark.parametrize("shows_cells", [True, False])
def test_a_corrected_typo_passes(user, shows_cells):
    labels = asked(user, frame := table()[["text"]])
    if not shows_cells:
        edit(user, lambda rows: rows.drop(columns="text"))
    frame.loc[labels.ne("").idxmax(), "text"] += " z"
    frame.to_csv("data.csv", index=False)
    assert "the data has changed since" in user.run(PREDICT)
    assert held().label.tolist() == labels.tolist()


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_label_never_passes_to_a_row_that_took_another_s_place(user, has_ids):
    frame = table().assign(id=[f"r{i}" for i in range(60)]) if has_ids else table()
    labels = asked(user, frame)
    at = labels.ne("").idxmax()
    if has_ids:
        frame.loc[at, ["text", "size"]] = "something else entirely", 99
        labels[at] = ""
    else:
        frame, labels = frame.drop(at), labels.drop(at)
    frame.to_csv("data.csv", index=False)
    assert "1 label went unused" in user.run(PREDICT)
    assert held().label.tolist() == labels.tolist()


@pytest.mark.parametrize("only_skips", [False, True])
@pytest.mark.parametrize("shared", [{}, {"Unnamed: 0": range(60)}, {"shop": "Leeds"}])
@pytest.mark.parametrize("column", ["size", "other"])
def test_another_table_takes_no_answer(user, shared, column, only_skips):
    asked(user, table()[["size"]].assign(**shared))
    if only_skips:
        edit(user, lambda rows: rows.assign(label="", status="skip"))
    other = pd.DataFrame({column: table(seed=1)["size"]}).assign(**shared)
    other.to_csv("data.csv", index=False)
    assert "wrong rows" in user.run("suggest data.csv --labels next.csv", 1)
    before = Path("next.csv").read_bytes()
    assert "next.csv is for other data" in user.run("suggest data.csv")
    assert Path("next.csv").read_bytes() == before and Path("next-2.csv").exists()


def test_nor_does_one_whose_rows_are_all_alike(user):
    rows = [np.random.default_rng(seed).integers(2, size=(60, 3)) for seed in (0, 1)]
    asked(user, pd.DataFrame(rows[0], columns=[*"abc"]))
    pd.DataFrame(rows[1], columns=[*"abc"]).to_csv("data.csv", index=False)
    assert "wrong rows" in user.run(PREDICT, 1)


def test_images_are_known_by_their_bytes(user):
    user.photos(12)
    user.run("suggest photos -n 10")
    first, *others = user.fill("next.csv")
    shutil.copytree("photos", "all/monday")
    Image.new("RGB", (9, 9)).save(Path("photos", first))
    assert "1 label went unused" in user.run("predict photos --labels next.csv")
    assert set(user.given()) == set(others)
    user.run("predict all --labels next.csv")
    assert user.given() == {f"monday/{x}": user.truth[x] for x in [first, *others]}
    for i, name in enumerate(user.truth):
        Image.new("RGB", (9, 9), (i, 0, 0)).save(Path("photos", name))
    assert "is for other data" in user.run("predict photos --labels next.csv", 1)


def test_order_and_reasons_outlast_sorting_pasting_and_a_lost_status(user):
    asked(user, table(), "-n 9 --audit 4")
    user.run("suggest data.csv --labels next.csv -n 9")
    user.fill("next-2.csv")
    user.run("review data.csv --labels next.csv next-2.csv -n 3")
    edit(user, lambda rows: rows.assign(label="fixed"), "review.csv")
    files = ["next.csv", "next-2.csv", "review.csv"]
    before = held(*files)
    assert (before.label == "fixed").sum() == 3 and before.audited.sum() == 4
    pasted = pd.concat(map(user.read, files)).drop(columns="status").sort_values("text")
    pasted.to_csv("all.csv", index=False)
    Path("cat.csv").write_bytes(b"".join(Path(x).read_bytes() for x in files[1::-1]))
    for after in (held("all.csv"), held(*files[::-1]), held("review.csv", "cat.csv")):
        for name in ("label", "reason", "age", "reviewed"):
            assert getattr(after, name).tolist() == getattr(before, name).tolist()


def test_sorting_a_search_changes_nothing(user):
    user.messages(300)
    files = []
    for name in ["next.csv", *(f"next-{i}.csv" for i in range(2, 5))]:
        user.run(" ".join(["suggest data.csv --find card -n 45", *files]))
        user.fill(name)
        files.append(f"--labels {name}")
    rows = pd.concat(user.read(flag.split()[1]) for flag in files)
    searches = []
    for order in (rows, rows.sort_values("label"), rows.sort_values("id")):
        order.to_csv("all.csv", index=False)
        session = Session(Job(Path("data.csv"), [Path("all.csv")], find="card"))
        session.embed()
        session.refit()
        searches.append(session.search())
    assert searches[0] == searches[1] == searches[2] and searches[0].n_read == 180


def test_a_picked_row_cannot_be_made_an_audit_row(user):
    asked(user, table())
    edit(user, lambda rows: rows.assign(status=["audit"] + [""] * 19))
    output = user.run(PREDICT)
    assert (
        "the status in row 2 is not used" in output and "20 labels to learn" in output
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.str[:-3], "row 2: the record .* is damaged"),
        (lambda x: x.str.replace("v1/", "v3/"), "newer skbayes-al"),
        (lambda x: x[0], "row 3: the record cell belongs to the row"),
        (lambda x: x[::-1].tolist(), "left out of a sort"),
    ],
)
@pytest.mark.parametrize("has_ids", [True, False])
def test_records_that_were_tampered_with_are_named(user, change, message, has_ids):
    asked(user, table().assign(id=[f"r{i}" for i in range(60)]) if has_ids else table())
    edit(user, lambda rows: rows.assign(record=change(rows["record"])))
    with pytest.raises(ValueError, match=message):
        held()


@pytest.mark.parametrize("minimal", [False, True])
def test_label_studio_carries_the_stamp(user, minimal):
    (frame := table()).to_csv("data.csv", index=False)
    user.run("suggest data.csv --out tasks.json -n 4 --audit 2")
    tasks = [task["data"] for task in json.loads(Path("tasks.json").read_text())]
    assert all(set(task["fields"]) == {"size", "kind"} for task in tasks)
    result = {"from_name": "label", "value": {"choices": ["a"]}}
    export = [
        task | {"label": "a"}
        if minimal
        else {"data": task, "annotations": [{"result": [result]}]}
        for task in tasks
    ]
    Path("export.json").write_text(json.dumps(export[::-1]))
    frame[::-1].to_csv("data.csv", index=False)
    answers = held("export.json")
    rows = answers.oldest_first(np.flatnonzero(answers.label != ""))
    assert (60 - rows).tolist() == [int(task["row_id"]) for task in tasks]
    assert answers.audited[rows].tolist() == [False] * 4 + [True] * 2


def test_excel_is_told_that_our_files_are_unicode(user):
    asked(user, table())
    user.run("review data.csv --labels next.csv")
    user.run(PREDICT)
    user.run("suggest data.csv --labels next.csv")
    for name in ("next-2.csv", "review.csv", "predictions.csv"):
        assert Path(name).read_bytes().startswith(b"\xef\xbb\xbfid,label,")


@pytest.mark.parametrize(
    ("labels", "listed", "classes"),
    [
        ("true TRUE True true false", "", {"true", "false"}),
        ("1.0 1.0 1 0.0 0", "", {"1.0", "0"}),
        ("cat Cat cat DOG dog", "Dog", {"cat", "Dog"}),
        ("7 1.5 7.0 8 8", "007\n1.50", {"007", "1.50", "8"}),
        ("1.1 1.10 07 7 7", "", {"1.1", "1.10", "07", "7"}),
        ("Co CO Co x y", "Co\nCO", {"Co", "CO", "x", "y"}),
        ("Y y y N n", "", {"y", "N"}),
        (" ".join("aAbBcCdDeEfFgG"), "", {*"aAbBcCdDeEfFgG"}),
    ],
)
def test_spellings_of_one_class_are_one_class(user, labels, listed, classes):
    ids = user.messages()["id"]
    pd.DataFrame(
        zip(ids, labels.split(), strict=False), columns=["id", "label"]
    ).to_csv("next.csv", index=False)
    Path("classes.txt").write_text(listed)
    user.run(PREDICT + " --classes classes.txt" * bool(listed))
    assert set(user.given().values()) == classes


def test_a_search_finds_its_class_in_any_spelling(user):
    user.messages().assign(hit=[1.0, 0.0, 1.0] + [None] * 117).to_csv(
        "data.csv", index=False
    )
    assert "Found 2 rows" in user.run("suggest data.csv --label hit --find 1")


def test_copies_are_whole_or_absent_and_a_full_disk_names_the_file(user, monkeypatch):
    def full(descriptor):
        if list(Path("sorted").glob("*/.*.part")):
            raise OSError(errno.ENOSPC, "No space left on device")

    user.photos(4)
    user.label(user.truth)
    line = "predict photos --labels labels.csv --copy-to sorted"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert f"{Path('sorted/red/2.png')}: No space left" in user.run(line, 1)
    assert not list(Path("sorted").glob("*/*"))
    Path("sorted/red/.2.png.0123abcd.part").touch()  # as a kill leaves it
    user.run(line)
    assert sorted(x.name for x in Path("sorted").glob("*/*")) == [
        f"{i}.png" for i in range(4)
    ]


def test_a_record_column_left_out_of_a_sort_is_seen_without_the_cells(user):
    asked(user, table())
    edit(user, lambda x: x[["id", "label"]].assign(record=x["record"][::-1].tolist()))
    assert "left out of a sort" in user.run(PREDICT, 1)
    edit(user, lambda rows: rows.assign(id=""))
    assert held().training.sum() == 20


def test_skipped_images_may_be_deleted(user):
    user.photos(8)
    user.run("suggest photos -n 5")
    edit(
        user,
        lambda rows: rows.assign(
            label=["a", "b", "", "", ""], status=["", ""] + ["skip"] * 3
        ),
    )
    for name in user.read("next.csv")["id"][2:]:
        Path("photos", name).unlink()
    assert "2 labels to learn" in user.run("suggest photos --labels next.csv")


def test_a_typo_in_a_row_that_has_a_copy_costs_no_other_label(user):
    labels = asked(user, frame := table()[["text"]])
    first, second = labels.index[labels != ""][:2]
    frame.loc[60] = frame.loc[first]
    frame.loc[[first, second], "text"] += " z"
    frame.to_csv("data.csv", index=False)
    assert held().label[[second, 60]].tolist() == labels[[first, second]][::-1].tolist()


def test_a_moved_image_is_not_mistaken_for_its_namesake(user):
    user.photos(4)
    user.run("suggest photos")
    user.fill("next.csv")
    Path("photos/red").mkdir()
    Path("photos/a/0.png").rename("photos/red/new.png")
    Image.new("RGB", (9, 9)).save("photos/red/0.png")
    user.run("predict photos --labels next.csv")
    assert user.given()["red/new.png"] == "red" and "red/0.png" not in user.given()
