"""A small table, and people who label it from sessions or from files."""

from pathlib import Path

import numpy as np
import pandas as pd

from skbayes_al.labeling import Job, Notes, Session, Store, open_source

TEAM = ("ann", "bob", "cy")
CLASSES = np.array(["cat", "dog", "owl"], dtype=object)


def table(n_rows=300):
    """Write data.csv, whose ids are the rows' positions. Return the true classes."""
    rng, kinds = np.random.default_rng(0), np.arange(n_rows) % 3
    X = (3 * np.eye(3)[kinds] + rng.normal(0, 0.5, (n_rows, 3))).round(3)
    frame = pd.DataFrame(X, columns=["x", "y", "z"])
    frame.insert(0, "id", [f"r{i}" for i in range(n_rows)])
    frame.to_csv("data.csv", index=False)
    return CLASSES[kinds]


def store(*files, writes=False, may_conflict=False, **flags):
    job = Job(Path("data.csv"), [*map(Path, files)], **flags)
    source = open_source(job, notes := Notes())
    return Store(job, source, notes, writes=writes, may_conflict=may_conflict)


def page(by, team=TEAM, **flags):
    """Return the store of one person's page."""
    return store(f"labels-{by}.csv", writes=True, by=by, team=team, **flags)


def session(of):
    found = Session(of.job, store=of)
    found.embed()
    found.refit()
    return found


def answer(of, rows, labels, reason=""):
    with of.saving():
        for row, label in zip(rows, labels, strict=True):
            of.label(int(row), label, reason)


def votes(of, row):
    return sorted((x.by, x.label) for x in of.answers.votes[row] if not x.is_ruling)
