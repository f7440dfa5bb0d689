"""Whatever a person does, the store holds what they last said."""

import io
import itertools
import tempfile
from dataclasses import replace
from functools import partial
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
WORDS = ["card", "loan", "fee", "café", "=x"]
NAMES = st.sampled_from(WORDS)
NUMBERS = st.integers(0, 999)
LABELS, CLASSES = Path("labels.csv"), Path("classes.txt")


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Person(RuleBasedStateMachine):
    """``said`` has each text's last answer, and labels in the order first given.

    ``classes`` has each class's description, in the order of the keys. ``history`` has
    this tab's undos. Answers that are not in it come from another tab.
    """

    @initialize(has_ids=st.booleans(), has_column=st.booleans(), has_file=st.booleans())
    def start(self, has_ids, has_column, has_file):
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
        self.file = {"card": "plastic", "fee": "charges"} if has_file else {}
        CLASSES.write_text("".join(f"{k}: {x}\n" for k, x in self.file.items()))
        self.classes = self.file | dict.fromkeys(self.given.values(), "") | self.file
        self.lines = {name: name for name in self.file}  # each one's class today
        self.is_arranged, self.seen = False, {}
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
            classes=CLASSES if self.file else None,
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
        self.history = []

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
        if label:
            self.note_class(label)
        if was is SKIP or not label:
            self.said.pop(text, None)
        if label or status:
            self.said[text] = label or SKIP

    def note_class(self, name):
        if name not in self.classes:
            is_back = self.lines.get(name) == ""
            self.classes[name] = self.file[name] if is_back else ""
            self.lines |= {name: name} if is_back else {}

    @rule(number=NUMBERS, name=NAMES)
    def answer(self, number, name):
        self.send(number, name)

    @rule(number=NUMBERS)
    def undo(self, number):
        self.send(number, "")

    @rule(number=NUMBERS)
    def skip(self, number):
        self.send(number, "", "skip")

    @rule(number=NUMBERS, name=NAMES)
    def answer_and_take_it_back(self, number, name):
        was = self.said.get(self.texts[number % len(self.texts)], "")
        self.send(number, name)
        self.send(number, *(("", "skip") if was is SKIP else (was,)))

    # Edits of the classes

    def one_class(self, number):
        return list(self.classes)[number % len(self.classes)]

    def edit(self, method, *args, adds=None, removes=None, into=None):
        """Make an edit that ``adds`` or ``removes`` a name, and keep its undo."""
        classes, lines, seen = dict(self.classes), dict(self.lines), dict(self.seen)
        is_arranged = self.is_arranged
        had = [text for text, name in self.said.items() if name == removes]
        with self.queue.saving():
            undo = method(*args)

        def undo_it():
            if {adds if into is None else None, removes} & {*self.said.values()}:
                with pytest.raises(ValueError, match=r"of \d+ rows?"):
                    undo()
                self.history = []
                return
            with self.queue.saving():
                undo()
            for text, name in self.said.items():
                if name == into and (adds or text in had):
                    self.said[text] = removes
            later = {k: x for k, x in self.classes.items() if k not in (adds, *classes)}
            self.classes, self.is_arranged = classes | later, is_arranged
            self.lines = {k: x or k * (k in later) for k, x in lines.items()}
            back = {adds: removes if into else None, removes: None}
            self.seen = {
                key: name
                for key, x in (self.seen | seen).items()
                if (name := seen.get(key) or back.get(x, x))
            }

        self.history.append(undo_it)

    def move(self, old, new):
        self.said = {text: new if x == old else x for text, x in self.said.items()}
        self.lines = {k: new if x == old else x for k, x in self.lines.items()}
        self.seen = {k: new if x == old else x for k, x in self.seen.items()}
        self.seen = {k: x for k, x in self.seen.items() if x}

    @rule(name=NAMES)
    def add_a_class(self, name):
        self.edit(
            self.store.add_class, name, adds=None if name in self.classes else name
        )
        self.note_class(name)

    @precondition(lambda self: self.classes)
    @rule(number=NUMBERS, new=NAMES)
    def rename_or_merge(self, number, new):
        rename, old = self.store.rename_class, self.one_class(number)
        if old == new:
            self.edit(rename, old, new)
        elif new in self.classes:
            self.edit(rename, old, new, removes=old, into=new)
            about = self.classes.pop(old)
            self.classes[new] = self.classes[new] or about
        else:
            self.edit(rename, old, new, adds=new, removes=old, into=new)
            self.classes = {new if k == old else k: x for k, x in self.classes.items()}
        self.move(old, new)

    @precondition(lambda self: self.classes)
    @rule(number=NUMBERS, text=st.sampled_from(["", "about: money", "=1+1 é"]))
    def describe_a_class(self, number, text):
        self.edit(self.store.describe_class, name := self.one_class(number), text)
        self.classes[name] = text

    @precondition(lambda self: self.classes)
    @rule(seed=NUMBERS)
    def order_the_classes(self, seed):
        names = np.random.default_rng(seed).permutation(list(self.classes)).tolist()
        self.edit(self.store.order_classes, names)
        self.classes, self.is_arranged = {x: self.classes[x] for x in names}, True

    @precondition(lambda self: self.classes)
    @rule(number=NUMBERS)
    def delete_a_class(self, number):
        if (name := self.one_class(number)) in self.said.values():
            with pytest.raises(ValueError, match="Merge it"):
                self.store.delete_class(name)
            return
        self.edit(self.store.delete_class, name, removes=name)
        del self.classes[name]
        self.move(name, "")

    @precondition(lambda self: self.history)
    @rule(n_edits=st.integers(1, 4))
    def undo_edits(self, n_edits):
        for _ in range(n_edits):
            if self.history:
                self.history.pop()()

    @rule(seed=NUMBERS)
    def work_and_undo_every_edit(self, seed):
        """Alone, the rules above seldom reach an undo before the next restart."""
        rng = np.random.default_rng([seed, self.store.round])
        for step in range(10):
            number, name = int(rng.integers(999)), rng.choice(WORDS).item()
            steps = [
                partial(self.answer, number, name),
                *[partial(self.rename_or_merge, number, name)] * 2,
                partial(self.answer_and_take_it_back, number, name),
                partial(self.add_a_class, name),
                partial(self.delete_a_class, number),
                partial(self.describe_a_class, number, name),
                partial(self.order_the_classes, number),
                partial(self.sort_the_file, "label"),
            ]
            rng.choice(steps if step > 2 and self.classes else steps[:1])()
            self.the_store_holds_what_was_last_said()
        while self.history:
            self.history.pop()()
            self.the_store_holds_what_was_last_said()

    # Files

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
        job = job if LABELS.exists() else replace(job, labels=[])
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
                assert list(store.descriptions.items()) == list(self.classes.items())
                assert store.classes == list(self.classes)
                assert store.is_arranged == self.is_arranged
                for (name, round), today in self.seen.items():
                    assert store.today(name, round) == today
            else:
                self.classes = store.descriptions
        if LABELS.exists():
            self.seen |= {(name, self.store.round): name for name in self.classes}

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
        flags += ["--classes", str(CLASSES)] if self.file else []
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
