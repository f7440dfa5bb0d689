"""A folder of documents on the page."""

from pathlib import Path

import numpy as np
import pandas as pd

from .steps import entry, expect, visit


def test_a_long_document_is_shown_whole_and_keeps_its_label(project):
    Path("docs").mkdir()
    texts = {f"{i}.md": f"<b>{i}</b> a line\n" * 3000 + "The end." for i in range(3)}
    for name, text in texts.items():
        Path("docs", name).write_text(text)
    tab = project.open("docs", model="builtin")
    [item] = tab.label(dict.fromkeys(texts, "keep"), 1)
    assert item["cells"] == [["text", texts[item["id"]]]]
    project.close()
    assert len(project.read()["text"].iloc[0]) < 32_767
    Path("docs", item["id"]).rename("docs/renamed.txt")
    project.open("docs", model="builtin")
    assert project.reread("labels.csv", data="docs") == {"renamed.txt": "keep"}


def test_a_long_path_does_not_squeeze_a_list(page, project):
    Path("docs").mkdir()
    for name in (long := f"{'scanned_letter_' * 4}.txt", "b.txt"):
        Path("docs", name).write_text(f"A letter named {name[:5]}")
    (client := project.open("docs", model="builtin")).save({long: "card_arrival"})
    visit(page, client, "review")
    for width, most in [(1280, 80), (375, 140)]:
        page.set_viewport_size({"width": width, "height": 720})
        assert entry(page, long).bounding_box()["height"] < most


def test_a_row_of_only_a_vector_says_so(page, project):
    vectors = np.random.default_rng(0).normal(size=(5, 16)).tolist()
    pd.DataFrame({"v": vectors}).to_json("data.jsonl", orient="records", lines=True)
    visit(page, project.open("data.jsonl"))
    expect(page.locator("#stage")).to_contain_text("only an id and a vector")
