"""The session, driven in memory."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from modAL.models import ActiveLearner

from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._model import _default
from skbayes_al.stopping import SettledPredictions


def opened(user, n_labels=0, **flags):
    user.messages()
    session = Session(Job(Path("data.csv"), **flags))
    session.embed()
    answer(user, session, range(n_labels))
    return session


def answer(user, session, rows, **options):
    for row in rows:
        session.store.label(row, user.truth[session.source.ids[row]], **options)


def test_a_loop_in_memory_picks_as_the_commands_do_and_prints_nothing(user, capsys):
    session = opened(user)
    assert session.refit() is None and session.predict([0]) is None
    answer(user, session, first := session.suggest(12))
    assert session.fit is None
    assert type(session.refit().learner) is ActiveLearner
    assert session.fit is session.refit()  # nothing has changed, so no new fit
    second = session.suggest(12)
    answer(user, session, session.draw(10), reason="audit")
    assert session.audit().right == (10, 10, 72, 100)
    assert session.status().n_labels == 12
    assert capsys.readouterr() == ("", "") and list(Path().glob("*.*")) == [
        Path("data.csv")
    ]
    assert "Read 120 rows" in session.notes[0].text

    user.label([session.source.ids[row] for row in first])
    user.run("suggest data.csv --labels labels.csv -n 12")
    assert user.read("next.csv")["id"].tolist() == [f"{row:03}" for row in second]


def test_changed_and_removed_labels_leave_no_trace(user):
    session, fresh = opened(user, 9), opened(user, 9)
    session.store.label(0, "wrong")
    session.store.label(20, "extra")
    session.store.skip(21)
    session.refit()
    assert session.store.classes == ["card", "loan", "NA", "wrong", "extra"]
    assert 21 not in session.suggest(200)
    session.store.label(0, " card ")
    session.store.forget(20)
    session.store.forget(21)
    for one in (session, fresh):
        one.refit()
    rows = range(120)
    np.testing.assert_array_equal(
        session.predict(rows).outputs, fresh.predict(rows).outputs
    )
    assert session.suggest(5).tolist() == fresh.suggest(5).tolist()


def test_rows_that_someone_holds_are_not_suggested_again(user):
    session = opened(user, 9)
    session.refit()
    held = [*session.suggest(10), *session.draw(5)]
    more = [*session.suggest(10, asked=held), *session.draw(5, exclude=held)]
    assert len({*held, *more}) == 30


def test_classes_are_added_renamed_and_merged(user):
    Path("classes.txt").write_text("fees: charges and costs\n")
    session = opened(user, 6, classes=Path("classes.txt"))
    session.store.label(7, "loan", reason="audit")
    session.store.rename_class("loan", "card")
    assert np.flatnonzero(session.answers.label == "card").tolist() == [0, 1, 3, 4, 7]
    session.store.rename_class("fees", "costs")
    session.store.add_class("other")
    assert session.store.classes == ["costs", "card", "NA", "other"]
    assert session.store.listed_classes == {
        "costs": "charges and costs",
        "card": "",
        "NA": "",
        "other": "",
    }
    assert session.status().counts == {"card": 4, "NA": 2}
    with pytest.raises(ValueError, match="not the name of one class"):
        session.store.add_class(" ")


@pytest.mark.parametrize(
    ("task", "typed", "kept"),
    [("tags", "b; a;b", "a;b"), ("number", "1 234,5", "1234.5"), ("number", "7", "7")],
)
def test_typed_labels_are_tidied(user, task, typed, kept):
    assert opened(user, task=task).store.label(0, typed) == kept


@pytest.mark.parametrize("typed", ["", "heavy", "3,750", "NA"])
def test_a_refused_label_changes_nothing(user, typed):
    session = opened(user, task="number")
    before = session.answers
    with pytest.raises(ValueError, match=r"empty|one clear number"):
        session.store.label(0, typed)
    assert session.answers is before


def test_labelling_goes_on_during_a_refit_and_after_a_failed_one(user, monkeypatch):
    session = opened(user, 6)
    first = session.refit()
    started, release = threading.Event(), threading.Event()

    def fail(*args):
        started.set()
        release.wait(30)
        raise MemoryError

    answer(user, session, [6])
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(_default, "teach", fail)
        refit = pool.submit(session.refit)
        assert started.wait(30)
        answer(user, session, [7])
        assert session.status().n_labels == 8
        assert session.predict([9]).label.tolist() == ["card"]
        assert len(session.suggest(3)) == 3 and not refit.done()
        release.set()
        assert isinstance(refit.exception(), MemoryError)
    assert session.fit is first
    assert len(session.refit().rows) == 8


def test_a_folder_is_embedded_in_chunks(user):
    user.photos(60)
    user.label(list(user.truth)[:4])
    session, whole = (Session(Job(Path("photos"), [Path("labels.csv")])) for _ in "ab")
    assert session.embed(14) == 46
    ready = session.encoding.ready.copy()
    assert ready[session.answers.training].all()
    picks, audit = session.suggest(60), session.draw(60)
    assert len(picks) and ready[picks].all() and len(audit) and ready[audit].all()
    with pytest.raises(ValueError, match="none yet"):
        session.predict(np.flatnonzero(~ready))

    steps = []
    assert session.embed(progress=lambda *step: steps.append(step)) == 0
    assert steps == [(46, 60), (60, 60)]
    whole.embed()
    np.testing.assert_array_equal(session.encoding.X, whole.encoding.X)
    assert audit.tolist() == whole.draw(len(audit)).tolist()


def test_settling_is_the_public_rule(user):
    session = opened(user, 14)
    session.store.label(13, "other")
    fit = session.refit()
    check = session.settling().checks[0]
    rule = SettledPredictions(fit.X)
    rule.update(session.earlier_fit(check.n_before).learner)
    rule.update(fit.learner)
    assert rule.history == [(14, pytest.approx(check.agreement))]
    assert check.agreement < 1
