"""One history serves undo, on every screen."""

import re
from pathlib import Path

import pytest

from .steps import (
    SKIPPED,
    answer,
    button,
    change,
    entry,
    expect,
    filed,
    go,
    listed,
    pause,
    press,
    rename,
    saved,
    shown,
    taught,
    until,
    visit,
)


def undo(page):
    pause(page, 0.3)
    press(page, "Control+z")


def test_an_edit_in_review_is_undone_before_the_label(any_page, project):
    project.messages()
    row = answer(page := visit(any_page, project.open(classes=project.classes())), "1")
    go(page, "Review")
    change(page, row, "2")
    assert saved(page, project) == {row: "loan"}
    go(page, "Label")
    undo(page)
    saved(page, project)
    expect(page.locator("#banners")).not_to_contain_text("Another tab")
    assert filed(project) == {row: "card"}
    undo(page)
    assert saved(page, project) == {}
    assert shown(page) == row


@pytest.mark.parametrize("edit", ["loan", "Skip this row", "Ask again later"])
def test_an_edit_is_undone_in_review(page, project, edit):
    project.messages()
    client, before = taught(project, 3)
    entry(visit(page, client, "review"), "m0").click()
    pause(page)
    page.get_by_role("dialog").get_by_text(edit, exact=True).click()
    assert saved(page, project) != before
    undo(page)
    assert saved(page, project) == before
    expect(entry(page, "m0").locator(".chip")).to_have_text("card")


def test_a_label_is_undone_in_predictions(page, project):
    project.messages()
    client, before = taught(project, 9)
    row = (
        visit(page, client, "predictions")
        .locator(".entry")
        .first.get_attribute("data-id")
    )
    change(page, row, "Enter")
    assert saved(page, project) == before | {row: project.truth[row]}
    button(page, "Undo").click()
    assert saved(page, project) == before
    expect(entry(page, row).locator(".chip.guess")).to_be_visible()


def test_labels_and_skips_are_undone_from_every_screen(page, project):
    project.messages()
    visit(page, project.open(classes=project.classes()))
    keys = {"1": "card", "ArrowRight": SKIPPED}
    given = {answer(page, key): keys[key] for key in [*keys] * 4}
    for screen in ("Progress", "Classes", "Review", "Predictions"):
        go(page, screen)
        for step in (lambda: press(page, "Control+z"), button(page, "Undo").click):
            step()
            given.popitem()
            assert saved(page, project) == given
            expect(page.locator("#status")).to_contain_text("Undone")
        pause(page, 0.3)


def test_a_merge_is_undone_for_good(page, project):
    project.messages()
    client, before = taught(project, 9, classes=listed("card: plastic", "loan", "fee"))
    rename(visit(page, client, "classes"), "card", "fee")
    assert set(filed(project).values()) == {"loan", "fee"}
    undo(page)
    expect(page.locator(".classes .name")).to_have_text(
        [re.compile("^card.*plastic"), "loan", "fee"]
    )
    assert saved(page, project) == before

    row = answer(visit(page, project.open(classes=Path("classes.txt"))), "1")
    assert saved(page, project) == before | {row: "card"}


def test_a_merge_of_tags_is_undone_where_a_row_had_both(page, project):
    project.messages()
    before = {"m0": "card;fee", "m1": "card", "m2": "fee;loan", "m3": ";"}
    (client := project.open(task="tags")).save(before)
    rename(visit(page, client, "classes"), "card", "fee")
    assert filed(project) == before | {"m0": "fee", "m1": "fee"}
    undo(page)
    expect(page.get_by_label("Rename or merge card")).to_be_visible()
    assert saved(page, project) == before


def test_undo_goes_back_through_a_rename_and_a_merge(page, project):
    project.messages()
    a = answer(visit(page, project.open(classes=project.classes())), "1")
    b = answer(page, "2")
    go(page, "Classes")
    rename(page, "card", "visa")
    rename(page, "loan", "visa")
    go(page, "Label")
    c = answer(page, "1")
    assert saved(page, project) == {a: "visa", b: "visa", c: "visa"}
    for left in (
        {a: "visa", b: "visa"},
        {a: "visa", b: "loan"},
        {a: "card", b: "loan"},
        {a: "card"},
    ):
        undo(page)
        until(page, lambda left=left: filed(project) == left)
        saved(page, project)
    assert shown(page) == b
    expect(page.locator("#banners")).to_be_empty()


def test_undoing_a_merge_keeps_another_tabs_later_answers(page, project):
    project.messages()
    client, before = taught(project, 6)
    rename(visit(page, client, "classes"), "card", "fee")
    later = {"id": "m0", "label": "loan", "was": "fee"}, {"id": "m8", "label": "fee"}
    assert not client.sync(*later)["refused"]
    undo(page)
    expect(page.get_by_label("Rename or merge card")).to_be_visible()
    assert saved(page, project) == before | {"m0": "loan", "m8": "fee"}
