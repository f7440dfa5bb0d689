"""Labels are never lost, put on the wrong rows or passed over in silence."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("data", "column"),
    [
        ("data.csv", "my label"),
        ("data.csv", "class"),
        ("data.csv", "message"),
        ("photos", "my label"),
    ],
)
def test_text_typed_under_any_header_is_kept(user, data, column):
    user.messages().assign(**{"class": ""}).to_csv("data.csv", index=False)
    user.photos(4)
    user.run(f"suggest {data}")
    rows = user.read("next.csv")
    rows.loc[2, column] = "cat"
    rows.to_csv("next.csv", index=False)
    held = Path("next.csv").read_bytes()
    where = f"'cat' in row 4, under {column!r}"
    assert where in user.run(f"suggest {data} --out next.csv", 1)
    assert where in user.run(f"suggest {data}")
    assert Path("next.csv").read_bytes() == held and Path("next-2.csv").exists()


@pytest.mark.parametrize(
    "headers",
    [
        ["=sum", "status", "status (data)"],
        ["label", "label", "predicted_by"],
        ["annotation_id", "annotator", "lead_time"],
    ],
)
def test_any_table_s_suggestions_are_replaced_and_read_back(user, headers):
    frame = user.messages(12)
    frame["id"] = "=" + frame["id"]
    for header, cell in zip(headers, ["@a", " b\r\n", "skbayes-al/1"], strict=True):
        frame.insert(2, header, cell, allow_duplicates=True)
    frame.to_csv("data.csv", index=False)
    user.run("suggest data.csv")
    first = Path("next.csv").read_bytes()
    user.run("suggest data.csv --out next.csv")
    assert Path("next.csv").read_bytes() == first
    user.read("next.csv").assign(label=["a", "b"] * 6).to_csv("next.csv", index=False)
    assert "12 labels to learn" in user.run("predict data.csv --labels next.csv")


@pytest.mark.parametrize(("first", "then"), [("--id sku", ""), ("", "--id sku")])
def test_a_change_of_id_between_rounds_is_followed_or_refused(user, first, then):
    frame = user.messages().drop(columns="id")
    frame["sku"] = np.random.default_rng(0).permutation(120) + 1
    frame.to_csv("data.csv", index=False)
    user.run(f"suggest data.csv {first}")
    user.run(f"suggest data.csv --labels next.csv {then}")  # nothing is at stake yet
    user.read("next.csv").assign(label=["a", "b"] * 10).to_csv("next.csv", index=False)
    user.run(f"predict data.csv --labels next.csv {first}")
    before = user.read("predictions.csv").query("source == 'given'")["label"]
    user.run(f"predict data.csv --labels next.csv {then}")
    after = user.read("predictions.csv").query("source == 'given'")["label"]
    assert after.equals(before) and len(after) == 20
    user.unstamp("next.csv")
    assert "wrong rows" in user.run(f"predict data.csv --labels next.csv {then}", 1)


def test_ids_that_count_the_rows_may_lose_their_zeros(user):
    user.messages()[1:].to_csv("data.csv", index=False)
    user.run("suggest data.csv")
    rows = user.read("next.csv").assign(label="a")
    rows.astype({"id": int}).to_csv("next.csv", index=False)
    assert "20 labels to learn" in user.run("suggest data.csv --labels next.csv")


def test_a_sort_is_seen_though_the_table_gained_a_column(user):
    frame = user.messages().drop(columns="id")
    frame.to_csv("data.csv", index=False)
    user.run("suggest data.csv")
    user.read("next.csv").assign(label="a").to_csv("next.csv", index=False)
    frame.assign(new=1)[::-1].to_csv("data.csv", index=False)
    assert "to place 20 answers" in user.run("suggest data.csv --labels next.csv")
    user.unstamp("next.csv")
    assert "wrong rows" in user.run("suggest data.csv --labels next.csv", 1)


@pytest.mark.parametrize("flags", ["", "--id code"])
def test_a_table_s_own_labels_need_no_id_and_bear_another_status(user, flags):
    frame = user.messages().rename(columns={"id": "code"})
    frame["label"] = frame["code"].map(user.truth).where(frame.index < 9, "")
    frame.assign(status=["open", "closed"] * 60).to_csv("data.csv", index=False)
    output = user.run(f"predict data.csv --labels data.csv {flags}")
    assert "Categories: status" in output
    given = user.read("predictions.csv").query("source == 'given'")
    assert given["label"].to_dict() == frame["label"][:9].to_dict()

    frame.assign(status=["audit"] * 2 + [""] * 118).to_csv("data.csv", index=False)
    output = user.run(f"predict data.csv --labels data.csv {flags}")
    assert "7 labels to learn" in output and "of 2 audit rows" in output
    assert "Not used (statuses, such as skip and audit): status" in output


def test_audit_rows_copied_without_their_status_are_pointed_out(user):
    user.messages()
    user.run("suggest data.csv --audit 5")
    user.label(user.fill("next.csv"))
    line = "suggest data.csv --labels labels.csv"
    assert "Learning from 5 audit rows of next.csv" in user.run(line)
    user.read("next.csv").to_csv("labels.csv", index=False)
    assert "Learning from" not in user.run(line)


def test_a_pattern_that_the_shell_left(user):
    user.messages()
    user.label(["000"], "next.csv")
    user.label(["001"], "next-2.csv")
    assert "2 labels to learn" in user.run("predict data.csv --labels next*.csv")
    assert "no labels file x*" in user.run("predict data.csv --labels x*", 1)


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_output_goes_through_a_link(user):
    user.messages()
    Path("next.csv").symlink_to("shared.csv")
    user.run("suggest data.csv")
    assert Path("next.csv").is_symlink() and len(user.read("shared.csv")) == 20


@pytest.mark.skipif(os.name == "nt", reason="needs SIGPIPE's error")
def test_a_closed_pipe_an_ascii_terminal_and_another_hash_seed(user):
    user.messages()
    user.truth = {name: f"猫 {topic}" for name, topic in user.truth.items()}
    user.label(list(user.truth)[:6])
    line = "suggest data.csv --labels labels.csv --model builtin --audit 3 --out"
    user.run(f"{line} here.csv")
    reader, writer = os.pipe()
    os.close(reader)
    code = "import sys; from skbayes_al.cli import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", code, *line.split(), "there.csv"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONHASHSEED": "7"},
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert Path("there.csv").read_bytes() == Path("here.csv").read_bytes()


@pytest.mark.parametrize(("first", "then"), [("--id sku", ""), ("", "--id sku")])
def test_a_change_between_two_id_columns_is_followed_or_refused(user, first, then):
    frame = user.messages()
    frame["sku"] = np.random.default_rng(0).permutation(frame["id"])
    frame.to_csv("data.csv", index=False)
    user.run(f"suggest data.csv {first}")
    rows = user.read("next.csv").assign(label=["a", "b"] * 10)
    rows.to_csv("next.csv", index=False)
    user.run(f"predict data.csv --labels next.csv {then}")
    column = "sku" if then else "id (data)"
    assert user.given() == dict(zip(rows[column], rows["label"], strict=True))
    user.unstamp("next.csv")
    rows = user.read("next.csv")
    line = f"predict data.csv --labels next.csv {then}"
    assert "wrong rows" in user.run(line, 1)
    rows.assign(id=rows[column].astype(int)).to_csv("next.csv", index=False)
    assert "20 labels to learn" in user.run(line)


def test_a_table_s_own_status_is_read_as_a_labels_file_s(user):
    frame = user.messages()
    frame["label"] = frame["id"].map(user.truth).where(frame.index < 9, "")
    frame.assign(status=["Skipped"] * 2 + ["NA"] * 118).to_csv("data.csv", index=False)
    output = user.run("predict data.csv --labels data.csv")
    assert "7 labels to learn" in output
    assert "Not used (statuses, such as skip and audit): status" in output


def test_an_id_saved_as_a_decimal_still_agrees_with_its_column(user):
    frame = user.messages()
    frame["sku"] = np.arange(len(frame)) + 5000
    frame.to_csv("data.csv", index=False)
    user.run("suggest data.csv")
    rows = user.read("next.csv").assign(label=["a", "b"] * 10)
    rows.assign(id=rows["sku"].astype(float)).to_csv("next.csv", index=False)
    assert "20 labels to learn" in user.run(
        "predict data.csv --labels next.csv --id sku"
    )
