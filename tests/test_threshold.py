"""Handing uncertain rows to a person: the threshold, and MAPIE's prediction sets."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.datasets import make_blobs

from skbayes_al import BNNClassifier, GPClassifier
from skbayes_al.metrics import confidence_threshold


def test_every_outcome_of_a_useless_confidence_passes_at_the_level():
    # At an error rate of max_error everywhere, any threshold is a false pass.
    n, rate, confidence = 11, 0.45, np.linspace(1, 0.5, 11)
    chance = sum(
        rate ** (n - sum(right)) * (1 - rate) ** sum(right)
        for right in itertools.product([True, False], repeat=n)
        if confidence_threshold(confidence, right, rate) < np.inf
    )
    assert 0.04 < chance <= 0.05


@pytest.mark.parametrize(
    "errors",
    [
        np.full(20, 0.201),
        np.linspace(0.6, 0, 20),
        np.tile([0.01, 0.4], 10),  # the surest rows are the worst
    ],
    ids=["flat", "falling", "jagged"],
)
def test_the_true_error_seldom_exceeds_the_limit(errors):
    rng, levels = np.random.default_rng(0), np.linspace(0.05, 1, 20)
    broken = 0
    for _ in range(1000):
        rows = rng.integers(20, size=150)
        correct = rng.random(150) > errors[rows]
        accepted = levels >= confidence_threshold(levels[rows], correct, 0.2)
        broken += accepted.any() and errors[accepted].mean() > 0.2
    assert broken <= binom.ppf(0.99, 1000, 0.05)


@pytest.mark.parametrize(("max_error", "fewest"), [(0.1, 29), (0.05, 59), (0.01, 299)])
def test_the_fewest_rows_are_those_of_a_single_binomial_test(max_error, fewest):
    assert (1 - max_error) ** fewest < 0.05 < (1 - max_error) ** (fewest - 1)
    for n, expected in [(0, np.inf), (fewest - 1, np.inf), (fewest, 0)]:
        confidence = np.linspace(0.5, 1, n)
        assert confidence_threshold(confidence, [True] * n, max_error) == expected


def test_a_short_audit_spends_the_whole_level():
    confidence = np.linspace(1, 0.5, 100)
    assert confidence_threshold(confidence, np.arange(100) < 59, 0.05) == confidence[58]
    assert confidence_threshold(confidence, np.arange(100) < 58, 0.05) == np.inf


def test_it_lies_between_bonferronis_threshold_and_an_uncorrected_one():
    rng, sizes = np.random.default_rng(0), np.arange(1, 1001)
    confidence = np.linspace(1, 0.5, 1000)
    correct = rng.random(1000) < confidence
    p = binom.cdf(np.cumsum(~correct), sizes, 0.15)
    uncorrected, strict = (confidence[p <= level].min() for level in (0.05, 0.05 / 100))
    order = rng.permutation(1000)
    found = confidence_threshold(pd.Series(confidence)[order], correct[order], 0.15)
    assert uncorrected < found < strict
    args = confidence, correct.astype(int), 0.15
    assert confidence_threshold(*args, confidence_level=0.999) > found


def test_equal_confidences_stand_or_fall_together():
    correct = np.arange(200) < 150
    assert confidence_threshold(np.ones(200), correct, 0.05) == np.inf


def test_one_confident_mistake_does_not_end_the_search():
    correct = np.arange(300) > 0
    assert confidence_threshold(np.linspace(1, 0.5, 300), correct, 0.05) == 0


@pytest.mark.parametrize(
    ("confidence", "correct", "max_error", "message"),
    [
        ([0.9], [True], 5, "max_error must be above 0 and below 1"),
        ([[0.9, 0.1]], [True], 0.1, r"max\(axis=1\)"),
        ([0.9, 0.8], [True], 0.1, "shapes"),
        ([0.9, np.nan], [True, True], 0.1, "nan in row 1"),
        ([90], [True], 0.1, "between 0 and 1"),
        ([0.9], ["cat"], 0.1, "got 'cat'"),
        ([0.9, 0.8], [1, 2], 0.1, "got 2"),
        ([0.9, 0.8], [True, None], 0.1, "got None"),
    ],
)
def test_bad_input(confidence, correct, max_error, message):
    with pytest.raises(ValueError, match=message):
        confidence_threshold(confidence, correct, max_error)


@pytest.mark.filterwarnings("ignore:WARNING. your conformalization")
@pytest.mark.parametrize("kind", [GPClassifier, BNNClassifier])
@pytest.mark.parametrize("absent", ["", "bee"])
def test_mapies_sets_are_split_conformal_sets_of_our_probabilities(kind, absent):
    mapie = pytest.importorskip("mapie.classification")
    X, codes = make_blobs(400, centers=4, cluster_std=2, random_state=0)
    y = np.array(["ant", "bee", "cat", "dog"])[codes]
    model = kind(random_state=0).fit(X[:30], y[:30])
    audit = 30 + np.flatnonzero(y[30:] != absent)[:99]
    conformal = mapie.SplitConformalClassifier(model, confidence_level=0.9)
    _, sets = conformal.conformalize(X[audit], y[audit]).predict_set(X[200:])
    # The 90th of 99 scores covers 90 of the 100 places that a new one can take.
    truth = np.sort(model.predict_proba(X[audit])[np.arange(99), codes[audit]])[::-1]
    proba, sets = model.predict_proba(X[200:]), sets[:, :, 0]
    assert sets[proba > truth[89] + 1e-6].all()
    assert not sets[proba < truth[90] - 1e-6].any()
