"""The model works in the background, and the rows that it deals are the right ones."""

import threading
import time
from pathlib import Path

from skbayes_al.cli import main
from skbayes_al.labeling import Session
from skbayes_al.labeling._model import DefaultModel
from skbayes_al.labeling._source._encoding import Encoding
from skbayes_al.web import _queue


def ids(reply):
    return [item["id"] for item in reply["items"]]


def test_rows_are_the_sessions_picks_and_audit_rows_get_no_hint(project):
    project.messages()
    (client := project.open()).wait()
    client.save({f"m{i}": project.truth[f"m{i}"] for i in range(9)})
    client.wait()
    session = project.queue.session
    picks, audit = session.suggest(48)[:9], session.draw(1)
    reply = client.sync(want=10)
    assert ids(reply) == [f"m{row}" for row in [*picks, *audit]]
    guesses = {name: hint["guess"] for name, hint in reply["hints"].items()}
    assert guesses == {name: project.truth[name] for name in ids(reply)[:9]}


def test_a_query_avoids_what_a_quick_labeller_reaches_meanwhile(project, monkeypatch):
    def suggest(self, n_rows, exclude, asked):
        calls.append((asked, picks := worker.picks))
        if len(calls) == 1:
            client.save({f"m{row}": project.truth[f"m{row}"] for row in picks[:4]})
        return real(self, n_rows, exclude, asked=asked)

    project.messages()
    (client := project.open()).wait()
    worker, real, calls = project.queue.worker, Session.suggest, []
    monkeypatch.setattr(Session, "suggest", suggest)
    client.post("retry")
    client.wait()
    (first, _), (second, before) = calls
    due = [row for row in before if project.queue.session.answers.open[row]][:4]
    assert not first and second == due == worker.picks[:4]


def test_tabs_share_no_row_until_one_leaves_or_falls_silent(project, monkeypatch):
    project.messages()
    first = project.open()
    second, third = project.Client(first.address), project.Client(first.address)
    mine, theirs = ids(first.sync(want=5)), ids(second.sync(want=200))
    assert len({*mine, *theirs}) == len(mine + theirs) == 90
    first.post("leave", tab=first.tab)
    assert set(ids(third.sync(want=9))) == set(mine)
    monkeypatch.setattr(_queue, "_LEASE_SECONDS", 0)
    first.held = {}
    assert len(ids(first.sync(want=200))) == 90


def test_labelling_goes_on_through_a_slow_refit_and_a_failed_one(project, monkeypatch):
    def fail(*args):
        release.wait()
        raise RuntimeError("out of patience")

    project.messages()
    client, release = project.open(), threading.Event()
    client.wait()
    with monkeypatch.context() as patch:
        patch.setattr(DefaultModel, "fit", fail)
        try:
            assert [len(client.label(project.truth, 35)) for _ in range(2)] == [35, 35]
        finally:
            release.set()
        assert client.wait()["errors"] == {"refit": "RuntimeError: out of patience"}
        assert len(client.label(project.truth, 5)) == 5
        client.wait()
    client.post("retry")
    state = client.wait()
    assert not state["errors"] and state["learnt"] == state["labels"]


def test_a_state_that_is_not_busy_has_the_last_refit(project, monkeypatch):
    fit, counts, release = DefaultModel.fit, _queue.RowQueue.counts, threading.Event()

    def fit_when_released(*args, **kwargs):
        release.wait()
        return fit(*args, **kwargs)

    def count_until_the_refit_ends(queue):
        release.set()
        while queue.worker.is_busy:
            time.sleep(0.01)
        return counts(queue)

    project.messages()
    (client := project.open()).wait()
    monkeypatch.setattr(DefaultModel, "fit", fit_when_released)
    monkeypatch.setattr(_queue.RowQueue, "counts", count_until_the_refit_ends)
    try:
        changes = [{"id": f"m{i}", "label": project.truth[f"m{i}"]} for i in range(12)]
        state = client.sync(*changes)["state"]
    finally:
        release.set()
    assert state["busy"] or state["learnt"] == 12
    assert client.wait()["learnt"] == 12


def test_a_folder_opens_before_all_its_features_are_made(project, monkeypatch):
    def fill(self, rows, progress=None):
        if self.ready.any():
            release.wait()
        real(self, rows, progress)

    project.photos(80)
    real, release = Encoding.fill, threading.Event()
    monkeypatch.setattr(Encoding, "fill", fill)
    client = project.open("photos")
    try:
        assert client.wait(lambda s: s["pending"] < 80)["pending"] == 48
        client.wait(lambda state: project.queue.worker.picks)
        client.label(project.truth, 8)
        assert client.wait(lambda state: state["learnt"] == 8)["pending"] == 48
        assert "yet to read 48" in client.get("download/predictions.csv").text
        assert client.get("api/predictions").json()["total"] == 24
    finally:
        release.set()
    assert client.wait()["pending"] == 0
    assert client.get("api/predictions").json()["total"] == 72


def test_the_curve_ends_at_the_audits_score_and_downloads_match_predict(project):
    project.messages()
    client = project.open()
    client.post("audit", rows=12)
    wrong = dict.fromkeys(project.truth, "card")
    audit = client.label(wrong, 12)
    assert {item["status"] for item in audit} == {"audit"}
    client.label(project.truth, 27)
    state = client.wait()
    saved = project.read().query("status == 'audit'")["label"]
    right = 100 * (saved == saved.index.map(project.truth)).mean()
    points = client.get("api/curve").json()["points"]
    assert [point["labels"] for point in points] == [10, 20, state["labels"]]
    assert abs(points[-1]["value"] - right) < 1e-9
    assert state["audit"]["low"] < state["audit"]["value"] == points[-1]["value"] < 100

    assert main(["predict", "data.csv", "--labels", "labels.csv"]) == 0
    expected = Path("predictions.csv").read_bytes()
    assert client.get("download/predictions.csv").content == expected
    Path("model.pkl").write_bytes(client.get("download/model.pkl").content)
    assert main(["apply", "model.pkl", "data.csv", "--out", "new.csv"]) == 0
    assert project.read("new.csv")["label"].to_dict() == project.truth


def test_a_search_ends_as_the_commands_would_judge_it(project):
    project.messages(n_classes=20, n_rows=400)
    truth = {k: v if v == "bcard" else "not bcard" for k, v in project.truth.items()}
    client = project.open(find="bcard")
    while not (state := client.wait())["search"]["is_done"]:
        client.label(truth, 20)
    assert state["search"]["n_found"] == 20 and state["left"] > 0
    assert set(project.read()["status"]) == {"", "random"}
    assert project.open(find="bcard").wait()["search"] == state["search"]
