"""Shares on the Progress screen."""

import threading

import pandas as pd
import pytest

from skbayes_al.cli import main
from skbayes_al.labeling._model import _cross_fitting


def audited(project):
    frame = project.messages(n_rows=300)
    frame["message"] += " " + frame["id"]
    frame.assign(day=[f"2024-0{1 + i % 2}-{1 + i % 27:02}" for i in range(300)]).to_csv(
        "data.csv", index=False
    )
    (client := project.open()).wait()
    client.post("audit", rows=40)
    client.label(project.truth, 40)
    return client


def test_the_page_gives_the_commands_figures(project):
    reply = audited(project).get("api/shares", per="day").json()
    assert reply["columns"] == ["day"]
    project.close()
    assert not main(["estimate", "data.csv", "--labels", "labels.csv", "--per", "day"])
    shown, written = pd.DataFrame(reply["rows"]), pd.read_csv("estimates.csv")
    del written["estimated_by"]
    pd.testing.assert_frame_equal(shown, written, check_like=True, atol=1e-6)
    assert len(reply["rows"]) == 9


def test_labelling_goes_on_while_shares_are_worked_out(project, monkeypatch):
    client, started, go_on = audited(project), threading.Event(), threading.Event()

    def slow(*arguments):
        started.set()
        go_on.wait()

    monkeypatch.setattr(_cross_fitting, "_cross_fit", slow)
    other = project.Client(client.address)
    (asking := threading.Thread(target=other.get, args=["api/shares"])).start()
    try:
        assert started.wait(100)
        client.save(dict(list(project.truth.items())[:12]))
        assert client.wait()["learnt"] and asking.is_alive()
    finally:
        go_on.set()
        asking.join()


@pytest.mark.parametrize("per", ["nothing", "id"])
def test_a_wrong_column_is_explained(project, per):
    response = audited(project).get("api/shares", per=per)
    assert response.status_code == 409 and per in response.text


def test_from_no_estimate_to_shares_by_month(page, project):
    from playwright.sync_api import expect

    project.messages()
    page.goto(project.open().address + "#progress")
    section = page.locator("#shares")
    expect(section).to_contain_text("It needs rows drawn at random")
    section.get_by_role("button", name="random rows").click()
    expect(page.locator("#stage[data-id]")).to_be_visible()
    assert project.queue.n_audits_wanted > 0
    page.goto("about:blank")
    page.goto(audited(project).address + "#progress")
    expect(section.get_by_role("rowheader")).to_have_count(3)
    expect(section).to_contain_text("more audit rows would narrow")
    section.get_by_label("Split by").select_option("day")
    expect(section.get_by_role("rowheader")).to_contain_text(
        ["all", "2024-01", "2024-02"]
    )
    section.get_by_label("Class").select_option("fee")
    rows = project.queue.session.estimate("day").frame.query("name == 'fee'")
    expect(section.locator("tbody td:nth-child(2)")).to_contain_text(
        [f"{share:.1%}" for share in rows["estimate"]]
    )
