"""Whatever a person does, the store holds what they last said."""

import io
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from skbayes_al.cli import main
from skbayes_al.labeling import Job, Notes, Session, Store, open_source
from skbayes_al.labeling._store import _page_file
from skbayes_al.web._queue import Change, RowQueue
from skbayes_al.web._views import Views

SKIP = object()
NAMES = st.sampled_from(["card", "loan", "fee", "café", "=x"])
NUMBERS = st.integers(0, 999)
LABELS = Path("labels.csv")


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Person(RuleBasedStateMachine):
    """``said`` has each text's last answer, and labels in the order first given."""

    @initialize(has_ids=st.booleans(), has_column=st.booleans())
    def start(self, has_ids, has_column):
        self.folder = tempfile.TemporaryDirectory(dir=".")
        self.home = pytest.MonkeyPatch()
        self.home.chdir(self.folder.name)
        self.has_ids, self.column = has_ids, "topic" if has_column else None
        self.texts, self.parts, self.copies, self.keys = [], [], [], itertools.count()
        self.texts += [
            f"message {word} about {word}"
            for word in ["ant", "bee", "cow", "doe", "elk", "fox"]
        ]
        self.given = dict(zip(self.texts, ["card", "loan"] * has_column, strict=False))
        self.said, self.audit = dict(self.given), set()
        self.classes = list(self.given.values())
        self.restart()

    def teardown(self):
        if hasattr(self, "home"):
            self.home.undo()
            self.folder.cleanup()

    def job(self):
        files = [*self.parts, LABELS]
        return Job(
            Path("data.csv"),
            files,
            label_column=self.column,
            text=["text"],
            model="builtin",
        )

    @rule()
    def restart(self):
        frame = pd.DataFrame(
            {"text": self.texts, "topic": [self.given.get(x, "") for x in self.texts]}
        )
        frame = (
            frame.assign(id=frame["text"].str.split().str[1]) if self.has_ids else frame
        )
        frame.drop(columns=[] if self.column else "topic").to_csv(
            "data.csv", index=False
        )
        job = self.job()
        self.store = Store(job, open_source(job, Notes()), Notes(), writes=True)
        self.queue = RowQueue(Session(job, store=self.store))

    def send(self, number, label, status=""):
        text = self.texts[row := number % len(self.texts)]
        was = self.said.get(text, SKIP)
        reason = "audit" if number % 5 == 0 and was is SKIP else ""
        change = Change(
            str(next(self.keys)),
            self.store.source.ids[row],
            label,
            status,
            "" if was is SKIP else was,
            reason,
        )
        assert self.queue.save([change]) == ({}, [])
        if reason and (label or status):
            self.audit.add(text)
        if was is SKIP or not label:
            self.said.pop(text, None)
        if label or status:
            self.said[text] = label or SKIP

    @rule(number=NUMBERS, name=NAMES)
    def answer(self, number, name):
        self.send(number, name)
        self.classes += [name] * (name not in self.classes)

    @rule(number=NUMBERS)
    def undo(self, number):
        self.send(number, "")

    @rule(number=NUMBERS)
    def skip(self, number):
        self.send(number, "", "skip")

    @rule(name=NAMES)
    def add_a_class(self, name):
        self.store.add_class(name)
        self.classes += [name] * (name not in self.classes)

    @precondition(lambda self: self.classes)
    @rule(number=NUMBERS, new=NAMES)
    def rename_or_merge(self, number, new):
        self.queue.rename_class(old := self.classes[number % len(self.classes)], new)
        self.said = {text: new if x == old else x for text, x in self.said.items()}
        kept = [
            x for x in self.classes if x != old or old == new or new not in self.classes
        ]
        self.classes = [new if x == old else x for x in kept]

    @rule(seed=NUMBERS)
    def sort_the_data(self, seed):
        self.texts = np.random.default_rng(seed).permutation(self.texts).tolist()
        self.restart()

    @rule()
    def append_rows(self):
        self.texts += [f"message w{(n := len(self.texts))} about w{n}"]
        self.restart()

    @precondition(lambda self: LABELS.exists())
    @rule(column=st.sampled_from(["label", "text", "record"]))
    def sort_the_file(self, column):
        self.queue.save([])
        read(LABELS).sort_values(column).to_csv(LABELS, index=False)

    @precondition(lambda self: LABELS.exists())
    @rule(seed=NUMBERS)
    def split_the_file(self, seed):
        self.queue.save([])
        rows = read(LABELS)
        moved = np.random.default_rng(seed).random(len(rows)) < 0.5
        self.parts.insert(seed % 2, Path(f"part-{len(self.parts)}.csv"))
        rows[moved].to_csv(f"part-{len(self.parts) - 1}.csv", index=False)
        rows[~moved].to_csv(LABELS, index=False)
        self.restart()

    @precondition(lambda self: LABELS.exists() and b"/saved." in LABELS.read_bytes())
    @rule()
    def open_in_an_editor(self):
        self.copies.append(LABELS.read_bytes())

    @precondition(lambda self: self.copies)
    @rule(number=NUMBERS, is_stopped=st.booleans())
    def save_an_older_copy(self, number, is_stopped):
        LABELS.write_bytes(self.copies[number % len(self.copies)])
        if is_stopped:
            self.restart()

    @invariant()
    def the_store_holds_what_was_last_said(self):
        job = self.job()
        job = job if LABELS.exists() else Job(job.data, label_column=self.column)
        as_commands_read = Session(job).store
        self.queue.save([])  # as the page does every second
        for store in (as_commands_read, self.store):
            answers = store.answers
            rows = np.flatnonzero(~answers.unanswered)
            assert {self.texts[i]: answers.label[i] or SKIP for i in rows} == self.said
            assert {
                self.texts[i] for i in np.flatnonzero(answers.reason == "audit")
            } == self.audit
            rows = answers.oldest_first(np.flatnonzero(answers.label != ""))
            assert [self.texts[i] for i in rows if self.texts[i] not in self.given] == [
                text
                for text, x in self.said.items()
                if x is not SKIP and text not in self.given
            ]
            if LABELS.exists():
                assert store.classes == self.classes
            else:
                self.classes = store.classes

    @precondition(
        lambda self: (
            LABELS.exists()
            and len({x for t, x in self.said.items() if t not in self.audit} - {SKIP})
            > 1
        )
    )
    @rule()
    def the_page_and_predict_agree(self):
        self.queue.session.embed()
        from_the_page = Views(self.queue).predictions_file()
        flags = ["--label", "topic"] if self.column else []
        files = map(str, self.job().labels)
        assert (
            main(["predict", "data.csv", "--text", "text", *flags, "--labels", *files])
            == 0
        )
        assert from_the_page == Path("predictions.csv").read_bytes()
        given = read(io.BytesIO(from_the_page)).query("source == 'given'")
        assert set(given["text"]) == {t for t, x in self.said.items() if x is not SKIP}


def test_any_history(project, monkeypatch):
    monkeypatch.setattr(_page_file, "_SETTLING_SECONDS", 0)
    limits = settings(
        max_examples=40,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Person, settings=limits)
