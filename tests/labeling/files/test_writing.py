"""What is written, and what is never written over."""

import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skbayes_al.labeling import (
    check_can_write_predictions,
    check_can_write_suggestions,
    write_predictions,
    write_rows,
)

STORED = Path(__file__).parent / "stored"
CHECKS = [check_can_write_predictions, check_can_write_suggestions]
PREDICTIONS = pd.DataFrame({"id": ["007", "8"], "label": ["cat", "dog"], "p": [0.5, 1]})


def cells(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_the_format(tmp_path):
    frame = pd.DataFrame(
        {"id": ["007", "é,\r"], "label": [None, ""], "x": [-1.5, None]}
    )
    write_rows(path := tmp_path / "new" / "next.csv", frame)
    assert path.read_bytes() == 'id,label,x\n007,,-1.5\n"é,\r",,\n'.encode("utf-8-sig")


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " =A1", "-a.jpg", "- item"]
)
def test_formulas_are_escaped_and_read_back(tmp_path, text, read_labels):
    frame = pd.DataFrame({"id": [text], "label": [text], text: ["x"]})
    write_rows(path := tmp_path / "out.csv", frame)
    assert cells(path) == [["id", "label", f"'{text}"], [f"'{text}", f"'{text}", "x"]]
    assert read_labels([path], [text]).label == {0: text.strip()}


@pytest.mark.parametrize(
    "text", ["-1", "-1,5", "+2.5e-3", "-5%", "-", "++", "a=b", "'a"]
)
def test_other_text_is_left_alone(tmp_path, text):
    write_rows(path := tmp_path / "out.csv", pd.DataFrame({"id": [text]}))
    assert cells(path) == [["id"], [text]]


def test_any_suggestions_read_back_and_may_be_replaced(tmp_path, read_labels):
    text = st.text(' ,;\t|"\r\n\\/a07.é=-', min_size=1, max_size=6).filter(str.strip)

    @settings(max_examples=150, deadline=None, derandomize=True)
    @given(st.lists(text, min_size=1, max_size=5, unique=True), text)
    def check(ids, context):
        frame = pd.DataFrame({"id": ids, "label": "", "status": "", "x": context})
        write_rows(path := tmp_path / "next.csv", frame)
        check_can_write_suggestions(path)
        assert read_labels([path], ids).listed == list(range(len(ids)))

    check()


@pytest.mark.parametrize(
    "content",
    [
        "id,label,status\n1,,\n2,None,\n",
        "id,label,status\n1,,skip\n",
        "id;label;status\n1;cat;\n",
        "id,label,status\n1,,cat\n",
        "id,label,status\n1,,,cat\n",
        "id,label,status,\n1,,,cat\n",
        "id,label,status,label\n1,,,cat\n",
        "id,label,status,text;\n1,,,hi;cat\n2,,,ho;\n",
        "id,label,status,text;mine\n1,,,hi;cat\n",
        'id,label,status\n1,,\n2,"cat\n',
        "id,label,text\n1,,hello\n",
        "my notes",
        b"\x89PNG\r\n",
        '{"my": "settings"}',
        "[]",
    ],
)
@pytest.mark.parametrize("check", CHECKS)
def test_other_files_are_never_replaced(save, check, content):
    with pytest.raises(FileExistsError, match=r"file\.csv.*will not be overwritten"):
        check(save(content))


@pytest.mark.parametrize("check", CHECKS)
def test_places_that_cannot_take_the_file(save, tmp_path, check):
    check(tmp_path / "new" / "out.csv")
    check(empty := save(""))
    with pytest.raises(ValueError, match="is a folder"):
        check(tmp_path)
    with pytest.raises(NotADirectoryError, match="not a folder"):
        check(empty / "out.csv")
    with pytest.raises(ValueError, match="written as CSV"):
        check(tmp_path / "out.ods")
    save("", ".~lock.file.csv#")
    with pytest.raises(FileExistsError, match="open in a spreadsheet"):
        check(empty)


def test_stored_output_is_still_known_by_its_own_command_only(tmp_path):
    for name, own, other in [("predictions.csv", *CHECKS), ("next.csv", *CHECKS[::-1])]:
        own(path := shutil.copy(STORED / name, tmp_path))
        with pytest.raises(FileExistsError):
            other(path)


def test_predictions_replace_their_own(tmp_path):
    write_predictions(path := tmp_path / "p.csv", PREDICTIONS)
    write_predictions(path, PREDICTIONS.assign(label="owl"))
    assert [row[:2] for row in cells(path)] == [
        ["id", "label"],
        ["007", "owl"],
        ["8", "owl"],
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("cat", "dog"),
        lambda text: text.replace("cat", "dog").replace("\n", "\r\n"),
        lambda text: text + "9,cat,,\n",
        lambda text: text.replace("\n", ",checked\n"),
        lambda text: "".join(text.splitlines(keepends=True)[::2]),
    ],
)
def test_edited_predictions_are_kept_and_are_not_labels(tmp_path, edit, read_labels):
    write_predictions(path := tmp_path / "p.csv", PREDICTIONS)
    path.write_bytes(edited := edit(path.read_text()).encode())
    with pytest.raises(FileExistsError, match="may hold corrected labels"):
        write_predictions(path, PREDICTIONS)
    assert path.read_bytes() == edited
    with pytest.raises(ValueError, match="a model's predictions"):
        read_labels([path], ["007", "8", "9"])
