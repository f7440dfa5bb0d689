"""Labels in a column, in folders' names, and in the classes' own names."""

import re
from pathlib import Path

import numpy as np
import pytest

from skbayes_al.labeling import Notes
from skbayes_al.labeling._model._class_names import texts_of, toward_pool
from skbayes_al.labeling._source._folder import folder_labels, folder_name


def test_a_column_holds_labels_and_is_never_shown_or_learnt_from(user):
    frame = user.messages()
    frame["Topic"] = frame["id"].map(user.truth).where(frame.index < 9, "")
    frame.assign(status="open").to_csv("data.csv", index=False)
    output = user.run("suggest data.csv --label topic")
    assert "9 labels to learn" in output and "Not used (the labels): Topic" in output
    assert "Topic" not in user.read("next.csv")
    user.fill("next.csv")
    output = user.run(re.search(r"  (skbayes-al predict .*)", output)[1])
    assert "29 labels to learn" in output and user.accuracy() == 1


def move(user, name, folder):
    Path("photos", folder).mkdir(exist_ok=True)
    new = f"{folder}/{Path(name).name}"
    Path("photos", name).rename(Path("photos", new))
    user.truth[new] = user.truth.pop(name)


def test_a_half_sorted_folder(user):
    user.photos()
    for i, (name, colour) in enumerate(list(user.truth.items())):
        move(user, name, colour if i < 6 else "Unsorted")
    output = user.run("suggest photos --from-folders -n 10")
    assert "blue 3, red 3" in output and "not yet labelled: the images in Uns" in output
    asked = user.fill("next.csv")
    assert all(name.startswith("Unsorted/") for name in asked)
    for name in asked[:2]:
        move(user, name, user.truth[name])
    assert "10 labels to learn" in user.run("suggest photos --labels next.csv")
    output = user.run("predict photos --from-folders --labels next.csv")
    assert "16 labels to learn" in output and user.accuracy() == 1
    output = user.run("predict photos --from-folders")
    assert "8 labels to learn" in output and user.accuracy() == 1

    move(user, asked[2], "elsewhere")
    assert "10 labels to learn" in user.run("predict photos --labels next.csv")
    user.unstamp("next.csv")  # now a file of that name could be another picture
    assert asked[2] in user.run("predict photos --labels next.csv", 1)


def test_the_classes_are_inside_the_folders_of_splits(user):
    user.photos(12)
    for i, (name, colour) in enumerate(list(user.truth.items())):
        place = f"train/{colour}" if i < 6 else f"Val/{colour}" if i < 8 else "test"
        Path("photos", place).mkdir(parents=True, exist_ok=True)
        move(user, name, place)
    output = user.run("predict photos --from-folders")
    assert "blue 4, red 4" in output
    assert "not yet labelled: the images in test" in output
    assert "Warning" not in output and user.accuracy() == 1


def test_a_train_among_other_vehicles_is_a_class():
    ids = ["train/steam/1.jpg", "car/2.jpg"]
    assert list(folder_labels(ids, [], Notes()).values()) == ["train", "car"]
    assert folder_labels(ids[:1], ["Train"], Notes()) == {ids[0]: "Train"}


def test_no_image_is_left_filed_under_its_old_label(user):
    user.photos(12)
    names = list(user.truth)
    user.label(names[:8])
    line = "predict photos --labels labels.csv --copy-to sorted"
    user.run(line)
    before = sorted(Path("sorted").rglob("*")), Path("predictions.csv").read_bytes()
    old, user.truth[names[0]] = user.truth[names[0]], "pink"
    user.label(names[:8])
    output = user.run(line, 1)
    assert str(Path("sorted", old, Path(names[0]).name)) in output
    assert "Give --copy-to a new folder" in output
    assert sorted(Path("sorted").rglob("*")) == before[0]
    assert Path("predictions.csv").read_bytes() == before[1]
    assert "Copied 12 images" in user.run(f"{line}-2")


def test_inner_folders_are_pointed_out_and_listed_classes_choose_the_folders(user):
    user.photos(6)
    assert "Only the top folder" in user.run("suggest photos --from-folders")
    Path("classes.txt").write_text("A\nz\n")
    output = user.run("suggest photos --from-folders --classes classes.txt")
    assert "in 1 class: A 2" in output


@pytest.mark.parametrize("label", ["..", "../up", "/root", "a\\b", "NUL", "why?", "."])
def test_any_class_gets_one_plain_folder(label):
    name = folder_name(label)
    assert name != label and re.fullmatch(r"\w[\w.]*(?<!\.)", name)


def test_names_give_predictions_before_any_label_and_are_no_labels(user):
    user.messages()
    Path("classes.txt").write_text(
        "card: lost, pin or blocked\nloan: borrow, interest, repay\n"
        "NA: hello, thanks, bye, weather\n"
    )
    output = user.run("predict data.csv --classes classes.txt")
    assert "0 labels to learn" in output and user.accuracy() > 0.9
    assert set(user.read("predictions.csv")["source"]) == {"model"}
    user.label(["000", "001", "003"])
    user.run("review data.csv --classes classes.txt --labels labels.csv")
    assert sorted(user.read("review.csv")["id"]) == ["000", "001", "003"]


def test_a_name_moves_halfway_to_its_nearest_rows_by_angle():
    near = np.c_[np.arange(1.0, 11), np.zeros(10)]
    pool = np.r_[np.tile([0.0, 0.1], (30, 1)), near]
    np.testing.assert_allclose(toward_pool(np.array([[1, 0.2]]), pool), [[3.25, 0.1]])


@pytest.mark.parametrize(
    "names", [["A", "B", "C"], ["class_7", "Group 2", "3"], ["loan", "weather", "card"]]
)
def test_names_that_mean_nothing_or_mislead_change_nothing(user, names):
    user.messages()
    user.truth = {name: names[int(name) % 3] for name in user.truth}
    user.label(list(user.truth)[:12])
    Path("classes.txt").write_text("\n".join(names))
    user.run("predict data.csv --labels labels.csv --out without.csv")
    output = user.run("predict data.csv --labels labels.csv --classes classes.txt")
    assert "not learnt from" in output
    assert Path("predictions.csv").read_text() == Path("without.csv").read_text()


def test_the_text_that_a_name_teaches():
    classes = {"card_arrival": "", "topUp": "adding money", "B": "loans", "猫": ""}
    assert list(texts_of(classes | {"other": "", "cat_3": "", "cat": ""}).values()) == [
        *("card arrival", "top Up: adding money", "loans", "猫", "cat")
    ]


def test_a_label_that_is_not_listed_is_pointed_out(user):
    user.messages()
    user.truth["003"] = "cards"
    user.label(["000", "001", "002", "003"])
    Path("classes.txt").write_text("card\nloan\n")
    output = user.run("suggest data.csv --labels labels.csv --classes classes.txt")
    assert "may be a typo for 'card'" in output and "--classes file: 'NA'" in output


def test_suggestions_as_a_workbook(user):
    openpyxl = pytest.importorskip("openpyxl")
    user.messages()
    Path("classes.txt").write_text("card\nloan\nNA\n")
    output = user.run("suggest data.csv --classes classes.txt --out next.xlsx")
    book = openpyxl.load_workbook("next.xlsx")
    assert book.active.data_validations.dataValidation
    for name, label, *_ in book.active.iter_rows(min_row=2):
        label.value = user.truth[name.value]
    book.save("next.xlsx")
    output = user.run(re.search(r"  (skbayes-al suggest .*)", output)[1])
    assert "20 labels to learn" in output and Path("next-2.xlsx").exists()
    user.run("suggest data.csv --out next.xlsx", 1)


@pytest.mark.parametrize("command", ["suggest", "review"])
def test_a_workbook_describes_the_classes(user, command):
    openpyxl = pytest.importorskip("openpyxl")
    user.messages()
    Path("classes.txt").write_text("loan: =borrowing money\ncard\nNA\n")
    user.label(list(user.truth)[:12])
    user.run(
        f"{command} data.csv --labels labels.csv --classes classes.txt --out a.xlsx"
    )
    sheet = openpyxl.load_workbook("a.xlsx", data_only=True)["classes"]
    described = [("loan", "=borrowing money"), ("card", None), ("NA", None)]
    assert list(sheet.values) == [("class", "description"), *described]


def test_flags_that_settle_how_a_file_is_read(user):
    text = "Zpráva\ntext\n" + "kůň běží po louce\nžába skáče do vody\n" * 2
    Path("data.csv").write_bytes(text.encode("cp1250"))
    Path("labels.csv").write_bytes("id,label\n1,kůň\n2,žába\n".encode("cp1250"))
    flags = "--labels labels.csv --encoding cp1250 --header-row 2"
    assert "--encoding cp1250 --header-row 2" in user.run(f"suggest data.csv {flags}")
    user.run(f"predict data.csv {flags}")
    assert user.read("predictions.csv")["label"].tolist() == ["kůň", "žába"] * 2
