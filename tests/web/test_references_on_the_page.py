"""Screening references on the page."""

from pathlib import Path

from skbayes_al.cli import main

from .steps import button, expect, visit


def test_the_title_leads_and_the_finds_can_be_downloaded(page, project):
    rows = [f"{2000 + i},We studied {'sleep ' * i}at night.,Naps {i}" for i in range(9)]
    Path("data.csv").write_text("\n".join(["Year,Abstract,Title", *rows]))
    visit(page, client := project.open(find="yes"))
    expect(page.locator("#stage dt")).to_have_text(["Title", "Abstract", "Year"])
    visit(page, client, "progress")
    button(page, "Download found (RIS)").click()
    expect(page.get_by_text("No reference is labelled 'yes' yet")).to_be_visible()

    client.save({"1": "no", "2": "yes"})
    visit(page, client, "predictions")
    with page.expect_download() as download:
        button(page, "Download found (RIS)").click()
    flags = ["--labels", "labels.csv", "--find", "yes", "--out", "included.ris"]
    assert main(["predict", "data.csv", *flags]) == 0
    assert download.value.path().read_bytes() == Path("included.ris").read_bytes()
    assert Path("included.ris").read_text(encoding="utf-8").count("TI  - ") == 1
