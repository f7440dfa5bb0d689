"""A rename, a refusal, another tab's work and the server's end show on every screen."""

import re

import pytest

from .steps import (
    ROW,
    accept,
    answer,
    button,
    change,
    entry,
    expect,
    glance,
    grid,
    guesses,
    hold_replies,
    pause,
    press,
    rename,
    saved,
    second_tab,
    shown,
    slow_model,
    taught,
    tiles,
    visit,
)

NAMES = {"card": "plastic", "loan": "credit", "fee": "charge"}  # in no row's text
RENAME_OR_MERGE = pytest.mark.parametrize(
    "new", ["visa", "credit"], ids=["rename", "merge"]
)


@pytest.mark.parametrize("screen", ["predictions", "progress", "review"])
def test_an_open_screen_drops_old_names_before_the_model_does(page, project, screen):
    project.messages()
    client, _ = taught(project, 12, names=NAMES)
    client.post("audit", rows=9)
    client.label(dict.fromkeys(project.truth, "plastic"), 9)
    client.wait()
    main = visit(page, client, screen).locator("main")
    expect(main).to_contain_text("“plastic”" if screen == "progress" else "plastic")
    expect(page.get_by_text(re.compile("^Working"))).to_have_count(0)
    with slow_model("refit"):
        other = second_tab(page, client, "classes")
        for old, new in [("plastic", "visa"), ("visa", "credit")]:  # the second merges
            rename(other, old, new)
            expect(main).not_to_contain_text(old)
            expect(main).to_contain_text(new)


@RENAME_OR_MERGE
def test_accepting_a_prediction_brings_no_old_name_back(page, project, new):
    project.messages()
    client, _ = taught(project, 12, names=NAMES)
    visit(page, client, "predictions")
    row = page.locator(".entry", has_text="plastic").first.get_attribute("data-id")
    rename(second_tab(page, client, "classes"), "plastic", new)
    change(page, row, "Enter")
    assert saved(page, project)[row] == new


@pytest.mark.parametrize("new", ["pink", "blue"], ids=["rename", "merge"])
def test_another_tabs_grid_follows(page, project, new):
    project.photos()
    client, before = taught(project, 6, "photos")
    batch = grid(visit(page, client))
    rename(second_tab(page, client, "classes"), "red", new)
    expect(page.locator(".tile .chip", has_text="red")).to_have_count(0)
    assert list(tiles(page)) == list(batch)
    glance(page)
    accept(page).click()
    meant = before | guesses(batch)
    assert saved(page, project) == {k: v.replace("red", new) for k, v in meant.items()}


@RENAME_OR_MERGE
def test_an_answer_under_an_old_name_is_saved_under_the_new(page, project, new):
    project.messages()
    client, _ = taught(project, 12, names=NAMES)
    shown(visit(page, client))
    release = hold_replies(page)
    rename(other := second_tab(page, client, "classes"), "plastic", new)
    row = answer(page, "1")
    release()
    assert saved(page, project)[row] == new
    other.reload()
    expect(other.locator(".classes")).not_to_contain_text("plastic")


def test_review_shows_another_tabs_correction(page, project):
    project.messages()
    client, _ = taught(project, 3)
    chip = entry(visit(page, client, "review"), "m0").locator(".chip")
    expect(chip).to_have_text("card")
    change(second_tab(page, client, "review"), "m0", "3")
    expect(chip).to_have_text("fee")


def test_a_refused_change_does_not_look_saved(page, project):
    project.messages()
    client, before = taught(project, 3)
    entry(visit(page, client, "review"), "m0").click()
    release = hold_replies(page)
    assert not client.sync({"id": "m0", "label": "fee", "was": "card"})["refused"]
    pause(page)
    press(page, "2")
    release()
    expect(page.locator("#banners")).to_contain_text("was not saved")
    expect(entry(page, "m0").locator(".chip")).to_have_text("fee")
    assert saved(page, project) == before | {"m0": "fee"}


def test_an_old_tab_takes_no_answer_after_a_restart(page, project):
    project.messages()
    shown(visit(page, project.open(classes=project.classes())))
    release = hold_replies(page)
    client = project.open(classes=project.classes(), port=project.port)
    release()
    expect(page.locator(ROW)).to_have_count(0)
    expect(page.get_by_text("has been started again")).to_be_visible()
    press(page, "1")
    shown(visit(page, client))
    assert saved(page, project) == {}


def test_an_old_tab_takes_no_answer_after_another_finishes(page, project):
    project.messages()
    shown(visit(page, client := project.open(classes=project.classes())))
    button(other := second_tab(page, client), "Finish").click()
    press(other, "Enter")
    expect(other.get_by_text("Your labels are in labels.csv")).to_be_visible()
    assert project.finished.wait(120)
    project.close()
    expect(page.locator(ROW)).to_have_count(0)
    expect(page.get_by_text("Your labels are in labels.csv")).to_be_visible()
    press(page, "1")
    shown(visit(other, project.open(port=project.port)))
    assert saved(other, project) == {}


def test_an_old_tab_hears_of_a_finish_in_another_browser(page, project):
    project.messages()
    shown(visit(page, client := project.open(classes=project.classes())))
    assert client.post("finish").ok
    expect(page.locator(ROW)).to_have_count(0)
    expect(page.get_by_text("Your labels are in labels.csv")).to_be_visible()
