"""The page in Chromium, used as a person would."""

import errno
import hashlib
import json
import os
import re
import socket
from pathlib import Path

import pandas as pd
from PIL import Image


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


def shown(page):
    """Return the id of the row on screen."""
    return page.locator("#stage[data-id]:not([data-id=''])").get_attribute("data-id")


def press(page, *keys):
    """Press keys for the row on screen, and return its id."""
    name = shown(page)
    page.wait_for_timeout(260)  # to read it: sooner, the last key again is a stutter
    for key in keys:
        page.keyboard.press(key)
    return name


def saved(page, project):
    expect(page.locator("#saved")).to_have_text("All saved")
    return project.saved()


def go(page, screen):
    page.get_by_role("link", name=screen, exact=True).click()


def first(project, n_rows):
    return dict(list(project.truth.items())[:n_rows])


def test_keys_add_choose_skip_and_undo(page, project):
    project.messages()
    page.goto(project.open().address)
    expect(page.get_by_text("There is no class yet")).to_be_visible()
    a, b = press(page, *"zoo", "Enter"), press(page, *"ant2", "Enter")
    c, d, e = press(page, "1"), press(page, "ArrowRight"), press(page, "2")
    assert saved(page, project) == {a: "zoo", b: "ant2", c: "zoo", d: "", e: "ant2"}
    assert project.read()["status"][d] == "skip"
    press(page, "ArrowLeft", "Control+z")
    assert shown(page) == d
    assert saved(page, project) == {a: "zoo", b: "ant2", c: "zoo", d: "", e: ""}
    assert not any(project.read()["status"])
    page.keyboard.down("2")
    page.keyboard.down("2")  # held, so that it repeats
    assert shown(page) == e

    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    assert shown(other) != shown(page) not in (a, b, c)
    page.get_by_role("button", name="Finish").click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Your labels are in labels.csv")).to_be_visible()
    assert project.finished.wait(30)


def test_of_many_classes_the_likeliest_lead_except_on_audit_rows(page, project):
    project.messages(n_classes=24, n_rows=240)
    (client := project.open()).save(first(project, 72))
    client.wait()
    page.goto(client.address)
    names = page.locator(".option .name")
    expect(names.first).to_have_text(project.truth[shown(page)])
    name = press(page, *"tlo")
    expect(names).to_have_text(["tloan", "Add the class “tlo”"])
    press(page, "Enter")
    assert saved(page, project)[name] == "tloan"
    for _ in range(8):
        press(page, "ArrowRight")
    expect(page.get_by_text("Audit row: drawn at random")).to_be_visible()
    names.last.scroll_into_view_if_needed()  # which draws the rest
    expect(names).to_have_text(sorted(set(project.truth.values())))
    expect(page.locator(".chance, .option.active")).to_have_count(0)
    name = press(page, "1")
    assert saved(page, project)[name] == "bcard"
    assert project.read()["status"][name] == "audit"


def test_tags_and_numbers(page, project):
    project.messages()
    page.goto(project.open(task="tags", classes=project.classes()).address)
    a, b = (
        press(page, "1", "2", "3", "2", *"new", "Enter", "Enter"),
        press(page, "Enter"),
    )
    assert saved(page, project) == {a: "card;fee;new", b: ";"}

    project.close()
    Path("labels.csv").unlink()
    table = {"size": range(30), "shade": ["dark", "pale"] * 15}
    pd.DataFrame(table).to_csv("table.csv", index=False)
    page.goto(project.open("table.csv", task="number").address)
    a = press(page, *"1,234", "Enter")
    expect(page.get_by_text("Write one number")).to_be_visible()
    assert page.locator("dd").all_inner_texts()[1] == table["shade"][int(a) - 1]
    assert press(page, "Backspace", "Enter") == a
    b = press(page, *"-2.50", "Enter")
    assert saved(page, project) == {a: "1.23", b: "-2.5"}
    press(page, "ArrowLeft")
    assert saved(page, project) == {a: "1.23", b: ""}


def test_a_grid_of_images_is_corrected_and_saved_at_once(page, project):
    project.photos()
    (client := project.open("photos")).save(before := first(project, 6))
    client.wait()
    page.goto(client.address)
    expect(page.locator("#stage img")).to_have_js_property("naturalWidth", 16)
    page.get_by_role("button", name="Grid").click()
    expect(page.locator(".tile")).to_have_count(12)
    expect(page.locator(".tile .guess")).to_have_count(11)  # and one for the audit
    tiles = page.locator(".tile").evaluate_all(
        "all => all.map(tile => tile.dataset.id)"
    )
    # The audit's row leads, then the guesses of blue. Each answer is saved at once.
    for key in ("1", "1", "Delete", "ArrowLeft", "2", "Control+z"):
        page.wait_for_timeout(260)
        page.keyboard.press(key)
    assert project.truth[tiles[1]] == "blue"
    corrected = before | {tiles[0]: "red", tiles[1]: "red", tiles[2]: ""}
    assert saved(page, project) == corrected
    assert list(project.read()["status"][tiles[:3]]) == ["audit", "", "skip"]
    page.wait_for_timeout(450)  # to look at the guesses
    page.keyboard.press("Shift+Enter")
    accepted = {name: project.truth[name] for name in tiles[3:]}
    assert saved(page, project) == corrected | accepted
    page.keyboard.press("Control+z")
    expect(page.get_by_role("button", name="Accept 9 guesses")).to_be_visible()
    assert saved(page, project) == corrected | dict.fromkeys(accepted, "")


def test_a_search_shows_its_finds_and_ranks_the_rest(page, project):
    project.messages()
    labels = {k: v if v == "fee" else "no" for k, v in first(project, 12).items()}
    (client := project.open(find="fee")).save(labels)
    client.wait()
    page.goto(client.address + "#progress")
    expect(page.get_by_role("img", name="Found: 4 at 12 labels")).to_be_visible()
    go(page, "Predictions")
    expect(page.locator(".entry .chip")).to_have_text(["fee"] * 26 + ["no"] * 22)


def test_looking_back(page, project):
    project.messages()
    (client := project.open()).save(first(project, 30) | {"m4": "card", "m5": "fees"})
    client.wait()
    page.goto(client.address + "#classes")
    page.get_by_label("Name of a new class").fill("other")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Rename or merge other")).to_be_visible()
    page.get_by_label("Rename or merge fees").click()
    page.keyboard.type("fee")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.locator(".classes .name")).to_have_text(
        ["card", "loan", "fee", "other"]
    )

    go(page, "Review")
    page.get_by_label("Show").select_option("suspects")
    expect(page.locator(".entry").first).to_contain_text("model: loan")
    page.locator(".entry").first.press("Enter")
    page.keyboard.press("2")
    assert saved(page, project) == first(project, 30)
    page.get_by_label("Show").select_option("")
    page.get_by_label("Search").fill("M2 FEE")
    expect(page.locator(".entry .id")).to_have_text(["m29", "m26", "m23", "m20", "m2"])

    client.wait()
    go(page, "Predictions")
    page.get_by_label("Class").select_option(label="loan (20)")
    expect(page.locator(".entry .summary")).to_have_text([re.compile("loan")] * 20)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download predictions").click()
    assert project.read(download.value.path())["label"].to_dict() == project.truth

    go(page, "Progress")
    expect(page.get_by_text("No curve yet")).to_be_visible()
    expect(page.get_by_role("row", name="loan 10")).to_be_visible()
    client.label(project.truth, 20)
    expect(page.get_by_role("img", name="100% at 10 labels")).to_be_visible()
    expect(page.get_by_text("Audit next")).to_be_visible()
    expect(page.locator(".stat .value").nth(1)).to_have_text("34% to 100%")
    client.post("audit", rows=12)
    client.label(project.truth, 12)
    expect(page.get_by_text("You can stop")).to_be_visible()


def test_unsaved_answers_say_so_and_outlast_a_full_disk_and_a_restart(
    page, project, monkeypatch
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.messages()
    page.goto(project.open(classes=project.classes()).address)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        a = press(page, "1")
        expect(page.get_by_text("No space left on device")).to_be_visible()
        page.reload()
        expect(page.locator("#saved")).to_have_text("1 not saved")
    assert saved(page, project) == {a: "card"}

    project.close()
    b, c = press(page, "2"), press(page, "3")
    expect(page.get_by_text("connection to skbayes-al is lost")).to_be_visible()
    expect(page.locator("#saved")).to_have_text("2 not saved")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download unsaved").click()
    assert project.read(download.value.path())["label"].to_dict() == {
        b: "loan",
        c: "fee",
    }
    page.goto(project.open(port=project.port).address)
    assert saved(page, project) == {a: "card", b: "loan", c: "fee"}


def test_users_text_stays_text_and_fits_a_phone(page, project, monkeypatch):
    def fail():
        raise RuntimeError(markup)

    markup = "<img src=x onerror=document.title='run'><b>" + "w" * 100
    frame = project.messages()
    frame.assign(message=frame["message"] + markup).to_csv("data.csv", index=False)
    (client := project.open()).save({"m0": markup, "m1": "loan", "m2": "__proto__"})
    client.wait()
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(client.address)
    for screen in ("Label", "Progress", "Classes", "Review", "Predictions"):
        go(page, screen)
        expect(page.locator("nav [aria-current]")).to_have_text(screen)
        expect(page.locator("main")).to_contain_text(markup)
        expect(page.locator("main img, main b")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    monkeypatch.setattr(project.queue.session, "refit", fail)
    client.save({"m3": "loan"})
    expect(page.locator("#banners")).to_contain_text(f"RuntimeError: {markup}")


def test_unsaved_answers_outlast_a_change_to_the_folder(page, project):
    project.photos()
    page.goto(project.open("photos", classes=project.classes()).address)
    shown(page)
    project.close()
    a, b = press(page, "1"), press(page, "2")
    expect(page.locator("#saved")).to_have_text("2 not saved")
    Image.new("RGB", (9, 9)).save("photos/0 new.png")
    Image.new("RGB", (8, 8)).save(f"photos/{b}")  # another photo takes its name
    page.goto(project.open("photos", port=project.port).address)
    expect(page.locator("#saved")).to_have_text("1 not saved")
    assert project.saved() == {a: "red"}
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download unsaved").click()
    assert project.read(download.value.path())["label"].to_dict() == {b: "blue"}
    page.get_by_role("button", name="Discard").click()
    page.reload()
    assert saved(page, project) == {a: "red"}


def test_downloaded_answers_join_the_labels_file_after_the_port_is_lost(page, project):
    project.messages()
    page.goto(project.open(classes=project.classes()).address)
    a = press(page, "1")
    saved(page, project)
    project.close()
    press(page, "ArrowLeft")
    assert press(page, "2") == a
    b, c = press(page, "1"), press(page, "1")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download unsaved").click()
    download.value.save_as("unsaved.csv")

    with socket.create_server(("127.0.0.1", last := project.port)):
        client = project.open()
    assert f"last ran on port {last}" in client.sync()["state"]["warnings"][0]
    client.save({c: "fee"})  # asked again, and answered otherwise
    for files in (["unsaved.csv", "labels.csv"], ["labels.csv", "unsaved.csv"]):
        assert project.reread(*files) == {a: "loan", b: "card", c: "fee"}


def test_answers_that_the_last_release_kept_in_the_browser_are_saved(page, project):
    project.messages()
    page.goto(project.open().address)
    frame = pd.read_csv("data.csv", dtype=object)
    paths = [os.path.realpath(name) for name in ("data.csv", "labels.csv")]
    facts = [*paths, "classes", frame["id"].tolist(), frame.to_csv()]
    prefix = f"skbayes-al/1/{hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]}/"
    change = {"key": "1", "id": "m7", "label": "loan", "status": "audit", "was": ""}
    page.evaluate(
        "([k, v]) => localStorage.setItem(k, v)", [f"{prefix}1", json.dumps(change)]
    )
    page.reload()
    assert saved(page, project) == {"m7": "loan"}
    assert project.read()["status"]["m7"] == "audit"
    assert page.evaluate("localStorage.length") == 0


def test_a_second_edit_does_not_hide_the_notice_of_a_loss(page, project):
    project.messages()
    (client := project.open()).save(first(project, 3))
    page.goto(client.address)
    project.edit(project.read()[:2].to_csv())
    expect(page.get_by_text("a copy is in removed-1-labels.csv")).to_be_visible()
    project.edit(project.read().assign(note="mine").to_csv())
    expect(page.get_by_text("was changed outside the page")).to_have_count(2)
    expect(page.get_by_text("a copy is in removed-1-labels.csv")).to_be_visible()


def test_a_skipped_audit_row_stays_one_and_a_case_is_no_new_class(page, project):
    project.messages()
    (client := project.open(classes=project.classes())).post("audit", rows=1)
    page.goto(client.address)
    name = press(page, "ArrowRight")
    saved(page, project)
    page.goto(project.open().address + "#review")
    page.get_by_label("Show").select_option("skipped")
    page.locator(".entry").click()
    page.keyboard.type("LOAN")
    expect(page.locator(".option .name")).to_have_text(["loan"])
    page.keyboard.press("Enter")
    assert saved(page, project) == {name: "loan"}
    assert project.read()["status"][name] == "audit"
