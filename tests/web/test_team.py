"""Each person gets their own rows, and sees a colleague's answer only in a dispute."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al import labeling
from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._store import is_overlap, row_key
from skbayes_al.web import _worker

from .steps import (
    answer,
    button,
    double_click,
    entry,
    expect,
    go,
    listed,
    pause,
    press,
    shown,
    until,
    visit,
)

TEAM = ["ann", "bob"]


@pytest.fixture(autouse=True)
def _follow_quickly(monkeypatch):
    monkeypatch.setattr(_worker, "_FOLLOW_SECONDS", 0.05)


def colleague(name, labels, data="data.csv", team=TEAM, **flags):
    """Save answers as that person's page would, and return their store."""
    job = Job(Path(data), [Path(f"labels-{name}.csv")], by=name, team=team, **flags)
    source = labeling.open_source(job, notes := labeling.Notes())
    store = labeling.Store(job, source, notes, writes=True)
    with store.saving():
        for row, label in labels.items():
            store.label(list(source.ids).index(row), label)
    return store


def work(client, truth, n_rows=1000):
    """Answer what the page deals, as it picks. Return the rows, as they came."""
    done = []
    while len(done) < n_rows:
        client.wait()
        if not (items := client.label(truth, min(8, n_rows - len(done)))):
            break
        done += items
    return done


def final(data="data.csv", **flags):
    """Return the team's labels as the commands find them, and the disputed rows."""
    session = Session(Job(Path(data), team=TEAM, **flags))
    answers, ids = session.answers, session.source.ids
    labels = {row: x for row, x in zip(ids, answers.label, strict=True) if x}
    return labels, [ids[dispute.row] for dispute in session.disputes()]


def overlap(rows):
    return [row for row in rows if is_overlap(row_key(row))]


def saved(page):
    expect(page.locator("#saved")).to_have_text("All saved")


def vote(page, author):
    return page.locator("button.vote").filter(has_text=author)


def test_two_people_cover_the_rows_once_but_for_a_small_overlap(project):
    project.messages(n_rows=120)
    ann = project.open(by="ann", team=TEAM)
    first = {item["id"]: item for item in work(ann, project.truth)}
    state = ann.wait()
    assert state["ownLeft"] == 0 and state["left"] == 120 - len(first) > 40
    assert any("Your share is done" in note for note in state["team"]["notes"])
    assert any("The audit waits for bob" in note for note in state["team"]["notes"])

    bob = project.open(by="bob", team=TEAM)
    second = {item["id"]: item for item in work(bob, project.truth)}
    assert {*first, *second} == {*project.truth}
    both = first.keys() & second.keys()
    assert 4 <= len(both) <= 24
    for row in both:
        assert [second[row][key] for key in ("label", "status", "reason")] == [""] * 3
    assert len({tuple(sorted(item)) for item in second.values()}) == 1
    agreement = bob.get("api/agreement").json()["agreement"]
    assert (agreement["alpha"], agreement["n_rows"]) == (1, len(overlap(both)))
    assert final() == (project.truth, [])


def test_no_route_gives_away_a_colleagues_answer(project):
    project.messages(n_rows=150)
    mine, others = list(project.truth)[:3], list(project.truth)[3:100]
    ann = project.open(by="ann", team=TEAM)
    ann.save({row: project.truth[row] for row in mine})
    # Every fifth answer is wrong, and one looks like a typo, of which the page warns.
    wrong = {"card": "loan", "loan": "fee", "fee": "card"}
    theirs = {row: project.truth[row] for row in others}
    theirs |= {row: wrong[theirs[row]] for row in others[::5]} | {others[1]: "laon"}
    colleague("bob", theirs)
    ann.wait(lambda state: state["learnt"] == 100 and not state["busy"])

    reply = ann.sync(want=40)
    again = [item for item in reply["items"] if item["id"] in theirs]
    assert any(theirs[item["id"]] != project.truth[item["id"]] for item in again)
    assert {item["label"] for item in reply["items"]} == {""}
    session, rows = (
        project.queue.session,
        [project.queue.row_of[x["id"]] for x in again],
    )
    held_out, learnt = session.hints(rows), session.predict(rows)
    hints = [dict(reply["hints"][item["id"]]["chances"]) for item in again]
    chances = np.array([[hint[name] for name in learnt.task.names] for hint in hints])
    assert chances == pytest.approx(held_out.outputs, abs=0.001)
    assert chances != pytest.approx(learnt.outputs, abs=0.001)
    assert sum(one["count"] for one in reply["state"]["classes"]) == 3

    body = {"tab": "other", "changes": [], "held": {}, "want": 0, "need": 0}
    news = ann.http.post(ann.url("api/sync"), params={"since": 0}, json=body).json()
    assert {one["id"] for one in news["answers"]} == {*mine}

    replies = [reply["state"], ann.get("api/details").json()]
    for route in ("labels", "suspects", "disputes", "predictions"):
        replies.append(ann.get(f"api/{route}").json())
    replies += [ann.get("api/examples", **{"class": x}).json() for x in wrong]
    replies.append(ann.get("api/labels", query="laon").json())
    assert not {*re.findall(r"\bm\d+\b", json.dumps(replies))} & {*theirs}


def test_numbers_that_progress_shows_are_not_asked_for_again(project):
    table = {"id": [f"p{i}" for i in range(200)], "x": np.arange(200) ** 0.5}
    pd.DataFrame(table).to_csv("data.csv", index=False)
    flags = {"task": "number", "find": "max"}
    colleague("bob", {f"p{i}": str(i) for i in range(150)}, **flags)  # each a record
    state = (ann := project.open(by="ann", team=TEAM, **flags)).wait()
    assert state["usual"] is None
    named = {point.get("id") for point in ann.get("api/curve").json()["points"]}
    picks = {f"p{row}" for row in project.queue.session.suggest(48)}
    assert named & picks
    assert not named & {item["id"] for item in ann.sync(want=60)["items"]}


def test_a_search_counts_the_teams_finds_apart_from_ones_own(project):
    project.messages()
    colleague("bob", {"m0": "card", "m1": "loan", "m3": "card"})
    (ann := project.open(by="ann", team=TEAM, find="card")).save({"m6": "card"})
    state = ann.wait()
    assert (state["team"]["found"], state["classes"][0]["count"]) == (3, 1)
    rows = [project.queue.row_of[item["id"]] for item in ann.sync(want=20)["items"]]
    session = project.queue.session
    assert len(rows) == 20 and (session.share() | session.answers.training)[rows].all()


def test_a_third_person_either_sees_a_dispute_or_answers_it_blind(project):
    project.messages(n_rows=150)
    team, rows = [*TEAM, "cy"], list(project.truth)
    colleague("ann", {row: project.truth[row] for row in rows[:40]}, team=team)
    colleague("bob", dict.fromkeys(rows[1:40:3] + rows[2:40:3], "card"), team=team)
    (cy := project.open(by="cy", team=team)).wait()
    reply = cy.get("api/disputes").json()
    seen = {item["id"] for item in reply["items"]}
    assert reply["hidden"] > 0 and len(seen) + reply["hidden"] == 26
    dealt = {item["id"] for item in work(cy, project.truth, 48)}
    assert len(dealt & {*rows[:40]}) >= 5 and not dealt & seen
    shown_now = {item["id"] for item in cy.get("api/disputes").json()["items"]}
    assert shown_now >= seen | dealt & {*rows[1:40:3], *rows[2:40:3]}


def test_a_ruling_never_replaces_one_that_was_not_seen(project):
    project.messages()
    (ann := project.open(by="ann", team=TEAM)).save({"m0": "card", "m1": "loan"})
    bob = colleague("bob", {"m0": "fee", "m1": "fee"})
    bob.rule(0, "fee")
    ann.wait(lambda state: ann.get("api/disputes").json()["settled"])
    ruling = {"id": "m0", "label": "card", "ruling": True}
    assert "since been settled as 'fee'" in str(ann.sync(ruling)["refused"])
    assert "no ruling" in str(ann.sync(ruling | {"label": ""})["refused"])
    # After a crash, a browser sends again what had been saved.
    for label in ("loan", "loan", "", ""):
        assert not ann.sync(ruling | {"id": "m1", "label": label})["refused"]
    labels, disputed = final()
    assert (labels["m0"], disputed) == ("fee", ["m1"])
    assert ann.sync(ruling | {"overrules": True, "was": "loan"})["refused"]
    assert not ann.sync(ruling | {"overrules": True, "was": "fee"})["refused"]
    assert final()[0]["m0"] == "card"
    ann.sync(ruling | {"label": ""})
    assert final()[0]["m0"] == "fee"


def test_the_page_follows_a_colleague_through_a_half_synced_file(page, project):
    project.messages()
    rows = list(project.truth)[:40]
    client = project.open(by="ann", team=TEAM)
    client.save({row: project.truth[row] for row in rows})
    visit(page, client, "progress")
    expect(page.locator("#by")).to_have_text("Labelling as ann")
    expect(page.locator("#team")).to_contain_text("Nothing to compare yet")
    colleague("bob", {row: project.truth[row] for row in rows[:20]} | {"m0": "fee"})
    expect(page.locator("#team")).to_contain_text("alpha is 1.00, on 4 rows")
    expect(page.locator("#team tbody tr").last).to_contain_text("bob20")
    expect(page.locator("#team a")).to_have_text("1 dispute to settle")

    whole = (path := Path("labels-bob.csv")).read_bytes()
    path.write_bytes(whole[: whole.index(b"\nm7,") + 6])
    expect(page.locator("#banners")).to_contain_text("labels-bob.csv breaks off")
    assert client.get("api/disputes").json()["open"] == 1
    path.write_bytes(whole)
    expect(page.locator("#banners")).not_to_contain_text("labels-bob.csv")


def test_a_page_with_no_team_has_none_of_its_parts(page, project):
    project.messages()
    visit(page, project.open(), "disputes")
    expect(page.locator("nav a")).to_have_count(5)
    expect(page.locator("nav [aria-current]")).to_have_text("Label")
    go(page, "Progress")
    for part in ("#by", "#team", "#sources"):
        expect(page.locator(part)).to_be_hidden()


def test_disputes_are_settled_by_key_or_click_and_undone(page, project):
    markup = "<img src=x><b>bold"
    frame = project.messages()
    frame.assign(message=frame["message"] + markup).to_csv("data.csv", index=False)
    classes = listed("card", "loan", "fee", markup)
    client = project.open(by="ann", team=TEAM, classes=classes)
    client.save({"m0": "card", "m1": "loan", "m2": "fee", "m3": "card"})
    theirs = {"m0": "loan", "m1": markup, "m2": "card", "m3": "card"}
    colleague("bob", theirs, classes=classes)
    page.set_viewport_size({"width": 360, "height": 900})
    visit(page, client, "disputes")
    expect(page.locator(".entry")).to_have_count(3)
    expect(page.locator("button.vote")).to_have_text(["cardann", "loanbob"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    assert answer(page, "3") == "m0"
    expect(vote(page, "bob")).to_contain_text(markup)
    expect(page.locator("main img, main b")).to_have_count(0)
    pause(page)
    vote(page, "ann").click()
    assert answer(page, "ArrowLeft") == "m2"
    assert answer(page, "ArrowRight") == "m1"
    saved(page)
    labels, disputed = final()
    assert (labels["m0"], disputed) == ("fee", ["m1", "m2"])

    page.reload()
    page.get_by_label("Show").select_option("settled")
    expect(page.locator(".caption")).to_contain_text("Settled: fee")
    pause(page)
    button(page, "Change the ruling").click()
    answer(page, "2")
    expect(page.locator(".caption")).to_contain_text("Settled: loan")
    saved(page)
    assert final()[0]["m0"] == "loan"
    answer(page, "Control+z")
    expect(page.locator(".caption")).to_contain_text("Settled: fee")
    pause(page)
    button(page, "Take it back").click()
    expect(page.get_by_label("Show")).to_contain_text("To settle (3)")
    saved(page)
    assert final()[1] == ["m0", "m1", "m2"]
    assert client.get("api/labels").json()["total"] == 4


def test_a_double_click_settles_one_dispute_of_images(page, project):
    project.photos(8)
    a, b, *_ = project.truth
    client = project.open("photos", by="ann", team=TEAM)
    client.save({a: "red", b: "blue"})
    colleague("bob", {a: "blue", b: "red"}, "photos")
    visit(page, client, "disputes")
    expect(page.locator(".tile img")).to_have_count(2)
    expect(page.locator("#stage img")).to_be_visible()
    first = shown(page)
    pause(page)
    double_click(vote(page, "ann"))
    expect(page.locator(".tile")).to_have_count(1)
    saved(page)
    labels, disputed = final("photos")
    assert labels[first] == project.truth[first] and disputed == [*{a, b} - {first}]


@pytest.mark.parametrize(
    ("task", "answers", "keys", "ruling"),
    [
        ("tags", ["a;b", "a;c"], ["2", "3", "Enter"], "a;b;c"),
        ("number", ["10", "90"], ["4", "2", "Enter"], "42"),
    ],
)
def test_a_ruling_may_be_neither_answer(page, project, task, answers, keys, ruling):
    project.messages()
    client = project.open(by="ann", team=TEAM, task=task)
    client.save({"m0": answers[0], "m1": answers[0]})
    colleague("bob", {"m0": answers[1], "m1": answers[1]}, task=task)
    visit(page, client, "disputes")
    assert answer(page, *keys) == "m0"
    expect(entry(page, "m0")).to_have_count(0)
    pause(page)
    vote(page, "bob").click()
    expect(page.get_by_text("No disputes")).to_be_visible()
    saved(page)
    assert final(task=task) == ({"m0": ruling, "m1": answers[1]}, [])
    pause(page)
    page.locator("#last").get_by_role("button", name="Undo").click()
    expect(entry(page, "m1")).to_be_visible()
    saved(page)
    assert final(task=task)[1] == ["m1"]


def test_unsaved_answers_and_rulings_keep_their_author(page, project):
    project.messages()
    flags = {"by": "ann", "team": TEAM, "classes": project.classes()}
    (client := project.open(**flags)).save({"m0": "card"})
    colleague("bob", {"m0": "loan"})
    row = shown(visit(page, client))
    go(page, "Disputes")
    expect(vote(page, "bob")).to_be_visible()
    project.close()
    answer(page, "3")
    go(page, "Label")
    answer(page, "2")
    expect(page.locator("#saved")).to_have_text("2 not saved")
    with page.expect_download() as download:
        button(page, "Download unsaved").click()
    download.value.save_as("unsaved.csv")
    assert list(project.read("unsaved.csv")["by"]) == ["ann", "ann"]
    assert final(labels=[Path("unsaved.csv")]) == ({"m0": "fee", row: "loan"}, [])


@contextmanager
def server(name):
    """Run the command in a process of its own, and give that."""
    words = f"label data.csv --model builtin --no-browser --by {name} --team ann,bob"
    command = [sys.executable, "-m", "skbayes_al", *words.split(), "--classes"]
    port = Path(f".labels-{name}.csv.port")
    command += ["classes.txt", *([] if port.exists() else ["--port", "0"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def address(process):
    return next(line for line in process.stdout if line.startswith("http")).strip()


def test_two_people_in_two_processes_disagree_settle_it_and_lose_nothing(page, project):
    project.messages(n_rows=18)
    assert overlap(["m10"]) and project.truth["m10"] == "loan"
    project.classes()
    keys = {"card": "1", "loan": "2", "fee": "3"}
    given = {"ann": {}, "bob": {}}
    pages = {"ann": page, "bob": page.context.new_page()}

    def label(name):
        """Answer the row on screen, if any. Bob takes every loan for a fee."""
        tab = pages[name]
        if not (row := tab.locator("#stage").get_attribute("data-id")):
            return False
        pause(tab, 0.3)
        truth = project.truth[row]
        said = "fee" if name == "bob" and truth == "loan" else truth
        press(tab, keys[said])
        if tab.locator("#stage").get_attribute("data-id") != row:  # or it came too soon
            given[name][row] = said
        return True

    def differing():
        both = given["ann"].keys() & given["bob"].keys()
        return {row for row in both if given["ann"][row] != given["bob"][row]}

    with ExitStack() as stack:
        servers = {name: stack.enter_context(server(name)) for name in TEAM}
        for name in TEAM:
            pages[name].goto(address(servers[name]))
            expect(pages[name].locator("#by")).to_have_text(f"Labelling as {name}")
        while behind := [name for name in TEAM if len(given[name]) < 3]:
            for name in behind:
                shown(pages[name])
                label(name)

        shown(pages["bob"])
        servers["bob"].kill()
        servers["bob"].wait()
        n_before = len(given["bob"])
        until(page, lambda: [*map(label, TEAM)] and len(given["bob"]) > n_before)
        expect(pages["bob"].locator("#saved")).to_contain_text("not saved")
        pages["bob"].goto(address(stack.enter_context(server("bob"))))
        shown(pages["bob"])

        def is_done():
            is_busy = any([*map(label, TEAM)])
            covered = {*given["ann"], *given["bob"]} == {*project.truth}
            return not is_busy and covered and differing()

        until(page, is_done)
        for tab in pages.values():
            saved(tab)
            go(tab, "Disputes")
        for tab in pages.values():
            expect(tab.locator(".entry")).to_have_count(len(differing()))

        def settle():
            if page.locator("button.vote").first.is_visible():
                answer(page, keys["loan"])
            return page.get_by_text("No disputes").is_visible()

        until(page, settle)
        saved(page)
        expect(pages["bob"].locator(".entry")).to_have_count(0)

    for name in TEAM:
        rows = project.read(f"labels-{name}.csv")
        rows = rows[~rows["record"].str.contains("/ruled")]
        assert rows["label"].to_dict() == given[name] and {*rows["by"]} == {name}
    assert final() == (given["bob"] | given["ann"], [])
