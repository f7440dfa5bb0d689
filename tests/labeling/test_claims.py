"""Claims stay true when rows are skipped, deleted, added, copied or grouped."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, SavedModel, Session

PREDICT = "predict data.csv --labels next.csv --max-error 10% --save-model m.pkl"


def tickets(user, n_rows, hard=0.0, kind="web"):
    """Make rows whose label shows in x, except that the hard ones have the other."""
    rng = np.random.default_rng(len(user.truth))
    looks_urgent, is_hard = rng.random((2, n_rows)) < [[0.3], [hard]]
    ids = [f"{kind}{i}" + "h" * int(flag) for i, flag in enumerate(is_hard)]
    labels = np.where(looks_urgent != is_hard, "urgent", "other")
    user.truth |= dict(zip(ids, labels.tolist(), strict=True))
    x = np.where(looks_urgent, 4, -4) + rng.normal(size=n_rows)
    return pd.DataFrame({"id": ids, "x": x.round(6), "channel": kind})


def save(frame, path="data.csv"):
    frame.to_csv(path, index=False)
    return frame


def audit(user, frame, flags=""):
    save(frame)
    user.run(f"suggest data.csv -n 40 --audit 120 {flags}")
    user.fill("next.csv")
    return user.read("next.csv")


def interval(output):
    return tuple(map(int, re.search(r"95% interval (\d+)% to (\d+)%", output).groups()))


def accepted(user, path="predictions.csv"):
    return user.read(path).query("source == 'model' and decision == 'accept'")["id"]


@pytest.mark.parametrize("stamps", [True, False])
@pytest.mark.parametrize("habit", ["skip", "blank", "delete"])
def test_hard_audit_rows_with_no_label_get_the_worst_case(user, habit, stamps):
    lines = audit(user, tickets(user, 800, hard=0.2))
    whole = interval(user.run(PREDICT))
    hard = lines["id"].str.endswith("h") & (lines["status"] == "audit")
    hard.iloc[-1] = False
    if habit == "skip":
        lines.loc[hard, "status"] = "skip"
    lines.loc[hard, "label"] = ""
    save(lines[~hard] if habit == "delete" else lines, "next.csv")
    if not stamps:
        user.unstamp("next.csv")
    output = user.run(PREDICT)
    assert interval(output)[0] == whole[0] and interval(output)[1] >= 99
    assert f"and {hard.sum()} with no label" in output and "these: within" in output
    assert accepted(user).empty
    assert "count as mistakes" in user.run("apply m.pkl data.csv")
    assert accepted(user).empty
    if habit == "delete":
        assert f"(suggest --audit {hard.sum()})" in output
        user.run(f"suggest data.csv --labels next.csv -n 0 --audit {hard.sum()}")
        assert user.fill("next-2.csv") == lines["id"][hard].tolist()
        again = user.run("predict data.csv --labels next.csv next-2.csv")
        assert interval(again) == whole and "worst" not in again
    else:
        name, place = re.search(r"label '(\w+)' \(next.csv, row (\d+)", output).groups()
        assert lines["id"][int(place) - 2] == name and hard[int(place) - 2]


def test_an_audit_that_is_half_done_counts_as_far_as_it_goes(user):
    lines = audit(user, tickets(user, 800))
    lines.loc[100:, "label"] = ""
    save(lines, "next.csv")
    output = user.run(PREDICT)
    assert "from 60 of 60 audit rows." in output and len(accepted(user)) == 700


@pytest.mark.parametrize("keeps_lines", [True, False])
def test_hard_rows_deleted_from_the_data_are_still_missed(user, keeps_lines):
    lines = audit(user, frame := tickets(user, 800, hard=0.2))
    hard = lines["id"].str.endswith("h") & (lines["status"] == "audit")
    hard.iloc[[40, -1]] = False
    save(frame[~frame["id"].isin(lines["id"][hard])])
    lines.loc[hard, "label"] = ""
    save(lines if keeps_lines else lines[~hard], "next.csv")
    output = user.run(PREDICT)
    assert f"{hard.sum()} audit rows can't be found" in output
    assert interval(output)[0] < 80 and accepted(user).empty


@pytest.mark.parametrize("place", [0, 400, 800])
def test_added_rows_are_not_covered_until_they_are_audited(user, place):
    audit(user, old := tickets(user, 800))
    new = tickets(user, 400, hard=0.6, kind="chat")
    save(pd.concat([old[:place], new, old[place:]]))
    output = user.run(PREDICT)
    assert "Accuracy on rows like those that the audit covers: 100.0%" in output
    assert len(accepted(user)) > 600 and accepted(user).str.startswith("web").all()
    user.run("apply m.pkl data.csv")
    assert accepted(user).empty

    n_rows = int(re.search(r"To cover them.*--audit (\d+)", output)[1])
    user.run(f"suggest data.csv --labels next.csv -n 0 --audit {n_rows}")
    assert all(name.startswith("chat") for name in user.fill("next-2.csv"))
    output = user.run("predict data.csv --labels next.csv next-2.csv")
    assert "not cover" not in output and interval(output)[0] < 80 < interval(output)[1]


def test_added_rows_that_are_sorted_in_get_the_worst_case(user):
    audit(user, old := tickets(user, 800))
    save(pd.concat([old, tickets(user, 400, 0.6, "chat")]).sort_values("x"))
    output = user.run(PREDICT)
    assert "The audit lacks" in output and interval(output)[0] < 80
    assert accepted(user).empty


def test_a_sorted_table_with_no_ids_keeps_its_audit(user):
    frame = tickets(user, 800)
    user.truth = {str(i + 1): user.truth[name] for i, name in enumerate(frame["id"])}
    audit(user, frame := frame.drop(columns="id").assign(z=np.arange(800) ** 0.5 % 1))
    before = re.search(r"from \d+ of 120 audit rows\.", user.run(PREDICT))[0]
    save(frame.sort_values("x"))
    assert before in user.run(PREDICT) and len(accepted(user))


def by_hand(user, frame, audited):
    status = np.where(audited, "audit", "")
    rows = frame[["id"]].assign(label=frame["id"].map(user.truth), status=status)
    save(rows[audited | (np.arange(len(rows)) % 25 == 0)], "next.csv")


def test_rows_marked_by_hand_must_look_random_and_a_new_draw_fixes_that(user):
    frame = save(tickets(user, 1000))
    chance = np.random.default_rng(1).random(1000)
    by_hand(user, frame, chance < 0.15)
    assert "assumed to be a random sample" in user.run(PREDICT) and len(accepted(user))
    by_hand(user, frame, (chance < 0.2) & (frame["x"] < 0))
    output = user.run(PREDICT)
    assert "not a random sample" in output and "Accuracy" not in output
    assert accepted(user).empty
    user.run("suggest data.csv --labels next.csv -n 0 --audit 100")
    user.fill("next-2.csv")
    output = user.run(f"{PREDICT} --labels next-2.csv")
    assert "Accuracy on new rows" in output and len(accepted(user))


def test_one_row_moved_into_the_audit_by_hand_spoils_nothing(user):
    lines = audit(user, tickets(user, 800))
    before = interval(user.run(PREDICT))
    lines.loc[:2, ["status", "record"]] = "audit", ""
    save(lines, "next.csv")
    assert interval(user.run(PREDICT)) == before


def test_a_saved_model_allows_for_a_segment_that_was_labelled_first(user):
    hard = tickets(user, 300, hard=0.5, kind="fax")
    frame = pd.concat(
        [hard.assign(known=hard["id"].map(user.truth)), tickets(user, 700)]
    )
    audit(user, frame, "--label known")
    output = user.run(f"{PREDICT} --label known")
    assert "figure leaves out" in output and len(accepted(user)) > 500
    assert "labelled for training" in user.run("apply m.pkl data.csv")
    rows = user.read("predictions.csv")
    wrong = rows["label"] != rows["id"].map(user.truth)
    assert wrong[rows["decision"] == "accept"].mean() <= 0.1 < wrong.mean()


def test_given_labels_that_the_model_disputes_are_to_be_checked(user):
    frame = tickets(user, 600)
    right = frame["id"].map(user.truth)
    is_wrong = (frame.index % 5 == 1) & (frame.index < 300)
    known = right.mask(is_wrong, right.map({"urgent": "other", "other": "urgent"}))
    audit(user, frame.assign(known=known[:300]), "--label known")
    output = user.run(f"{PREDICT} --label known")
    checks = (user.read("predictions.csv")["decision"] == "check")[:300]
    assert checks[is_wrong[:300]].mean() > 0.9 > 10 * checks[~is_wrong[:300]].mean()
    assert f"the labels that you gave. {checks.sum()} are marked check" in output


def test_predict_counts_no_predictions(user):
    audit(user, tickets(user, 400))
    output = user.run("predict data.csv --labels next.csv").partition("Wrote")[2]
    assert "urgent" not in output and "skbayes-al estimate data.csv" in output


def test_the_forecast_of_audit_rows_is_enough_for_a_model_without_errors(user):
    save(tickets(user, 800))
    user.run("suggest data.csv -n 40 --audit 20")
    user.fill("next.csv")
    flags = re.search(r"may change that: suggest (-n 0 --audit \d+)", user.run(PREDICT))
    assert accepted(user).empty and 30 <= int(flags[1].split()[-1]) <= 60
    user.run(f"suggest data.csv --labels next.csv {flags[1]}")
    user.fill("next-2.csv")
    output = user.run(f"{PREDICT} --labels next-2.csv")
    assert len(accepted(user)) > 600 and "more audit rows would narrow" in output


def test_a_model_of_format_2_keeps_its_audit(user):
    audit(user, tickets(user, 800))
    user.run(PREDICT)
    pipeline = pickle.loads(Path("m.pkl").read_bytes())
    (one,), _ = map(pipeline.labeling_.pop, ["audits", "premises"])
    pipeline.labeling_["audit"] = one["confidence"], one["right"]
    mark = b"\nsaved by skbayes-al predict, format 2\n"
    Path("m.pkl").write_bytes(pickle.dumps(pipeline) + mark)
    assert SavedModel.load(Path("m.pkl")).threshold(0.1) == one["confidence"].min()
    assert "did not check" in user.run("apply m.pkl data.csv")


# Copies


def test_copies_are_asked_for_once_and_share_their_label(user):
    frame = user.messages(300)
    frame.loc[200:292, "message"] = frame["message"][0]
    save(frame.assign(sent=pd.date_range("2020", periods=300).astype(str)))
    output = user.run("suggest data.csv -n 150 --audit 60")
    lines = user.read("next.csv")
    assert "Exact copies of another row: 93." in output
    assert len(lines) == lines["message"].nunique() == 207
    user.truth |= dict.fromkeys(["000", *frame["id"][200:293]], "loan")  # not its words
    user.fill("next.csv")
    assert "93 for their copies" in user.run("predict data.csv --labels next.csv")
    rows = user.read("predictions.csv").iloc[np.r_[0, 200:293]]
    assert set(rows["label"]) == {"loan"} and (rows["source"] == "copy").sum() == 93


def test_copies_of_training_rows_do_not_fill_the_audit(user):
    frame = user.messages(200)
    labels = np.random.default_rng(0).choice(["a", "b"], 200)  # nothing to learn
    rows = np.r_[np.arange(200), np.arange(800) % 20]
    save(
        pd.DataFrame({"id": range(1000), "message": frame["message"][rows].to_numpy()})
    )
    user.truth = {str(i): labels[row] for i, row in enumerate(rows)}
    user.label(map(str, range(20)))
    user.run("suggest data.csv --labels labels.csv -n 0 --audit 60")
    assert all(20 <= int(name) < 200 for name in user.fill("next.csv"))
    output = user.run("predict data.csv --labels labels.csv next.csv")
    low, high = interval(output)
    assert low < 50 < high < 80 and "other than copies of training rows" in output


def test_equal_rows_are_no_copies_by_chance_or_against_their_labels(user):
    def copies(*labels):
        session = Session(Job(Path("data.csv"), list(map(Path, labels))))
        return session.status().n_copies

    rng = np.random.default_rng(0)
    save(pd.DataFrame(rng.choice(["a", "b", "c"], (200, 3)), columns=list("xyz")))
    assert copies() == 0
    frame = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("uvwxyz"))
    save(pd.concat([frame, frame[:2], frame[:1]]))
    assert copies() == 3
    Path("labels.csv").write_text("id,label\n1,a\n201,b\n")
    assert copies("labels.csv") == 1
    assert "'1' is 'a' and '201' is 'b'" in user.run(
        "suggest data.csv --labels labels.csv"
    )


def test_images_with_the_same_bytes_are_copies(user):
    user.photos(6)
    Path("photos/twin.png").write_bytes(Path("photos/2.png").read_bytes())
    assert "Exact copies of another row: 1." in user.run("suggest photos")
    assert len(user.read("next.csv")) == 6


# Groups


def patients(user):
    """Make 40 patients of 20 like rows each, with labels that nothing predicts."""
    rng, who = np.random.default_rng(0), np.arange(800) // 20
    X = rng.normal(size=(40, 6))[who] + 0.05 * rng.normal(size=(800, 6))
    labels = rng.choice(["ill", "well"], 40)[who]
    user.truth = {str(i + 1): label for i, label in enumerate(labels)}
    return (
        pd.DataFrame(X.round(3)).add_prefix("x").assign(patient=[f"p{i}" for i in who])
    )


@pytest.mark.parametrize("first", ["--group patient", ""])
def test_with_groups_the_audit_is_of_new_groups(user, first):
    lines = audit(user, patients(user), first)
    drawn, picked = (set(x) for _, x in lines.groupby(lines.index < 40)["patient"])
    assert bool(drawn & picked) != bool(first)
    output = user.run(f"{PREDICT} --group patient")
    low, high = interval(output)
    assert "Accuracy on new values of patient" in output and low < 50 < high
    assert accepted(user).empty
    if first:
        assert len(drawn) == 8 and "worth about 8 groups" in output


def test_an_audit_goes_on_by_rows_after_groups_are_named(user):
    audit(user, patients(user))
    user.run("suggest data.csv --labels next.csv --group patient -n 0 --audit 30")
    user.fill("next-2.csv")
    output = user.run(f"{PREDICT} --labels next-2.csv --group patient")
    assert "of 150 audit rows, worth about" in output and "worst" not in output


def test_a_much_copied_mistake_counts_for_new_rows(user):
    frame = user.messages(800)
    frame.loc[600:, "message"] = "card lost pin blocked card"
    user.truth |= dict.fromkeys(frame["id"][600:], "loan")
    audit(user, frame)
    output = user.run(PREDICT)
    assert interval(output)[0] < 75 < interval(output)[1] and len(accepted(user)) > 300
    user.run("apply m.pkl data.csv")
    assert accepted(user).isin(frame["id"][600:]).sum() == 0


def test_rows_added_to_a_table_with_no_ids_and_sorted_in_are_counted(user):
    frame = tickets(user, 1000).assign(z=np.arange(1000) ** 0.5 % 1)
    labels = frame.pop("id").map(user.truth)
    user.truth = {str(i + 1): label for i, label in enumerate(labels)}
    audit(user, frame[:800])
    order = save(frame.sort_values("x")).index
    output = user.run(PREDICT)
    assert "and 30 with no label" in output and accepted(user).empty
    user.truth = {str(i + 1): label for i, label in enumerate(labels[order])}
    user.run("suggest data.csv --labels next.csv -n 0 --audit 100")
    user.fill("next-2.csv")
    assert "no label" not in user.run(f"{PREDICT} --labels next-2.csv")
    assert len(accepted(user))


def test_a_full_column_of_labels_needs_no_audit_to_be_disputed(user):
    frame = tickets(user, 200, hard=0.1)
    save(frame.assign(known=frame["id"].map(user.truth)))
    user.run("predict data.csv --label known --max-error 5% --save-model m.pkl")
    checks = user.read("predictions.csv").query("decision == 'check'")["id"]
    assert set(checks) == {name for name in user.truth if name.endswith("h")}
    user.run("apply m.pkl data.csv")
    assert accepted(user).empty


def test_predict_says_how_many_more_audit_rows_would_pass(user):
    save(tickets(user, 800))
    user.run("suggest data.csv -n 40 --audit 30")
    user.fill("next.csv")
    line = "predict data.csv --max-error 5% --labels next.csv"
    assert "About 120 more audit rows may change that" in user.run(line)
    assert accepted(user).empty
    user.run("suggest data.csv --labels next.csv -n 0 --audit 120")
    user.fill("next-2.csv")
    user.run(f"{line} next-2.csv")
    assert len(accepted(user)) == 800 - 190
