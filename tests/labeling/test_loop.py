"""Rounds of `suggest`, then `predict`, as a user runs them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.cli import main
from skbayes_al.labeling import Session


def next_command(output):
    return re.search(r"^  (skbayes-al .*)", output, re.MULTILINE)[1]


def test_the_printed_commands_lead_to_good_predictions(user):
    user.messages()
    Path("data.csv").rename("my data.csv")
    line, asked, outputs = "suggest 'my data.csv' --seed 3", [], []
    for name in ["next.csv", "next-2.csv", "next-3.csv", "next-4.csv"]:
        before = {path: path.read_bytes() for path in Path().glob("*.csv")}
        outputs.append(user.run(line))
        assert all(path.read_bytes() == held for path, held in before.items())
        assert list(user.read(name)) == [
            "id",
            "label",
            "status",
            "message",
            "by",
            "record",
        ]
        asked += user.fill(name)
        line = next_command(outputs[-1])
        assert "--seed 3" in line
    assert len(set(asked)) == 80
    assert "too early" in outputs[1] and "have settled" in outputs[3]
    assert 'pip install "skbayes-al[embedding]"' in outputs[0]
    counts = pd.Series([user.truth[name] for name in asked[:60]]).value_counts()
    assert all(f"{name} {n}" in outputs[3] for name, n in counts.items())

    user.run(line.replace("suggest", "predict"))
    rows = user.read("predictions.csv")
    assert rows["id"].tolist() == list(user.truth)
    assert set(rows.query("source == 'given'")["id"]) == set(asked)
    assert user.accuracy() == 1


def test_the_printed_command_keeps_the_batch_size(user):
    user.messages()
    output = user.run("suggest data.csv -n 7 --audit 3")
    assert next_command(output) == "skbayes-al suggest data.csv --labels next.csv -n 7"


@pytest.mark.parametrize("command", ["predict", "estimate"])
def test_a_filled_file_that_is_not_listed_is_named(user, command):
    user.messages()
    user.run("suggest data.csv --audit 20")
    user.fill("next.csv")
    user.run("suggest data.csv --labels next.csv -n 7")
    line = f"{command} data.csv --labels next.csv"
    assert "not listed" not in user.run(line)  # next-2.csv is still blank
    user.fill("next-2.csv")
    assert "next-2.csv has answers for 7 more rows" in user.run(line)
    assert "not listed" not in user.run(f"{line} next-2.csv")


def test_changing_predictions_have_not_settled(user):
    user.messages()
    user.label([name for name, topic in user.truth.items() if topic != "NA"][:30], "a")
    user.label([name for name, topic in user.truth.items() if topic == "NA"][:10], "b")
    output = user.run("suggest data.csv --labels a --labels b")
    assert "have not settled: from 30 labels to 40" in output


def test_the_line_about_settling_covers_all_the_labels(user):
    user.messages()
    user.label([name for name, topic in user.truth.items() if topic != "NA"][:40], "a")
    rest = [name for name in user.truth if name not in set(user.read("a")["id"])]
    user.label([name for name in rest if user.truth[name] == "NA"][:10], "b")
    user.label(rest[-10:], "c")
    output = user.run("suggest data.csv --labels a b c")
    assert "may be settling: from 50 labels to 60" in output


def test_picks_follow_the_seed_and_not_the_files_order(user):
    user.messages()
    ids = list(user.truth)
    user.label(ids[:6], "a.csv")
    user.label(ids[6:12], "b.csv")
    picks = []
    for flags in [
        "data.csv --labels a.csv b.csv",
        "--labels b.csv --labels a.csv data.csv",
        "data.csv --labels a.csv b.csv --seed 1",
    ]:
        user.run(f"suggest {flags}")
        picks.append(user.read("next.csv")["id"].tolist())
    assert picks[0] == picks[1] != picks[2]


def test_one_class_then_new_classes_and_rows(user):
    user.messages(30)
    user.label(["000", "003"])
    assert "two classes" in user.run("suggest data.csv --labels labels.csv -n 8")
    assert "only 'card'" in user.run("predict data.csv --labels labels.csv", 1)
    user.fill("next.csv")
    user.messages(60)
    user.run("predict data.csv --labels labels.csv next.csv")
    assert len(user.read("predictions.csv")) == 60
    assert user.accuracy() > 0.9


def test_blank_rows_come_back_last_and_the_others_never(user):
    user.messages(30)
    Path("labels.csv").write_text(
        "id,label,status\n000,card,\n001,loan,\n002,,skip\n003,,audit\n004,,\n005,,\n"
    )
    user.run("suggest data.csv --labels labels.csv -n 24")
    assert sorted(user.read("next.csv")["id"]) == list(user.truth)[6:]
    user.run("suggest data.csv --labels labels.csv -n 99")
    assert sorted(user.fill("next.csv")) == list(user.truth)[4:]
    output = user.run("suggest data.csv --labels labels.csv next.csv")
    assert "No row is left" in output and "--audit" not in output
    assert not Path("next-2.csv").exists()


def test_a_partly_labelled_table_is_its_own_labels_file(user):
    frame = user.messages()
    frame["Label"] = frame["id"].map(user.truth).where(frame.index < 9, "")
    frame.to_csv("data.csv", index=False)
    output = user.run("suggest data.csv --labels data.csv")
    assert "9 labels to learn from" in output
    assert list(user.read("next.csv")) == [
        "id",
        "label",
        "status",
        "message",
        "by",
        "record",
    ]
    assert len(user.read("next.csv")) == 20


def test_labels_in_the_default_file_are_never_passed_over(user):
    user.messages()
    user.run("suggest data.csv")
    user.fill("next.csv")
    held = Path("next.csv").read_bytes()
    assert "--labels next.csv" in next_command(user.run("suggest data.csv", 1))
    user.run("suggest data.csv --labels next.csv --out next.csv", 1)
    Path("copy.csv").write_bytes(held)
    assert "next-2.csv" in user.run("suggest data.csv --labels copy.csv")
    assert Path("next.csv").read_bytes() == held


def test_labels_saved_during_the_run_are_kept(user, monkeypatch):
    user.messages()
    user.run("suggest data.csv")
    pick = Session.suggest
    monkeypatch.setattr(
        Session, "suggest", lambda *a, **k: user.fill("next.csv") and pick(*a, **k)
    )
    user.run("suggest data.csv", 1)
    assert all(user.read("next.csv")["label"])


def test_predictions_keep_a_label_that_the_model_disagrees_with(user):
    frame = user.messages()
    frame.loc[::3, "message"] = "my card is lost"
    frame.to_csv("data.csv", index=False)
    user.truth["000"] = "loan"
    user.label(list(user.truth)[:30])
    for _ in range(2):  # it may replace its own output
        user.run("predict data.csv --labels labels.csv")
    disputed, twin = user.read("predictions.csv").iloc[[0, 60]].itertuples()
    assert (disputed.label, disputed.source) == ("loan", "given")
    assert (twin.label, twin.source) == ("card", "model")
    assert float(disputed.confidence) < 0.3 < 0.7 < float(twin.confidence)
    assert disputed.uncertainty == twin.uncertainty


def test_many_classes_with_one_label_each(user):
    words = [f"{letter * 4} is the word" for letter in "abcdefghijklmnopqrstuvwxyz"]
    texts = words + [text.upper() for text in words]  # the same features, but no copies
    pd.DataFrame({"text": texts}).to_csv("data.csv", index=False)
    user.truth = {str(i + 1): word[0] for i, word in enumerate(words * 2)}
    user.label(list(user.truth)[:26])
    user.run("suggest data.csv --labels labels.csv")
    user.run("predict data.csv --labels labels.csv")
    assert user.accuracy() == 1


def test_unstamped_row_numbers_that_have_shifted_are_refused(user):
    frame = user.messages().drop(columns="id").assign(size=np.arange(120) * 1.5)
    frame.to_csv("data.csv", index=False)
    user.truth = {str(int(name) + 1): topic for name, topic in user.truth.items()}
    user.run("suggest data.csv")
    first = int(user.fill("next.csv")[0])
    frame.loc[first - 1, "message"] += " (corrected)"
    pd.concat([frame, frame[:3]]).to_csv("data.csv", index=False)
    user.run("suggest data.csv --labels next.csv")
    pd.concat([frame[:3], frame]).to_csv("data.csv", index=False)
    user.unstamp("next.csv")
    assert "wrong rows" in user.run("predict data.csv --labels next.csv", 1)


def test_label_studio_round(user):
    user.messages()
    line = next_command(user.run("suggest data.csv --out tasks.json --audit 5"))
    tasks = json.loads(Path("tasks.json").read_text())
    for task in tasks:
        name = next(v for v in task["data"].values() if v in user.truth)
        value = {"choices": [user.truth[name]]}
        task["annotations"] = [{"result": [{"type": "choices", "value": value}]}]
    Path("tasks-export.json").write_text(json.dumps(tasks))
    output = user.run(line)
    assert "20 labels to learn from" in output and "of 5 audit rows" in output
    assert Path("tasks-2.json").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("suggest nothing.csv", "no file or folder nothing.csv"),
        ("suggest data.csv --labels nothing.csv", "no labels file nothing.csv"),
        ("suggest data.csv --labels data.csv", "no column 'label'"),
        ("suggest data.csv --text mesage", "It has 'id', 'message'"),
        ("suggest data.csv --text id", "never features"),
        ("suggest twice.csv", "has '1' in rows 2, 4"),
        ("suggest twice.csv --id name", "is empty in row 3"),
        ("suggest header.csv", "no rows"),
        ("suggest empty", "holds no images"),
        ("suggest empty --text a", "is a folder"),
        ("suggest data.csv -n 10001", "at most 10,000"),
        ("suggest data.csv --out data.csv", "is the data"),
        ("suggest data.csv --out labels.csv", "will not be overwritten"),
        ("suggest data.csv --out empty", "is a folder"),
        ("suggest data.csv --out /", "is a folder"),
        ("suggest data.csv --out .", "is a folder"),
        ("suggest data.csv --out next.ods", "next.csv"),
        ("suggest data.csv --label topic", "It has 'id', 'message'"),
        ("suggest data.csv --device abacus", "abacus"),
        ("suggest data.csv --label id", "holds the ids"),
        ("suggest data.csv --from-folders", "name that with --label"),
        ("suggest empty --label a", "--from-folders"),
        ("suggest data.csv --classes nothing.txt", "nothing.txt"),
        ("suggest data.csv --task number --classes labels.csv", "has no classes"),
        ("suggest data.csv --task number --labels labels.csv", "'card'"),
        ("review data.csv --labels labels.csv --out labels.csv", "not be overwritten"),
        ("review data.csv --labels labels.csv --out a.json", "CSV or xlsx"),
        ("review data.csv --labels header.csv", "got none"),
        ("predict data.csv --labels labels.csv --max-error 5%", "--audit 300"),
        ("predict data.csv --labels labels.csv --copy-to a", "folder of images"),
        ("predict empty --labels labels.csv --copy-to empty/a", "outside it"),
        ("apply data.csv labels.csv", "is not a saved model"),
        ("apply nothing.pkl data.csv", "does not exist"),
        ("predict data.csv --labels labels.csv --out labels.csv", "not be overwritten"),
        ("predict data.csv --labels labels.csv --save-model labels.csv", "not saved"),
        ("predict data.csv --labels labels.csv --save-model predictions.csv", "both"),
        ("predict data.csv --labels header.csv", "got none"),
    ],
)
def test_mistakes_are_refused_before_the_slow_work(user, monkeypatch, line, cause):
    user.messages()
    user.label(["000", "001"])
    Path("twice.csv").write_text("id,name\n1,a\n2,\n1,c\n")
    Path("header.csv").write_text("id,label\n")
    Path("empty").mkdir()
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    monkeypatch.delattr(Session, "embed")
    assert cause in user.run(line, 1)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize(
    "line",
    [
        *("suggest", "suggest --labels a", "suggest a -n 0", "predict a", "review a"),
        *("apply a", "apply a b --max-error 5", "suggest a --encoding nothing"),
    ],
)
def test_missing_arguments(line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())


def test_help_and_a_text_table_need_nothing_heavy(user):
    user.messages()
    user.label(["000", "001"])
    code = """
import contextlib, sys
import modAL
before = set(sys.modules)
from skbayes_al.cli import main
with contextlib.suppress(SystemExit):
    main(["suggest", "--help"])
assert not {"skbayes_al.labeling", "torch", "PIL"} & (set(sys.modules) - before)
for extra in ("transformers", "huggingface_hub", "openpyxl"):
    sys.modules[extra] = None
assert main(["suggest", "data.csv", "--labels", "labels.csv"]) == 0
assert "torch" not in set(sys.modules) - before
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "built-in fallback, TF-IDF" in done.stdout
