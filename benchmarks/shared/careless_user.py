"""A scripted user with bad habits, at the commands or the page, and synthetic data."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.command_user import read, run
from skbayes_al import labeling
from skbayes_al.web import RowQueue
from skbayes_al.web._routes import make_app

SHOWN = ["id", "x", "z", "channel"]


def tickets(
    rng: np.random.Generator, n_rows: int, hard: float, channel: str = ""
) -> pd.DataFrame:
    """Make rows whose label shows in x, except that a share ``hard`` have the other.

    Nothing marks those, so the model is wrong at any confidence: the worst case.
    """
    looks_urgent, is_hard = rng.random((2, n_rows)) < [[0.25], [hard]]
    x = np.where(looks_urgent, 3, -3) + rng.normal(size=n_rows)
    label = np.where(looks_urgent != is_hard, "urgent", "other")
    channels = channel or rng.choice(["web", "mail"], n_rows)
    return _frame(rng, x, channels, label, is_hard)


def papers(rng: np.random.Generator, n_rows: int, hidden: float) -> pd.DataFrame:
    """Make rows of which a fifth are relevant. A share of those are ranked last."""
    is_relevant, is_hidden = rng.random((2, n_rows)) < [[0.2], [hidden]]
    x = np.where(is_relevant & ~is_hidden, 3, -3) + rng.normal(size=n_rows)
    label = np.where(is_relevant, "relevant", "other")
    return _frame(
        rng, x - (is_relevant & is_hidden), "web", label, is_relevant & is_hidden
    )


def _frame(rng, x, channel, label, is_hard) -> pd.DataFrame:
    ids = [f"r{name:x}" for name in rng.integers(2**48, size=len(x))]
    columns = {"x": x.round(3), "z": rng.normal(size=len(x)).round(3)}
    return pd.DataFrame(
        {"id": ids, **columns, "channel": channel, "truth": label, "hard": is_hard}
    )


class Careless:
    """Works in the current folder. ``on_hard`` is what becomes of a hard drawn row."""

    def __init__(self, rows: pd.DataFrame, *flags: str, on_hard: str = "label") -> None:
        self.flags, self.on_hard, self.files = list(flags), on_hard, []
        self.columns = SHOWN
        self.save(rows)

    def save(self, rows: pd.DataFrame) -> None:
        """Write the data. Without an id column, the rows go by their numbers."""
        if "id" not in self.columns:
            rows = rows.assign(id=[str(i + 1) for i in range(len(rows))])
        self.rows = rows.set_index("id", drop=False)
        rows[self.columns].to_csv("data.csv", index=False)

    def run(self, command: str, *flags: object) -> str:
        labels = ["--labels", *self.files] if self.files else []
        return run(command, "data.csv", *labels, *self.flags, *flags)

    def ask(self, *flags: object) -> str:
        """Run suggest, and fill in what it writes."""
        out = Path(f"round-{len([*Path().glob('round-*')])}.csv")
        said = self.run("suggest", "--out", out, *flags)
        if not out.exists() or "You can stop" in said:
            return said
        lines = read(out)
        rows = self.rows.loc[lines["id"]]
        lines["label"] = rows["truth"].to_numpy()
        avoided = rows["hard"].to_numpy() & (lines["status"] != "")
        if self.on_hard != "label":
            lines.loc[avoided, "label"] = ""
        if self.on_hard == "skip":
            lines.loc[avoided, "status"] = "skip"
        if self.on_hard == "delete from the data":
            self.save(self.rows.drop(lines["id"][avoided]))
        if self.on_hard.startswith("delete"):
            lines = lines[~avoided]
        lines.to_csv(out, index=False)
        self.files.append(out)
        return said

    def merge(self, keep_stamps: bool) -> None:
        """Paste all the labels into one file, and sort it by label."""
        lines = pd.concat(map(read, self.files)).sort_values("label", kind="stable")
        kept = lines if keep_stamps else lines[["id", "label", "status"]]
        kept.to_csv("merged.csv", index=False)
        self.files = [Path("merged.csv")]

    @contextmanager
    def page(self, **flags: str) -> Iterator["Tab"]:
        """Serve the page's routes in this process, as the label command does."""
        self.files = [Path("labels.csv")]
        job, notes = (
            labeling.Job(Path("data.csv"), self.files, **flags),
            labeling.Notes(),
        )
        store = labeling.Store(
            job, labeling.open_source(job, notes), notes, writes=True
        )
        queue = RowQueue(labeling.Session(job, notes, store=store))
        queue.worker.start()
        try:
            yield Tab(self, queue)
        finally:
            queue.worker.stop()


class Tab:
    """Sends what a browser's tab does."""

    def __init__(self, user: Careless, queue: RowQueue) -> None:
        self.user, self.worker = user, queue.worker
        self.client = make_app(queue, "t", lambda: None).test_client()

    def get(self, path: str) -> bytes:
        return self.client.get(f"/{path}?token=t").data

    def post(self, path: str, **body: object) -> dict:
        return self.client.post(f"/api/{path}?token=t", json=body).get_json()

    def _sync(self, changes: list[dict], want: int = 0) -> dict:
        return self.post(
            "sync", tab="a", held={}, changes=changes, want=want, need=want
        )

    def state(self) -> dict:
        while self.worker.is_busy:
            time.sleep(0.005)
        return self._sync([])["state"]

    def label(self, n_rows: int) -> dict:
        """Answer the next rows, and return the state once the model has caught up."""
        self.state()
        changes = []
        for item in self._sync([], n_rows)["items"]:
            row = self.user.rows.loc[item["id"]]
            skips = self.user.on_hard == "skip" and row["hard"] and item["status"]
            answer = ("", "skip") if skips else (row["truth"], item["status"])
            changes.append(
                {"key": item["id"], "was": ""}
                | {name: item[name] for name in ("id", "reason", "checksum")}
                | dict(zip(("label", "status"), answer, strict=True))
            )
        assert not self._sync(changes)["refused"]
        return self.state()


def printed_interval(said: str) -> tuple[float, float] | None:
    found = re.search(r"Accuracy on .*95% interval (\d+)% to (\d+)%", said)
    return found and (int(found[1]) / 100, int(found[2]) / 100)
