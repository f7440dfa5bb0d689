"""Describing, moving, deleting, renaming and merging classes."""

import re
from pathlib import Path

import pytest

from skbayes_al.cli import main

from .steps import (
    answer,
    button,
    expect,
    go,
    listed,
    option,
    pause,
    press,
    rename,
    saved,
    shown,
    taught,
    visit,
)


def expect_classes(page, *names):
    """Each name may be followed by its description."""
    starts = [re.compile(f"^{name}") for name in names]
    expect(page.locator(".classes .name")).to_have_text(starts)
    pause(page, 0.3)


def describe(page, name, text):
    button(page, f"Describe {name}").click()
    page.get_by_role("dialog").get_by_role("textbox").fill(text)
    press(page, "Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_class_that_a_typo_made_can_be_deleted(page, project):
    project.messages()
    flags = {"classes": listed("card_arrival", "lost_card")}
    answer(visit(page, project.open(**flags)), *"card arival")
    page.get_by_text("Add the class “card arival”").click()
    go(page, "Review")
    page.locator(".entry").click()
    pause(page)
    option(page, "card_arrival").click()
    go(page, "Classes")
    expect(page.locator(".classes .name")).to_have_count(3)
    expect(button(page, "Delete card_arrival")).to_have_count(0)  # it has a label
    button(page, "Delete card arival").click()
    expect_classes(page, "card_arrival", "lost_card")
    expect_classes(visit(page, project.open(**flags), "classes"), "card_", "lost_card")


@pytest.mark.parametrize("is_listed", [False, True], ids=["typed", "listed"])
def test_descriptions_keys_and_deletions_outlast_a_restart(page, project, is_listed):
    project.messages()
    flags = (
        {"classes": listed("card: old", "loan", "fee", "spare")} if is_listed else {}
    )
    client, before = taught(project, 3, **flags)
    if not is_listed:
        client.post("classes", name="spare")
    expect_classes(visit(page, client, "classes"), "card", "loan", "fee", "spare")
    describe(page, "card", about := "<b>Lost</b> or stolen: not late")
    button(page, "Move fee up").click()
    expect_classes(page, "card", "fee", "loan", "spare")
    button(page, "Move card down").click()
    expect_classes(page, "fee", "card", "loan", "spare")
    button(page, "Delete spare").click()
    expect_classes(page, "fee", "card", "loan")

    shown(visit(page, project.open(**flags)))
    expect(page.locator(".option .name")).to_have_text(["fee", f"card{about}", "loan"])
    row = answer(page, "1")
    assert saved(page, project) == before | {row: "fee"}


def test_each_change_to_the_classes_is_undone(page, project):
    project.messages()
    flags = {"classes": listed("card: plastic", "loan: money lent", "fee")}
    names = visit(page, project.open(**flags), "classes").locator(".classes .name")
    expect_classes(page, "card", "loan", "fee")

    def add():
        page.get_by_label("Name of a new class").fill("other")
        press(page, "Enter")

    earlier = []
    for step in (
        add,
        lambda: describe(page, "card", "lost or stolen"),
        button(page, "Move fee up").click,
        button(page, "Delete loan").click,
        lambda: rename(page, "card", "visa"),
    ):
        earlier.append(names.all_text_contents())
        step()
        expect(names).not_to_have_text(earlier[-1])
        pause(page, 0.3)
    for texts in earlier[::-1]:
        button(page, "Undo").click()
        expect(names).to_have_text(texts)
        pause(page, 0.35)
    visit(page, project.open(**flags), "classes")
    expect(names).to_have_text(earlier[0])


def test_no_old_name_outlasts_a_rename_a_merge_a_restart_and_predict(
    page, project, capsys
):
    project.messages()
    names = {"card": "plastic", "loan": "lending", "fee": "levy"}  # in no row's text
    flags = {"classes": listed("plastic: cards", "lending", "levy: fees")}
    client, _ = taught(project, 30, names=names, **flags)
    rename(visit(page, client, "classes"), "plastic", "visa")
    rename(page, "levy", "lending")

    (client := project.open(**flags)).wait()
    visit(page, client)
    for screen in ("Label", "Progress", "Classes", "Review", "Predictions"):
        go(page, screen)
        expect(page.locator("main")).to_contain_text("visa")
        expect(page.locator("body")).not_to_contain_text(re.compile("plastic|levy"))
    project.close()
    line = "predict data.csv --labels labels.csv --classes classes.txt"
    assert main(line.split()) == 0
    meant = {k: "visa" if v == "card" else "lending" for k, v in project.truth.items()}
    assert project.read("predictions.csv")["label"].to_dict() == meant
    written = Path("predictions.csv").read_text("utf-8") + capsys.readouterr().out
    assert not re.search("plastic|levy", written)
