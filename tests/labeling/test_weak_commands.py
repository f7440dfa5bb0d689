"""A user who starts from a column of a language model's answers."""

import gzip
import json
import pickle
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Session, Store, open_source
from skbayes_al.labeling._claims._intervals import interval
from skbayes_al.labeling._notes import Notes
from skbayes_al.labeling._saved_model import SavedModel
from skbayes_al.labeling._store._hidden_columns import _mark
from skbayes_al.labeling._store._stamps import Stamp

STORED = Path(__file__).with_name("stored")
NAMES = np.array(["billing", "card_arrival", "loan"])
WEAK = "--weak-label gpt --weak-confidence gpt_conf"
WITHOUT = "--ignore gpt --ignore gpt_conf"
ANSWERED = {"labels": [Path("next.csv")], "weak_confidences": ["gpt_conf"]}
FORMS = "{}", "{}", "{}", "{}.", '"{}"', "I think: {}"


def tickets(user, n_rows=150, right=0.8, apart=1.5, seed=0):
    """Write data.csv. The source is less sure where it is wrong, and has ten gaps."""
    rng = np.random.default_rng(seed)
    codes, is_right = np.arange(n_rows) % 3, rng.random(n_rows) < right
    said = NAMES[np.where(is_right, codes, (codes + 1) % 3)]
    X = (apart * np.eye(3)[codes] + rng.normal(size=(n_rows, 3))).round(3)
    frame = pd.DataFrame(
        {
            "id": [f"t{seed}-{i}" for i in range(n_rows)],
            "a": X[:, 0],
            "gpt": [rng.choice(FORMS).format(name) for name in said],
            "b": X[:, 1],
            "gpt_conf": [f"{x}%" for x in rng.integers(40, 70, n_rows) + 25 * is_right],
            "c": X[:, 2],
        }
    )
    frame.loc[:9, "gpt"], said[:10] = ["I cannot tell", "N/A"] * 5, ""
    frame.to_csv("data.csv", index=False)
    user.truth |= dict(zip(frame["id"], NAMES[codes].tolist(), strict=True))
    user.said = dict(zip(frame["id"], said.tolist(), strict=True))
    return frame


def open_session(**flags):
    job = Job(Path("data.csv"), weak_labels=["gpt"], **flags)
    (session := Session(job)).embed()
    return session


def test_with_no_label_it_predicts_and_picks_the_sources_mistakes(user):
    tickets(user, 600)  # far more than a query's shortlist
    output = user.run(f"predict data.csv {WEAK}")
    assert "590 matched, and 10 gaps" in output and "Warning" not in output
    assert set(user.read("predictions.csv")["label"]) == set(NAMES)
    assert user.accuracy() >= np.mean(
        [user.said[x] == user.truth[x] for x in user.said]
    )
    rows = user.read("predictions.csv").set_index("id")["label"]
    user.run(f"suggest data.csv {WEAK} -n 25")
    is_wrong = rows != rows.index.map(user.truth)
    assert is_wrong[user.fill("next.csv")].mean() > 2 * is_wrong.mean()


@pytest.mark.parametrize(("right", "is_settled"), [(0.7, False), (1, True)])
def test_it_has_not_settled_while_checks_find_mistakes(user, right, is_settled):
    frame = tickets(user, 400, right, apart=0)
    frame[10:].to_csv("data.csv", index=False)
    session = open_session(ignore=["gpt_conf"])
    for row in range(200):
        session.store.label(row, user.truth[session.source.ids[row]])
    session.refit()
    settling = session.settling()
    assert settling.is_settled == is_settled != settling.checks[0].has_many_corrections


def test_no_file_shows_the_columns_and_all_offer_the_classes(user):
    openpyxl = pytest.importorskip("openpyxl")
    shown = tickets(user).set_index("id")
    for out in ("next.csv", "tasks.json", "book.xlsx"):
        user.run(f"suggest data.csv {WEAK} --out {out}")
    asked = user.fill("next.csv")
    for name in ("review", "predict"):
        user.run(f"{name} data.csv {WEAK} --labels next.csv")
    book = openpyxl.load_workbook("book.xlsx")
    cells = str([list(sheet.values) for sheet in book])
    files = "next.csv", "tasks.json", "review.csv", "predictions.csv"
    for text in (cells, *(Path(name).read_text("utf-8") for name in files)):
        assert not any(sign in text for sign in ("gpt", "%", "I think"))
        assert str(shown["b"][asked[0]]) in text
    assert pd.read_csv("review.csv")["suggested"].isna().all()
    for text in (cells, Path("tasks.xml").read_text()):
        assert all(name in text for name in NAMES) and "cannot" not in text


@pytest.mark.parametrize(
    ("before", "after"), [("", WEAK), (WEAK, WITHOUT), ("--weak-label gpt", WEAK)]
)
def test_labels_outlive_the_flag_and_a_sort(user, before, after):
    frame = tickets(user, 60).drop(columns="id")
    frame.to_csv("data.csv", index=False)
    user.run(f"suggest data.csv {before} -n 12")
    rows = user.read("next.csv")
    rows.assign(label=NAMES[(rows["id"].astype(int) - 1) % 3]).to_csv(
        "next.csv", index=False
    )
    frame[::-1].to_csv("data.csv", index=False)
    user.run(f"predict data.csv {after} --labels next.csv")
    given = user.given()
    assert len(given) == 12
    assert all(name == NAMES[(60 - int(at)) % 3] for at, name in given.items())


def labelled_in(user, name):
    """Answer some questions in a file of this kind, with the weak columns hidden."""
    if name == "page.csv":
        job = Job(Path("data.csv"), [Path(name)], weak_labels=["gpt"])
        job = replace(job, weak_confidences=["gpt_conf"])
        store = Store(job, open_source(job, Notes()), Notes(), writes=True)
        for row in range(12):
            store.label(row, NAMES[row % 3])
        return
    user.run(f"suggest data.csv {WEAK} -n 12 --out {name}")
    if name.endswith(".csv"):
        user.fill(name)
    elif name.endswith(".xlsx"):
        rows = pd.read_excel(name, dtype=str)
        rows.assign(label=rows["id"].map(user.truth)).to_excel(name, index=False)
    else:
        tasks = json.loads(Path(name).read_text("utf-8"))
        for task in tasks:
            value = {"choices": [user.truth[task["data"]["row_id"]]]}
            result = {"from_name": "label", "type": "choices", "value": value}
            task["annotations"] = [{"result": [result]}]
        Path(name).write_text(json.dumps(tasks), "utf-8")


@pytest.mark.parametrize("name", ["next.csv", "book.xlsx", "tasks.json", "page.csv"])
def test_the_labels_remember_the_flags(user, name):
    pytest.importorskip("openpyxl")
    frame = tickets(user, 60)
    labelled_in(user, name)
    for line in ("suggest", "predict", "review", "estimate"):
        error = user.run(f"{line} data.csv --labels {name}", 1)
        assert f"{name} was made with {WEAK}," in error and WITHOUT in error
    predict = f"predict data.csv --labels {name}"
    assert "leaves out gpt_conf." in user.run(f"{predict} --weak-label gpt", 1)
    for flags in (WEAK, WITHOUT, "--keep GPT --keep gpt_conf"):
        user.run(f"{predict} {flags}")
        assert len(user.given()) == 12

    frame.rename(columns={"gpt": "answer"}).to_csv("data.csv", index=False)
    assert "column answer is new" in user.run(f"{predict} --ignore gpt_conf", 1)
    user.run(f"{predict} --weak-label answer --weak-confidence gpt_conf")
    frame.drop(columns=["gpt", "gpt_conf"]).to_csv("data.csv", index=False)
    user.run(predict)
    assert len(user.given()) == 12


def test_the_page_and_a_team_remember_the_flags(user):
    tickets(user, 60)
    labelled_in(user, "page.csv")
    line = "label data.csv --no-browser --labels page.csv"
    assert f"made with {WEAK}" in user.run(line, 1)
    user.run(f"suggest data.csv {WEAK} --team ann,bob --by ann")
    user.fill("next-ann.csv")
    assert f"made with {WEAK}" in user.run(
        "suggest data.csv --team ann,bob --by bob", 1
    )


def test_a_stamp_with_weak_columns():
    text = "v2/3.1/audit/4-9f2c01ab7e/of.9/weak.0a1b2c-3d4e5f.aabbcc/checked.7.3-3"
    stamp = Stamp.parse(text, "")
    assert stamp.weak == (("0a1b2c", "3d4e5f"), ("aabbcc",)) and str(stamp) == text
    assert _mark(" GPT") == blake2b(b"gpt", digest_size=3).hexdigest()  # files hold it


def test_a_column_that_repeats_the_source_is_not_shown(user):
    frame = tickets(user)
    frame.assign(tidy=frame["id"].map(user.said)).to_csv("data.csv", index=False)
    error = user.run("suggest data.csv --weak-label tidy", 1)
    assert "gpt repeats --weak-label tidy" in error
    user.run("suggest data.csv --weak-label tidy --ignore gpt")
    # Two rare flags agree on most rows, and are no copies.
    flags = {"gpt": frame.index < 12, "flag": frame.index % 50 == 0}
    frame.assign(**flags).to_csv("data.csv", index=False)
    user.run("suggest data.csv --weak-label gpt --out other.csv")


def test_a_rule_for_one_class(user):
    frame = tickets(user, apart=3)
    frame.assign(gpt=np.where(frame["c"] > 2, "loan", "")).to_csv(
        "data.csv", index=False
    )
    flags = "data.csv --weak-label gpt --ignore gpt_conf"
    assert "at least two classes" in user.run(f"predict {flags}", 1)
    user.run(f"suggest {flags} --find loan --out found.csv")
    assert np.mean([user.truth[x] == "loan" for x in user.fill("found.csv")]) > 0.9
    user.run(f"suggest {flags} -n 24")
    assert "gpt" not in user.read("next.csv")
    user.fill("next.csv")
    user.run(f"predict {flags} --labels next.csv")
    assert user.accuracy() > 0.9


@pytest.mark.parametrize("before", [WEAK, "", "no stamps"])
def test_labels_outlive_another_run_of_the_language_model(user, before):
    frame = tickets(user, 60)
    user.run(f"suggest data.csv {before.removeprefix('no stamps')} -n 12")
    asked = user.fill("next.csv")
    if before == "no stamps":
        user.unstamp("next.csv")
    frame.assign(gpt=np.roll(frame["gpt"], 1), gpt_conf=0.5).to_csv(
        "data.csv", index=False
    )
    output = user.run(f"predict data.csv {WEAK} --labels next.csv")
    assert user.given() == {name: user.truth[name] for name in asked}
    assert "Warning" not in output and ("changed" not in output or not before)


def test_the_persons_spelling_wins_and_a_near_miss_is_named(user):
    tickets(user, 60)
    labels = {"t0-0": "BILLING", "t0-1": "Card arrival", "t0-2": "loans"}
    pd.DataFrame(labels.items(), columns=["id", "label"]).to_csv("my.csv", index=False)
    output = user.run(f"predict data.csv {WEAK} --labels my.csv")
    assert set(user.read("predictions.csv")["label"]) == {*labels.values(), "loan"}
    assert "have 'loans', and the weak labels 'loan'" in output


def test_renames_merges_and_deletions_on_the_page_last(user):
    tickets(user, 60)

    def page():
        job = Job(Path("data.csv"), [Path("labels.csv")], weak_labels=["gpt"])
        store = Store(job, open_source(job, Notes()), Notes(), writes=True)
        (session := Session(job, store=store)).embed()
        return session

    session, said = page(), np.array(list(user.said.values()))
    assert sorted(session.store.classes) == NAMES.tolist()
    assert session.refit().task.names == tuple(NAMES)
    session.store.rename_class("billing", "money")
    assert session.refit().task.names == ("card_arrival", "loan", "money")
    session.store.label(0, "money")
    session.store.label(1, "other")
    session.store.rename_class("loan", "money")
    session.store.delete_class("card_arrival")
    for one in (session, page()):
        assert sorted(one.store.classes) == ["money", "other"]
        wanted = np.where(np.isin(said, ["billing", "loan"]), "money", "")
        assert one.now().weak.labels["gpt"].tolist() == wanted.tolist()


def test_it_learns_from_the_rows_that_have_features_so_far(user):
    tickets(user)
    encoding = (session := open_session()).encoding
    X, late = encoding.X.copy(), np.arange(30, 150)
    encoding.X[late], encoding.ready[late], encoding.pending[late] = 0, False, True
    first = session.refit()
    assert set(session.suggest(5)) < set(range(30))
    encoding.X[:], encoding.ready[:], encoding.pending[:] = X, True, False
    assert len(set(first.predict(late).outputs[:, 0])) > 100
    assert session.refit() is not first


def test_copies_get_one_label_from_their_commonest_answer(user):
    frame = user.messages(60)
    frame["gpt"] = frame["id"].map(user.truth).replace("NA", "hello")
    copies = {"id": list("vwxyz"), "message": "something else entirely"}
    copies["gpt"] = ["card", "loan", "", "loan", "loan"]
    pd.concat([frame, pd.DataFrame(copies)]).to_csv("data.csv", index=False)
    user.run("predict data.csv --weak-label gpt")
    rows = user.read("predictions.csv")[-5:]
    assert set(rows["label"]) == {"loan"} and rows["confidence"].nunique() == 1


def test_the_audit_scores_the_source_and_teaches_nothing(user):
    tickets(user, 300)
    user.run(f"predict data.csv {WEAK}")
    before = user.read("predictions.csv").set_index("id")
    user.run(f"suggest data.csv {WEAK} -n 0 --audit 60")
    pairs = [(user.said[x], user.truth[x]) for x in user.fill("next.csv")]
    output = user.run(f"predict data.csv {WEAK} --labels next.csv")
    after = user.read("predictions.csv").set_index("id").query("source == 'model'")
    assert after["confidence"].equals(before["confidence"][after.index])

    session = open_session(**ANSWERED)
    session.refit()
    (source,) = session.audit().sources
    n_right, n_said = sum(a == b for a, b in pairs), sum(a != "" for a, _ in pairs)
    assert source.right == (n_right, n_said, *interval(n_right, n_said))
    assert source.n_gaps == 60 - n_said > 0
    assert all(pairs.count(one[:2]) == one.n_rows for one in source.confusions)
    assert sum(one.n_rows for one in source.confusions) == n_said - n_right
    assert f"gpt alone: {n_right / n_said:.1%}" in output
    assert "'loan' for 'card_arrival'" in output


def test_a_good_source_narrows_the_estimates(user):
    tickets(user, 400, right=0.98, apart=0)
    user.run(f"suggest data.csv {WEAK} -n 0 --audit 80")
    user.fill("next.csv")
    widths = []
    for flags in (WEAK, WITHOUT):
        user.run(f"estimate data.csv {flags} --labels next.csv")
        rows = pd.read_csv("estimates.csv")
        assert rows["estimate"].between(rows["low"], rows["high"]).all()
        widths.append((rows["high"] - rows["low"]).mean())
    assert widths[0] < 0.65 * widths[1]


def test_a_threshold_holds_only_with_the_column_that_it_was_shown_with(user):
    new = tickets(user, 200, right=0.99, apart=1, seed=1)
    tickets(user, 600, right=0.99, apart=1)
    user.run(f"suggest data.csv {WEAK} -n 30 --audit 120")
    user.fill("next.csv")
    user.run(
        f"predict data.csv {WEAK} --labels next.csv --max-error 15% --save-model m.pkl"
    )

    def applied(frame, flags=""):
        frame.to_csv("new.csv", index=False)
        output = user.run(f"apply m.pkl new.csv {flags}")
        rows = user.read("predictions.csv")
        assert not {"gpt", "gpt_conf", "answer"} & set(rows)
        accepted = rows.query("decision == 'accept'")
        n_wrong = (accepted["label"] != accepted["id"].map(user.truth)).sum()
        assert n_wrong <= 0.15 * len(accepted)
        return output, len(accepted)

    output, n_accepted = applied(new)
    assert "uses the weak labels" in output and n_accepted > 150
    raw = pickle.loads(Path("m.pkl").read_bytes()).predict(new)
    assert raw.tolist() == user.read("predictions.csv")["label"].tolist()
    renamed = new.rename(columns={"gpt": "answer"})
    assert applied(renamed, "--weak-label answer")[1] == n_accepted
    output, n_accepted = applied(new.drop(columns=["gpt", "gpt_conf"]))
    assert "does without" in output and n_accepted < 50 and user.accuracy() > 0.45
    for frame, cause in [
        (new.drop(columns="gpt_conf"), "Add gpt_conf"),
        (new.assign(gpt=np.roll(new["gpt"], 1)), "fits the other columns less well"),
        (new.assign(gpt=new["gpt"].where(new.index % 2 == 0)), "more gaps"),
        (new.assign(gpt_conf=7), "another scale"),
    ]:
        output, n_accepted = applied(frame)
        assert cause in output and not n_accepted
    twice = "apply m.pkl new.csv --weak-label gpt --weak-label a"
    assert "the model takes 'gpt'" in user.run(twice, 1)


def test_a_saved_model_has_not_met_its_audit(user):
    frame = tickets(user)
    user.run(f"suggest data.csv {WEAK} -n 10 --audit 30")
    user.fill("next.csv")
    is_audit = frame["id"].isin(user.read("next.csv").query("status == 'audit'")["id"])
    found = []
    for answers in (frame["gpt"], frame["gpt"].mask(is_audit, "loan")):
        frame.assign(gpt=answers).to_csv("data.csv", index=False)
        (session := open_session(**ANSWERED)).refit()
        found.append(SavedModel.of(session).pipeline.predict_proba(frame))
    np.testing.assert_allclose(*found)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.usefixtures("stored_imputer")
def test_a_stored_model_of_weak_labels(user):
    """Never regenerate these files."""
    Path("m.pkl").write_bytes(gzip.decompress((STORED / "model-6.pkl.gz").read_bytes()))
    stored = pd.read_csv(STORED / "model-6.csv", keep_default_na=False)
    for suffix, columns in [("", ["gpt", "gpt_conf"]), ("_without", [])]:
        stored[["id", "a", "b", "c", *columns]].to_csv("new.csv", index=False)
        user.run("apply m.pkl new.csv")
        rows = pd.read_csv("predictions.csv")
        for name in ("label", "decision"):
            assert rows[name].tolist() == stored[name + suffix].tolist()
        wanted = stored[f"confidence{suffix}"]
        np.testing.assert_allclose(rows["confidence"], wanted, atol=2e-4)


def test_a_search_ranks_by_the_source_from_the_start(user):
    tickets(user, right=0.9, apart=0)
    user.run(f"suggest data.csv {WEAK} --find loan")
    assert np.mean([user.truth[x] == "loan" for x in user.fill("next.csv")]) > 0.7
    for name in ("suggest", "predict"):
        assert "Found " in user.run(
            f"{name} data.csv {WEAK} --find loan --labels next.csv"
        )
    assert "No weak label is 'x'" in user.run(
        f"suggest data.csv {WEAK} --find x --out x.csv"
    )


def test_tags(user):
    frame, rng = tickets(user, 90), np.random.default_rng(0)
    has = frame[["a", "b", "c"]].to_numpy() > 0.5
    lists = [NAMES[row].tolist() for row in has]
    user.truth = dict(
        zip(frame["id"], (";".join(x) or ";" for x in lists), strict=True)
    )
    forms = json.dumps, lambda x: ", ".join(x) or "none", lambda x: "; ".join(x) or "[]"
    frame["gpt"] = [forms[rng.integers(3)](tags) for tags in lists]
    frame.to_csv("data.csv", index=False)
    flags = f"data.csv {WEAK} --task tags"
    assert "90 matched" in user.run(f"suggest {flags} -n 10 --audit 15")
    user.fill("next.csv")
    output = user.run(f"predict {flags} --labels next.csv --save-model m.pkl")
    assert "from 15 of 15 audit rows" in output and user.accuracy() > 0.9
    for line in ("review", "estimate", "suggest --find loan"):
        user.run(f"{line} {flags} --labels next.csv")
    user.run("apply m.pkl data.csv")
    assert user.accuracy() > 0.9


def test_numbers(user):
    frame, y = tickets(user, 90), np.random.default_rng(1).uniform(0, 8, 90).round(1)
    user.truth = dict(zip(frame["id"], y, strict=True))
    frame["gpt"] = ["unsure", *(f"Score: {value + 2:.1f}/10" for value in y[1:])]
    frame.to_csv("data.csv", index=False)
    flags = "data.csv --weak-label gpt --ignore gpt_conf --task number"
    for extreme, sign in [("max", 1), ("min", -1)]:
        user.run(f"suggest {flags} --find {extreme} -n 6 --out {extreme}.csv")
        assert (
            sign * (np.median([user.truth[x] for x in user.fill(f"{extreme}.csv")]) - 4)
            > 2
        )
    assert "89 matched, and 1 gap" in user.run(f"suggest {flags} -n 15 --audit 12")
    user.fill("next.csv")
    flags += " --labels next.csv"
    assert "gpt is off by 2 on average" in user.run(
        f"predict {flags} --save-model m.pkl"
    )
    for line in ("review", "estimate", "predict --find max"):
        user.run(f"{line} {flags}")
    assert "Warning" not in user.run("apply m.pkl data.csv")
    assert np.abs(pd.read_csv("predictions.csv")["label"] - y).mean() < 0.4
    for factor in (0.1, 10):
        frame.assign(gpt=factor * (y + 2)).to_csv("new.csv", index=False)
        assert "another scale" in user.run("apply m.pkl new.csv")


def test_numbers_take_the_tables_decimal_mark(user):
    Path("data.csv").write_text("x;gpt\n0,5;1,250\n1,5;2,125\n2,5;\n")
    labels = open_session(task="number").now().weak.labels["gpt"]
    assert labels.tolist() == ["1.25", "2.125", ""]


def test_groups_and_a_text_beside_other_columns(user):
    frame = user.messages(90)
    frame["gpt"] = frame["id"].map(user.truth).replace("NA", "hello")
    user.truth = dict(zip(frame["id"], frame["gpt"], strict=True))
    frame.assign(shop=frame.index // 6, size=frame.index % 7).to_csv(
        "data.csv", index=False
    )
    flags = "data.csv --weak-label gpt --group shop"
    user.run(f"suggest {flags} -n 16 --audit 12")
    user.fill("next.csv")
    assert "new values of shop" in user.run(
        f"predict {flags} --labels next.csv --save-model m.pkl"
    )
    user.run("apply m.pkl data.csv")
    assert user.accuracy() > 0.95


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--weak-label nope", "has no such column"),
        ("--weak-confidence gpt_conf", "no --weak-label of its own"),
        ("--weak-label gpt --label gpt", "holds the true labels"),
        ("--weak-label id", "holds the ids"),
        ("--weak-label gpt --group gpt", "named by --group"),
        ("--weak-label gpt --text GPT", "named by --text"),
        ("--weak-label gpt --weak-confidence gpt", "already named by --weak-label"),
        ("--weak-label gpt --weak-confidence prose", "holds no numbers"),
        ("--weak-label empty", "is empty"),
        ("--weak-label refused", "no answer in that column names one class"),
        ("--weak-label same", "every answer is 'loan'"),
        ("--weak-label prose", "free text"),
        ("--weak-label rounded", "Add --task number"),
        ("--weak-label gpt --task number", "is one clear number"),
        ("--weak-label gpt --label code", "share no class"),
    ],
)
def test_a_column_that_will_not_do(user, flags, cause):
    frame = tickets(user)
    frame.assign(
        empty="",
        refused="N/A",
        same="loan",
        prose=[f"{'x' * (i % 13)} said {'y' * (i // 13)}" for i in frame.index],
        rounded=frame["a"].round(1),
        code=frame.index % 3,
    ).to_csv("data.csv", index=False)
    assert cause in user.run(f"suggest data.csv {flags}", 1)


def test_a_folder_has_no_column(user):
    user.photos(4)
    assert "is a folder" in user.run("suggest photos --weak-label gpt", 1)


@pytest.mark.parametrize(
    ("names", "label", "pointer"),
    [
        ({"x": "gpt4_label"}, "gpt4_label", "use --weak-label gpt4_label instead"),
        ({"x": "predictedClass"}, "predictedClass", "its name says so"),
        ({"x": "topic", "p": "topic_prob"}, "topic", "--weak-confidence topic_prob"),
        ({"chat": "topic"}, "topic", "such as 'I think:"),
        ({"x": "llm"}, None, "add --weak-label llm"),
        ({"x": "topic"}, "topic", None),
        ({"x": "model", "p": "rain_probability"}, "model", None),
        ({"x": "claude", "p": "GPT"}, None, None),
        ({"x": "gpt_checked"}, "gpt_checked", None),
        ({"x": "predicted_weather", "survey": "vote"}, "vote", None),
    ],
)
def test_a_machine_made_column_gets_a_pointer(user, names, label, pointer):
    frame = tickets(user, 60)
    x = frame["id"].map(user.truth)
    cells = {"x": x, "p": frame["b"].abs(), "chat": frame["gpt"][10:]}
    cells["survey"] = x.replace("loan", "I don't know")
    added = {name: cells[kind] for kind, name in names.items()}
    frame[["id", "a"]].assign(**added).to_csv("data.csv", index=False)
    (session := Session(Job(Path("data.csv"), label_column=label))).embed()
    said = [note.text for note in session.notes if "--weak-label" in note.text]
    assert len(said) == bool(pointer) and all(pointer in text for text in said)
