"""What is typed into the chooser gives the label that was meant."""

import re

import pandas as pd
import pytest

from .steps import (
    SKIPPED,
    answer,
    at_once,
    button,
    entry,
    expect,
    go,
    listed,
    option,
    pause,
    press,
    saved,
    shown,
    taught,
    visit,
    weights,
)

CARDS = "compromised_card", "card_arrival", "lost_card"


def with_classes(page, project, *lines, **flags):
    project.messages()
    return visit(page, project.open(classes=listed(*lines), **flags))


# Numbers


def test_a_number_typed_after_undo_replaces_the_last(any_page, project):
    row = answer(page := visit(any_page, weights(project)), *"3750", "Enter")
    for key, number in [(None, "3800"), ("Control+z", "3850"), ("ArrowLeft", "3900")]:
        answer(page, key) if key else button(page, "Undo").click()
        assert answer(page, *number, "Enter") == row
        assert saved(page, project) == {row: number}


def test_a_number_far_from_the_others_needs_a_second_enter(any_page, project):
    before = {f"p{i}": str(3000 + 100 * i) for i in range(15)}
    (client := weights(project)).save(before)
    row = answer(page := visit(any_page, client), *"37503800")
    with at_once(page):
        press(page, "Enter", "Enter")
    assert saved(page, project) == before
    assert answer(page, "Enter") == row
    usual = answer(page, *"4600", "Enter")
    assert saved(page, project) == before | {row: "37503800", usual: "4600"}


def test_a_comma_is_a_decimal_point_unless_it_could_group_thousands(any_page, project):
    row = answer(page := visit(any_page, weights(project)), *"0,125", "Enter")
    assert saved(page, project) == {row: "0.125"}
    answer(page, *"1,234", "Enter")
    expect(page.get_by_text("Write one number")).to_be_visible()
    assert saved(page, project) == {row: "0.125"}


# Searching


def test_the_start_of_a_name_chooses_that_class(any_page, project):
    row = answer(page := with_classes(any_page, project, *CARDS), *"card ar", "Enter")
    assert saved(page, project) == {row: "card_arrival"}


def test_the_start_of_a_name_beats_the_models_guess(page, project):
    project.messages(n_classes=24, n_rows=240)
    names = {name: f"compromised_card_{name}" for name in project.truth.values()}
    client, before = taught(project, 48, names=names | {"tcard": "card_arrival"})
    visit(page, client)
    while project.truth[shown(page)] == "tcard":
        before[answer(page, "ArrowRight")] = SKIPPED
    row = answer(page, *"card ar", "Enter")
    assert saved(page, project) == before | {row: "card_arrival"}


def test_a_name_beats_a_word_in_a_description(any_page, project):
    page = with_classes(any_page, project, "complaint: not a question", "question")
    row = answer(page, *"quest", "Enter")
    assert saved(page, project) == {row: "question"}


def test_matches_come_from_the_closest_to_the_loosest(page, project):
    names = ["order", "order_status", "late_order", "reordered", "fee"]
    lines = [name.replace("fee", "fee: charged on an order") for name in names]
    answer(with_classes(page, project, "other_things", *lines[::-1]), *"order")
    found = [re.compile(rf"^{name}(charged|$)") for name in names]
    expect(page.locator(".option .name")).to_have_text(found)


def test_a_misspelt_name_offers_the_nearest_class_first(any_page, project):
    row = answer(page := with_classes(any_page, project, *CARDS), *"card arival")
    expect(page.locator(".option .name").first).to_have_text("card_arrival")
    expect(page.locator(".option .name").last).to_contain_text("Add the class")
    press(page, "Enter")
    assert saved(page, project) == {row: "card_arrival"}


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("relevant", "irrelevant"),
        ("typical", "atypical"),
        ("hypotension", "hypertension"),
    ],
)
def test_enter_never_takes_a_listed_class_for_its_opposite(page, project, name, typed):
    row = answer(with_classes(page, project, name, "fee"), *typed, "Enter")
    expect(page.get_by_text("Choose with ↓")).to_be_visible()
    page.get_by_text(f"Add the class “{typed}”").click()
    assert saved(page, project) == {row: typed}


def test_another_word_is_no_misspelling(page, project):
    page = with_classes(page, project, "lost_or_stolen_phone", "fee")
    row = answer(page, *"lost_or_stolen_card", "Enter")
    assert saved(page, project) == {row: "lost_or_stolen_card"}


def test_a_new_name_inside_another_is_not_taken_for_it(any_page, project):
    project.messages()
    a = answer(page := visit(any_page, project.open()), *"female", "Enter")
    b = answer(page, *"male", "Enter")
    assert saved(page, project) == {a: "female"}
    page.get_by_text("Add the class “male”").click()
    c = answer(page, *"fem", "Enter")
    assert saved(page, project) == {a: "female", b: "male", c: "female"}


# Stray keys, ticks and input methods


def test_a_digit_that_is_no_key_stops_no_other(any_page, project):
    page = with_classes(any_page, project, "yes", "no")
    a, b = answer(page, "3", "2"), answer(page, "1")
    assert saved(page, project) == {a: "no", b: "yes"}


def test_enter_ticks_the_outlined_tag(any_page, project):
    page = with_classes(any_page, project, "card", "loan", task="tags")
    row = answer(page, "ArrowDown", "ArrowDown")
    expect(page.locator(".option.active .name")).to_have_text("loan")
    press(page, "Enter")
    assert saved(page, project) == {}
    expect(option(page, "loan")).to_have_attribute("aria-selected", "true")
    answer(page, "Enter")
    assert saved(page, project) == {row: "loan"}


def test_ticks_outlast_a_visit_to_another_screen(any_page, project):
    page = with_classes(any_page, project, "card", "loan", "fee", task="tags")
    row = answer(page, "1", "3")
    go(page, "Progress")
    go(page, "Label")
    assert answer(page, "Enter") == row
    assert saved(page, project) == {row: "card;fee"}


def test_typed_text_outlasts_a_visit_to_another_screen(any_page, project):
    row = answer(page := visit(any_page, weights(project)), *"3750")
    go(page, "Progress")
    go(page, "Label")
    expect(page.get_by_label("Number")).to_have_value("3750")
    assert answer(page, "Enter") == row
    assert saved(page, project) == {row: "3750"}


def compose(page, text, ends_first):
    """Type through an input method, and settle on its text with Enter."""
    send = page.context.new_cdp_session(page).send
    enter = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 229}
    caret = {"selectionStart": len(text), "selectionEnd": len(text)}
    send("Input.imeSetComposition", caret | {"text": text})
    steps = [
        ("Input.dispatchKeyEvent", enter | {"type": "rawKeyDown"}),
        ("Input.insertText", {"text": text}),
    ]
    for step in steps[::-1] if ends_first else steps:
        send(*step)
    send("Input.dispatchKeyEvent", enter | {"type": "keyUp"})


@pytest.mark.parametrize("ends_first", [False, True], ids=["chrome", "safari"])
@pytest.mark.parametrize("screen", ["label", "review"])
def test_an_input_methods_enter_is_no_answer(page, project, screen, ends_first):
    project.messages()
    client, before = taught(project, 1)
    visit(page, client, screen)
    if screen == "review":
        entry(page, row := "m0").click()
        pause(page)
    else:
        row = shown(page)
    page.get_by_label("Search or add a class").click()
    compose(page, "三毛", ends_first)
    assert saved(page, project) == before
    compose(page, "猫", ends_first)
    pause(page)
    press(page, "Enter")
    assert saved(page, project) == before | {row: "三毛猫"}


def test_a_short_right_to_left_value_sits_under_its_own_name(page, project):
    cells = {"city": "חיפה", "name": "ليلى", "age": [31.5, 47.5, 25.5]}
    pd.DataFrame(cells).to_csv("data.csv", index=False)
    shown(visit(page, project.open()))
    middle = """(cell) => {
      const text = new Range();
      text.selectNodeContents(cell);
      const { left, right } = text.getBoundingClientRect();
      return (left + right) / 2;
    }"""
    names = {
        name: page.get_by_text(name, exact=True).evaluate(middle) for name in cells
    }
    for name in ("city", "name"):
        place = page.get_by_text(cells[name]).evaluate(middle)
        assert min(names, key=lambda other: abs(names[other] - place)) == name
