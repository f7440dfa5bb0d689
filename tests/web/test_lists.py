"""Review and Predictions show every row once, and say what is so now."""

from pathlib import Path

import pytest

from skbayes_al.cli import main

from .steps import (
    answer,
    button,
    change,
    entry,
    expect,
    go,
    ids,
    pause,
    saved,
    shown,
    taught,
    visit,
)


def first_page(page):
    expect(button(page, "Show more")).to_be_visible()
    return ids(page.locator(".entry"))


def whole_list(page):
    """Press "Show more" to the end, and return the rows."""
    entries = page.locator(".entry")
    while button(page, "Show more").count():
        n_rows = entries.count()
        pause(page, 0.3)
        button(page, "Show more").click()
        expect(entries).not_to_have_count(n_rows)
    return ids(entries)


def test_review_loses_no_row_after_some_leave_its_class(page, project):
    project.messages(n_rows=180)
    client, labels = taught(project, 170)
    visit(page, client, "review").get_by_label("Class").select_option("card")
    expect(page.locator(".entry .chip")).to_have_text(["card"] * 48)
    for row in first_page(page)[:3]:
        change(page, row, "2")
        expect(entry(page, row).locator(".chip")).to_have_text("loan")
    assert whole_list(page) == [row for row in labels if labels[row] == "card"][::-1]


def test_review_repeats_no_row_after_another_tab_labels_more(page, project):
    project.messages()
    client, labels = taught(project, 60)
    first_page(visit(page, client, "review"))
    client.save({"m70": "loan", "m71": "fee"})
    assert not client.sync({"id": "m2", "label": "card", "was": "fee"})["refused"]
    assert whole_list(page) == list(labels)[::-1]
    expect(entry(page, "m2").locator(".chip")).to_have_text("card")
    button(page, "Refresh").click()
    expect(page.locator(".entry .id").first).to_have_text("m71")


def test_predictions_keep_their_order_through_labels_and_a_refit(page, project):
    project.messages(n_rows=120)
    client, labels = taught(project, 9)
    first_page(visit(page, client, "predictions"))
    before = whole_list(page)
    page.reload()
    for row in first_page(page)[:3]:
        change(page, row, "2")
    saved(page, project)
    client.wait()
    assert whole_list(page) == before
    assert sorted(before) == sorted(set(project.truth) - set(labels))


def test_suspect_labels_go_on_past_the_first_page(page, project):
    project.messages()
    client, labels = taught(project, 75)
    visit(page, client, "review").get_by_label("Show").select_option("suspects")
    expect(page.get_by_text("likeliest to be wrong")).to_be_visible()
    change(page, ids(page.locator(".entry"))[0], "Enter")
    assert sorted(whole_list(page)) == sorted(labels)


@pytest.mark.parametrize("where", ["suspects", "download"])
def test_there_is_no_model_yet_goes_once_there_is_one(page, project, where):
    project.messages()
    client = project.open()
    if where == "suspects":
        visit(page, client, "review").get_by_label("Show").select_option("suspects")
    else:
        button(visit(page, client, "predictions"), "Download predictions").click()
    excuses = page.get_by_text("There is no model yet")
    expect(excuses).to_have_count(1 if where == "suspects" else 2)
    client.label(project.truth, 30)
    expect(excuses).to_have_count(0)
    expect(page.locator(".entry").first).to_be_visible()


def test_a_searchs_download_is_the_file_of_predict(page, project):
    project.messages()
    client, _ = taught(project, 12, names={"card": "no", "loan": "no"}, find="fee")
    with visit(page, client, "predictions").expect_download() as download:
        button(page, "Download predictions").click()
    assert main(["predict", "data.csv", "--labels", "labels.csv", "--find", "fee"]) == 0
    assert download.value.path().read_bytes() == Path("predictions.csv").read_bytes()


def test_audit_rows_come_first_when_more_are_asked_for(page, project):
    project.messages(n_rows=300)
    client, before = taught(project, 9)
    shown(visit(page, client))
    go(page, "Progress")
    button(page, "Audit 50 more rows").click()
    expect(page.locator("nav [aria-current]")).to_have_text("Label")
    rows = [answer(page, key) for key in "123123"]
    assert set(saved(page, project)) == {*before, *rows}
    assert list(project.read()["status"][rows]) == ["audit"] * 6
