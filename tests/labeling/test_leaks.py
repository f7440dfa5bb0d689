"""Columns that give the answer away are left out, and honest ones are not."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skbayes_al.embedding import TextEmbedder
from skbayes_al.labeling import Job, SavedModel, Session, Store, open_source
from skbayes_al.labeling._notes import Notes
from skbayes_al.labeling._source import steps_of
from skbayes_al.labeling._source._steps import ColumnsStep

N = 240
ROW = np.arange(N)
NOISE = np.random.default_rng(0).random(N)
KIND = np.random.default_rng(1).integers(4, size=N)
CLASSES = np.array(["cat", "dog", "fox", "owl"])[KIND]
TAGS = np.array(["a1", "a1;b2", "b2;c3", ";"])[KIND]
PRICES = np.random.default_rng(2).lognormal(5, 1, N).round(1)
SPEED = 1 + ROW % 14 / 2
NUMBER = {"task": "number"}


def write(labels, n_labels, **columns):
    frame = pd.DataFrame({"id": ROW, **columns})
    frame.to_csv("data.csv", index=False)
    frame[["id"]].assign(label=labels)[:n_labels].to_csv("labels.csv", index=False)


def opened(writes=False, **flags):
    job, notes = Job(Path("data.csv"), [Path("labels.csv")], **flags), Notes()
    store = Store(job, open_source(job, notes), notes, writes=writes)
    return Session(job, notes, store=store)


def page(labels, columns, **flags):
    """Open a session before any label exists, as the page does."""
    write(labels, 0, **columns)
    return opened(writes=True, **flags)


def give(session, labels, rows, reason=""):
    with session.store.saving():
        for row in rows:
            session.store.label(int(row), str(labels[row]), reason)
    return session.refit()


def used(session):
    return list(session.encoding.frame)


def warnings_of(session):
    return [note.text for note in session.notes if note.is_warning]


def corrected(cells):
    return np.where(np.isin(ROW, [7, 30]), np.roll(cells, 2), cells)


def partly(cells):
    return np.where(NOISE < 0.5, cells.astype(str), "")


LEAKS = {
    "other names": (CLASSES, np.array(list("wxyz"))[KIND], {}),
    "long names": (CLASSES, np.char.add("it is surely a ", CLASSES), {}),
    "numbers": (CLASSES, 100 * KIND, {}),
    "finer": (KIND % 2, CLASSES, {}),
    "finer numbers": (KIND % 2, KIND + 4 * (ROW % 4), {}),
    "coarser": (CLASSES, KIND // 2, {}),
    "corrected": (corrected(CLASSES), KIND, {}),
    "partly filled": (CLASSES, partly(KIND), {}),
    "filled for one class": (KIND == 0, np.where(KIND, "", ROW % 3 + 5), {}),
    "dates for one class": (CLASSES, np.where(KIND, "", 20240000 + ROW), {}),
    "notes for one class": (
        CLASSES,
        np.where(KIND, "", [f"it left us on day {row} of the year" for row in ROW]),
        {},
    ),
    "sought": (CLASSES, KIND == 0, {"find": "cat"}),
    "tags": (TAGS, np.array(["A1", "b2, a1", "c3|b2", ""])[KIND], {"task": "tags"}),
    "one tag": (
        np.char.add(TAGS, np.where(NOISE < 0.3, ";d4", "")),
        NOISE < 0.3,
        {"task": "tags"},
    ),
    "number": (PRICES, partly(PRICES), {"task": "number"}),
    "rescaled": (corrected(PRICES), 7 - PRICES / 3, {"task": "number"}),
    "rounded": (PRICES, PRICES.round(-2), {"task": "number"}),
    "other units, rounded": (PRICES, (PRICES * 0.37 + 32).round(), NUMBER),
    "two digits": (PRICES, [f"{price / 7:.2g}" for price in PRICES], NUMBER),
    "logarithm": (PRICES, np.log10(PRICES).round(2), NUMBER),
    "labels are logarithms": (np.log1p(PRICES).round(2), PRICES, NUMBER),
    "in a search": (PRICES, PRICES / 1000, NUMBER | {"find": "max"}),
    "only labelled rows": (PRICES, np.where(ROW < 80, NOISE, np.nan), NUMBER),
    "zero until labelled": (PRICES, np.where(ROW < 80, PRICES**2, 0), NUMBER),
    "ratings in words": (KIND, CLASSES, NUMBER),
    "binned": (
        PRICES,
        np.array(["low", "mid", "high"])[np.digitize(PRICES, [100, 250])],
        {"task": "number"},
    ),
}
HONEST = {
    "right in 85%": (KIND % 2, np.where(NOISE < 0.15, 1 - KIND % 2, KIND % 2), {}),
    "separating": (CLASSES, (KIND + NOISE / 2).round(1), {}),
    "a cut of ages": (ROW % 30 > 12, 20 + ROW % 30, {}),
    "island": (CLASSES, np.where(KIND < 2, KIND, ROW % 3), {}),
    "a rare class": (np.isin(ROW, [3, 9]), np.isin(ROW, [3, 9, 11, 200]), {}),
    "a sign of one class": (KIND + 4 * (ROW % 3), (KIND == 0) & (ROW % 3 == 0), {}),
    "signs of rare ones": (
        np.where(ROW % 10 < 2, ROW % 10, 2),
        np.array(["x", "y", *[""] * 8])[np.where(NOISE < 0.6, ROW % 10, 9)],
        {},
    ),
    "repeated rows": (KIND[ROW * 4 // 5], 7 * (ROW * 4 // 5) ** 2 % 1009, {}),
    "a power law": ((SPEED**4 * (1 + NOISE / 20)).round(2), SPEED, NUMBER),
    "a dose": ((3 * SPEED + NOISE / 5).round(2), SPEED, NUMBER),
    "a material": ((KIND**2 + NOISE / 5).round(3), CLASSES, NUMBER),
    "correlated": (PRICES, PRICES * (1 + NOISE / 2), {"task": "number"}),
}


@pytest.mark.parametrize("case", [*LEAKS, *HONEST])
def test_which_columns_are_left_out(user, case):
    labels, cells, flags = (LEAKS | HONEST)[case]
    write(labels, 80, size=NOISE[::-1], other=cells)
    assert used(opened(**flags)) == ["size"] + ["other"] * (case in HONEST)


@pytest.mark.parametrize("n_labels", [20, 30, N - 1, N])
@pytest.mark.parametrize("case", ["a power law", "a dose", "a material"])
def test_a_numbers_cause_is_used_however_many_rows_are_labelled(user, case, n_labels):
    labels, cells, flags = HONEST[case]
    write(labels, n_labels, size=NOISE[::-1], cause=cells)
    assert used(opened(**flags)) == ["size", "cause"]


def test_one_hot_columns_are_known_by_their_names(user):
    write(CLASSES, 60, size=NOISE, is_cat=KIND == 0, **{"kind=Owl": KIND == 3})
    assert used(opened()) == ["size"]


def test_the_page_stops_using_a_one_hot_vector_of_the_labels(user):
    one_hot = [str(row) for row in np.eye(8, dtype=int)[KIND].tolist()]
    session = page(CLASSES, {"size": NOISE, "old": one_hot})
    session.embed()
    assert used(session) == ["size", "old"]
    give(session, CLASSES, range(60))
    assert used(session) == ["size"]


def test_the_commands_name_the_flag_and_obey_it(user):
    write(CLASSES, 40, size=NOISE, **{"old code": KIND})
    user.truth = dict(zip(map(str, ROW), CLASSES, strict=True))
    line = "data.csv --labels labels.csv"
    assert (
        user.run(f"predict {line} --save-model m.pkl").count('--keep "old code"') == 1
    )
    assert user.accuracy() < 0.5
    user.read("data.csv").drop(columns="old code").to_csv("new.csv", index=False)
    user.run("apply m.pkl new.csv --out applied.csv")

    assert "left out" not in user.run(f"predict {line} --keep 'old code'")
    assert user.accuracy() > 0.95
    assert "--keep 'old code'" in user.run(f"suggest {line} --keep 'old code'")
    assert "Text: old code" in user.run(f"suggest {line} --text 'old code'")
    assert "no such column" in user.run(f"suggest {line} --keep age", 1)
    assert "--keep size: " in user.run(f"suggest {line} --keep size --ignore size", 1)
    error = user.run(f"predict {line} --ignore size", 1)
    assert "old code, gives the answer away" in error and "--keep" in error


def test_an_audit_is_not_flattered_by_a_leak_that_few_labels_taught(user):
    session = page(CLASSES, {"size": NOISE, "code": np.array(list("wxyz"))[KIND]})
    session.embed()
    give(session, CLASSES, np.unique(KIND, return_index=True)[1])
    assert used(session) == ["size", "code"]
    give(session, CLASSES, range(100, 160), "audit")
    assert session.audit().right.n_right < 30
    steps = steps_of(SavedModel.of(session).pipeline, ColumnsStep)
    assert [step.columns for step in steps] == [["size"]]
    give(session, CLASSES, range(20, 30))
    assert len(warnings_of(session)) == 1


def test_a_column_that_matched_by_luck_comes_back(user):
    guess = np.where(ROW < 3, CLASSES, CLASSES[::-1])
    session = page(CLASSES, {"size": NOISE, "guess": guess})
    session.embed()
    give(session, CLASSES, range(3))
    assert used(session) == ["size"] and warnings_of(session)
    give(session, CLASSES, range(3, 12))
    assert used(session) == ["size", "guess"] and not warnings_of(session)


def test_no_fit_is_kept_when_the_only_column_proves_a_leak(user):
    session = page(CLASSES, {"code": KIND})
    session.embed()
    assert give(session, CLASSES, range(6))
    with pytest.raises(ValueError, match="--keep code"):
        give(session, CLASSES, range(6, 40))
    assert session.fit is None and len(session.suggest(3)) == 3


@pytest.fixture
def embedded(monkeypatch):
    """The texts that a stand-in for the pretrained model has been given."""
    texts = []

    def transform(self, X):
        texts.extend(X)
        rows = [[len(text), sum(text.encode()) % 17, text.count("1")] for text in X]
        return np.array(rows, dtype=np.float32)

    monkeypatch.setattr(TextEmbedder, "fit", lambda self, X, y=None: self)
    monkeypatch.setattr(TextEmbedder, "transform", transform)
    return texts


MESSAGES = [f"this is message number {row}" for row in ROW]


@pytest.mark.parametrize("model", ["builtin", "a/b"])
@pytest.mark.parametrize("more", [{}, {"size": NOISE}])
@pytest.mark.parametrize("leak", ["numbers", "long names"])
def test_the_page_and_a_restart_agree(user, embedded, model, more, leak):
    columns = {"text": MESSAGES, "old": LEAKS[leak][1], **more}
    session = page(CLASSES, columns, model=model)
    session.embed()
    embedded.clear()
    fit = give(session, CLASSES, range(40))
    assert len(embedded) <= (1 if leak == "numbers" else N)

    (again := opened(model=model)).embed()
    assert used(session) == used(again) == ["text", *more]
    ours, theirs = (
        X.toarray() if sparse.issparse(X) else X for X in (fit.X, again.refit().X)
    )
    np.testing.assert_array_equal(ours, theirs, strict=True)
    saved = SavedModel.of(session).pipeline.predict_proba(pd.DataFrame(columns))
    np.testing.assert_allclose(saved, fit.predict(ROW).outputs, atol=1e-4)


def test_columns_change_between_two_instalments(user, embedded):
    session = page(CLASSES, {"text": MESSAGES, "old": KIND}, model="a/b")
    session.embed(60)
    refit = threading.Thread(target=give, args=(session, CLASSES, range(40)))

    def meanwhile(done, total):
        refit.start()
        refit.join(1)  # long enough to copy features that are still being filled in
        assert refit.is_alive()

    session.embed(20, meanwhile)
    refit.join()
    assert used(session) == ["text"] and session.encoding.ready.sum() == 80
    assert session.embed() == 0 and len(embedded) == N + 1
    (again := opened(model="a/b")).embed()
    np.testing.assert_array_equal(session.encoding.X, again.encoding.X)
