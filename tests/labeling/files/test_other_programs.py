"""Labels, ids and headers as other programs write them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from skbayes_al._tables import read_table
from skbayes_al.labeling import Job, Notes, Store
from skbayes_al.labeling._source._table import open_table


@pytest.fixture(params=["column", "file"])
def labels(request, tmp_path):
    """Read labels from the data's column, or from another program's labels file."""

    def read(cells, suffix="csv", classes=None, **flags):
        ids = [f"r{i}" for i in range(len(cells))]
        frame, path = (
            pd.DataFrame({"id": ids, "label": cells}),
            tmp_path / f"t.{suffix}",
        )
        if suffix == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{suffix}")(path, index=False)
        if classes is not None:
            flags["classes"] = tmp_path / "classes.txt"
            flags["classes"].write_text("\n".join(classes))
        if request.param == "column":
            job = Job(path, label_column="label", **flags)
        else:
            frame[["id"]].to_csv(tmp_path / "data.csv", index=False)
            job = Job(tmp_path / "data.csv", [path], **flags)
        store = Store(job, open_table(job, notes := Notes()), notes)
        read.notes = " ".join(note.text for note in notes)
        return store.answers.label.tolist()

    read.is_column = request.param == "column"
    return read


@pytest.mark.parametrize("gap", ["-1", "-1.0", "-100", "?", "NaN", "nan", "Unlabeled"])
@pytest.mark.parametrize(
    ("real", "flags"),
    [
        ("cat dog", {}),
        ("0 2", {}),
        ("0 1", {"find": "1"}),
        ("0 1", {"classes": "01"}),
        ("a;b b", {"task": "tags"}),
    ],
)
def test_placeholders_are_no_labels(labels, gap, real, flags):
    assert labels([gap, *real.split(), gap], **flags) == ["", *real.split(), ""]
    assert f"not labelled yet: {gap!r} (2 rows)" in labels.notes


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        ("-1 1 -1", {}),
        ("-1 1 -1", {"find": "1"}),
        ("-2 -1 0 1 2", {}),
        ("-1 0 +1", {}),
        ("- + -", {}),
        ("None yes no N/A", {}),
        ("-1 0 1", {"classes": ["-1", "0", "1"]}),
        ("-1 0 1", {"find": "-1"}),
        ("-1 0 1", {"task": "number"}),
        ("250 -100 7 8 9 10", {"task": "number"}),
        ("? . !", {}),
        ("? yes no", {"classes": ["?", "yes", "no"]}),
        ("None NA null unknown cat", {}),
    ],
)
def test_real_labels_that_look_like_placeholders(labels, cells, flags):
    assert labels(cells.split(), **flags) == cells.split()


@pytest.mark.parametrize(("blank", "find"), [([], None), ([""], "1")])
def test_minus_one_with_two_readings_is_a_stop(labels, blank, find):
    with pytest.raises(ValueError, match=r"row 3: the label '-1'.*--classes"):
        labels(["1", "-1", "0", *blank], find=find)


def test_placeholders_among_numbers(labels):
    cells = ["3.5", "-999", "unlabelled", "-1", "-1", "20"]
    assert labels(cells, task="number") == ["3.5", "", "", "-1", "-1", "20"]
    labels(["3.5", "-1", "-1", "20"], task="number")
    assert "50% of the labels are -1" in labels.notes


@pytest.mark.parametrize("gap", ["NA", "N/A", "None", "null", "-"])
def test_na_beside_numbers_is_a_gap_only_in_the_data(labels, gap):
    assert labels(["0", gap, "1"])[1] == ("" if labels.is_column else gap)


def test_our_own_files_mean_what_was_typed(save, read_labels):
    path = save("id,label,status\na,-1,\nb,0,\nc,1,\nd,?,\n")
    assert [*read_labels([path], [*"abcd"]).label.values()] == ["-1", "0", "1", "?"]
    path = save('id,label,status\na,"x, y",\nb,"x, z",\nc,x,\nd,z,\n')
    found = read_labels([path], [*"abcd"], task="tags").label
    assert [*found.values()] == ["x, y", "x;z", "x", "z"]


TAGS = [["drug", "C#"], ["sleep"], ["it's", "sleep"], None]
JOINED = ["C#;drug", "sleep", "it's;sleep", ""]


@pytest.mark.parametrize(
    "spell",
    [
        *("#".join, "|".join, " | ".join, ",".join, ", ".join),
        *(str, json.dumps, lambda x: str(tuple(x)), lambda x: str(np.array(x))),
        *(lambda x: str(list(np.array(x))), lambda x: f"[{', '.join(x)}]"),
    ],
)
def test_tags_with_other_separators(labels, spell):
    assert labels([x and spell(x) for x in TAGS], task="tags") == JOINED


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_lists_of_tags(labels, suffix):
    assert labels(TAGS, suffix, task="tags") == JOINED
    assert labels([[3, 17], [0], [1]], suffix, task="tags") == ["17;3", "0", "1"]
    assert labels([["a"], [], None], suffix, task="tags") == ["a", ";", ""]
    assert labels([["a"], []], suffix, task="tags") == ["a", ""]
    assert labels([["a"], [], None, ["b"]], suffix) == ["a", "", "", "b"]


@pytest.mark.parametrize(
    "cells",
    [["C#", "F#", "#help", "[WIP]"], ["Smith, Jo;Smith", "a"], ["over 1,000", "000"]],
)
def test_names_that_hold_a_separator(labels, cells):
    expected = [";".join(sorted(cell.split(";"))) for cell in cells]
    assert labels(cells, task="tags") == expected


def test_hashtags_and_empty_sets(labels):
    assert labels(["#a#b", "#a #b", "#b"], task="tags") == ["#a;#b", "#a;#b", "#b"]
    assert labels(["{'a'}", "set()", "()", ""], task="tags") == ["a", ";", ";", ""]


def test_a_separator_with_two_readings_is_a_stop(labels):
    cells = ["Smith, Jo", "Smith, Al", "Lee"]
    with pytest.raises(ValueError, match=r"row 3: 'Smith, Al' .* ','.*--classes"):
        labels(cells, task="tags")
    assert labels(cells, task="tags", classes=cells) == cells
    assert labels(cells, task="tags", classes=["Smith"])[0] == "Jo;Smith"


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize(("kind", "n"), [(int, 2), (int, 9), (float, 3), (bool, 3)])
def test_one_hot_tags_are_refused(labels, suffix, kind, n):
    with pytest.raises(ValueError, match=r"tags by name|tags' names"):
        labels(np.eye(n, dtype=kind).tolist(), suffix, task="tags")


def test_one_hot_labels_are_never_features(save):
    path = save('{"label": [1.0, 0.0], "a": 1}\n{"label": [0.0, 1.0], "a": 2}')
    assert open_table(Job(path), Notes()).vectors == {}


@pytest.mark.parametrize("ids", ["1 2 1", "1  2"])
def test_faulty_ids_give_way_to_row_numbers(save, ids):
    path = save("ID,text\n" + "".join(f"{x},a\n" for x in ids.split(" ")))
    with pytest.raises(ValueError, match="add --ignore id"):
        open_table(Job(path), Notes())
    for flags in ({"ignore": ["id"]}, {"group": "id"}):
        data = open_table(Job(path, **flags), Notes())
        assert (data.ids, data.is_numbered) == (["1", "2", "3"], True)
    path = save("id,text\n7,a\n9,b\n")
    assert open_table(Job(path, ignore=["id"]), Notes()).ids == ["7", "9"]


@pytest.mark.parametrize("header", ["900,850,800,750", "1.5,2.0,2.5,3.0"])
def test_a_header_of_wavelengths(save, header):
    table = read_table(save(f"leaf,{header}\na,0.1,0.4,0.2,0.3\nb,0.2,0.1,0.5,0.4\n"))
    assert (list(table.frame), table.notes) == (["leaf", *header.split(",")], [])
    with pytest.raises(ValueError, match="no header"):
        read_table(save("a,900,850,800,750\nb,910,800,700,600\n"))


@pytest.mark.parametrize(
    ("text", "is_data"),
    [
        ("hello,ham\nwin now,spam\nbye,ham\n", True),
        ("I lost my card,card\nI need a new loan,loan\n", True),
        ("I lost my card\nI need a new loan\n", True),
        ("Ann,red,34\nBob,blue,51\n", True),
        ("P1,red\nP2,blue\n", True),
        ("Ann,2024-01-31\nBob,2024-02-01\n", True),
        ("name,What did you like?\nAnn,It was all very good\n", False),
        ("land,2019,2020\nx,5,3\n", False),
        ("x1,x2\n1,2\n3,4\n", False),
    ],
)
def test_a_header_that_looks_like_data_is_pointed_out(save, text, is_data):
    table = read_table(save(text))
    assert ("add a row of column names" in "".join(table.notes)) == is_data
    assert table.rows[0] == 2


def test_half_an_emoji_is_replaced(save):
    lines = [r"a \ud83d", r"\ude00 b", r"\ud83d\ude00", r"\\ud83d"]
    table = read_table(save("\n".join(f'{{"text": "{x}"}}' for x in lines)))
    assert table.frame["text"].tolist() == ["a \ufffd", "\ufffd b", "😀", r"\ud83d"]


def test_a_zero_byte_in_a_description_is_refused(labels):
    with pytest.raises(ValueError, match=r"classes\.txt, line 2 holds a zero byte"):
        labels(["a", "b"], classes=["a", "b: some\0thing"])


def test_a_zero_byte_in_json_does_not_spoil_our_files(user):
    rows = user.messages(12)
    rows.assign(message=rows["message"] + "\0").to_json("d.json", orient="records")
    user.run("suggest d.json -n 6")
    user.fill("next.csv")
    assert b"\0" not in Path("next.csv").read_bytes()
    user.run("predict d.json --labels next.csv")


def test_label_studios_number_has_no_step(user):
    user.messages(12)
    user.run("suggest data.csv --task number --out next.json")
    assert "step" not in ElementTree.parse("next.xml").find("Number").attrib


def test_joined_tags_as_classes_are_pointed_out(user):
    rows = user.messages(6).assign(label=["a#b", "b", "a"] * 2)
    rows.to_csv("data.csv", index=False)
    assert "add --task tags" in user.run("predict data.csv --label label")


def test_labels_come_back_to_rows_whose_ids_repeat(user):
    rows = user.messages(30)
    rows.assign(id=[3, 2, 1] * 10).to_csv("data.csv", index=False)
    user.truth = {str(int(k) + 1): label for k, label in user.truth.items()}
    user.run("suggest data.csv --ignore id -n 9")
    asked = user.fill("next.csv")
    user.run("predict data.csv --ignore id --labels next.csv")
    assert user.given() == {k: user.truth[k] for k in asked}
