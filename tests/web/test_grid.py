"""Grid saves what its chips show, only once they were seen, and holds still."""

from pathlib import Path

import pytest

from .steps import (
    ROW,
    SKIPPED,
    accept,
    answer,
    at_once,
    button,
    centre,
    expect,
    glance,
    grid,
    guesses,
    ids,
    n_pictures,
    pause,
    press,
    saved,
    shown,
    slow_model,
    taught,
    tile,
    tiles,
    until,
    visit,
)

SELECTED = ".tile[aria-current=true]"


def a_guess(batch, guess):
    return next(row for row in batch if batch[row] == guess)


def teach_other_rows(client, project, batch):
    others = [row for row in project.truth if row not in batch]
    others.sort(key=project.truth.get)
    client.save(labels := {row: project.truth[row] for row in others[:3] + others[-3:]})
    return labels


@pytest.mark.parametrize("by_key", [False, True], ids=["click", "key"])
def test_accept_saves_a_typed_correction(any_page, project, by_key):
    project.photos()
    client, before = taught(project, 6, "photos")
    batch = grid(page := visit(any_page, client))
    tile(page, row := a_guess(batch, "red")).click()
    press(page, *"blu")
    pause(page)
    press(page, "Shift+Enter") if by_key else accept(page).click()
    assert saved(page, project) == before | guesses(batch) | {row: "blue"}


def test_accept_saves_a_ticked_correction(any_page, project):
    project.photos()
    client, before = taught(project, 10, "photos", task="tags")
    batch = grid(page := visit(any_page, client))
    tile(page, row := a_guess(batch, "red")).click()
    press(page, "2")
    pause(page)
    accept(page).click()
    assert saved(page, project) == before | guesses(batch) | {row: "blue;red"}


def test_guesses_that_arrive_move_no_tile_and_not_the_selection(page, project):
    project.photos(60)
    client = project.open("photos", classes=project.classes())
    batch = grid(visit(page, client), n_guesses=0)
    places = [centre(tile(page, row)) for row in batch]
    teach_other_rows(client, project, batch)
    expect(page.locator(".tile .chip.guess")).to_have_count(11)
    assert list(tiles(page)) == list(batch)
    assert [centre(tile(page, row)) for row in batch] == places
    assert ids(page.locator(SELECTED)) == list(batch)[:1]


def test_a_tile_under_the_pointer_does_not_look_selected(page, project):
    project.photos()
    batch = list(grid(visit(page, project.open("photos")), n_guesses=0))
    tile(page, batch[5]).hover()
    look = """(tile) => {
      const style = getComputedStyle(tile);
      return [style.borderColor, style.background, style.boxShadow, style.outline];
    }"""
    assert ids(page.locator(SELECTED)) == batch[:1]
    assert tile(page, batch[5]).evaluate(look) != tile(page, batch[0]).evaluate(look)


def test_backspace_skips_a_tile_unless_it_follows_typing(any_page, project):
    project.photos()
    client = project.open("photos", classes=project.classes())
    a, b, *_ = grid(page := visit(any_page, client), n_guesses=0)
    press(page, "Backspace")
    assert saved(page, project) == {a: SKIPPED}
    pause(page)
    with at_once(page):
        press(page, *"re", *["Backspace"] * 3)
    press(page, "2")
    assert saved(page, project) == {a: SKIPPED, b: "blue"}


def test_a_key_that_bounces_leaves_the_next_guess_alone(any_page, project):
    project.photos()
    client, before = taught(project, 6, "photos")
    batch = grid(page := visit(any_page, client))
    tile(page, row := a_guess(batch, "blue")).click()
    with at_once(page):
        press(page, "1", "1")
    assert saved(page, project) == before | {row: "red"}


def test_a_key_too_many_leaves_the_last_tile_alone(any_page, project):
    project.photos()
    client = project.open("photos", classes=project.classes())
    *_, last = grid(page := visit(any_page, client), n_guesses=0)
    tile(page, last).click()
    press(page, "1")
    pause(page)
    press(page, "2")
    assert saved(page, project) == {last: "red"}
    expect(page.locator(SELECTED)).to_have_count(0)


# Nothing unseen is accepted


def test_guesses_are_shown_whole_on_a_phone(page, project):
    project.photos()
    names = {name: f"yorkshire_terrier_with_a_{name}_bow" for name in ("red", "blue")}
    page.set_viewport_size({"width": 360, "height": 740})
    batch = grid(visit(page, taught(project, 6, "photos", names)[0]))
    assert set(guesses(batch).values()) == set(names.values())
    is_cut = """(chip) => {
      const text = new Range();
      text.selectNodeContents(chip);
      const inner = text.getBoundingClientRect();
      return [chip, chip.closest(".tile")].some((frame) => {
        const outer = frame.getBoundingClientRect();
        return inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
      });
    }"""
    assert (
        page.locator(".tile .chip").evaluate_all(f"all => all.filter({is_cut})") == []
    )


def test_guesses_that_were_never_scrolled_to_are_not_accepted(page, project):
    project.photos()
    client, before = taught(project, 6, "photos")
    page.set_viewport_size({"width": 360, "height": 320})
    batch = grid(visit(page, client))
    expect(page.locator(".tile .chip").last).not_to_be_in_viewport()
    press(page, "Shift+Enter")
    assert saved(page, project) == before
    lines = {round(centre(tile(page, row))[1]): row for row in batch}
    for row in lines.values():
        chip = tile(page, row).locator(".chip")
        chip.evaluate("chip => chip.scrollIntoView({ block: 'center' })")
        glance(page)
    press(page, "Shift+Enter")
    assert saved(page, project) == before | guesses(batch)


def test_guesses_that_have_only_just_appeared_are_not_accepted(page, project):
    project.photos(60)
    client = project.open("photos", classes=project.classes())
    batch = grid(visit(page, client), n_guesses=0)
    with at_once(page):
        given = teach_other_rows(client, project, batch)
        expect(page.locator(".tile .chip.guess")).to_have_count(11)
        press(page, "Shift+Enter")
    assert saved(page, project) == given


@pytest.mark.parametrize("view", ["One", "Grid"])
def test_a_damaged_image_is_not_offered(page, project, view):
    project.photos(4)
    damaged, *others = project.truth
    Path("photos", damaged).write_bytes(Path("photos", damaged).read_bytes()[:60])
    with slow_model("embed"):  # so that the page meets it before the model does
        shown(visit(page, project.open("photos", classes=project.classes())))
        if view == "Grid":
            button(page, "Grid").click()
            until(page, lambda: n_pictures(page) == 3)
            assert sorted(tiles(page)) == others
        else:
            assert sorted(answer(page, "1") for _ in others) == others
            expect(page.locator(ROW)).to_have_count(0)


def test_images_that_failed_in_a_brief_cut_are_not_accepted_blank(page, project):
    project.photos()
    client, before = taught(project, 6, "photos")
    failed = set()
    page.route("**/image?*", lambda r: (failed.add(r.request.url), r.abort()))
    visit(page, client)
    button(page, "Grid").click()
    until(page, lambda: sum("small" in url for url in failed) >= 12)
    pause(page)
    press(page, "Shift+Enter", "1")
    assert saved(page, project) == before


@pytest.mark.parametrize(("view", "n_images"), [("One", 1), ("Grid", 12)])
def test_images_that_failed_in_a_brief_cut_are_fetched_again(
    page, project, view, n_images
):
    project.photos(n_images)
    failed = set()
    page.route("**/image?*", lambda r: (failed.add(r.request.url), r.abort()))
    visit(page, project.open("photos"))
    button(page, view).click()
    size = "small" if view == "Grid" else "large"
    until(page, lambda: sum(size in url for url in failed) >= n_images)
    page.unroute("**/image?*")
    until(page, lambda: n_pictures(page) > 0)


def test_a_row_whose_image_is_still_loading_takes_no_answer(page, project):
    project.photos()
    held = []
    page.route("**/image?*", lambda route: held.append(route))
    visit(page, project.open("photos", classes=project.classes()))
    until(page, lambda: held)
    press(page, "1")
    assert saved(page, project) == {}
    page.unroute_all(behavior="ignoreErrors")
