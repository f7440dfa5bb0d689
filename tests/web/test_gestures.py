"""One gesture gives one answer, for the row and the choices that were on screen."""

import pytest

from .steps import (
    ROW,
    SKIPPED,
    accept,
    answer,
    at_once,
    button,
    centre,
    double_click,
    expect,
    grid,
    guesses,
    hold_replies,
    listed,
    option,
    pause,
    press,
    rename,
    saved,
    second_tab,
    shown,
    slow_model,
    taught,
    visit,
    weights,
)


@pytest.fixture
def client(project):
    project.messages()
    return project.open(classes=project.classes())


def test_a_double_click_on_a_class_labels_one_row(page, project, client):
    row = shown(visit(page, client))
    double_click(option(page, "loan"))
    assert saved(page, project) == {row: "loan"}
    pause(page)
    second = shown(page)
    option(page, "loan").click()
    assert saved(page, project) == {row: "loan", second: "loan"}


def test_two_quick_clicks_that_the_system_counts_apart_label_one_row(
    page, project, client
):
    row = shown(visit(page, client))
    spot = centre(option(page, "loan"))
    with at_once(page):
        page.mouse.click(*spot)
        page.mouse.click(*spot)
    assert saved(page, project) == {row: "loan"}


def test_a_double_click_on_skip_or_undo_acts_once(page, project, client):
    a = answer(visit(page, client), "1")
    b, c = answer(page, "2"), shown(page)
    double_click(button(page, "Skip"))
    assert saved(page, project) == {a: "card", b: "loan", c: SKIPPED}
    double_click(button(page, "Undo"))
    assert saved(page, project) == {a: "card", b: "loan"}


def test_a_double_click_on_save_gives_one_row_its_tags(page, project):
    project.messages()
    client = project.open(task="tags", classes=project.classes())
    row = answer(visit(page, client), "1", "3")
    double_click(page.get_by_role("button", name="Save 2 tags"))
    assert saved(page, project) == {row: "card;fee"}


def test_a_double_click_on_save_gives_one_row_its_number(page, project):
    row = answer(visit(page, weights(project)), *"31", "Enter")
    answer(page, *"32", "Enter")
    for _ in range(2):  # so that the next row comes with its number in the box
        button(page, "Undo").click()
        pause(page)
    assert shown(page) == row
    double_click(button(page, "Save"))
    assert saved(page, project) == {row: "31"}


def test_a_double_click_on_accept_saves_one_batch(page, project):
    project.photos(60)
    client, before = taught(project, 6, "photos")
    batch = grid(visit(page, client))
    double_click(accept(page))
    assert saved(page, project) == before | guesses(batch)


def test_a_double_click_on_a_class_labels_one_tile(page, project):
    project.photos()
    client = project.open("photos", classes=project.classes())
    row, *_ = grid(visit(page, client), n_guesses=0)
    double_click(option(page, "blue"))
    assert saved(page, project) == {row: "blue"}


@pytest.mark.parametrize("beneath", ["fee", "Ask again later"])
def test_a_double_click_in_review_only_opens_the_row(page, project, beneath):
    project.messages()
    client, before = taught(
        project, 30, names={"fee": "loan"}, classes=project.classes()
    )
    visit(page, client, "review").locator(".entry").first.click()
    spot = centre(page.get_by_role("dialog").get_by_text(beneath, exact=True))
    press(page, "Escape")
    pause(page)
    with at_once(page):
        page.mouse.dblclick(*spot)
    assert saved(page, project) == before
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_double_click_in_a_rows_dialog_opens_no_other_row(page, project):
    project.messages()
    client, before = taught(project, 30)
    visit(page, client, "review").locator(".entry").first.click()
    pause(page)
    double_click(option(page, "card"))
    assert saved(page, project) == before | {"m29": "card"}
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_click_that_began_on_the_last_row_is_no_answer(page, project, client):
    shown(visit(page, client))
    page.mouse.move(*centre(button(page, "Skip")))
    page.mouse.down()
    row = answer(page, "1")
    pause(page)
    page.mouse.up()
    assert saved(page, project) == {row: "card"}


def test_a_key_that_bounces_labels_one_row(any_page, project, client):
    a = shown(page := visit(any_page, client))
    with at_once(page):
        press(page, "1", "1")
        assert saved(page, project) == {a: "card"}
        b = shown(page)
        press(page, "2")  # another key needs no pause
    c = answer(page, "2")
    assert saved(page, project) == {a: "card", b: "loan", c: "loan"}


def test_a_finger_on_two_keys_labels_one_row(any_page, project, client):
    a = shown(page := visit(any_page, client))
    with at_once(page):
        page.keyboard.down("1")
        page.keyboard.down("2")
        page.keyboard.up("1")
        page.keyboard.up("2")
    assert saved(page, project) == {a: "card"}
    b = answer(page, "2")
    assert saved(page, project) == {a: "card", b: "loan"}


def test_a_doubled_key_that_brushes_another_labels_one_row(any_page, project, client):
    row = shown(page := visit(any_page, client))
    with at_once(page):
        page.keyboard.press("1")
        page.keyboard.down("1")
        page.keyboard.press("2")
        page.keyboard.up("1")
    assert saved(page, project) == {row: "card"}


def test_a_held_key_labels_one_row(any_page, project, client):
    row = shown(page := visit(any_page, client))
    for _ in range(3):
        page.keyboard.down("2")
        pause(page, 0.3)
    page.keyboard.up("2")
    assert saved(page, project) == {row: "loan"}
    expect(page.get_by_role("combobox")).to_have_value("")


def test_a_second_enter_gives_the_next_row_no_empty_tags(any_page, project):
    project.messages()
    page = visit(any_page, project.open(task="tags", classes=project.classes()))
    row = answer(page, "2")
    with at_once(page):
        press(page, "Enter", "Enter")
    assert saved(page, project) == {row: "loan"}


def use_up_the_rows_in_hand(page):
    given = {}
    while page.locator(ROW).count():
        given[answer(page, "1")] = "card"
    return given


@pytest.mark.parametrize("rest", [(*"card", "Enter"), ("2",)], ids=["word", "key"])
def test_typing_that_began_with_no_row_is_dropped(any_page, project, rest):
    project.messages()
    page = visit(any_page, project.open(classes=listed("card", "discard")))
    shown(page)
    release = hold_replies(page)
    given = use_up_the_rows_in_hand(page)
    pause(page)
    with at_once(page):
        press(page, *"dis")
        release()
        row = shown(page)
        press(page, *rest)
    assert saved(page, project) == given
    pause(page, 1.1)
    assert answer(page, *"dis", "Enter") == row
    assert saved(page, project) == given | {row: "discard"}


def test_a_row_stays_on_screen_when_another_tab_labels_it(page, project, client):
    row = shown(visit(page, client))
    client.save({row: "fee"})
    expect(page.locator(".stat .value").first).to_have_text("1")
    assert answer(page, "1") == row
    assert saved(page, project) == {row: "card"}

    client.save({(second := shown(page)): "fee"})
    expect(page.locator(".stat .value").first).to_have_text("2")
    assert answer(page, "ArrowRight") == second != shown(page)
    assert saved(page, project) == {row: "card", second: "fee"}


def test_choices_keep_their_keys_when_another_tab_merges_one(page, project, client):
    row = shown(visit(page, client))
    place = centre(option(page, "fee"))
    other = second_tab(page, client, "classes")
    rename(other, "card", "loan")
    rename(other, "fee", "charge")
    expect(option(page, "charge")).to_be_visible()
    assert centre(option(page, "charge")) == place
    assert answer(page, "1", "3") == row
    assert saved(page, project) == {row: "charge"}


def test_a_banner_moves_nothing(page, project, client):
    row = answer(visit(page, client), "1")
    saved(page, project)
    targets = option(page, "loan"), button(page, "Skip"), page.locator("#stage")
    places = list(map(centre, targets))
    project.edit(project.read().drop(row).to_csv())
    expect(page.locator("#banners")).to_contain_text("labels.csv")
    assert list(map(centre, targets)) == places


def test_the_reading_bar_moves_nothing(page, project):
    project.messages()
    with slow_model("embed"):
        shown(visit(page, project.open(classes=project.classes())))
        expect(page.get_by_role("progressbar")).to_be_visible()
        place = centre(option(page, "loan"))
    expect(page.get_by_role("progressbar")).to_be_hidden()
    assert centre(option(page, "loan")) == place
