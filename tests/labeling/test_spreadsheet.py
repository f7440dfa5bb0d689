"""Our files, opened and saved by a real spreadsheet: LibreOffice, headless."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Notes, Session, Store, open_source

CLASSES = ["Männchen", "кошка", "猫", "007", "6.0", "true", "=1+1", "a,b", 'say "hi"']
# Comma, quotes, UTF-8 and from line 1. Like Excel, it then reads dates and per cents.
AS_CSV = "44,34,76,1,,1033,false,true"


@pytest.fixture(scope="module")
def resave(tmp_path_factory):
    """A function that opens files and saves them, in a format, in a new folder."""
    lack = (
        pytest.fail if os.environ.get("SKBAYES_AL_REQUIRE_SPREADSHEET") else pytest.skip
    )
    if not (program := shutil.which("soffice")):
        lack("These tests need LibreOffice's soffice on the PATH")
    pytest.importorskip("openpyxl")
    profile = tmp_path_factory.mktemp("profile").as_uri()

    def resave(files, kind, is_told_utf8=True):
        folder = Path(f"{Path(files[0]).suffix[1:]}-to-{kind}")
        words = [program, f"-env:UserInstallation={profile}", "--headless"]
        words += [f"--infilter=CSV:{AS_CSV}"] * (
            is_told_utf8 and files[0].endswith(".csv")
        )
        target = "csv:Text - txt - csv (StarCalc):44,34,76" if kind == "csv" else kind
        words += ["--convert-to", target, "--outdir", folder, *files]
        subprocess.run(words, check=True, capture_output=True, timeout=300)
        return [folder / Path(name).with_suffix(f".{kind}") for name in files]

    return resave


def held(files):
    answers = Session(Job(Path("data.csv"), files, classes=Path("classes.txt"))).answers
    rows = answers.oldest_first(np.flatnonzero(~answers.unanswered))
    return [(row, answers.label[row], answers.reason[row]) for row in rows]


@pytest.mark.parametrize("is_told_utf8", [True, False])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_labels_come_back_whole(user, resave, kind, is_told_utf8):
    import openpyxl

    ids = [f"{i:03}" for i in range(20)] + [f"2024-1-{i}" for i in range(1, 21)]
    columns = {
        "id": ids,
        "text": [f"=A{i} Größe {i}\nи ещё 行 {i}" for i in range(40)],
        "share": [f"{i}.50%" for i in range(40)],
        "long": [str(10**17 + 7 * i) for i in range(40)],
    }
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    Path("classes.txt").write_text("\n".join(CLASSES), "utf-8")
    user.run("suggest data.csv -n 9 --audit 2 --out next.xlsx")
    book = openpyxl.load_workbook("next.xlsx")
    for row, name in enumerate(CLASSES + CLASSES[:2], 2):
        book.active.cell(row, 2, name).data_type = "s"
    book.save("next.xlsx")

    job = Job(
        Path("data.csv"),
        [Path("next.xlsx"), Path("page.csv")],
        classes=Path("classes.txt"),
    )
    store = Store(job, open_source(job, Notes()), Notes(), writes=True)
    first, *rest = np.flatnonzero(store.answers.open)
    for row, name in zip(rest, CLASSES * 2, strict=False):
        store.label(row, name, "" if row % 7 else "audit")
    store.skip(first)
    store.forget(store.answers.training.argmax())
    user.run("review data.csv --labels next.xlsx page.csv -n 5")

    before = held([*job.labels, Path("review.csv")])
    assert len(before) == 29 and {label for _, label, _ in before} == {"", *CLASSES}
    saved = resave(["next.xlsx"], kind) + resave(
        ["page.csv", "review.csv"], kind, is_told_utf8
    )
    if kind == "csv":  # it did reformat them
        assert not user.read(saved[1]).iloc[:, 0].equals(user.read("page.csv")["id"])
    assert held(saved) == before
