import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner, Committee, CommitteeRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import cohen_kappa_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes_al import BBVILogisticRegression, GPClassifier, stopping
from skbayes_al._containers import inputs_of, read_rows
from skbayes_al._utils import _pickling
from skbayes_al.stopping import SettledPredictions
from skbayes_al.strategies import margin_sampling

X, Y = make_blobs(600, centers=[[0, 0], [4, 0], [0, 4]], random_state=0)
X.flags.writeable = False
FITTED = LogisticRegression().fit(X, Y)


class Says:
    def __init__(self, predictions):
        self.predictions = predictions

    def predict(self, X):
        return self.predictions


class Numbers(RegressorMixin, BaseEstimator, Says):
    pass


def agreement(before, after):
    rule = SettledPredictions(X)
    rule.update(before, n_labels=10)
    rule.update(after, n_labels=20)
    return rule.history[0][1]


def first_stop(rule, model_at, counts):
    return next((n for n in counts if rule.update(model_at(n), n_labels=n)), None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize(
    "labels",
    [np.arange(40) - 3, np.arange(40) / 2, [f"class {i}" for i in range(40)]],
    ids=["integers", "halves", "strings"],
)
@pytest.mark.parametrize(
    ("before", "after", "kappa"),
    [
        ([0, 0, 0, 1], [0, 0, 1, 2], (1 / 2 - 7 / 16) / (1 - 7 / 16)),
        ([0, 1], [1, 0], -1),
        ([0, 1], [2, 3], 0),
        ([0, 0], [0, 0], 0),
        ([0, 0], [0, 1], 0),
        ([*range(30), 0], [*range(30), 0], 1),
    ],
)
def test_agreement_is_cohens_kappa(labels, dtype, before, after, kappa):
    labels, rule = np.array(labels, dtype), SettledPredictions(X[: len(before)])
    rule.update(Says(labels[before]), n_labels=10)
    rule.update(Says(labels[after]), n_labels=20)
    assert rule.history == [(20, pytest.approx(kappa))]


def test_a_loop_stops_early_with_little_left_to_gain():
    learner = ActiveLearner(LogisticRegression(), margin_sampling, X[:6], Y[:6])
    rule, asked = SettledPredictions(X), list(range(6))
    while not rule.update(learner):
        positions, rows = learner.query(X, 5, exclude=asked, random_state=0)
        learner.teach(rows, Y[positions])
        asked.extend(positions)
    assert rule.history[-1][0] == len(asked) < 150
    assert learner.score(X, Y) > FITTED.score(X, Y) - 0.02


def test_passes_must_come_in_a_row():
    rule = SettledPredictions(X, patience=2)
    said = [Y, Y, Y[::-1], Y[::-1], Y[::-1], Y]
    answers = [rule.update(Says(y), n_labels=10 * 2**i) for i, y in enumerate(said)]
    assert answers == [False, False, False, False, True, False]
    assert [n for n, _ in rule.history] == [20, 40, 80, 160, 320]


@pytest.mark.parametrize(
    "model_at",
    [
        lambda n: DummyClassifier().fit(X, Y),
        # 99% of the rows agree, but never on which are rare.
        lambda n: Says(np.random.default_rng(n).random(600) < 0.005),
    ],
)
def test_predicting_one_class_is_not_settling(model_at):
    assert first_stop(SettledPredictions(X), model_at, range(10, 600, 10)) is None


def test_adding_no_label_is_not_settling():
    rule = SettledPredictions(X, patience=1)
    assert first_stop(rule, lambda n: FITTED, [50] * 20) is None
    assert rule.history == []


def test_the_batch_size_hardly_moves_the_stop():
    def model_at(n):  # each label up to the 300th corrects two rows
        return Says(np.where(np.arange(600) < 2 * n, Y, (Y + 1) % 3))

    stops = [
        first_stop(SettledPredictions(X), model_at, range(100, 900, size))
        for size in (1, 10, 50)
    ]
    assert 300 < min(stops) <= max(stops) < 1.3 * min(stops)


def test_refit_noise_alone_does_not_keep_a_loop_going():
    def model_at(n):
        slips = np.random.default_rng(n).random(600) < 0.01
        return Says((Y + slips) % 3)

    assert first_stop(SettledPredictions(X), model_at, range(10, 100, 10)) <= 50


def test_fewer_labels_start_afresh():
    rule = SettledPredictions(X)
    assert first_stop(rule, lambda n: FITTED, range(100, 300, 10))
    assert not rule.update(FITTED, n_labels=10)
    assert rule.history == []


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        torch.tensor,
        sp.coo_array,
        np.copy,
        lambda X: pd.DataFrame(X, index=1000 + np.arange(len(X))[::-1]),
    ],
)
def test_containers_and_in_place_steps_give_the_arrays_history(convert, monkeypatch):
    monkeypatch.setattr(stopping, "_MAX_ROWS", 300)
    rules = SettledPredictions(X), SettledPredictions(convert(X))
    for n in (6, 20, 40):
        model = make_pipeline(
            StandardScaler(copy=False, with_mean=False),
            BBVILogisticRegression(random_state=0),
        ).fit(X[:n].copy(), Y[:n])
        for rule in rules:
            rule.update(model)
    assert rules[0].history == rules[1].history
    assert [n for n, _ in rules[0].history] == [20, 40]
    assert rules[0].history[-1][1] > 0.8


def test_text():
    texts = pd.Series(["good film", "bad film", "good book", "bad book"])
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model.fit(texts, ["yes", "no", "yes", "no"])
    assert first_stop(SettledPredictions(texts), lambda n: model, range(10, 90, 10))


def test_a_pickled_rule_goes_on_and_holds_few_rows(monkeypatch):
    rule = SettledPredictions(np.tile(X, (100, 1)), patience=2)
    assert first_stop(rule, lambda n: FITTED, [10, 20]) is None
    stored = pickle.dumps(rule)
    assert len(stored) < 200_000
    assert pickle.loads(stored).update(FITTED, n_labels=30)
    monkeypatch.setattr(_pickling, "_FORMAT", 0)
    with pytest.raises(ValueError, match="Upgrade"):
        pickle.loads(stored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 95}, "at most 1"),
        ({"threshold": 0}, "threshold"),
        ({"patience": 0}, "patience"),
        ({"X": X[:0]}, "got 0"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        SettledPredictions(**{"X": X} | options)


@pytest.mark.parametrize(
    ("model", "n_labels", "error", "message"),
    [
        (FITTED, None, ValueError, "Pass n_labels"),
        (FITTED, 2.5, ValueError, "n_labels"),
        (ActiveLearner(LogisticRegression()), None, NotFittedError, "not fitted"),
        (Numbers(np.full(600, np.nan)), 9, ValueError, "NaN"),
        (StandardScaler(), 9, TypeError, "predict method"),
        (KNeighborsClassifier().fit(X, np.c_[Y, Y]), 9, ValueError, r"\(600, 2\)"),
    ],
)
def test_what_is_wrong_with_a_model_is_named(model, n_labels, error, message):
    with pytest.raises(error, match=message):
        SettledPredictions(X).update(model, n_labels=n_labels)


def test_a_bad_row_is_named_by_its_position_in_x(monkeypatch):
    monkeypatch.setattr(stopping, "_MAX_ROWS", 590)
    rows = X.copy()
    rows[500] = np.nan
    with pytest.raises(ValueError, match="Row 500 "):
        SettledPredictions(rows).update(BBVILogisticRegression().fit(X[:9], Y[:9]))


def test_a_committee_knows_its_number_of_labels():
    X = np.linspace(-1, 1, 60)[np.random.default_rng(0).permutation(60), None]
    y = X[:, 0] > 0
    members = [ActiveLearner(LogisticRegression()) for _ in range(2)]
    committee, rule = Committee(members), SettledPredictions(X)
    for rows in np.split(np.arange(60), 3):
        committee.teach(X[rows], y[rows])
        rule.update(committee)
    assert [n_labels for n_labels, _ in rule.history] == [40, 60]


def test_tags_pool_the_disagreements_of_kappa():
    rng = np.random.default_rng(0)
    before = rng.random((600, 4)) < [0.5, 0.1, 0.02, 0]
    after = before ^ (rng.random((600, 4)) < [0.05, 0.02, 0.02, 0])
    kappas = np.array([cohen_kappa_score(before[:, i], after[:, i]) for i in range(3)])
    observed = (before != after).mean(axis=0)[:3]
    expected = 1 - observed.sum() / (observed / (1 - kappas)).sum()
    assert agreement(Says(before), Says(after)) == pytest.approx(expected)
    sparse = Says(sp.csr_array(after.astype(int)))
    assert agreement(Says(before), sparse) == pytest.approx(expected)
    same_tags = Says(np.tile([1, 0, 0], (600, 1)))
    assert agreement(same_tags, same_tags) == 0
    with pytest.raises(ValueError, match="new rule"):
        agreement(Says(before), same_tags)


def test_numbers_are_compared_with_unrelated_rows_in_any_unit():
    before, after = X[:, 0], X[:, 0] + 0.1 * X[:, 1]
    unrelated = np.mean(np.subtract.outer(before, after) ** 2)
    expected = pytest.approx(1 - np.sqrt(np.mean((before - after) ** 2) / unrelated))
    assert agreement(Numbers(before), Numbers(after)) == expected
    # The least settled target counts, however small its unit.
    pair = (Numbers(np.c_[1e6 * X[:, 1], y / 1e3 + 5]) for y in (before, after))
    assert agreement(*pair) == expected
    assert agreement(Numbers(np.ones(600)), Numbers(np.ones(600))) == 0


@pytest.mark.parametrize("committee", [False, True])
def test_a_regressor_stops_near_its_best(committee):
    y = X @ [1, -2] + np.random.default_rng(0).normal(0, 3, 600)
    learner = ActiveLearner(LinearRegression())
    learner = CommitteeRegressor([learner]) if committee else learner
    rule = SettledPredictions(X)
    for n in range(10, 600, 10):
        learner.teach(X[n - 10 : n], y[n - 10 : n])
        if rule.update(learner):
            break
    assert 30 < n < 500
    assert np.sqrt(np.mean((learner.predict(X) - y) ** 2)) < 3.1


@pytest.mark.parametrize("kind", ["polars", "dict", "torch", "pairs", "hugging face"])
def test_datasets_dicts_and_polars_give_the_arrays_history(kind, monkeypatch):
    monkeypatch.setattr(stopping, "_MAX_ROWS", 50)
    if kind == "polars":
        pool = pytest.importorskip("polars").DataFrame({"a": X[:, 0], "b": X[:, 1]})
    elif kind == "hugging face":
        pool = pytest.importorskip("datasets").Dataset.from_dict({"x": X, "label": Y})
    elif kind == "dict":
        pool = {"x": X.copy()}
    else:
        rows = list(torch.tensor(X))
        items = rows if kind == "torch" else list(zip(rows, Y, strict=True))
        pool = torch.utils.data.Subset(items, range(len(X)))

    class Overwrites(Says):
        def predict(self, rows):
            rows = rows.to_numpy() if kind == "polars" else read_rows(inputs_of(rows))
            rows = rows["x"] if isinstance(rows, dict) else rows
            found = self.predictions(rows)
            if kind == "dict":
                rows[:] = 0
            return found

    rule, plain = SettledPredictions(pool), SettledPredictions(X)
    for n in (6, 20, 40):
        model = LogisticRegression().fit(X[:n], Y[:n])
        rule.update(Overwrites(model.predict), n_labels=n)
        plain.update(model, n_labels=n)
    assert pickle.loads(pickle.dumps(rule)).history == plain.history


def test_a_learner_of_tags_stops():
    tags = (X > 2).astype(int)
    learner = ActiveLearner(GPClassifier(random_state=0))
    rule = SettledPredictions(X)
    for n in range(40, 600, 40):
        learner.teach(X[n - 40 : n], tags[n - 40 : n])
        if rule.update(learner):
            break
    assert rule.history[-1][0] == n < 500
    assert np.mean(learner.predict(X) == tags) > 0.97
