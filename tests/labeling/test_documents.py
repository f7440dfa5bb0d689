"""A folder of text files, in every command."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Notes, open_source
from skbayes_al.labeling._source import _documents


def write(files, folder="docs"):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def letters(user, name):
    rows, topics = user.messages(30), user.truth
    user.truth = {name(i, topics[i]): topics[i] for i in topics}
    write(dict(zip(user.truth, rows["message"] + ".\r\nYours, A.", strict=True)))


def opened(folder="docs", **flags):
    source = open_source(Job(Path(folder), **flags), notes := Notes())
    return source, "\n".join(note.text for note in notes)


def test_the_loop_on_documents(user):
    letters(user, lambda i, _: f"in/{i}.{['txt', 'MD'][int(i) % 2]}")
    output = user.run("suggest docs -n 12")
    assert "Found 30 documents" in output
    assert "Wrote 12 documents to label" in output
    assert user.read("next.csv")["text"].str.endswith(".\nYours, A.").all()
    user.fill("next.csv")
    user.run("suggest docs --labels next.csv -n 0 --audit 6")
    user.fill("next-2.csv")
    user.run("review docs --labels next.csv")
    user.run("estimate docs --labels next.csv next-2.csv")
    user.run("predict docs --labels next.csv --save-model m.pkl --copy-to sorted")
    assert user.accuracy() == 1
    assert Path("sorted/card/000.txt").read_bytes().endswith(b".\r\nYours, A.")
    write({"a.md": "I want to borrow and repay", "b.txt": "my pin is blocked"}, "new")
    user.run("apply m.pkl new --out new.csv")
    assert user.read("new.csv")["label"].tolist() == ["loan", "card"]


def test_subfolders_name_the_classes(user):
    letters(user, lambda i, topic: f"{topic if int(i) < 15 else 'unsorted'}/{i}.txt")
    assert "the documents in unsorted" in user.run("predict docs --from-folders")
    assert len(user.given()) == 15
    assert user.accuracy() == 1


def test_labels_follow_documents_that_are_renamed_or_saved_again(user):
    letters(user, lambda i, _: f"{i}.txt")
    user.run("suggest docs -n 9")
    first, second, third, *_ = asked = user.fill("next.csv")
    expected = {name: user.truth[name] for name in asked}
    os.renames(f"docs/{first}", "docs/old/renamed.md")
    expected["old/renamed.md"] = expected.pop(first)
    write({second: Path("docs", second).read_text().encode("utf-16")})
    write({third: "Something else altogether."})
    del expected[third]
    assert "1 label went unused" in user.run("predict docs --labels next.csv")
    assert user.given() == expected


def test_other_documents_under_the_same_names_get_no_labels(user):
    letters(user, lambda i, _: f"{i}.txt")
    user.run("suggest docs -n 9")
    user.fill("next.csv")
    write({name: f"Minutes of meeting {name}" for name in user.truth}, "other")
    assert "wrong rows" in user.run("predict other --labels next.csv", status=1)


@pytest.mark.parametrize("data", ["docs", "long.csv"])
@pytest.mark.parametrize("out", ["next.csv", "next.xlsx"])
def test_long_texts_fit_a_spreadsheets_cells(user, data, out):
    if out.endswith("xlsx"):
        pytest.importorskip("openpyxl")
    texts = {f"{i}.txt": f"={i} a line,\n" * 4000 + "ab"[i % 2] for i in range(4)}
    write(texts)
    pd.DataFrame(texts.items(), columns=["id", "text"]).to_csv("long.csv", index=False)
    for _ in range(2):  # an unfilled file is ours to replace
        user.run(f"suggest {data} -n 2 --out {out}")
    rows = user.read(out) if out == "next.csv" else pd.read_excel(out, dtype=str)
    assert rows["text"].str.len().between(30_000, 32_000).all()
    rows = rows.assign(label=["x", "y"])
    for columns in (rows.columns, ["id", "label", "status", "text"]):
        rows[columns].to_csv("labels.csv", index=False)
        user.run(f"predict {data} --labels labels.csv")
        assert user.given() == dict(zip(rows["id"], "xy", strict=True))
    assert opened()[0].shown([1])["text"][0] == texts["1.txt"]


def test_encodings_are_read_and_faulty_files_are_named(user, monkeypatch):
    text = "Grüße aus München: wir möchten die Rechnung für März später zahlen."
    codecs = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    write({f"{codec}.txt": text.encode(codec) for codec in codecs})
    write({"utf-8.txt": f"{text}\0\f"})
    write({"empty.txt": " \n", "zip.txt": b"PK\3\4\0\0\1" * 9, "huge.md": "a" * 999})
    write({"README.md": "About these", "x.pdf": "%PDF-", "utf-8.docx": "PK"})
    monkeypatch.setattr(_documents, "MAX_FILE_BYTES", 500)
    source, told = opened()
    assert source.ids == sorted(f"{codec}.txt" for codec in codecs)
    assert set(source.table.frame["text"]) == {text}
    for part in [
        *("empty.txt (it is empty)", "zip.txt (it is not", "huge.md (it is over"),
        *("cp1252.txt: read as", "README.md", "1 file can't be read: x.pdf. Save"),
    ]:
        assert part in told
    monkeypatch.setattr(_documents, "MAX_BYTES", 100)
    assert "over 100 bytes" in user.run("suggest docs", status=1)


def test_a_named_encoding_does_not_apply_to_unicode_files(user):
    write({"a.txt": "Привет".encode("koi8-r"), "b.txt": "Привет"})
    assert set(opened(encoding="koi8-r")[0].table.frame["text"]) == {"Привет"}


@pytest.mark.parametrize("beside", ["{}.txt", "{}.png.txt", "labels/{}.txt"])
def test_images_with_captions_stay_images(user, beside):
    user.photos(3)
    write({beside.format(i): "a caption" for i in range(3)}, "photos")
    write({"README.md": "x", "classes.txt": "x", "a.txt": "x", "b.txt": "x"}, "photos")
    source, told = opened("photos")
    assert source.ids == sorted(user.truth)
    assert "give them their own folder" in told


def test_documents_with_a_few_pictures_are_documents(user):
    user.photos(2)
    write({f"note{i}.md": "text" for i in range(3)} | {"kinds.txt": "a\nb"}, "photos")
    source, told = opened("photos", classes=Path("photos/kinds.txt"))
    assert source.ids == ["note0.md", "note1.md", "note2.md"]
    assert "Found 3 documents" in told


def test_files_with_no_extension_go_by_their_content(user):
    write({"news/1": "first", "news/2": "second"})
    assert opened()[0].table.frame["text"].tolist() == ["first", "second"]
    user.photos(1)
    shutil.move("photos/a/0.png", "photos/0")
    assert opened("photos")[0].has_images


def test_a_folder_of_pdfs_is_told_what_to_do(user):
    write({"a.pdf": "%PDF-", "b.docx": "PK", "README": "x", "README.txt": "x"})
    assert "pdftotext" in user.run("suggest docs", status=1)


@pytest.mark.parametrize("name", ["pubmed.txt", "scopus.ris"])
def test_exports_of_references_are_not_documents(user, name):
    write({name: "\nPMID- 123\nOWN - NLM\nTI  - A title\n"})
    assert f"{name} is an export" in user.run("suggest docs", status=1)


def test_own_features_stand_for_the_documents_text(user):
    write({f"{i}.txt": f"this is letter number {i}" for i in range(6)})
    np.save("x.npy", np.random.default_rng(0).normal(size=(6, 16)))
    assert "TF-IDF" not in user.run("suggest docs --features x.npy")
    assert user.read("next.csv")["text"].str.startswith("this is").all()


def test_a_table_beside_one_note_is_not_a_folder_of_documents(user):
    write({"data.csv": "text\nhello\n", "requirements.txt": "numpy"})
    assert "data.csv as DATA" in user.run("suggest docs", 1)


def test_a_document_that_ends_in_half_a_character_is_read(user):
    write({"cut.txt": ("我的银行卡丢了" * 9).encode()[:-1]})
    assert opened()[0].shown([0])["text"].item() == ("我的银行卡丢了" * 9)[:-1]
