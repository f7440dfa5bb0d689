"""A folder of documents on the page."""

from pathlib import Path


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
