"""The page learns from a column of weak labels, and never shows it."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Session, Settling
from skbayes_al.labeling._claims._settling import Check

from .steps import answer, button, expect, go, saved, visit

FLAGS = {"weak_labels": ["gpt"], "weak_confidences": ["sure"]}


def with_column(project):
    """Give the data a source that calls every third loan a fee. Return its labels."""
    frame = project.messages(n_rows=180)
    said = {
        row: "fee" if label == "loan" and at % 9 == 1 else label
        for at, (row, label) in enumerate(project.truth.items())
    }
    sure = np.random.default_rng(0).choice([0.61803, 0.91803], len(said))
    cells = [f"{x}." if at % 2 else x for at, x in enumerate(said.values())]
    frame.assign(gpt=cells, sure=sure).to_csv("data.csv", index=False)
    return said


def test_no_route_has_the_column_or_a_guess(project):
    with_column(project)
    state = (client := project.open(**FLAGS)).wait()
    assert state["learnt"] == 0 and not state["errors"]
    client.label(project.truth, 12)
    client.wait()
    replies = {"sync": client.sync(want=20)}
    assert len(replies["sync"]["items"]) == 20 and not replies["sync"]["hints"]
    for route in ("labels", "suspects", "examples", "disputes", "shares", "curve"):
        replies[route] = client.get(f"api/{route}").json()
    replies["more"] = client.get("api/more", list=replies["suspects"]["list"]).json()
    items = [item for reply in replies.values() for item in reply.get("items", [])]
    assert replies["suspects"]["items"] and replies["more"]["items"]
    for item in items:
        assert {*item} == {"id", "label", "status", "reason", "checksum", "cells"}
        assert [name for name, _ in item["cells"]] == ["message"]
        assert item["label"] in ("", project.truth[item["id"]])
    assert not any(word in json.dumps(replies) for word in ("gpt", "1803", "fee."))
    assert not client.get("api/labels", query="1803").json()["total"]
    assert client.get("api/predictions").status_code == 409
    assert client.get("api/shares", per="gpt").status_code == 409
    assert not client.get("api/details").json()["sources"][0]["confusions"]
    download = client.get("download/predictions.csv")
    assert download.ok and "1803" not in download.text


def test_the_page_starts_from_the_column_and_scores_it(page, project, monkeypatch):
    said = with_column(project)
    settling = Settling([Check(20, 40, 1.0, n_corrected=7)])
    monkeypatch.setattr(Session, "settling", lambda *_: settling)
    (client := project.open(**FLAGS)).wait()
    visit(page, client)
    expect(page.locator(".option")).to_have_count(3)
    assert sorted(page.locator(".option .name").all_inner_texts()) == sorted(
        {*said.values()}
    )
    expect(page.locator(".chance, .option.active")).to_have_count(0)
    expect(page.locator(".stats")).to_contain_text("7 of the last 20 labels corrected")
    row = answer(page, "1")
    assert [*saved(page, project)] == [row]
    go(page, "Progress")
    expect(page.locator("#sources tbody tr")).to_contain_text("gptUnknown")

    page.close()
    page = page.context.new_page()
    (client := project.open(**FLAGS)).post("audit", rows=40)
    audited = [item["id"] for item in client.label(project.truth, 40)]
    client.wait()
    n_wrong = sum(said[row] != project.truth[row] for row in audited)
    visit(page, client, "progress")
    cells = page.locator(".sources tbody td")
    expect(cells.last).to_have_text(f"{40 - n_wrong} of 40 right")
    expect(cells.first).to_contain_text(f"{int(100.5 - 2.5 * n_wrong)}%")
    expect(page.locator(".mistakes tbody tr")).to_have_text(f"feeloan{n_wrong}")
    go(page, "Predictions")
    expect(button(page, "Download predictions")).to_be_visible()
    expect(page.locator(".entry")).to_have_count(0)


@pytest.mark.parametrize("task", ["tags", "number"])
def test_tags_and_numbers_are_blind_and_scored_too(project, task):
    frame = project.messages(n_rows=90)
    names = {"card": "a;b", "loan": "b", "fee": "c"}
    if task == "number":
        names = {"card": "1", "loan": "5", "fee": "9"}
    truth = {row: names[label] for row, label in project.truth.items()}
    said = pd.Series(truth).replace(names["loan"], names["fee"])
    frame.assign(gpt=said.to_numpy()).to_csv("data.csv", index=False)
    (client := project.open(task=task, weak_labels=["gpt"])).wait()
    assert not client.sync(want=5)["hints"]
    client.post("audit", rows=15)
    counts = Counter(project.truth[item["id"]] for item in client.label(truth, 15))
    assert not client.wait()["errors"]
    (source,) = client.get("api/details").json()["sources"]
    if task == "number":
        assert source["error"][0] == pytest.approx(4 * counts["loan"] / 15)
    else:
        mistake = {"said": "c", "truth": "b", "rows": counts["loan"]}
        assert source["confusions"] == [mistake]
