"""Audit rows are uniform, stay out of the model, and give a sound interval."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, chisquare
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from skbayes_al.labeling._claims import audit_order
from skbayes_al.labeling._claims._accuracy import score
from skbayes_al.labeling._claims._intervals import interval
from skbayes_al.labeling._task import Classes, Tags


def audit_ids(user, path):
    return user.read(path).query("status == 'audit'")["id"].tolist()


def test_the_order_is_uniform_and_new_rows_fall_into_place():
    ids = [str(i) for i in range(50)]
    drawn = np.concatenate([audit_order(ids, seed)[:10] for seed in range(500)])
    assert chisquare(np.bincount(drawn, minlength=50)).pvalue > 0.001
    longer = audit_order([*ids, "new", "newer"], 0)
    assert longer[longer < 50].tolist() == audit_order(ids, 0).tolist()


def test_the_order_is_that_of_release_0_1_0():
    assert audit_order(list("abcdefgh"), 0).tolist() == [3, 5, 7, 2, 4, 6, 0, 1]


def test_the_interval_is_wilsons():
    assert interval(81, 100) == (72, 88)  # 0.7222 to 0.8749 by the formula
    assert interval(20, 20) == (83, 100)  # 20 / (20 + 1.96 ** 2) = 0.8389
    assert interval(0, 20) == (0, 17)


@pytest.mark.parametrize("n_rows", [30, 100])
def test_exact_coverage(n_rows):
    low, high = np.array([interval(k, n_rows) for k in range(n_rows + 1)]).T / 100
    truth = np.linspace(0.5, 0.99, 200)[:, None]
    chance = binom.pmf(np.arange(n_rows + 1), n_rows, truth)
    coverage = (chance * ((low <= truth) & (truth <= high))).sum(axis=1)
    assert coverage.min() > 0.92
    assert 0.95 <= coverage.mean() < 0.975


def test_active_picks_do_not_change_what_an_audit_draws(user):
    user.messages()
    user.run("suggest data.csv -n 0 --audit 24 --out early.csv")
    user.run("suggest data.csv -n 80")
    user.fill("next.csv")
    user.run("suggest data.csv --labels next.csv -n 5 --audit 24")
    assert audit_ids(user, "next-2.csv") == audit_ids(user, "early.csv")
    assert len(set(user.fill("next-2.csv"))) == 29
    output = user.run("predict data.csv --labels next.csv next-2.csv")
    assert "24 of 24 audit rows" in output
    assert "remaining rows is probably higher" in output


def test_an_audit_is_advised_only_to_those_who_are_not_asking_for_one(user):
    user.messages()
    user.run("suggest data.csv")
    user.fill("next.csv")
    line, advice = "suggest data.csv --labels next.csv", "To measure accuracy"
    assert advice in user.run(line)
    assert advice not in user.run(f"{line} --audit 24")


def test_audit_labels_move_the_accuracy_and_nothing_else(user):
    user.messages()
    user.run("suggest data.csv --audit 20")
    results = []
    for n_wrong in (0, 5):
        user.truth |= dict.fromkeys(audit_ids(user, "next.csv")[:n_wrong], "other")
        user.fill("next.csv")
        output = user.run("predict data.csv --labels next.csv")
        user.run("suggest data.csv --labels next.csv")
        rows = user.read("predictions.csv").query("source == 'model'").iloc[:, :4]
        results.append((rows.to_csv(), Path("next-2.csv").read_text()))
    assert results[0] == results[1]
    assert re.search(r"75\.0% \(95% interval 53% to 89%\)", output)


def test_an_audit_that_does_not_cover_all_rows_says_so(user):
    user.messages()
    user.label(list(user.truth)[:60])
    user.run("suggest data.csv --labels labels.csv -n 0 --audit 20")
    assert "20 audit rows left blank" in user.run(
        "predict data.csv --labels labels.csv next.csv"
    )
    assert min(user.fill("next.csv")) >= "060"
    assert "figure leaves out" in user.run(
        "predict data.csv --labels labels.csv next.csv"
    )


def test_a_rare_class_is_scored_apart(user):
    frame = user.messages(300)
    rare = frame["id"][7::20]  # whose text says nothing of it
    user.truth = dict.fromkeys(frame["id"], "fine") | dict.fromkeys(rare, "fraud")
    frame.assign(message="the same old words " + frame["id"].str[0]).to_csv(
        "data.csv", index=False
    )
    rows = frame[["id"]].assign(label=frame["id"].map(user.truth))
    rows.assign(status=[""] * 100 + ["audit"] * 200)[frame.index % 100 < 99].to_csv(
        "labels.csv", index=False
    )
    output = user.run("predict data.csv --labels labels.csv")
    assert "Always answering 'fine' would score 94.9%" in output
    assert re.search(r"fraud +0 of 10, 0% to 28% +no rows", output)
    assert re.search(r"fine +188 of 188, 97% to 100% +188 of 198", output)


@pytest.mark.parametrize("kind", [Classes, Tags])
def test_precision_and_recall_are_scikit_learns(kind):
    rng = np.random.default_rng(0)
    choices = ["a", "b", "c"] if kind is Classes else ["a", "a;b", "b;c", ";"]
    labels = np.array(rng.choice(choices, 80), dtype=object)
    target, outputs = kind.of(list(labels)), rng.dirichlet([1, 1, 1], 80)
    true, predicted = (target.y(list(side)) for side in (labels, target.best(outputs)))
    audit = score(target, outputs, labels)
    expected = precision_recall_fscore_support(true, predicted)[:2]
    found = [[hits / n for hits, n, *_ in one[1:]] for one in audit.by_class]
    np.testing.assert_allclose(np.transpose(found), expected)
    assert audit.right.n_right / 80 == accuracy_score(true, predicted)


def test_uncertain_answers_are_left_to_a_person(user):
    frame = user.messages(1000)
    vague = frame.index % 5 == 0
    filler = itertools.permutations(["my", "the", "a", "it", "so", "of"])  # no copies
    frame.loc[vague, "message"] = [*map(" ".join, filler)][: vague.sum()]
    frame.to_csv("data.csv", index=False)
    user.run("suggest data.csv -n 40 --audit 200")
    user.fill("next.csv")
    user.run("suggest data.csv --labels next.csv -n 60")
    user.fill("next-2.csv")
    line = (
        "predict data.csv --labels next.csv next-2.csv --save-model m.pkl --max-error"
    )
    assert "can't show an error rate under 1%" in user.run(f"{line} 1%")
    rows = user.read("predictions.csv").query("source == 'model'")
    assert set(rows["decision"]) == {"check"}

    assert "wrong at most 5% of the time" in user.run(f"{line} 0.05")
    rows = user.read("predictions.csv")
    by_model = rows["source"] == "model"
    assert set(rows["decision"][vague & by_model]) == {"check"}
    assert (rows["decision"][~vague] == "accept").mean() > 0.9
    user.run("apply m.pkl data.csv --out new.csv")
    assert user.read("new.csv")["decision"][by_model].equals(rows["decision"][by_model])
    frame.assign(message="où est passé mon colis ?").to_csv("other.csv", index=False)
    output = user.run("apply m.pkl other.csv --out new.csv")
    assert "does not apply to such rows" in output and "wrong at most" not in output
    assert set(user.read("new.csv")["decision"]) == {"check"}
