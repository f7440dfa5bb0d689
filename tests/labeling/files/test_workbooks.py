"""Rows to label, written as xlsx and read back."""

import shutil

import pandas as pd
import pytest

from skbayes_al._tables import read_table
from skbayes_al.labeling import (
    Job,
    Notes,
    check_can_write_predictions,
    check_can_write_suggestions,
    open_source,
    write_rows,
)

openpyxl = pytest.importorskip("openpyxl")

IDS = ["007", "1-2", "é猫", "=1+1", "12345678901234567890"]
TEXTS = ["=SUM(A1)", "#N/A", " a\r\nb\x1b ", "_x000D_", "TRUE"]
FRAME = pd.DataFrame(
    {"id": IDS, "label": "", "status": "", "text": TEXTS}, dtype=object
)


@pytest.fixture
def path(tmp_path):
    write_rows(path := tmp_path / "next.xlsx", FRAME, {"cat": "Small", "=dog": ""})
    return path


def edit(path, change):
    change(book := openpyxl.load_workbook(path))
    book.save(path)


def test_every_cell_is_text_and_comes_back_intact(path):
    pd.testing.assert_frame_equal(read_table(path).frame, FRAME)
    for sheet in openpyxl.load_workbook(path):
        cells = [cell for row in sheet for cell in row]
        assert {cell.data_type for cell in cells if cell.value} == {"s"}
        assert {cell.number_format for cell in cells} == {"@"}


def test_the_drop_down_holds_any_classes_and_allows_others(tmp_path):
    classes = [f'class {i}, "long" one' for i in range(1000)]
    write_rows(path := tmp_path / "next.xlsx", FRAME, classes)
    book = openpyxl.load_workbook(path)
    rules = {str(r.sqref): r for r in book["labels"].data_validations.dataValidation}
    sheet, cells = rules["B2:B6"].formula1.split("!")
    assert [cell.value for (cell,) in book[sheet][cells]] == classes
    assert not rules["B2:B6"].showErrorMessage and not rules["B2:B6"].showDropDown
    assert rules["C2:C6"].formula1 == '"skip,audit"'


def test_it_is_read_back_as_labels(path, read_labels):
    edit(path, lambda book: [book.active.cell(row, 2, "né") for row in range(2, 7)])
    shutil.copy(path, data := path.with_name("data.xlsx"))
    found = read_labels([path], open_source(Job(data), Notes()))
    assert found.label == dict.fromkeys(range(5), "né")
    assert found.notes == []


def test_numbers_are_typed_as_numbers(tmp_path, read_labels):
    write_rows(path := tmp_path / "next.xlsx", FRAME, task="number")
    assert openpyxl.load_workbook(path).active["B2"].number_format == "General"
    edit(path, lambda book: book.active.cell(2, 2, 3.125))
    assert read_labels([path], IDS, task="number").label == {0: "3.125"}


@pytest.mark.parametrize(
    "change",
    [
        lambda book: book.active.cell(2, 2, "cat"),
        lambda book: book.active.cell(2, 4, "cat"),
        lambda book: book["classes"].cell(9, 9, "007 is a cat"),
        lambda book: setattr(
            book.active["A2"], "comment", openpyxl.comments.Comment("cat", "")
        ),
    ],
)
def test_only_an_untouched_one_is_replaced(path, change):
    check_can_write_suggestions(path)
    edit(path, change)
    with pytest.raises(FileExistsError, match="will not be overwritten"):
        check_can_write_suggestions(path)


def test_labels_that_we_wrote_are_not_replaced_either(path):
    write_rows(path, FRAME.assign(label="cat"))
    with pytest.raises(FileExistsError, match="holds labels"):
        check_can_write_suggestions(path)
    with pytest.raises(ValueError, match="written as CSV"):
        check_can_write_predictions(path.with_name("predictions.xlsx"))


def test_true_and_false_are_alike_in_csv_and_xlsx(path, save, read_labels):
    edit(path, lambda book: [book.active.cell(r, 2, r == 2) for r in (2, 3)])
    assert read_labels([path], IDS).label == {0: "TRUE", 1: "FALSE"}
    typed = save("id,label\n007,true\né猫,False\n")
    assert read_labels([path, typed], IDS).label == {0: "TRUE", 1: "FALSE", 2: "FALSE"}
