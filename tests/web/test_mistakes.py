"""Mistakes at a person's pace save no answer that nobody gave, and lose none."""

import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline

from skbayes_al.labeling import _task
from skbayes_al.labeling._source._steps import Flatten

from .steps import (
    SKIPPED,
    answer,
    at_once,
    button,
    centre,
    expect,
    glance,
    go,
    grid,
    guesses,
    listed,
    option,
    pause,
    press,
    saved,
    shown,
    slow_model,
    taught,
    tile,
    until,
    visit,
)


def messages(page, project, names=("card", "loan", "fee"), **flags):
    project.messages()
    visit(page, project.open(classes=listed(*names), **flags))


def guessed_photos(page, project, **flags):
    """Open Grid on an audit tile, then blue's guesses, then red's."""
    project.photos()
    client, before = taught(project, 6, "photos", **flags)
    return client, before, grid(visit(page, client))


@pytest.fixture
def bare_photos(page, project):
    """Give a function that opens Grid, while the model has no guess."""

    def open_grid(**flags):
        project.photos()
        return list(grid(visit(page, project.open("photos", **flags)), 0))

    with slow_model("refit"):
        yield open_grid


# One row at a time


def test_a_digit_keeps_its_key_when_a_word_joins_the_classes(page, project):
    project.messages()
    visit(page, project.open())
    given = {answer(page, *name, "Enter"): name for name in ("0", "1", "unsure")}
    given |= {answer(page, key): key for key in "10"}
    assert saved(page, project) == given


def test_a_listed_digit_is_its_own_key_beside_a_word(page, project):
    messages(page, project, ["0", "1", "2", "unsure"])
    given = {answer(page, key): key for key in "120"}
    assert saved(page, project) == given


def test_a_key_typed_into_the_clicked_box_makes_no_class(page, project):
    messages(page, project)
    shown(page)
    page.get_by_role("combobox").click()
    row = answer(page, "2", "Enter")
    assert saved(page, project) == {row: "loan"}


def test_a_key_that_has_changed_its_class_waits_for_a_look(page, project):
    project.messages()
    client, before = taught(project, 6)
    row = shown(visit(page, client))
    assert client.post("rename", old="card", new="fee").ok
    expect(option(page, "card")).to_have_count(0)
    with at_once(page):
        press(page, "3", "2")  # loan had 2, and now fee has
    assert saved(page, project).keys() == {*before, row}


def test_a_bounced_key_leaves_its_tag_ticked(page, project):
    messages(page, project, task="tags")
    row = shown(page)
    with at_once(page):
        press(page, "1", "1")
    answer(page, "Enter")
    assert saved(page, project) == {row: "card"}


def test_save_leaves_out_a_tag_that_is_only_outlined(page, project):
    messages(page, project, task="tags")
    row = answer(page, "ArrowDown", " ", "ArrowDown")
    page.locator(".chooser .primary").click()
    assert saved(page, project) == {row: "card"}


def test_enter_saves_ticks_after_undo_was_reached_by_tab(page, project):
    messages(page, project, task="tags")
    first, second = answer(page, "1", "Enter"), answer(page, "1", "Enter")
    button(page, "Undo").focus()
    for key in ("Enter", "2", "Enter"):
        answer(page, key)
    assert saved(page, project) == {first: "card", second: "card;loan"}


def test_an_undone_class_does_not_look_saved(page, project):
    messages(page, project)
    row = answer(page, "2")
    answer(page, "ArrowLeft")
    assert shown(page) == row
    expect(page.locator(".option.active .name")).to_have_text("loan")
    assert page.locator(".option[aria-selected=true]").count() == 0


def test_enter_after_a_class_key_takes_no_guess_for_the_next_row(page, project):
    project.messages()
    client, before = taught(project, 12)
    row = shown(visit(page, client))
    expect(page.locator(".option.active")).to_have_count(1)
    with at_once(page):
        press(page, "2", "Enter")
    assert saved(page, project) == before | {row: "loan"}


def test_a_doubled_enter_on_the_label_link_takes_no_guess(page, project):
    project.messages()
    client, before = taught(project, 12)
    shown(visit(page, client))
    expect(page.locator(".option.active")).to_have_count(1)
    go(page, "Classes")
    page.get_by_role("link", name="Label", exact=True).focus()
    with at_once(page):
        press(page, "Enter")
        shown(page)
        press(page, "Enter")
    assert saved(page, project) == before


def test_enter_answers_after_finish_was_called_off(page, project):
    project.messages()
    client, before = taught(project, 12)
    shown(visit(page, client))
    button(page, "Finish").click()
    press(page, "Escape")
    expect(page.locator("dialog")).to_have_count(0)
    row = answer(page, "Enter")
    assert saved(page, project) == before | {row: project.truth[row]}


def test_a_key_repeated_for_a_slow_image_does_not_label_it(page, project):
    project.photos()
    requests = []

    def load_only_the_first(route):
        requests.append(route)
        if len(requests) == 1:
            route.continue_()

    page.route("**/image?*", load_only_the_first)
    visit(page, project.open("photos", classes=project.classes()))
    row = answer(page, "1")
    until(page, lambda: len(requests) > 1)
    pause(page, 0.8)
    with at_once(page):
        requests[1].continue_()
        assert shown(page) != row
        press(page, "1")
    assert saved(page, project) == {row: "red"}


def test_undo_waits_for_an_edit_that_is_with_the_server(page, project):
    messages(page, project)
    row, held = answer(page, "1"), []
    go(page, "Classes")
    page.route("**/api/delete?*", lambda route: held.append(route))
    pause(page)
    page.get_by_label("Delete fee").click()
    until(page, lambda: held)
    press(page, "Control+z")
    held[0].continue_()
    until(page, lambda: "deleting" in page.locator("#status").inner_text())
    assert saved(page, project) == {row: "card"}
    expect(page.locator("#status")).to_contain_text("Undone: deleting")
    assert list(project.store.classes) == ["card", "loan", "fee"]


# Grid


def test_arrows_that_only_move_the_outline_change_no_tile(page, project):
    _, before, batch = guessed_photos(page, project)
    press(page, "ArrowDown", "ArrowRight", "ArrowUp", "ArrowRight")
    pause(page)
    press(page, "Shift+Enter")
    assert saved(page, project) == before | guesses(batch)


def test_accept_stops_once_after_corrections_that_came_too_fast(page, project):
    _, before, batch = guessed_photos(page, project)
    press(page, "ArrowRight")
    with at_once(page):
        press(page, "1", "1", "1")
    pause(page)
    press(page, "Shift+Enter")
    assert saved(page, project) == before | {list(batch)[1]: "red"}


def test_accept_makes_no_class_of_a_stray_letter(page, project):
    _, before, _ = guessed_photos(page, project, classes=listed("red", "blue"))
    press(page, "ArrowRight", "q", "1")
    pause(page)
    press(page, "Shift+Enter")
    assert saved(page, project) == before


def test_a_rename_makes_no_class_of_a_half_typed_name(page, project):
    client, _, _ = guessed_photos(page, project)
    press(page, *"re")
    assert client.post("rename", old="red", new="pink").ok
    expect(option(page, "red")).to_have_count(0)
    press(page, "Enter")
    assert set(saved(page, project).values()) == {"pink", "blue"}


def test_ticks_are_kept_when_their_tile_is_left(page, project):
    _, before, batch = guessed_photos(page, project, task="tags")
    _, ticked, other, *_ = batch
    tile(page, ticked).click()
    press(page, "1")
    pause(page)
    tile(page, other).click()
    assert saved(page, project) == before | {ticked: "blue;red"}


def test_a_tick_that_was_taken_back_is_no_answer(page, project):
    _, before, batch = guessed_photos(page, project, task="tags")
    for key in ("1", "1", "ArrowRight", "Shift+Enter"):
        press(page, key)
        pause(page)
    assert saved(page, project) == before | guesses(batch)


def test_enter_takes_the_tags_that_arrived_for_the_selected_tile(page, project):
    project.photos()
    client = project.open("photos", task="tags", classes=project.classes())
    with slow_model("refit"):
        first, *others = grid(visit(page, client), 0)
        rest = [row for row in project.truth if row not in (first, *others)]
        client.save(before := {row: project.truth[row] for row in rest[:8]})
    guess = tile(page, first).locator(".chip.guess").inner_text()
    glance(page)
    press(page, "Enter")
    assert saved(page, project) == before | {first: guess}


@pytest.mark.parametrize(
    ("names", "keys", "n_used"),
    [(["red", "blue"], "12312", 2), (["red", "blue"], "312", 0), ("01", "01201", 2)],
)
def test_keys_after_a_stray_digit_land_on_no_wrong_tile(
    page, project, bare_photos, names, keys, n_used
):
    rows = bare_photos(classes=listed(*names))
    with at_once(page):
        press(page, *keys)
    assert saved(page, project) == dict(zip(rows[:n_used], names, strict=False))


def test_one_class_is_clicked_for_tile_after_tile(page, project, bare_photos):
    first, second, *_ = bare_photos(classes=listed("red", "blue"))
    page.mouse.move(*centre(option(page, "red")))
    for count in (1, 2):  # as a system counts clicks that are under 0.5 s apart
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        pause(page, 0.45)
    assert saved(page, project) == {first: "red", second: "red"}


def test_a_number_whose_first_digit_was_dropped_is_not_saved(
    page, project, bare_photos
):
    first, *_ = bare_photos(task="number")
    press(page, *"125")
    with at_once(page):
        page.keyboard.down("Enter")
        press(page, "1")
        page.keyboard.up("Enter")
        page.evaluate("for (let i = 0; i < 300_000; i++) performance.now()")  # 0.3 s
        press(page, "4", "0", "Enter")
    assert saved(page, project) == {first: "125"}


def test_delete_skips_a_tile_that_has_an_estimate(page, project, monkeypatch):
    model = make_pipeline(Flatten(), PCA(2, random_state=0), BayesianRidge())
    monkeypatch.setattr(_task, "_net", lambda _: model)
    project.photos()
    client, before = taught(
        project, 10, "photos", {"red": "12", "blue": "15"}, task="number"
    )
    _, second, *_ = grid(visit(page, client))
    press(page, "ArrowRight", "Delete")
    assert saved(page, project) == before | {second: SKIPPED}
