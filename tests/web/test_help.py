"""The keys, and a class's description and examples, are one key away."""

import re

import pytest

from .steps import (
    answer,
    button,
    expect,
    go,
    grid,
    listed,
    press,
    saved,
    taught,
    tile,
    visit,
)


def test_a_question_mark_lists_the_keys(any_page, project):
    project.messages()
    row = answer(page := visit(any_page, project.open(classes=project.classes())), "?")
    keys = page.get_by_role("dialog", name="Keys")
    for action in ("skip", "undo"):
        expect(keys).to_contain_text(re.compile(action, re.I))
    press(page, "1", "ArrowRight", "Escape")  # the row behind it takes no answer
    expect(keys).to_have_count(0)
    assert answer(page, "2") == row
    assert saved(page, project) == {row: "loan"}
    go(page, "Progress")
    press(page, "?")
    expect(keys).to_be_visible()


def test_a_question_mark_can_be_part_of_a_name(any_page, project):
    project.messages()
    row = answer(page := visit(any_page, project.open()), *"why?", "Enter")
    assert saved(page, project) == {row: "why?"}


@pytest.mark.parametrize("key", ["=", "F2"])
def test_one_key_shows_the_outlined_class_with_its_examples(any_page, project, key):
    project.messages()
    classes = listed("card: plastic", "loan: money lent", "fee: a charge")
    client, before = taught(project, 12, classes=classes)
    row = answer(page := visit(any_page, client), *["ArrowUp"] * 3, "ArrowDown", key)
    examples = page.get_by_role("dialog", name="Examples")
    expect(examples).to_contain_text("money lent")
    expect(examples.get_by_text("about loan loan").nth(1)).to_be_visible()
    expect(examples).not_to_contain_text(re.compile("about (card|fee)"))
    press(page, "Escape")
    expect(examples).to_have_count(0)
    assert answer(page, "Enter") == row
    assert saved(page, project) == before | {row: "loan"}


def test_the_examples_of_a_guess_in_grid_are_its_labelled_images(page, project):
    project.photos()
    client, before = taught(project, 6, "photos")
    batch = grid(visit(page, client))
    tile(page, next(row for row in batch if batch[row] == "blue")).click()
    button(page, "Examples").click()
    images = page.get_by_role("dialog", name="Examples").locator("img")
    expect(images).to_have_count(3)
    rows = images.evaluate_all("all => all.map((image) => image.alt)")
    assert sorted(rows) == [row for row in before if before[row] == "blue"]
