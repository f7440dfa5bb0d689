"""A scripted user of the labelling commands, and data with its labels taken out.

Save penguins.csv under ``--data`` from https://allisonhorst.github.io/palmerpenguins/
(Gorman, Palmer Station LTER; CC0). features.py and images.py have the other sources.
"""

import contextlib
import io
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skbayes_al.cli import main
from skbayes_al.labeling import Job, Notes, Session, Store, open_source

Made = tuple[Path, dict[str, str]]  # DATA, and each id's true label


class User:
    """Runs the commands in this process, and answers from the true labels."""

    def __init__(self, data: Path, truth: dict[str, str], folder: Path, *flags) -> None:
        self.data, self.truth, self.folder, self.flags = data, truth, folder, flags
        self.files: list[Path] = []
        self.output = ""

    def run(self, command: str, *flags) -> None:
        labels = ["--labels", *self.files] if self.files else []
        self.output = run(command, self.data, *labels, *self.flags, *flags)

    def label(self, *flags) -> None:
        """Do one round: ask for rows, and fill them in."""
        self.run(
            "suggest", "--out", out := self.folder / f"{len(self.files)}.csv", *flags
        )
        rows = read(out)
        rows.assign(label=rows["id"].map(self.truth)).to_csv(out, index=False)
        self.files.append(out)

    def predict(self, *flags) -> pd.DataFrame:
        self.run("predict", "--out", out := self.folder / "predictions.csv", *flags)
        return read(out)

    def apply(self, data: Path) -> pd.DataFrame:
        """Save the model, and apply it to other data."""
        self.predict("--save-model", model := self.folder / "model.pkl")
        self.output += run(
            "apply", model, data, "--out", out := self.folder / "new.csv"
        )
        return read(out)

    def accuracy(self, predictions: pd.DataFrame) -> float:
        return (predictions["label"] == predictions["id"].map(self.truth)).mean()


def run(*words) -> str:
    """Run a command, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if main([str(word) for word in words]):
            raise SystemExit(f"{words[0]} failed.")
    return output.getvalue()


def open_session(job: Job, model: Any = None) -> Session:
    """Open a job as the commands do, but fail if its pretrained model is missing."""
    store = Store(job, open_source(job, notes := Notes()), notes, writes=True)
    session = Session(job, notes, store=store, model=model, may_fall_back=False)
    session.embed()
    return session


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def make_table(frame: pd.DataFrame, label: str, path: Path) -> Made:
    frame.drop(columns=label).to_csv(path, index=False)
    return path, {str(i): str(name) for i, name in enumerate(frame[label], start=1)}


def make_banking77(source: Path, folder: Path) -> Made:
    frame = read(source / "banking77_train.csv")
    return make_table(frame, "category", folder / "messages.csv")


def make_penguins(source: Path, folder: Path) -> Made:
    return make_table(read(source / "penguins.csv"), "species", folder / "penguins.csv")


def make_body_mass(source: Path, folder: Path) -> Made:
    frame = read(source / "penguins.csv").query("body_mass_g not in ['', 'NA']")
    return make_table(frame, "body_mass_g", folder / "penguins.csv")


def make_cats_dogs(source: Path, folder: Path, n_images: int = 2000) -> Made:
    """Copy random pictures to one folder, under names that do not show their class."""
    (folder := folder / f"{n_images}-pets").mkdir()
    truth = {}
    with zipfile.ZipFile(next(source.glob("*cats*dogs*.zip"))) as archive:
        names = sorted(n for n in archive.namelist() if re.search(r"/\d+\.jpg$", n))
        for i, name in enumerate(
            np.random.default_rng(0).permutation(names)[:n_images]
        ):
            (folder / f"{i:05}.jpg").write_bytes(archive.read(name))
            truth[f"{i:05}.jpg"] = Path(name).parent.name.lower()
    return folder, truth
