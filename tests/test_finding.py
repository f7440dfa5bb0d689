"""Finding a rare class: the ranking, and the rule for when to stop."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from modAL.models import ActiveLearner, Committee
from numpy.testing import assert_array_equal
from scipy.stats import binom, hypergeom
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from skbayes_al import BBVILogisticRegression
from skbayes_al.stopping import GuaranteedRecall
from skbayes_al.strategies import random_sampling, relevance_sampling

X, CODES = make_blobs([200, 20, 80], cluster_std=3, random_state=0)
Y = np.array(["cat", "dog", "owl"])[CODES]


def best(scores, n=5):
    return np.argsort(-scores)[:n]


def test_picks_are_the_likeliest_rows_of_the_rarest_or_the_named_class():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    learner = ActiveLearner(model, relevance_sampling, X, pd.Series(Y))
    proba = learner.predict_proba(X)
    assert_array_equal(learner.query(X, 5)[0], best(proba[:, 1]))
    assert_array_equal(relevance_sampling(model, X, 5), best(proba[:, 1]))
    assert_array_equal(
        relevance_sampling(Committee([learner]), X, 5), best(proba[:, 1])
    )
    found = learner.query(X, 3, target="owl", exclude=best(proba[:, 2], 2))[0]
    assert_array_equal(found, best(proba[:, 2])[2:])


def test_the_default_passes_over_unlabelled_classes_and_takes_the_last_of_equals():
    model = BBVILogisticRegression(classes=[0, 1, 2], random_state=0)
    rows = [np.argmax(CODES == 0), np.argmax(CODES == 1)]
    learner = ActiveLearner(model, relevance_sampling, X[rows], CODES[rows])
    assert_array_equal(learner.query(X, 5)[0], best(learner.predict_proba(X)[:, 1]))
    draws = model.predict_proba_samples(X, 3)
    found = learner.query(X, 5, target=0, n_samples=3)[0]
    assert_array_equal(found, best(draws.mean(axis=0)[:, 0]))


def test_a_search_keeps_to_its_class_when_that_becomes_the_commonest_label():
    y = np.where(Y == "dog", "hit", "other")
    asked = [*np.flatnonzero(y == "other")[:3], np.argmax(y == "hit")]
    learner = ActiveLearner(
        LogisticRegression(), relevance_sampling, X[asked], y[asked]
    )
    for row in np.flatnonzero(y == "hit")[1:8]:
        assert_array_equal(learner.query(X, 5)[0], best(learner.predict_proba(X)[:, 0]))
        learner.teach(X[[row]], y[[row]])
        learner = pickle.loads(pickle.dumps(learner))
    learner.fit(X, np.where(y == "hit", "other", "hit"))  # other labels, another search
    assert_array_equal(learner.query(X, 5)[0], best(learner.predict_proba(X)[:, 1]))


def test_a_model_without_probabilities_ranks_by_its_margin():
    model = LinearSVC().fit(X, Y == "dog")
    margins = model.decision_function(X)
    assert_array_equal(relevance_sampling(model, X, 5), best(margins))
    assert_array_equal(relevance_sampling(model, X, 5, target=False), best(-margins))


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(LogisticRegression()),
        RandomForestClassifier(5, random_state=0),
    ],
)
def test_a_tag_is_named_by_its_column(model):
    tags = np.c_[X[:, 0] > 0, X[:, 1] > 7, X[:, 0] < -3].astype(int)
    learner = ActiveLearner(model, relevance_sampling, X, tags)
    assert tags.sum(axis=0).argmin() == 1
    assert tags[learner.query(X, 5)[0], 1].all()
    assert tags[learner.query(X, 5, target=2)[0], 2].all()


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (LogisticRegression().fit(X, Y), ValueError, r"'Dog' is not among .*'dog'"),
        (LogisticRegression(), NotFittedError, "not fitted"),
        (LinearRegression().fit(X, CODES), TypeError, "predict_proba"),
        (SVC(decision_function_shape="ovo").fit(X, Y), TypeError, "predict_proba"),
    ],
)
def test_what_is_wrong_with_a_query_is_named(model, error, message):
    with pytest.raises(error, match=message):
        relevance_sampling(model, X, target="Dog")


@pytest.mark.parametrize(("n_found", "misses"), [(0, 1), (19, 2), (57, 4), (100, 6)])
def test_a_clean_sample_is_no_larger_than_one_exact_test_needs(n_found, misses):
    assert n_found / (n_found + misses) < 0.95
    rule = GuaranteedRecall(1001 + n_found)
    rule.update([True] * n_found)
    fewest = np.argmax(hypergeom.pmf(0, 1001, misses, np.arange(1002)) <= 0.05)
    assert rule.n_random_left == fewest
    assert not rule.update([False] * (fewest - 1), at_random=True)
    assert rule.update([False], at_random=True)
    assert rule.n_random_left == 0


@pytest.mark.parametrize("n_hidden", [3, 4])
def test_every_placing_of_hidden_rows_keeps_the_level_when_asked_after_each(n_hidden):
    early = 0
    for places in itertools.combinations(range(10), n_hidden):
        rule = GuaranteedRecall(18, recall=0.8, confidence_level=0.8)
        rule.update([True] * 8)
        any(rule.update([i in places], at_random=True) for i in range(10))
        early += rule.n_found < 0.8 * (8 + n_hidden)
    assert 0.05 < early / math.comb(10, n_hidden) <= 0.2


def test_a_ranking_that_puts_a_subtopic_last_does_not_break_the_guarantee():
    rng, early = np.random.default_rng(0), 0
    relevant = (np.arange(300) < 30) | (np.arange(300) >= 298)
    for _ in range(200):
        rule, unread, done = GuaranteedRecall(300), np.arange(300), False
        while not done:
            at_random = rule.needs_random
            rows = (rng.permutation(unread) if at_random else unread)[:30]
            done = rule.update(relevant[rows], at_random=at_random)
            unread = np.setdiff1d(unread, rows)
        early += rule.n_found < 0.95 * 32
    assert 0 < early <= binom.ppf(0.99, 200, 0.05)


def test_ranked_rows_alone_are_no_evidence():
    rule = GuaranteedRecall(1000)
    assert not rule.update([True] * 100 + [False] * 894)
    assert rule.update([False])  # five unread rows cannot break the target


def test_a_loop_stops_well_before_the_end_and_can_be_replayed():
    X, y = make_blobs([900, 100], centers=[[0, 0], [4, 4]], random_state=0)
    asked, flags = [int(y.argmin()), int(y.argmax())], [False, False]
    learner = ActiveLearner(
        LogisticRegression(), relevance_sampling, X[asked], y[asked]
    )
    rule = GuaranteedRecall(len(X))
    done = rule.update(y[asked])
    while not done:
        at_random = rule.needs_random
        pick = random_sampling if at_random else relevance_sampling
        options = {"random_state": 0} if at_random else {"target": 1}
        rows = pick(learner, X, 25, exclude=asked, **options)
        learner.teach(X[rows], y[rows])
        asked.extend(rows)
        flags += [at_random] * len(rows)
        rule = pickle.loads(pickle.dumps(rule))
        done = rule.update(y[rows], at_random=at_random)
    assert rule.n_found == y[asked].sum() >= 95
    assert rule.n_read == len(asked) < 600
    assert GuaranteedRecall(len(X)).update(y[asked], at_random=flags)
    assert not GuaranteedRecall(len(X)).update(y[asked[:-25]], at_random=flags[:-25])


@pytest.mark.parametrize(
    ("relevant", "at_random", "message"),
    [
        (["yes"], False, "got 'yes'"),
        ([1, np.nan], False, "got nan"),
        ([1, 0], [True], "each of the 2 rows"),
        ([1], "no", "at_random must hold"),
        ([0] * 6, False, "only the newly read"),
    ],
)
def test_a_refused_update_changes_nothing(relevant, at_random, message):
    rule = GuaranteedRecall(5)
    with pytest.raises(ValueError, match=message):
        rule.update(relevant, at_random=at_random)
    assert rule.n_read == rule.n_found == 0


def test_a_recall_in_per_cent_is_refused():
    with pytest.raises(ValueError, match="for 95%"):
        GuaranteedRecall(100, recall=95)
