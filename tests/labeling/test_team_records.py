"""Whose answer replaces whose, and what several people's files come to."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Notes, with_page_file
from skbayes_al.labeling._store import _colleagues

from .team import CLASSES, TEAM, answer, page, store, table, votes

pytestmark = pytest.mark.usefixtures("user")


@pytest.fixture(autouse=True)
def truth(user):
    return table(30)


def test_a_correction_and_an_undo_touch_only_ones_own_answer():
    ann, bob = page("ann"), page("bob")
    ann.label(0, "cat"), bob.label(0, "dog")  # both in round 1
    assert ann.follow() and not ann.follow()
    assert ann.answers.disputed[0] and ann.mine.label[0] == "cat"
    ann.label(0, "owl")
    assert votes(store(team=TEAM), 0) == [("ann", "owl"), ("bob", "dog")]
    ann.forget(0)
    for found in (ann, store(team=TEAM)):
        assert found.answers.label[0] == "dog" and not found.answers.disputed[0]
    assert ann.mine.unanswered[0]


@pytest.mark.parametrize("other", ["cat", "dog"])
def test_an_undo_with_no_name_keeps_another_pages_label_of_that_round(other):
    first, second = store("a.csv", writes=True), store("b.csv", writes=True)
    first.label(0, "cat"), second.label(0, other)
    shutil.copy("a.csv", "copy.csv")
    first.forget(0)
    assert store("a.csv", "b.csv").answers.label[0] == other
    assert store("a.csv", "copy.csv").answers.label[0] == ""


def test_someone_who_forgot_their_name_withdraws_no_colleagues_answer():
    store("labels.csv", writes=True).label(0, "cat")
    answer(page("bob", ()), [0, 1], ["dog", "dog"])
    nobody = store("labels-bob.csv", "labels.csv", writes=True)
    nobody.forget(0)
    with pytest.raises(ValueError, match="Change it there"):
        nobody.forget(1)
    assert store(team=TEAM).answers.label[:2].tolist() == ["dog", "dog"]


@pytest.mark.parametrize("later", ["cat", "dog"])
def test_withdrawing_the_datas_label_keeps_later_typed_ones(user, later):
    user.read("data.csv").assign(kind="cat").to_csv("data.csv", index=False)
    store("labels.csv", writes=True, label_column="kind").forget(0)
    assert store("labels.csv", label_column="kind").answers.label[0] == ""
    Path("typed.csv").write_text(f"id,label\nr0,{later}\n")
    found = store("labels.csv", "typed.csv", label_column="kind")
    assert found.answers.label[0] == later


def test_a_ruling_settles_keeps_the_answers_and_can_be_undone():
    ann, bob, cy = map(page, TEAM)
    ann.label(0, "cat"), bob.label(0, "dog"), ann.follow()
    ann.rule(0, "owl")
    cy.label(0, "dog")  # late, and without sight of the ruling
    found = store(team=TEAM)
    assert found.answers.label[0] == "owl" and found.answers.ruled[0]
    assert votes(found, 0) == [("ann", "cat"), ("bob", "dog"), ("cy", "dog")]
    with pytest.raises(ValueError, match="no ruling"):
        bob.unrule(0)
    ann = page("ann")
    ann.unrule(0)
    for found in (ann, store(team=TEAM)):
        assert found.answers.disputed[0] and len(votes(found, 0)) == 3


def test_rulings_that_clash_are_a_dispute_until_one_has_seen_the_other():
    ann, bob, cy = map(page, TEAM)
    ann.label(0, "cat"), bob.label(0, "dog"), ann.follow(), bob.follow()
    ann.rule(0, "cat"), bob.rule(0, "dog"), cy.follow()
    assert cy.answers.disputed[0] and not cy.answers.ruled[0]
    cy.rule(0, "")
    found = store(team=TEAM).answers
    assert found.skipped[0] and found.ruled[0] and not found.disputed[0]
    cy.unrule(0)
    assert store(team=TEAM).answers.disputed[0]


@pytest.mark.parametrize("seed", range(4))
def test_no_answer_is_lost_whatever_the_order_of_files_and_lines(user, seed):
    """People label, correct, undo and rule, each with a stale view of the others."""
    rng, pages = np.random.default_rng(seed), {name: page(name) for name in TEAM}
    said, ruled = {}, {}
    for step in range(80):
        name, row, label = (
            str(rng.choice(TEAM)),
            int(rng.integers(8)),
            rng.choice(CLASSES),
        )
        one, action = pages[name], rng.random()
        if action < 0.55:
            said[row, name] = one.label(row, label)
        elif action < 0.7:
            one.forget(row), said.pop((row, name), None)
        elif action < 0.8:
            pages["ann"].follow()
            for row in np.flatnonzero(pages["ann"].answers.disputed).tolist()[:1]:
                ruled[row] = pages["ann"].rule(row, label)
        else:
            one.follow()
        if step == 40:  # a sync program's conflicted copy
            shutil.copy("labels-bob.csv", "labels-bob (conflicted copy).csv")
    files = sorted(Path().glob("labels-*.csv"))
    pasted = pd.concat(map(user.read, files)).sample(frac=1, random_state=seed)
    pasted.assign(by=pasted["by"].str.upper()).to_csv("all.csv", index=False)
    views = [store(team=TEAM), store(*files), store(*files[::-1]), store("all.csv")]
    for one in pages.values():
        one.follow()
    assert ruled
    for view in [*views, *pages.values()]:
        found = view.answers
        for row in range(8):
            expected = sorted((by, x) for (at, by), x in said.items() if at == row)
            assert [(by.lower(), x) for by, x in votes(view, row)] == expected
            differ = len({label for _, label in expected}) > 1
            assert found.disputed[row] == (differ and row not in ruled)
            assert found.label[row] == ruled.get(row, views[0].answers.label[row])


def test_a_half_synced_file_keeps_its_last_answers_and_stops_only_predict(user, truth):
    ann, bob = page("ann"), page("bob")
    answer(ann, range(6), truth[:6]), answer(bob, [6, 7], ["owl", "owl"])
    ann.follow()
    whole = Path("labels-bob.csv").read_bytes()
    for end in [0, whole.rindex(b"owl") + 2, len(whole) - 5]:
        Path("labels-bob.csv").write_bytes(whole[:end])
        ann.follow()
        assert [*ann.unread] == [Path("labels-bob.csv")]
        assert ann.answers.label[7] == "owl" and "ow" not in ann.classes
    line = "data.csv --by ann --team ann,bob"
    assert "labels-bob.csv can't be read" in user.run(f"suggest {line} -n 2")
    assert "answers would be missing" in user.run(f"predict {line}", 1)
    user.run("suggest data.csv --by bob --team ann,bob", 1)
    Path("labels-bob.csv").write_bytes(whole)
    assert ann.follow() and not ann.unread


def test_a_rename_reaches_a_colleague_whose_rounds_are_ahead():
    ann, bob = page("ann"), page("bob")
    answer(bob, range(1, 9), ["cat"] * 8)
    ann.label(0, "cat"), ann.rename_class("cat", "feline")
    assert set(store(team=TEAM).answers.label[:9]) == {"feline"}
    bob.follow(), bob.label(9, "dog"), ann.follow()
    assert bob.news == ["A colleague has renamed 'cat' to 'feline'."] and not ann.news
    for found in (ann, bob, store(team=TEAM)):
        assert set(found.answers.label[:9]) == {"feline"}
        assert found.classes == ["feline", "dog"]
    assert bob.mine.label[1] == "feline"


def test_a_merge_ends_a_dispute_and_its_undo_brings_it_back():
    ann, bob = page("ann"), page("bob")
    ann.label(0, "cat"), bob.label(0, "dog"), ann.follow()
    with pytest.raises(ValueError, match="class of 1 row"):
        ann.delete_class("dog")
    undo = ann.rename_class("dog", "cat")
    assert not ann.answers.disputed[0]
    undo()
    assert ann.answers.disputed[0]
    assert (
        votes(ann, 0) == votes(store(team=TEAM), 0) == [("ann", "cat"), ("bob", "dog")]
    )


@pytest.mark.parametrize("new", ["dog", "feline"])
@pytest.mark.parametrize("bob_saves", [False, True])
@pytest.mark.parametrize("bob_restarts", [False, True])
def test_an_undo_reaches_a_page_that_followed_the_edit(new, bob_saves, bob_restarts):
    Path("next-cy.csv").write_text("id,label,by\nr3,cat,cy\n")
    ann, bob = page("ann"), page("bob")
    ann.label(0, "cat"), answer(bob, [1, 2], ["cat", "dog"]), ann.follow()
    undo = ann.rename_class("cat", new)
    bob = page("bob") if bob_restarts else bob
    bob.follow()
    assert bob.mine.label[1] == new
    if bob_saves:
        bob.label(3, "owl"), ann.follow()
    assert bob_restarts or new != "dog" or "merged 'cat' into 'dog'" in bob.news[0]
    undo()
    for _ in range(2):  # and once more, after both have saved
        bob.follow(), ann.follow()
        for found in (ann, bob, store(team=TEAM), page("bob")):
            assert found.answers.label[:3].tolist() == ["cat", "cat", "dog"]
            assert ("cy", "cat") in votes(found, 3)
            assert {*found.classes} - {"owl"} == {"cat", "dog"}
            assert not found.removed_classes
        ann.label(4, "dog"), bob.label(5, "cat")


@pytest.mark.parametrize(
    ("flags", "written"),
    [
        ({"by": "Ann B", "team": ("annb", "bob")}, "labels-annb.csv"),
        ({"by": "ann"}, "labels-ann.csv"),
        ({"by": "BOB", "team": TEAM}, "labels-bob.csv"),
        ({}, "labels.csv"),
    ],
)
def test_the_page_never_writes_anothers_file(flags, written):
    page("bob").label(0, "cat")
    given = store("labels-bob.csv", **flags)
    assert with_page_file(given.job, given.source, Notes()).labels[-1] == Path(written)


@pytest.mark.parametrize("column", ["by", "author"])
@pytest.mark.parametrize("start", ["id,label,status", "label,id"])
def test_a_data_column_called_by_names_nobody(user, column, start):
    data = user.read("data.csv").assign(by=[f"writer {i % 4}" for i in range(30)])
    data.rename(columns={"by": column}).to_csv("data.csv", index=False)
    old = data.assign(label="cat", status="")[[*start.split(","), "x", "y", "z", "by"]]
    old[:5].to_csv("old.csv", index=False)
    assert not len(store("old.csv").answers.voted)
    Path("typed.csv").write_text("id,label,by\nr9,cat,ann\nr9,dog,bob\nr8,cat,NA\n")
    assert store("typed.csv").answers.voted.tolist() == [9]


def test_a_solo_users_other_files_are_not_matched_to_the_data(user, monkeypatch):
    Path("labels-old.csv").write_text("id,label,by\nr0,cat,\n")
    solo = store()
    monkeypatch.setattr(_colleagues, "RowMatcher", None)  # slow on a large table
    assert not _colleagues.left_out(solo.job, solo.source)


def annotation(label, who, **more):
    result = {"from_name": "label", "type": "choices", "value": {"choices": [label]}}
    return {"result": [result], "completed_by": who, **more}


def test_label_studios_annotators_are_people():
    mail = {"id": 2, "email": "b@example.org"}
    both = [annotation("cat", 1), annotation("dog", mail)]
    tasks = [
        {"data": {"row_id": "r0"}, "annotations": both},
        {
            "data": {"row_id": "r1"},
            "annotations": [*both, annotation("owl", 3, ground_truth=True)],
        },
    ]
    Path("export.json").write_text(json.dumps(tasks))
    Path("export.csv").write_text(
        "annotation_id,annotator,id,label,lead_time,row_id\n"
        "1,1,7,cat,2.0,r0\n2,b@example.org,7,dog,3.0,r0\n"
    )
    expected = [("annotator 1", "cat"), ("b@example.org", "dog")]
    found = store("export.json")
    assert (
        votes(found, 0) == votes(found, 1) == votes(store("export.csv"), 0) == expected
    )
    assert found.answers.disputed[:2].tolist() == [True, False]
    assert found.answers.label[1] == "owl"


def test_two_people_who_are_each_user_1_of_label_studio_stay_two(user):
    for name, label in [("ann", "cat"), ("bob", "dog")]:
        user.run(f"suggest data.csv --by {name} -n 2 --out next-{name}.json")
        tasks = json.loads(Path(f"next-{name}.json").read_text())
        done = [task | {"annotations": [annotation(label, 1)]} for task in tasks]
        Path(f"next-{name}-export.json").write_text(json.dumps(done))
    found = store(team=TEAM)
    assert found.answers.disputed.sum() == 2
    assert votes(found, found.answers.voted[0]) == [("ann", "cat"), ("bob", "dog")]


@pytest.mark.parametrize(
    ("annotators", "of_anns", "of_bobs"),
    [
        ([1], ["ann"], ["bob"]),  # a login that they share
        ([1, 2], *[["annotator 1", "annotator 2"]] * 2),
        (["bob@example.org", "ann@example.org"], *[["ann", "bob"]] * 2),
    ],
)
def test_annotators_who_do_everyones_tasks_get_no_name_by_chance(
    annotators, of_anns, of_bobs
):
    done = [annotation("cat", who) for who in annotators]
    tasks = [
        {"data": {"row_id": f"r{row}", "row_by": name}, "annotations": done}
        for row, name in enumerate(["ann", "bob"])
    ]
    Path("export.json").write_text(json.dumps(tasks))
    found = store("export.json")
    assert [[by for by, _ in votes(found, row)] for row in (0, 1)] == [of_anns, of_bobs]


def test_stored_team_files_mean_what_they_did():
    """A script wrote these, on made-up data. Never write them again."""
    folder = Path(__file__).with_name("stored") / "team"
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    found = store(team=TEAM)
    answers = found.answers
    assert answers.label[:6].tolist() == ["owl", "cat", "dog", "", "dog", "cat"]
    assert np.flatnonzero(answers.disputed).tolist() == [1, 3]
    assert np.flatnonzero(answers.ruled).tolist() == [0, 4]
    assert votes(found, 0) == [("ann", "cat"), ("bob", "dog")]
    assert votes(found, 2) == [("bob", "dog")]
    assert [vote.is_blind for vote in answers.votes[5]] == [True, False]
    assert ("cy", "owl") in votes(found, answers.voted[-1])
