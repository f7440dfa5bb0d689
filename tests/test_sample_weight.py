"""Weights are counts in every estimator, so normalised ones are refused."""

import numpy as np
import pytest
from modAL.models import ActiveLearner
from sklearn.base import is_classifier
from sklearn.datasets import load_iris

from skbayes_al import (
    BBVILogisticRegression,
    BNNClassifier,
    BNNRegressor,
    GPClassifier,
    GPRegressor,
)
from skbayes_al._base import check_sample_weight

X, Y = load_iris(return_X_y=True)
SHARES = np.random.default_rng(0).dirichlet(np.full(150, 5.0))
CLASSIFIERS = [BBVILogisticRegression, GPClassifier, BNNClassifier]


@pytest.mark.parametrize("kind", [*CLASSIFIERS, BNNRegressor, GPRegressor])
def test_every_estimator_names_weights_that_sum_to_one(kind):
    model = kind(random_state=0)
    y = Y if is_classifier(model) else X[:, 0]
    with pytest.raises(ValueError, match=r"sums to 1 over 150 rows.*mean of 1"):
        model.fit(X, y, sample_weight=SHARES)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_weights_that_sum_to_one_in_each_class_are_named_too(kind):
    names = np.array(["a", "b", "c"])[Y[40:]]
    with pytest.raises(ValueError, match="sums to 3 over 110 rows"):
        kind().fit(X[40:], names, sample_weight=1 / np.bincount(Y[40:])[Y[40:]])


@pytest.mark.parametrize("kind", [BBVILogisticRegression, GPClassifier])
def test_the_advice_cures_it(kind):
    model = kind(random_state=0).fit(X, Y, sample_weight=SHARES / SHARES.mean())
    assert model.score(X, Y) > 0.95


@pytest.mark.parametrize(
    "weight",
    [SHARES[:120], SHARES * 1.2, np.float32(SHARES).round(4), [0.2, 0.3, 0.5], 1e-9],
    ids=["a fold", "a bootstrap", "rounded", "three rows", "one tiny number"],
)
def test_what_remains_of_normalised_weights_is_refused(weight):
    with pytest.raises(ValueError, match="Weights are counts"):
        check_sample_weight(weight, len(weight) if np.ndim(weight) else 150)


@pytest.mark.parametrize(
    "weight",
    [[0.5, 0.5], [1, 0, 0, 0], [0.3] * 3, [0.1] * 100, [1] * 5, [1, 1, *[1e-6] * 98]],
)
def test_small_counts_stay_counts(weight):
    labels = np.arange(len(weight)) % 5
    found = check_sample_weight(weight, len(weight), labels)
    np.testing.assert_array_equal(found, weight)


def test_a_learner_may_be_taught_a_few_light_rows():
    model = BBVILogisticRegression(random_state=0)
    learner = ActiveLearner(model, X_training=X[::10], y_training=Y[::10])
    learner.teach(X[1:5], Y[1:5], sample_weight=0.25)
    assert model.n_samples_fit_ == 19
