"""Scores and strategies on several tags a row."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner, Committee
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr, expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier

from skbayes_al import GPClassifier, predict_proba_samples, strategies, uncertainty
from skbayes_al.experiments import compare_strategies
from skbayes_al.strategies import bald_sampling, entropy_sampling

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
Y = (X[:, :3] + rng.normal(0, 0.5, (60, 3)) > 0.3).astype(int)
DRAWS = expit(rng.normal(0, 2, (6, 12, 3)))
ROWS = np.arange(12)[:, None]
FOREST = RandomForestClassifier(8, random_state=0)


def coin(p):
    return entr(p) + entr(1 - p)


def information(joint):
    return entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()


def outcomes(rows, tag):
    """Return the (draws, outcomes) probabilities of one tag on these rows."""
    p = DRAWS[:, rows, tag]
    every = np.array(list(itertools.product([0, 1], repeat=len(rows))))[:, None]
    return np.where(every, p, 1 - p).prod(2).T


class Table:
    multilabel_ = True

    def predict_proba_samples(self, X):
        return DRAWS[:, X[:, 0]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("predictive_entropy", coin(DRAWS.mean(0)).sum(1)),
        ("expected_entropy", coin(DRAWS).mean(0).sum(1)),
        ("bald", (coin(DRAWS.mean(0)) - coin(DRAWS).mean(0)).sum(1)),
        ("variation_ratios", (0.5 - abs(DRAWS.mean(0) - 0.5)).mean(1)),
        ("mean_std", DRAWS.std(0).mean(1)),
    ],
)
def test_scores_follow_their_formulas(name, expected):
    score = getattr(uncertainty, name)
    assert_allclose(score(DRAWS, multilabel=True), expected)
    with pytest.raises(ValueError, match="multilabel=True"):
        score(DRAWS)
    for bad in (np.nan, 1.5, -0.5):
        with pytest.raises(ValueError, match="row 7 "):
            score(np.where(ROWS == 7, bad, DRAWS), multilabel=True)


def test_scores_at_the_edges():
    below_one = np.nextafter(np.float32(1), np.float32(0))
    draws = np.float32([[[1, 0], [1, 0.3]], [[0, 0], [below_one, 0.3]]])
    assert_allclose(uncertainty.bald(draws, multilabel=True), [np.log(2), 0])
    votes = uncertainty.variation_ratios(draws, votes=True, multilabel=True)
    assert votes.tolist() == [0.25, 0]


def test_batchbald_matches_brute_force():
    picks = []
    for _ in range(4):
        left = [row for row in range(12) if row not in picks]
        gains = [
            sum(information(outcomes([*picks, row], tag) / 6) for tag in range(3))
            for row in left
        ]
        picks.append(left[np.argmax(gains)])
    assert strategies.batchbald_sampling(Table(), ROWS, 4).tolist() == picks


def test_epig_matches_brute_force():
    def score(row):
        pairs = itertools.product([0, 1], range(3))
        joints = (outcomes([row], t).T @ outcomes([m], t) / 6 for m, t in pairs)
        return sum(map(information, joints))

    picks = strategies.epig_sampling(Table(), ROWS, 12, X_target=ROWS[:2])
    assert picks.tolist() == sorted(range(12), key=score, reverse=True)


def test_the_margin_is_that_of_the_least_certain_tag():
    expected = abs(DRAWS.mean(0) - 0.5).min(1).argsort()
    assert_array_equal(strategies.margin_sampling(Table(), ROWS, 12), expected)


@pytest.mark.parametrize(
    "name",
    sorted(
        set(strategies.__all__)
        - {"thompson_sampling", "ucb_sampling", "variance_sampling"}
    ),
)
def test_every_strategy_drives_a_learner(name):
    model = GPClassifier(n_samples=10, random_state=0)
    learner = ActiveLearner(
        model, getattr(strategies, name), X[:10], sp.csr_array(Y[:10])
    )
    positions, rows = learner.query(X, 4, exclude=range(10))
    learner.teach(rows, Y[positions])
    assert len(set(positions)) == 4
    assert_array_equal(learner.y_training.toarray()[10:], Y[positions])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        OneVsRestClassifier(LogisticRegression()),
        MultiOutputClassifier(LogisticRegression()),
        ClassifierChain(LogisticRegression()),
        MLPClassifier(4, max_iter=5, random_state=0),
    ],
)
def test_scikit_learns_models(model):
    proba = model.fit(X[:30], Y[:30]).predict_proba(X)
    proba = np.stack(proba)[..., 1].T if isinstance(proba, list) else proba
    scores = coin(proba).sum(1)
    assert_allclose(scores[entropy_sampling(model, X, 5)], np.sort(scores)[:-6:-1])
    assert len(set(strategies.auto_sampling(model, X, 5))) == 5
    if model is not FOREST:
        with pytest.raises(TypeError, match=f"{type(model).__name__} has none"):
            bald_sampling(model, X)


def test_forests_and_committees_with_tags_that_never_vary():
    y = np.c_[Y, np.zeros(60, int), np.ones(60, int)]
    members = [
        ActiveLearner(clone(FOREST), X_training=X[part], y_training=y[part])
        for part in (slice(30), slice(30, 60))
    ]
    for model in (members[0], Committee(members)):
        draws = predict_proba_samples(model, X)
        assert (draws[..., 3:] == [0, 1]).all()
        assert_array_equal(draws.mean(0) > 0.5, model.predict(X))
        assert len(set(strategies.batchbald_sampling(model, X, 3))) == 3


def test_several_columns_of_classes_are_refused():
    with pytest.raises(ValueError, match=r"RandomForest.*multiclass-multioutput"):
        entropy_sampling(clone(FOREST).fit(X, Y * [1, 2, 1]), X)


@pytest.mark.parametrize(
    ("model", "y", "arm", "column"),
    [
        (FOREST, Y, "bald", "f1_macro"),
        (RandomForestRegressor(8), X[:, :2], "variance", "r2"),
    ],
)
def test_comparisons_take_tags_and_several_targets(model, y, arm, column):
    data = X[:40], y[:40], X[40:], y[40:]
    results = compare_strategies(model, [arm, "auto"], *data, n_steps=1, n_repeats=1)
    assert results["n_labels"].tolist() == [20, 30, 20, 30]
    assert (results[column] > 0.2).all()
    with pytest.raises(ValueError, match="same tags or targets"):
        compare_strategies(model, [arm], *data[:3], y[40:, 0])


def test_auto_sampling_asks_about_a_rare_tag_as_well_as_a_common_one():
    class Model:
        multilabel_, random_state = True, 0

        def predict_proba(self, X):
            rare = X[:, 0] < 10
            return np.c_[np.where(rare, 0.05, 0.5), np.where(rare, 0.1, 0)]

        def embed(self, X):
            return np.eye(200)[X[:, 0]]

    picks = strategies.auto_sampling(Model(), np.arange(200)[:, None], 10)
    assert set(picks) == set(range(10))
