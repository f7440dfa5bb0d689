"""A user in an empty folder, with small data and nothing to download."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
from PIL import Image

from skbayes_al.cli import main

TOPICS = {
    "card": ["card", "lost", "pin", "blocked"],
    "loan": ["loan", "borrow", "interest", "repay"],
    "NA": ["hello", "weather", "thanks", "bye"],
}
COLOURS = {"red": (200, 40, 40), "blue": (40, 40, 200)}


class User:
    def __init__(self, capsys):
        self.capsys = capsys
        self.truth = {}

    def run(self, line, status=0):
        """Run a command, and return what it printed (or its error)."""
        found = main(shlex.split(line.removeprefix("skbayes-al ")))
        out, err = self.capsys.readouterr()
        assert found == status, err
        assert status or not err
        return err if status else out

    def read(self, path):
        return pd.read_csv(path, dtype=str, keep_default_na=False)

    def fill(self, path):
        rows = self.read(path)
        rows.assign(label=rows["id"].map(self.truth)).to_csv(path, index=False)
        return rows["id"].tolist()

    def unstamp(self, path):
        """Make a file as it would be if typed by hand, or by release 0.1.0."""
        self.read(path).drop(columns=["by", "record"]).to_csv(path, index=False)

    def given(self):
        """Return the labels in predictions.csv that a person gave."""
        rows = self.read("predictions.csv").query("source == 'given'")
        return dict(zip(rows["id"], rows["label"], strict=True))

    def label(self, ids, path="labels.csv"):
        pd.DataFrame({"id": list(ids)}).to_csv(path, index=False)
        self.fill(path)

    def accuracy(self):
        rows = self.read("predictions.csv").query("source == 'model'")
        return (rows["label"] == rows["id"].map(self.truth)).mean()

    def messages(self, n_rows=120):
        """Write data.csv. Rows do not depend on how many follow them."""
        rng, rows, seen = np.random.default_rng(0), [], set()
        for i in range(n_rows):
            topic = list(TOPICS)[i % 3]
            words = [*rng.choice(TOPICS[topic], 3), *rng.choice(["my", "a", "the"], 2)]
            while tuple(words) in seen:  # copies would share their label
                words.append(rng.choice(["my", "a", "the"]))
            seen.add(tuple(words))
            rows.append({"id": f"{i:03}", "message": " ".join(words)})
            self.truth[f"{i:03}"] = topic
        (frame := pd.DataFrame(rows)).to_csv("data.csv", index=False)
        return frame

    def photos(self, n_images=24):
        rng = np.random.default_rng(0)
        for i in range(n_images):
            colour = list(COLOURS)[i % 2]
            pixels = COLOURS[colour] + rng.integers(-30, 30, (10 + i, 20, 3))
            path = Path("photos", ["a", "b/c é", ""][i % 3], f"{i}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(path)
            self.truth[path.relative_to("photos").as_posix()] = colour


@pytest.fixture
def user(tmp_path, monkeypatch, capsys):
    """A user of the base install, whose nets train briefly."""
    from skbayes_al.labeling import _task
    from skbayes_al.labeling._source import _encoders

    def brief(job, make=_task._net):
        if job.task == "number":
            return make(job).set_params(max_epochs=40)
        return make(job).set_params(max_epochs=25, calibration=None, n_samples=10)

    monkeypatch.setattr(_task, "_net", brief)
    monkeypatch.setattr(_encoders, "_has_extra", lambda: False)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    return User(capsys)


@pytest.fixture
def stored_imputer():
    """scikit-learn does not support pickles from its later versions."""
    if sklearn.__version__.startswith("1.7."):
        pytest.skip("the stored model's SimpleImputer needs scikit-learn 1.8")


@pytest.fixture
def vision_model(tmp_path, capsys):
    """The folder of a tiny model with random weights."""
    transformers = pytest.importorskip("transformers")
    import torch

    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.ResNetModel(config).save_pretrained(folder := tmp_path / "tiny")
    settings = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    capsys.readouterr()
    return folder


@pytest.fixture
def read_labels():
    """A function that opens labels files, and gives what they hold by position.

    ``rows`` is a list of ids, or a source.
    """
    from skbayes_al.labeling import Job, Notes, Source, Store

    def read(files, rows, **flags):
        source = rows if isinstance(rows, Source) else Source(Path("data"), rows)
        store = Store(
            Job(source.path, list(map(Path, files)), **flags), source, notes := Notes()
        )
        answers = store.answers
        labelled = answers.oldest_first(np.flatnonzero(answers.label != "")).tolist()
        listed = np.flatnonzero(answers.listed).tolist()
        return SimpleNamespace(
            label={row: answers.label[row] for row in labelled},
            status={row: answers.status(row) for row in listed},
            listed=listed,
            place=answers.place,
            reason=answers.reason,
            reviewed=set(np.flatnonzero(answers.reviewed)),
            notes=[note.text for note in notes],
        )

    return read
