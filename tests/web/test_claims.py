"""The page's headlines keep to their evidence, and it asks for copies once."""

from pathlib import Path

import pytest

from skbayes_al.labeling import Audit, Settling
from skbayes_al.labeling._claims._intervals import share


def headline(page, title):
    return page.locator(".stat", has=page.get_by_role("heading", name=title))


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


def settle(project, client):
    client.save({f"m{i}": project.truth[f"m{i}"] for i in range(200, 260)})
    # A refit can start midway through the save, and its checks come first.
    return client.wait(lambda state: [c["to"] for c in state["checks"]] == [60, 50])


@pytest.mark.parametrize(
    ("n_right", "n_rows", "n_unknown", "has_figure", "is_informative"),
    [(1, 1, 0, 0, 0), (50, 50, 0, 0, 1), (49, 50, 0, 1, 1), (49, 50, 30, 0, 0)],
)
def test_what_an_audit_bears(n_right, n_rows, n_unknown, has_figure, is_informative):
    right = share(n_right, n_rows, n_unknown, n_unknown, 1)
    audit = Audit(right, "a", 0.5, n_unknown=n_unknown)
    assert (audit.has_figure, audit.is_informative) == (has_figure, is_informative)
    assert not Settling([]).can_stop(audit)


def test_one_mistake_in_hundreds_is_not_a_hundred_per_cent(page, project):
    project.messages(n_rows=1300)
    client = project.open()
    assert settle(project, client)["settled"] and not client.wait()["canStop"]
    for truth, n_rows in [({}, 121), ({}, 120), (dict.fromkeys(project.truth, "x"), 1)]:
        client.post("audit", rows=n_rows)
        client.label(project.truth | truth, n_rows)
    page.goto(client.address)
    expect(headline(page, "Accuracy")).to_contain_text("from 242 audit rows")
    expect(headline(page, "Accuracy").locator(".value")).to_have_text("99%")
    expect(headline(page, "Enough?")).to_contain_text("no label of “x”")


def test_a_listed_class_that_was_never_seen_is_not_settled(project):
    project.messages(n_rows=300)
    Path("classes.txt").write_text("card\nloan\nfee\nclass_4\n")
    state = settle(project, project.open(classes=Path("classes.txt")))
    assert all(check["passed"] for check in state["checks"])
    assert not state["settled"] and state["unlearnt"] == ["class_4"]


def test_rows_added_since_the_audit_are_asked_for_first(project):
    frame = project.messages(n_rows=600)
    frame[:300].to_csv("data.csv", index=False)
    settle(project, client := project.open())
    client.post("audit", rows=45)
    client.label(project.truth, 45)
    frame.to_csv("data.csv", index=False)
    state = (client := project.open()).wait(lambda state: state["checks"])
    assert "does not cover" in state["sampleWarnings"][0] and not state["canStop"]
    client.post(
        "audit", rows=(n_rows := int(state["sampleWarnings"][0].split()[-1][:-2]))
    )
    assert all(
        int(item["id"][1:]) >= 300 for item in client.label(project.truth, n_rows)
    )
    assert not client.wait()["sampleWarnings"]


def test_copies_reach_one_tab_once(project):
    frame = project.messages(n_rows=60)
    frame.loc[30:, "message"] = frame["message"][:30].to_numpy()
    frame.to_csv("data.csv", index=False)
    (first := project.open()).wait()
    second = project.Client(first.address)
    items = first.sync(want=10)["items"] + second.sync(want=100)["items"]
    assert sorted(int(item["id"][1:]) % 30 for item in items) == list(range(30))
    first.save({item["id"]: project.truth[item["id"]] for item in items[:10]})
    state = first.wait()
    assert (state["left"], state["copies"]) == (40, 10)
