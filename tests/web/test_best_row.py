"""A search for the best number, on the page."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.cli import main

from .steps import answer, expect, go, saved, slow_model, until, visit


def valley(project, n_labels=0, extreme="min"):
    x = np.random.default_rng(0).uniform(-1, 1, 200).round(4)
    frame = pd.DataFrame({"id": [f"p{i}" for i in range(200)], "x": x})
    frame.to_csv("data.csv", index=False)
    labels = (f"{50 * (one - 0.3) ** 2 - 20:.6g}" for one in x)
    project.truth = dict(zip(frame["id"], labels, strict=True))
    client = project.open(task="number", find=extreme)
    client.save(dict(list(project.truth.items())[:n_labels]))
    client.wait()
    return client


@pytest.mark.parametrize("extreme", ["max", "min"])
def test_the_page_finds_and_says_what_the_commands_do(project, capsys, extreme):
    client = valley(project, extreme=extreme)
    for _ in range(6):
        assert not any(item["status"] for item in client.label(project.truth, 5))
        best = client.wait()["best"]
    choose = max if extreme == "max" else min
    name = choose(project.truth, key=lambda name: float(project.truth[name]))
    assert (best["ids"], best["label"]) == ([name], project.truth[name])
    points = client.get("api/curve").json()["points"]
    assert points[-2]["id"] == name and points[-1]["labels"] == 30
    download = client.get("download/predictions.csv").content
    project.close()
    flags = f"data.csv --labels labels.csv --task number --find {extreme}"
    assert not main(["predict", *flags.split()])
    assert f"{best['unread']}: {best['odds']}." in capsys.readouterr().out
    assert Path("predictions.csv").read_bytes() == download


def test_audit_rows_come_when_asked_for(project):
    (client := valley(project, 12)).post("audit", rows=3)
    statuses = [item["status"] for item in client.label(project.truth, 20)]
    assert statuses == ["audit"] * 3 + [""] * 17
    assert not client.wait()["errors"]


def test_a_new_best_shows_at_once_and_without_the_old_ones_chance(project):
    client = valley(project, 12)
    assert client.wait()["best"]["odds"]
    with slow_model("refit"):
        client.save({"p100": "-21"})
        best = client.sync()["state"]["best"]
        assert (best["ids"], best["odds"]) == (["p100"], None)
    assert client.wait()["best"]["odds"]


def test_the_screens(any_page, project):
    page = visit(any_page, client := valley(project, 12))
    expect(page.locator(".stats")).to_contain_text("not a guarantee")
    row = answer(page, *"-20.5", "Enter")
    assert saved(page, project)[row] == "-20.5"
    expect(page.locator(".stats")).to_contain_text(f"Lowest so far-20.5Row {row}")
    go(page, "Progress")
    expect(page.get_by_role("img", name="Lowest: -20.5 after 13 rows")).to_be_visible()
    client.wait()
    go(page, "Predictions")
    guesses = page.locator(".chip.guess")
    until(page, guesses.count)
    values = [float(text.split()[0]) for text in guesses.all_text_contents()]
    assert values == sorted(values) and values[0] < values[-1]
