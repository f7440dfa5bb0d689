"""xlsx and Parquet."""

import datetime
import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skbayes_al._tables import _text, read_table

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("pyarrow")

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "count": pd.array([1, None, 12_000], dtype="Int64"),
        "size": [1.234, 0.1, None],
        "day": [datetime.datetime(2024, 1, day) for day in (1, 2, 3)],
        "flag": [True, False, True],
        "kind": pd.Categorical(["NA", None, "None"]),
        "text": ["café, please", "two\nlines", " x "],
    }
)


@pytest.fixture
def book(tmp_path):
    def book(edit=None, **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(workbook)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return book


@pytest.fixture(params=["xlsx", "parquet"])
def stored(request, tmp_path):
    path = tmp_path / f"table.{request.param}"
    (FRAME.to_excel if request.param == "xlsx" else FRAME.to_parquet)(path, index=False)
    return path


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if "sheet1" in name else content)


def test_every_kind_gives_the_csv_frame_whatever_its_name(stored, tmp_path):
    FRAME.to_csv(tmp_path / "plain.csv", index=False)
    plain = read_table(tmp_path / "plain.csv")
    table = read_table(stored.rename(tmp_path / "misnamed.csv"))
    if stored.suffix == ".xlsx":  # as a spreadsheet shows them, and saves them in CSV
        plain.frame["flag"] = pd.Series(["TRUE", "FALSE", "TRUE"], dtype=object)
    pd.testing.assert_frame_equal(table.frame, plain.frame)
    assert table.rows == plain.rows == [2, 3, 4]


def test_a_missing_extra_is_named(stored, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"table\..*skbayes-al\[tables\]"):
        read_table(stored)


@pytest.mark.parametrize("unit", ["rows", "columns", "cells"])
def test_limits(stored, monkeypatch, unit):
    monkeypatch.setitem(_text.LIMITS, unit, 2)
    with pytest.raises(ValueError, match=f"too large.* 2 {unit}"):
        read_table(stored)


def test_damage_is_a_plain_error(stored):
    content, rng, refused = stored.read_bytes(), np.random.default_rng(0), 0
    for cut in rng.integers(8, len(content), 40):
        for damaged in content[:cut], content[:cut] + b"\xff" * 4 + content[cut + 4 :]:
            stored.write_bytes(damaged)
            try:
                read_table(stored)
            except ValueError as error:
                assert stored.name in str(error)
                refused += 1
    assert refused >= 40


def test_the_first_visible_table_is_read_and_the_others_named(book):
    def hide(workbook):
        workbook["old"].sheet_state = "hidden"
        workbook.active = 2

    data = [["Sales"], [], [None, "a", "b"], [None, 1, 2], [], [None, 3, 4]]
    table = read_table(
        book(hide, old=[["x", "y"], [0, 0]], cover=[["Hello"]], data=data, more=data)
    )
    assert table.frame.to_dict("list") == {"a": ["1", "3"], "b": ["2", "4"]}
    assert table.rows == [4, 6]
    assert table.notes[0] == "read the sheet 'data', not 'cover', 'more'"


def test_labels_are_found_on_any_sheet_but_not_on_two(book, read_labels):
    labels = [["id", "label"], [1, "cat"]]
    path = book(first=[["a", "b"], [1, 2]], second=labels)
    assert read_labels([path], ["1"]).label == {0: "cat"}
    with pytest.raises(ValueError, match="several sheets: first, second"):
        read_labels([book(first=labels, second=labels)], ["1"])


def test_cells_are_read_as_shown(book):
    def pad(workbook):
        workbook.active["A2"].number_format = "000"

    path = book(pad, s=[["id", "text"], [7, "a_x000D_b"]])
    assert read_table(path).frame.iloc[0].tolist() == ["007", "a\rb"]


def test_only_numbers_stored_as_text_can_be_ambiguous(book):
    path = book(s=[["a", "b", "c"], [1.234, "12.000", "0,5"], [7, 3, "1,5"]])
    assert_allclose(read_table(path).numbers("a"), [1.234, 7])
    assert_allclose(read_table(path).numbers("b"), [12_000, 3])


def test_a_formula_gives_its_result_or_an_error(book):
    path = book(s=[["a", "b"], [1, "=A2+1"]])
    with pytest.raises(
        ValueError, match="row 2: the formula in column 2 has no result"
    ):
        read_table(path)
    rewrite(path, lambda xml: re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", xml))
    assert read_table(path).frame["b"].tolist() == ["2"]


def test_a_zip_bomb_is_refused_unopened(book, monkeypatch):
    path = book(s=[["a"], [1]])
    rewrite(path, lambda xml: xml + b" " * 20_000_000)
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(ValueError, match="unpacks to over 200 times"):
        read_table(path)


def test_another_zip_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(ValueError, match="not an xlsx workbook"):
        read_table(tmp_path / "a.ods")


def test_parquet_from_pandas(tmp_path):
    path = tmp_path / "t.parquet"
    frame = pd.DataFrame(
        {"a.b": np.float32([0.1, 2]), "list": [[[1]], [[2]]], "blob": [b"\xff", b""]}
    )
    frame.set_axis(pd.RangeIndex(5, 7, name="id")).to_parquet(path)
    table = read_table(path)
    assert table.frame.to_dict("list") == {"id": ["5", "6"], "a.b": ["0.1", "2"]}
    assert table.notes == ["left out columns of lists or bytes: list, blob"]
    frame.set_axis(["x", "y"]).to_parquet(path)
    assert list(read_table(path).frame) == ["a.b"]


def test_a_long_text_stored_once_counts_each_time(tmp_path):
    text = pd.Categorical.from_codes([0] * 20_000, ["x" * 100_000])
    pd.DataFrame({"text": text}).to_parquet(tmp_path / "t.parquet", store_schema=False)
    with pytest.raises(ValueError, match=r"too large.*bytes"):
        read_table(tmp_path / "t.parquet")
