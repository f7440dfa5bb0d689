"""Who is asked what, and what the commands make of a team's answers."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import TASKS, session_predictions
from skbayes_al.labeling._team._alpha import alpha

from .team import CLASSES, TEAM, answer, page, session, store, table, votes

pytestmark = pytest.mark.usefixtures("user")
LINE = "data.csv --team ann,bob,cy"


def units(*people):
    return [[x for x in unit if x != "."] for unit in zip(*people, strict=True)]


def test_alpha_of_krippendorffs_example():
    """From "Computing Krippendorff's alpha-reliability" (2011), parts C and D."""
    found = units("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    assert alpha(found, TASKS["classes"])[0] == pytest.approx(0.743, abs=5e-4)
    assert alpha(found, TASKS["number"])[0] == pytest.approx(0.849, abs=5e-4)
    assert alpha([["a", "a"], ["b"]], TASKS["classes"]) == (None, None)


def test_alpha_of_tags_by_brute_force():
    rng, names = np.random.default_rng(0), [";", "a", "b", "a;b", "a;b;c", "c"]
    found = [[*rng.choice(names, rng.integers(2, 4))] for _ in range(30)]
    found += [[x, x] for x in names * 3]

    def mean_distance(labels):
        sets = [set(label.split(";")) - {""} for label in labels]
        pairs = itertools.permutations(sets, 2)
        return np.mean([len(a ^ b) / max(len(a | b), 1) for a, b in pairs])

    observed = np.average([*map(mean_distance, found)], weights=[*map(len, found)])
    expected = 1 - observed / mean_distance([x for unit in found for x in unit])
    value, (low, high) = alpha(found, TASKS["tags"])
    assert value == pytest.approx(expected) and low < value < high


def test_people_out_of_touch_share_only_a_small_overlap(user, monkeypatch, tmp_path):
    truth, asked, audits = table(600), {}, []
    for number, name in enumerate(TEAM):
        (tmp_path / name).mkdir()
        shutil.copy(tmp_path / "data.csv", tmp_path / name)
        monkeypatch.chdir(tmp_path / name)
        one = page(name, [x.upper() for x in np.roll(TEAM, number)])
        rows = session(one).suggest(20 + 5 * number)
        answer(one, rows, truth[rows])
        drawn = (later := session(one)).draw(10)
        asked[name] = {*rows, *later.suggest(40), *drawn}
        audits += [*drawn]
    counts = Counter(Counter(row for rows in asked.values() for row in rows).values())
    assert set(counts) == {1, 2} and 4 <= counts[2] <= 11
    assert sorted(audits) == sorted(session(store()).draw(30))


def test_a_team_labels_every_row_and_the_careless_member_shows():
    truth, rng = table(), np.random.default_rng(0)
    sessions, given = {name: session(page(name)) for name in TEAM}, {}
    for _, (name, one) in itertools.product(range(5), sessions.items()):
        one.store.follow(), one.refit()
        for row in (rows := one.suggest(40).tolist()):
            assert (row, name) not in given and one.askable()[row]
            is_mistake = name == "cy" and rng.random() < 0.6
            given[row, name] = rng.choice(CLASSES) if is_mistake else truth[row]
        answer(one.store, rows, [given[row, name] for row in rows])
    final = session(store(team=TEAM))
    n_answers = Counter(row for row, _ in given)
    assert len(n_answers) == 300 and len(given) < 420
    mistakes = {row for (row, _), label in given.items() if label != truth[row]}
    assert len(mistakes) > 30
    assert (final.answers.label != truth).sum() <= 0.1 * len(mistakes)
    found = final.agreement()
    accuracy = {one.name: one.accuracy for one in found.people}
    assert accuracy["cy"] < 0.75 and min(accuracy["ann"], accuracy["bob"]) > 0.85
    # Alpha rests on the overlap. The second opinions would drag it down.
    repeated = [[x for (r, _), x in given.items() if r == row] for row in n_answers]
    assert 20 <= found.n_rows <= 40 < sum(len(unit) > 1 for unit in repeated)
    assert found.alpha > alpha(repeated, TASKS["classes"])[0] + 0.1


def test_a_hint_does_not_give_a_colleagues_answer_away():
    truth = table(60)
    answer(page("bob"), range(30), ["dog", *truth[1:30]])
    ann = session(page("ann"))
    seen, blind = (view([0]).outputs[0, 1] for view in (ann.predict, ann.hints))
    assert blind < 0.1 and blind < seen and ann.store.mine.unanswered.all()


def test_a_slow_colleague_shortens_the_audit_and_an_absent_one_can_be_replaced(user):
    truth = table(600)
    user.truth = {f"r{i}": label for i, label in enumerate(truth)}
    order = session(store()).draw(60)
    for name in TEAM:
        user.run(f"suggest {LINE} --by {name} -n 9 --audit 20")
    user.fill("next-ann.csv"), user.fill("next-bob.csv")
    waiting = session(store(team=TEAM))
    assert len(waiting.sample().unknown) == 19 and not waiting.sample().flaw
    (note,) = waiting.team_notes()
    assert "waits for cy (19 rows)" in note and "out of --team" in note

    rows = user.read("next-cy.csv")
    rows.loc[:23, "label"] = rows["id"].map(user.truth)  # 15 of its audit rows
    rows.to_csv("next-cy.csv", index=False)
    sample = session(store(team=TEAM)).sample()
    assert sample.is_complete and sample.rows.tolist() == order[:47].tolist()

    for name in ("ann", "bob"):
        user.run(f"suggest data.csv --team ann,bob --by {name} -n 0 --audit 5")
        user.fill(f"next-{name}-2.csv")
    sample = session(store(team=TEAM[:2])).sample()
    assert sample.is_complete and sample.rows[:60].tolist() == order.tolist()


def test_a_disputed_audit_row_is_neither_settled_by_the_model_nor_dropped():
    truth, ann, bob = table(), page("ann"), page("bob")
    *_, last = drawn = session(store()).draw(20)
    picks = np.setdiff1d(range(30), drawn)
    answer(ann, picks, truth[picks]), answer(ann, drawn, truth[drawn], "audit")
    bob.label(last, wrong := CLASSES[(last + 1) % 3], "audit")
    found = session(store(team=TEAM))
    assert found.sample().unknown.tolist() == [last] and len(found.sample().rows) == 20
    assert session_predictions(found, 0.5)[0].loc[last, "source"] == "disputed"
    bob.follow(), bob.rule(last, wrong)
    sample = session(store(team=TEAM)).sample()
    assert sample.is_complete and sample.labels[-1] == wrong


def test_review_lists_disputes_first_and_a_label_there_settles_one(user):
    truth = table(90)
    answer(page("ann"), range(90), truth)
    answer(page("bob"), range(4), ["owl", "cat", "owl", "dog"])
    assert "3 rows disputed" in user.run(f"predict {LINE} --max-error 0.2")
    rows = user.read("predictions.csv")[:4]
    assert rows["source"].tolist() == ["disputed", "disputed", "given", "disputed"]
    assert rows["decision"].tolist() == ["check", "check", "accept", "check"]
    assert rows["label"].tolist() == [*truth[:4]]

    user.run(f"review {LINE} -n 5")
    rows = user.read("review.csv")
    assert rows["id"][:3].tolist() == ["r0", "r1", "r3"] and len(rows) == 5
    assert rows["answers"][0] == "ann: cat | bob: owl" and rows["x"][0]
    assert not store(team=TEAM).answers.ruled.any()
    rows.loc[0, "label"], rows.loc[1, "status"] = "owl", "skip"
    rows[::-1].to_csv("review.csv", index=False)
    output = user.run(f"predict {LINE}")
    assert "1 row disputed" in output and "upheld in 1 of 1 ruling" in output
    assert user.given()["r0"] == "owl" and "r1" not in user.given()


@pytest.mark.parametrize("team", ["", "--team ann,bob"])
def test_answers_with_no_names_are_refused_until_review_settles_them(user, team):
    table(30)
    Path("a.csv").write_text("id,label\nr0,cat\nr1,dog\nr2,owl\n")
    Path("b.csv").write_text("id,label\nr0,dog\n")
    line = f"data.csv {team} --labels a.csv b.csv"
    assert "run review" in user.run(f"predict {line}", 1)
    user.run(f"review {line} -n 1")
    rows = user.read("review.csv")
    assert rows["answers"][0] == "a.csv, row 2: cat | b.csv, row 2: dog"
    user.run(f"predict {line} review.csv", 1)
    rows.assign(label="dog").to_csv("review.csv", index=False)
    user.run(f"predict {line} review.csv")
    assert user.given() == {"r0": "dog", "r1": "dog", "r2": "owl"}


def test_numbers_that_are_close_agree_and_the_model_weighs_in_on_others():
    table(60)
    x = pd.read_csv("data.csv")["x"]
    answer(page("ann", task="number"), range(60), map(str, x))
    answer(page("bob", task="number"), [0, 1], [str(x[0] + 0.2), str(x[1] + 9)])
    answers = session(store(team=TEAM, task="number")).answers
    assert answers.disputed[:2].tolist() == [False, True]
    assert float(answers.label[0]) == pytest.approx(x[0] + 0.1)
    assert float(answers.label[1]) == pytest.approx(x[1], abs=0.2)


def test_disputed_tags_take_the_likelier_set_that_was_given():
    truth = table(60) + ";pet"
    answer(page("ann", task="tags"), range(2, 60), truth[2:])
    answer(page("bob", task="tags"), [0, 1], [truth[0], "cat"])
    answer(page("cy", task="tags"), [0, 1], ["cat;dog", truth[1]])
    answers = session(store(team=TEAM, task="tags")).answers
    assert answers.disputed[:2].all() and (answers.label == truth).all()


def test_a_search_keeps_a_row_that_anyone_would():
    truth = table(60)
    answer(page("ann"), range(20), truth[:20]), page("bob").label(0, "owl")
    assert session(store(team=TEAM, find="owl")).answers.label[0] == "owl"


def test_a_careless_member(user):
    truth = table(24)
    user.truth = {f"r{i}": label for i, label in enumerate(truth)}
    line = "suggest data.csv --team 'ann,Bob B' -n 4"
    user.run(f"{line} --by ann")
    first = Path("next-ann.csv").read_bytes()
    user.run(f"{line} --by ann")  # twice
    assert Path("next-ann.csv").read_bytes() == first
    assert "--team ann" in user.run("suggest data.csv -n 1 --out other.csv")
    assert "is for ann" in user.run(f"{line} --by bobb --out next-ann-7.csv", 1)
    user.run(f"{line} --by 'bob  b' --out mine.xlsx")
    assert "is for bob b" in user.run(f"{line} --by ann --out mine.xlsx", 1)
    user.fill("next-ann.csv")
    user.run(f"{line} --by ANN -n 24")
    user.fill("next-ann-2.csv")
    output = user.run(f"{line} --by ann")
    assert "Your share is done" in output and "Bob B (" in output
    user.run("suggest data.csv --team ann --by ann -n 24")
    user.fill("next-ann-3.csv")
    found = store(team=["ann"])
    assert all(len(votes(found, row)) == 1 for row in range(24))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--team ann,bob", "Say who you are"),
        ("--team ann,bob --by cy", "is not in --team"),
        ("--team ann,ANN --by ann", "twice"),
        ("--by ann,bob", "one name"),
        ("--by ../ann", "can't be used"),
        ("--by a/b", "can't be used"),
        ("--by =A1", "can't be used"),
        ("--by 007", "can't be used"),
        ("--by 'May 5'", "a date"),
        ("--by NA", "an empty cell"),
    ],
)
def test_names_that_will_not_do(user, flags, message):
    assert message in user.run(f"suggest data.csv {flags}", 1)


@pytest.mark.parametrize(
    "name",
    ["next-bob.ods", "Copy of next-bob.csv", "next_bob.csv", "project-1-at-2026.json"],
)
def test_work_saved_under_a_name_that_is_not_found_is_pointed_out(user, name):
    table(30)
    spare = ["older-1-labels-bob.csv", "~$next-bob.xlsx", "old-next-bobby.csv"]
    for other in [name, *spare, "next-bob.json", "next-bob.html"]:
        Path(other).write_text("id,label\nr0,cat\n")
    assert f"any answers in {name} are not" in user.run(f"suggest {LINE} --by ann")


def test_two_projects_in_one_folder_keep_their_questions_apart(user):
    table(60)
    other = user.read("data.csv").assign(x=range(100, 700, 10), y="0.5")
    other.to_csv("other.csv", index=False)
    Path("review-2023.csv").write_text("record_id,label\n1,good\n")
    user.run("suggest other.csv --team ann,bob,cy --by ann")
    for _ in range(2):
        assert "to next-ann-2.csv" in user.run(f"suggest {LINE} --by ann")
    found = store(team=TEAM)
    assert found.files == [Path("next-ann-2.csv")] and not found.unread
    assert found.answers.listed.sum() == 20


def test_a_second_file_is_not_named_after_a_colleague(user):
    table(30)
    Path("next-ann.csv").write_text("id,label\nr0,cat\n")
    assert "next-ann-3.csv" in user.run("suggest data.csv --team ann,ann-2 --by ann")


def test_a_folder_that_colleagues_may_not_see_is_pointed_out(user, monkeypatch):
    table(30)
    assert "Colleagues will find" not in user.run(f"suggest {LINE} --by cy")
    Path("work").mkdir(), monkeypatch.chdir("work")
    assert "Colleagues will find" in user.run(f"suggest ../{LINE} --by ann")
    assert "Colleagues will find" not in user.run(f"suggest ../{LINE} --by bob")


def test_another_seed_is_named_and_nobody_is_blamed_for_being_slow():
    truth = table(600)
    for name, seed in zip(TEAM, [0, 3, 0], strict=True):
        rows = session(one := page(name, seed=seed)).draw(12)
        answer(one, rows, truth[rows], "audit")
    (note,) = session(store(team=TEAM)).team_notes()
    assert (
        "rows of bob were drawn in a different random order" in note
        and "--seed" in note
    )


def test_a_disputed_pick_that_the_audit_has_reached_is_listed_first():
    truth, ann = table(60), page("ann")
    order = session(store()).draw(60)
    first, *_ = late = np.sort(order[30:])
    answer(ann, [*late, order[20]], truth[[*late, order[20]]])
    answer(page("bob"), [first, order[20]], ["emu", "emu"])
    drawn = np.delete(order[:25], 20)
    answer(ann, drawn, truth[drawn], "audit")
    found = session(store(team=TEAM)).disputes()
    assert [(x.row, x.is_audit) for x in found] == [(order[20], True), (first, False)]


def test_review_keeps_back_a_dispute_that_one_is_to_answer_blind(user):
    truth = table(30)
    answer(page("ann"), range(20), truth[:20])
    answer(page("bob"), [0, 1], ["owl", "owl"])
    store(by="cy", team=TEAM).questions([0], [""]).to_csv("next-cy.csv", index=False)
    assert "or skipped 'r0' in your own" in user.run(f"review {LINE} --by cy")
    assert user.read("review-cy.csv")["id"].tolist() == ["r1"]


def test_one_persons_two_answers_are_told_apart_by_their_places(user):
    table(30)
    Path("next-ann.csv").write_text("id,label,by\nr0,cat,ann\n")
    Path("next-ann (1).csv").write_text("id,label,by\nr0,dog,ann\n")
    user.run(f"review {LINE}")
    assert user.read("review.csv")["answers"].tolist() == [
        "ann (next-ann.csv, row 2): cat | ann (next-ann (1).csv, row 2): dog"
    ]


def test_a_review_that_forgot_the_team_rules_on_nothing_unasked(user):
    truth = table(30)
    answer(page("ann"), range(12), truth[:12]), page("bob").label(0, "owl")
    user.run("review data.csv --labels labels-ann.csv")
    answers = store(team=TEAM).answers
    assert answers.disputed[0] and not answers.ruled.any()
