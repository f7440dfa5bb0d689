"""The default prior does not depend on units, origins or sentinels."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import shuffle

from skbayes_al import BBVILogisticRegression

every_set = pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
every_family = pytest.mark.parametrize("covariance", ["full", "diagonal"])


def fit(X, y, **settings):
    return BBVILogisticRegression(random_state=0, **settings).fit(X, y)


def read(load):
    X, y = shuffle(*load(return_X_y=True), random_state=0)
    return X[:300], y[:300]


def gap(first, second):
    return np.abs(first - second).max(axis=1).mean()


@every_set
@every_family
@pytest.mark.parametrize("seed", range(2))
def test_units_and_origins_barely_move_the_fit(load, covariance, seed):
    (X, y), rng = read(load), np.random.default_rng(seed)
    units = 10 ** rng.uniform(-3, 4, X.shape[1]) * rng.choice([-1, 1], X.shape[1])
    Z = X * units + rng.choice([0, -273, 1.7e9], X.shape[1])
    plain, moved = (fit(A[:100], y[:100], covariance=covariance) for A in (X, Z))
    assert gap(plain.predict_proba(X), moved.predict_proba(Z)) < 0.025
    # Separable classes leave them to the prior, which evens out units only roughly.
    coefs = [np.ravel(c * X.std(axis=0)) for c in (moved.coef_ * units, plain.coef_)]
    assert np.corrcoef(coefs)[0, 1] > 0.9


@every_set
@pytest.mark.parametrize("fault", ["code", "overflow", "other unit", "cells"])
def test_one_spoilt_row_in_fifty_barely_moves_the_fit(load, fault):
    X, y = read(load)
    Z = X[:100].copy()
    if fault == "cells":
        Z[0, -1] = Z[1, 2] = 99999
    else:
        Z[:2] = {"code": -999, "overflow": 3.4e38, "other unit": 1e4 * Z[:2]}[fault]
    plain, spoilt = fit(X[:100], y[:100]), fit(Z, y[:100])
    assert gap(plain.predict_proba(X), spoilt.predict_proba(X)) < 0.025
    assert spoilt.score(X, y) >= plain.score(X, y) - 0.02


def test_a_sentinel_among_many_rows_is_found(simulate):
    X, y = simulate(6000)
    wanted = fit(X, y).coef_
    X[4321, 0], X[5432] = 1e9, -1e7
    assert_allclose(fit(X, y).coef_, wanted, atol=0.02)


def test_a_rare_class_that_lies_far_off_is_learnt(simulate):
    X, y = simulate(100)
    X[:3] += 500
    y[:3] = 2
    assert_array_equal(fit(X, y).predict(X[:3] + 1), 2)


def test_a_number_takes_the_rows_as_they_are(simulate):
    X, y = simulate(100)
    X[0], X[:, 1] = -999, X[:, 1] + 50
    assert_array_equal(fit(X, y, prior_scale=1).embed(X), X)


@every_set
def test_coefficients_are_in_the_features_own_units(load):
    X, y = read(load)
    model = fit(X, y)
    logits = X @ model.coef_.T + model.intercept_
    logits = np.pad(logits, [(0, 0), (len(model.classes_) - logits.shape[1], 0)])
    assert_allclose(model.predict_proba_point(X), softmax(logits, axis=1), atol=1e-9)


@every_family
@pytest.mark.parametrize(("n_rows", "n_features"), [(200, 3), (12, 20)])
def test_deviations_are_those_of_the_draws(simulate, covariance, n_rows, n_features):
    X, y = simulate(n_rows, n_features)
    units = np.geomspace(0.01, 100, n_features)
    X = (X + 6) * units
    model = fit(X, y, covariance=covariance)
    rows = X.mean(axis=0) + np.eye(n_features + 1, n_features) * units
    draws = model.predict_proba_samples(rows, 10_000)
    logits = np.log(draws[..., 1] / draws[..., 0])
    coef = (logits[:, :-1] - logits[:, -1:]) / units
    assert_allclose(coef.std(axis=0), model.coef_std_[0], rtol=0.05)
    intercept = logits[:, -1] - coef @ X.mean(axis=0)
    assert_allclose(intercept.std(), model.intercept_std_[0], rtol=0.05)
    assert_allclose(intercept.mean(), model.intercept_[0], rtol=1e-6)


@pytest.mark.parametrize("n_classes", [3, 22])
def test_a_softmaxs_intercepts_match_a_fit_to_the_rows_as_given(n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 1, (400, 2)), np.arange(400) % n_classes
    auto = fit(X, y, intercept_prior_scale=1e-3)
    # With no freedom at the medians, an intercept is minus the coefficients times them.
    centred = fit(
        X - np.median(X, axis=0), y, prior_scale=auto.prior_scale_, fit_intercept=False
    )
    wanted = np.linalg.norm(centred.coef_std_ * np.median(X, axis=0), axis=1)
    narrowing = 0.7 if n_classes > 20 else 1
    assert_allclose(auto.intercept_std_, narrowing * wanted, rtol=0.1)


def test_sparse_rows_stay_sparse_and_agree(simulate):
    X, y = simulate(150, 4)
    rare = np.random.default_rng(0).random((150, 30)) < 0.05
    X = np.column_stack([X * [1, 1000, 0.01, 1] + [0, 0, 0, 1.7e9], rare])
    X[0, 1] = -999_999
    model = fit(sp.csr_matrix(X), y)
    assert_allclose(model.predict_proba(X), fit(X, y).predict_proba(X), atol=0.02)
    assert_allclose(model.predict_proba(sp.csr_matrix(X)), model.predict_proba(X))
    assert model.embed(sp.csr_matrix(X)).nnz <= np.count_nonzero(X)


def test_a_warm_start_begins_at_the_last_fit_whatever_the_units():
    X, y = read(load_iris)
    X, y = X * [1, 100, 0.01, 1] + 1000, y == 1
    model = fit(X, y, covariance="diagonal", warm_start=True)
    before = model.predict_proba_point(X)
    model.set_params(gradient="score", max_iter=1, learning_rate=1e-9)
    with pytest.warns(ConvergenceWarning):
        model.fit(X[50:], ~y[50:])
    assert_allclose(model.predict_proba_point(X), before, atol=1e-6)
