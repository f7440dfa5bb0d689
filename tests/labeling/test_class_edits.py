"""Edits of the classes, and their undos, hold after a restart and in the commands."""

import errno
import itertools
import os
import re
import stat
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import (
    Job,
    Notes,
    SavedModel,
    Session,
    Store,
    open_source,
    predictions_csv,
    session_predictions,
)
from skbayes_al.labeling._store import _page_file

CLASSES = Path("classes.txt")
LINES = "card: lost cards\nloan: borrowing\nspare: the weather\nNA\n"


@pytest.fixture(autouse=True)
def data(user, monkeypatch):
    monkeypatch.setattr(_page_file, "_SETTLING_SECONDS", 0)
    CLASSES.write_text(LINES)
    return user.messages(60)


def page(*others, data="data.csv", file="labels.csv", fixed=(), **flags):
    job = Job(Path(data), [*map(Path, [*others, file])], **flags)
    return Store(job, open_source(job, Notes()), Notes(), writes=True, fixed=fixed)


def as_commands_read(store):
    read = Store(store.job, store.source, notes := Notes())
    assert not [note.text for note in notes if note.is_warning]
    return read


def held(store):
    """Return all that an edit could change, and what it must leave alone."""
    answers = store.answers
    rows = answers.oldest_first(np.flatnonzero(~answers.unanswered))
    arrays = answers.label, answers.reason, answers.reviewed
    return {
        "answers": [
            *zip(rows.tolist(), *(x[rows].tolist() for x in arrays), strict=True)
        ],
        "classes": list(store.descriptions.items()),
        "listed": list(store.listed_classes.items()),
        "is_arranged": store.is_arranged,
    }


def labels(store, n_rows):
    assert held(as_commands_read(store)) == held(store)
    return store.answers.label[:n_rows].tolist()


def give(store, *names):
    for row, name in enumerate(names):
        store.label(row, name)
    return store


# Merges


def test_undoing_a_merge_restores_labels_from_every_source(user, data):
    data.assign(topic=["loan", "card", *[""] * 58]).to_csv("data.csv", index=False)
    Path("old.csv").write_text(
        "id,label,status\n002,Loan,audit\n003,loan,\n004,card,\n"
    )
    Path("labels.csv").write_text("id,label\n005,loan\n")
    store = page("old.csv", label_column="topic", classes=CLASSES)
    store.label(7, "loan", "audit")
    store.label(6, "loan")
    store.label(3, "loan")
    store.label(4, "loan")
    store.describe_class("card", "")
    before = held(store)

    undo, merged_in = store.rename_class("loan", "card"), store.round
    assert labels(store, 8) == ["card"] * 8
    assert store.descriptions["card"] == "borrowing"
    undo()
    assert held(store) == held(as_commands_read(store)) == before
    assert held(page("old.csv", label_column="topic", classes=CLASSES)) == before
    assert as_commands_read(store).round == store.round > merged_in
    assert store.today("loan", merged_in - 1) == "loan"
    assert store.today("card", merged_in) == "card"
    with pytest.raises(ValueError, match="already been undone"):
        undo()


def test_undoing_a_merge_of_folders(user):
    user.photos(9)
    Path("photos/b/c é").rename("photos/c")
    store = page(data="photos", from_folders=True)
    before, round = held(store), store.round
    store.rename_class("a", "c")()
    assert held(as_commands_read(store)) == before
    assert page(data="photos", from_folders=True).round == round + 2


@pytest.mark.parametrize("is_own", [True, False])
def test_a_row_with_both_tags_gets_both_back(is_own):
    given = ["a", "a;b", "b", "a;c", ";"]
    if is_own:
        store = give(page(task="tags"), *given)
    else:
        lines = [f"00{row},{label}" for row, label in enumerate(given)]
        Path("old.csv").write_text("\n".join(["id,label", *lines]))
        store = page("old.csv", task="tags")
    undo = store.rename_class("a", "b")
    assert labels(store, 5) == ["b", "b", "b", "b;c", ";"]
    store.rename_class("c", "d")
    store.rename_class("b", "e")
    undo()
    assert labels(store, 5) == ["a", "a;e", "e", "a;d", ";"]
    assert store.classes == ["a", "e", "d"]


def test_rows_answered_since_a_merge_keep_their_answers():
    store = give(page(), *"aaaaab")
    undo = store.rename_class("a", "b")
    store.label(0, "c")
    store.label(1, "b")  # confirmed, when "b" meant both
    store.skip(2)
    for row, label in [(3, "c"), (3, "b"), (6, "b")]:  # row 3's is taken back
        store.label(row, label)
    undo()
    assert labels(store, 7) == ["c", "a", "", "a", "a", "b", "b"]


def test_a_merge_is_undone_after_the_file_was_edited_or_an_older_copy_saved(user):
    store = give(page(), *"aaab")
    undo = store.rename_class("a", "b")
    rows = user.read("labels.csv").assign(label=list("bcbb"))
    rows[::-1].to_csv("labels.csv", index=False)
    undo()
    assert labels(store, 4) == list("acab")
    rows.to_csv("labels.csv", index=False)
    assert page().answers.label[:4].tolist() == list("acab")


def test_a_merge_is_undone_for_a_row_that_the_data_lacks_for_now(data):
    give(page(), *"aababab")
    data.replace(data["message"][0], "rewritten").to_csv("data.csv", index=False)
    (store := page()).rename_class("a", "b")()
    assert not store.answers.label[0]
    data.to_csv("data.csv", index=False)
    assert labels(page(), 3) == list("aab")


def test_a_name_that_served_another_class_meanwhile_comes_back_to_its_own():
    Path("old.csv").write_text("id,label\n000,a\n001,b\n002,c\n")
    store = page("old.csv")
    undos = [store.rename_class("a", "b"), store.rename_class("c", "a")]
    with pytest.raises(ValueError, match="'c' has since been renamed to 'a'"):
        undos[0]()
    for undo in undos[::-1]:
        undo()
    assert labels(store, 3) == store.classes == list("abc")
    assert (store.today("a", 0), store.today("a", 2)) == ("a", "c")


@pytest.mark.parametrize(
    ("edit", "later", "message"),
    [
        (
            ("rename_class", "a", "b"),
            ("rename_class", "b", "c"),
            "'b' has since been merged into 'c'",
        ),
        (
            ("rename_class", "a", "b"),
            ("label", 5, "A"),
            "'A' has since become the class of 1 row",
        ),
        (
            ("rename_class", "a", "x"),
            ("label", 5, "a"),
            "'a' has since become the class of 1 row",
        ),
        (("rename_class", "a", "x"), ("rename_class", "x", "y"), "renamed to 'y'"),
        (("rename_class", "a", "x"), ("rename_class", "x", "b"), "merged into 'b'"),
        (
            ("rename_class", "u", "x"),
            ("delete_class", "x"),
            "'x' has since been deleted",
        ),
        (("add_class", "x"), ("label", 5, "x"), "'x' is the class of 1 row"),
        (
            ("add_class", "x"),
            ("describe_class", "x", "new"),
            "has since been described",
        ),
        (("add_class", "x"), ("rename_class", "x", "y"), "renamed to 'y'"),
        (("delete_class", "u"), ("label", 5, "u"), "'u' has since become"),
        (
            ("delete_class", "u"),
            ("rename_class", "a", "u"),
            "'a' has since been renamed",
        ),
        (
            ("describe_class", "a", "1"),
            ("describe_class", "a", "2"),
            "since been changed",
        ),
        (("describe_class", "a", "1"), ("rename_class", "a", "b"), "merged into 'b'"),
        (("order_classes", [*"ucba"]), ("order_classes", [*"cuba"]), "another order"),
    ],
)
def test_an_undo_that_would_spoil_later_work_says_which(edit, later, message):
    (store := give(page(), *"abc")).add_class("u")
    undo, _ = (getattr(store, name)(*args) for name, *args in (edit, later))
    before, content = held(store), Path("labels.csv").read_bytes()
    with pytest.raises(ValueError, match=message):
        undo()
    assert held(store) == before and Path("labels.csv").read_bytes() == content


def test_undos_out_of_turn_leave_the_other_edits():
    (store := give(page(), *"abcd")).add_class("u")
    undos = [
        store.order_classes([*"udcba"]),
        store.describe_class("a", "first"),
        store.rename_class("b", "c"),
        store.delete_class("u"),
    ]
    store.rename_class("a", "z")
    store.label(4, "new")
    undos[1]()
    undos[2]()
    assert store.classes == [*"dcbz", "new"] and not any(store.descriptions.values())
    undos[0]()
    assert labels(store, 5) == store.classes == [*"zbcd", "new"]
    undos[3]()
    assert as_commands_read(store).classes == [*"uzbcd", "new"]


def test_an_undo_that_cannot_be_saved_can_be_tried_again():
    undo = (store := give(page(), *"ab")).rename_class("a", "b")
    (lock := Path(".~lock.labels.csv#")).touch()
    with pytest.raises(PermissionError):
        undo()
    assert labels(store, 2) == ["b", "b"]
    lock.unlink()
    undo()
    assert labels(store, 2) == ["a", "b"]


@pytest.mark.parametrize("detour", [(), ("dog", "elk"), ("dog", "bee")])
def test_an_undone_rename_leaves_its_new_name_to_later_labels(user, data, detour):
    store = give(page(), "cat", "bee")
    user.run("suggest data.csv --labels labels.csv -n 1 --audit 0 --out next.csv")
    undos = [store.rename_class("cat", "dog")]
    meanwhile = Path("labels.csv").read_bytes()
    undos += [store.rename_class(*detour)] if detour else []
    for undo in undos[::-1]:
        undo()
    assert store.class_named("dog") == "dog"  # as for --find

    (asked := user.read("next.csv")).assign(label="dog").to_csv("next.csv", index=False)
    Path("more.csv").write_text("id,label\n002,dog\n003,cat\n")
    data.assign(topic=[*[""] * 4, "dog", *[""] * 55]).to_csv("data.csv", index=False)
    store = page("more.csv", label_column="topic")
    assert labels(store, 5) == ["cat", "bee", "dog", "cat", "dog"]
    data.to_csv("data.csv", index=False)
    assert page("next.csv").answers.label[int(asked["id"][0])] == "dog"
    Path("labels.csv").write_bytes(meanwhile)
    assert page().answers.label[0] == "cat"


def test_an_undone_change_of_case_is_still_a_spelling():
    give(page(), "cat").rename_class("cat", "Cat")()
    Path("more.csv").write_text("id,label\n001,Cat\n")
    assert labels(page("more.csv"), 2) == ["cat", "cat"]


@pytest.mark.parametrize(
    "edit", [("rename_class", "type", "b"), ("delete_class", "type")]
)
def test_no_label_is_taken_for_the_placeholder_of_an_undo(edit):
    (store := give(page(), "b")).add_class("type")
    getattr(store, edit[0])(*edit[1:])()
    Path("more.csv").write_text("id,label\n001,type 3\n")
    assert "\ttype\t3" in [rename.old for rename in store.renames]
    assert store.class_named("type 3") == labels(page("more.csv"), 2)[1] == "type 3"


@pytest.mark.parametrize("is_undo", [False, True])
@pytest.mark.parametrize("n_written", [0, 1])
def test_an_edit_that_a_full_disk_refuses_leaves_no_trace(
    monkeypatch, is_undo, n_written
):
    def fill_up(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(files) >= n_written:
            raise OSError(errno.ENOSPC, "No space left on device")

    Path("old.csv").write_text("id,label\n002,a\n")
    store, files = give(page("old.csv"), *"ab"), itertools.count()
    merge = partial(store.rename_class, "a", "b")
    edit = merge() if is_undo else merge
    before = labels(store, 3), {x: x.read_bytes() for x in Path().iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(OSError, match="No space"):
            edit()
    assert (labels(store, 3), {x: x.read_bytes() for x in Path().iterdir()}) == before


def random_edit(store, rng):
    """Make an edit or change a label, and return its undo."""
    name, new = rng.choice(store.classes).item(), rng.choice([*"abcdef"]).item()
    kind, row = rng.integers(7), rng.integers(8)
    if kind == 0 and (was := store.answers.label[row]) != new:
        store.label(row, new)
        return lambda: store.label(row, was) if was else store.forget(row)
    if kind == 1:
        return store.add_class(new)
    if kind == 2:
        return store.describe_class(name, rng.choice(["", "one", "two"]).item())
    if kind == 3:
        return store.order_classes(rng.permutation(store.classes).tolist())
    if kind == 4 and not store.task.has(store.answers.label, name).any():
        return store.delete_class(name)
    return store.rename_class(name, new)


@pytest.mark.parametrize("task", ["classes", "tags"])
@pytest.mark.parametrize("is_in_turn", [True, False])
def test_any_edits_and_undos(task, is_in_turn):
    given = ["a;b", "a;c", "b;c;d", "a"] if task == "tags" else [*"abca"]
    CLASSES.write_text("a: ants\nb\nc: cows\nd\ne: elks\n")
    lines = [f"00{row + 4},{label}" for row, label in enumerate(given)]
    Path("old.csv").write_text("\n".join(["id,label", *lines]))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        store = page("old.csv", file=f"{seed}.csv", task=task, classes=CLASSES)
        before, round, undos = held(give(store, *given)), store.round, []
        for _ in range(10):
            undos.append(random_edit(store, rng))
            assert held(as_commands_read(store)) == held(store)
        for at in range(10)[::-1] if is_in_turn else rng.permutation(10):
            try:
                undos[at]()
            except ValueError:
                assert not is_in_turn
            assert held(as_commands_read(store)) == held(store)
        if is_in_turn:
            assert labels(store, 8) == given * 2
            assert held(store)["classes"][:5] == before["classes"]
            assert held(store)["listed"][:5] == before["listed"]
            assert [store.today(label, round) for label in given] == given


def test_today_maps_any_kind_of_label():
    store = give(page(task="tags"), "a;b")
    store.rename_class("a", "z")
    store.rename_class("b", "a")
    assert store.renames == ((2, "a", "z"), (3, "b", "a"))
    assert [store.today("a;b", 1), store.today("b;z", 2), store.today("a", 3)] == [
        *["a;z", "a;z", "a"]
    ]
    assert [store.today(label, 1) for label in ("", ";")] == ["", ";"]
    assert page(file="n.csv", task="number").today("1.5", 0) == "1.5"


# Deleting


def test_a_class_in_use_or_in_code_is_not_deleted():
    store = give(page(fixed=["mine"]), "a")
    store.label(1, "a", "audit")
    assert store.is_listed and not page().is_listed and page(classes=CLASSES).is_listed
    with pytest.raises(ValueError, match=r"'a' is the class of 2 rows\. Merge it into"):
        store.delete_class("a")
    with pytest.raises(ValueError, match="named in your code, so delete it there"):
        store.delete_class("mine")
    with pytest.raises(ValueError, match="no class 'b' any more"):
        store.delete_class("b")


def test_a_deleted_class_of_the_file_stays_away_until_a_row_has_it(user):
    openpyxl = pytest.importorskip("openpyxl")
    store = give(page(classes=CLASSES), *list(user.truth.values())[:12])
    line = "suggest data.csv --labels labels.csv --classes classes.txt --out next.xlsx"
    assert "spare" in user.run(line)
    store.delete_class("spare")
    assert "spare" not in user.run(line)
    sheet = openpyxl.load_workbook("next.xlsx")["classes"]
    assert {row[0] for row in sheet.values} & {"spare", "card"} == {"card"}
    (session := Session(store.job)).embed()
    assert session.refit().task.names == ("NA", "card", "loan")

    page().add_class("extra")
    CLASSES.write_text(f"new\n{LINES}")
    assert page(classes=CLASSES).classes == ["new", "card", "loan", "NA", "extra"]
    Path("more.csv").write_text("id,label\n020,spare\n")
    assert page("more.csv", classes=CLASSES).listed_classes["spare"] == "the weather"
    page(classes=CLASSES).label(20, "spare")
    assert page(classes=CLASSES).listed_classes["spare"] == "the weather"


def test_every_class_of_the_file_can_be_deleted():
    CLASSES.write_text("only\n")
    page(classes=CLASSES).delete_class("only")
    assert page(classes=CLASSES).classes == []


@pytest.mark.parametrize("files", [("a.csv", "b.csv"), ("b.csv", "a.csv")])
def test_a_later_pages_edits_hold_over_the_list_that_it_read(files):
    (first := give(page(file="a.csv"), *"xy")).add_class("typo")
    first.describe_class("x", "early")
    second = page("a.csv", file="b.csv")
    second.delete_class("typo")
    second.describe_class("x", "late")
    second.order_classes(["y", "x"])
    store = Session(Job(Path("data.csv"), [*map(Path, files)])).store
    assert list(store.descriptions.items()) == [("y", ""), ("x", "late")]
    assert store.is_arranged


# Describing and ordering


def test_a_description_holds_until_its_line_of_the_file_changes():
    store = page(classes=CLASSES)
    store.describe_class("card", " mine: é ")
    store.describe_class("loan", "")
    store.describe_class("spare", "also mine")
    store.rename_class("spare", "chat")
    store.add_class("new")
    store.describe_class("new", "not in the file")
    expected = {"card": "mine: é", "loan": "", "chat": "also mine", "NA": ""}
    expected["new"] = "not in the file"
    assert page().descriptions == page(classes=CLASSES).listed_classes == expected
    CLASSES.write_text("new\n" + LINES.replace("the weather", "small talk"))
    assert page(classes=CLASSES).descriptions == expected | {"chat": "small talk"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x" * 2001, "2,000 characters, and this one has 2,001"),
        *((f"a{x}b", "control character") for x in "\n\t\0\x7f\x85\ud800"),
    ],
    ids=lambda text: ascii(text[:9]),
)
def test_a_description_is_one_short_line(text, message):
    with pytest.raises(ValueError, match=message):
        page(classes=CLASSES).describe_class("card", text)


@pytest.mark.parametrize(
    ("names", "message"),
    [("ab", "lacks 'c'"), ("abcd", "has the unknown 'd'"), ("abca", "repeats 'a'")],
)
def test_an_order_names_each_class_once(names, message):
    with pytest.raises(ValueError, match=message):
        give(page(), *"abc").order_classes(list(names))


def test_an_order_is_kept_and_changes_no_prediction(user):
    store = give(page(classes=CLASSES), *list(user.truth.values())[:12])
    line = "predict data.csv --labels labels.csv --classes classes.txt"
    user.run(f"{line} --out a.csv --save-model a.pkl")
    store.order_classes(names := store.classes[::-1])
    user.run(f"{line} --out b.csv --save-model b.pkl")
    for suffix in (".csv", ".pkl"):
        assert Path(f"a{suffix}").read_bytes() == Path(f"b{suffix}").read_bytes()
    assert ((again := page(classes=CLASSES)).classes, again.is_arranged) == (
        names,
        True,
    )
    CLASSES.write_text(f"{LINES}new\n")
    again = page(classes=CLASSES)
    assert (again.classes, again.is_arranged) == ([*names[::-1], "new"], False)


# In the commands


@pytest.mark.parametrize("task", ["classes", "tags"])
def test_no_old_name_is_in_any_file_that_the_commands_write(user, data, task):
    old = {"card": "oldcard", "loan": "oldloan", "NA": "oldchat"}
    CLASSES.write_text(
        "oldcard: lost\noldloan: borrow\noldchat\noldspare: repay\nkept\n"
    )
    truth = [old[name] for name in user.truth.values()]
    pd.DataFrame({"id": data["id"], "label": truth})[40:46].to_csv("a.csv", index=False)
    flags = f"data.csv --task {task} --classes classes.txt --labels a.csv"
    user.run(f"suggest {flags} -n 6 --audit 6 --out b.csv")
    asked = user.read("b.csv")
    asked.assign(label=[truth[int(x)] for x in asked["id"]]).to_csv(
        "b.csv", index=False
    )
    store = give(page("a.csv", "b.csv", task=task, classes=CLASSES), *truth[:15])
    store.rename_class("oldcard", "plastic")
    store.rename_class("oldloan", "credit")
    store.rename_class("oldchat", "kept")
    store.rename_class("oldspare", "credit")
    page("a.csv", "b.csv", task=task, classes=CLASSES).label(16, "credit")

    Path("out").mkdir()
    flags += " b.csv labels.csv"
    user.run(f"predict {flags} --out out/predictions.csv --save-model out/model.pkl")
    user.run(f"suggest {flags} --out out/next.csv")
    user.run(f"suggest {flags} --out out/tasks.json")
    user.run(f"review {flags} --out out/review.csv")
    user.run(f"estimate {flags} --out out/shares.csv")
    user.run("apply out/model.pkl data.csv --out out/applied.csv")
    texts = [x for x in Path("out").iterdir() if x.suffix != ".png"]  # of the shares
    files = {path.name: path.read_bytes() for path in [*texts, Path("labels.csv")]}
    assert len(files) == 9
    for name, content in files.items():
        assert not re.search(rb"old(card|loan|chat|spare)", content), name
        assert b"plastic" in content or name in ("next.csv", "tasks.json"), name


@pytest.mark.parametrize("n_words", [5, 50])
def test_a_search_has_a_session_that_predicts_as_the_command_does(user, data, n_words):
    data.assign(message=data["message"] + " so" * n_words).to_csv(
        "data.csv", index=False
    )
    store = page(find="card", classes=CLASSES)
    (search := Session(store.job, store=store)).embed()
    line = "predict data.csv --labels labels.csv --classes classes.txt --find card"
    for row, name in enumerate(list(user.truth.values())[:18]):
        store.label(row, name, "" if row % 4 else "random")
        if row in (8, 17):
            search.refit()
            (session := search.for_predictions()).refit()
            assert session is search.for_predictions() is session.for_predictions()
            user.run(f"{line} --save-model model.pkl")
            written = predictions_csv(session_predictions(session)[0])
            assert written == Path("predictions.csv").read_bytes()
            assert SavedModel.of(session).to_bytes() == Path("model.pkl").read_bytes()


def test_a_workbook_has_the_pages_order_and_descriptions(user):
    openpyxl = pytest.importorskip("openpyxl")
    store = give(page(), *"abc")
    store.order_classes(["c", "a", "b"])
    store.describe_class("a", "The first")
    user.run("suggest data.csv --labels labels.csv --out next.xlsx")
    rows = list(openpyxl.load_workbook("next.xlsx")["classes"].values)[-3:]
    assert [row[0] for row in rows] == ["c", "a", "b"]
    assert rows[1][1] == "The first"
