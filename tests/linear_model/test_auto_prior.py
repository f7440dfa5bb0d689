"""prior_scale="auto" finds the scale that made the data."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_wine

from skbayes_al import BBVILogisticRegression
from skbayes_al.metrics import expected_calibration_error


def fit(X, y, **settings):
    return BBVILogisticRegression(random_state=0, **settings).fit(X, y)


def from_the_model(scale, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 20))
    weights = scale * rng.normal(size=(20, n_classes))
    if n_classes == 2:
        weights[:, 0] = 0
    return X, (X @ weights + rng.gumbel(size=(500, n_classes))).argmax(axis=1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scale", [0.15, 2])
def test_the_true_scale_is_found_and_used(scale, n_classes):
    X, y = from_the_model(scale, n_classes)
    model = fit(X, y)
    assert scale / 2.1 < model.prior_scale_ < scale * 2.1
    fixed = fit(X, y, prior_scale=model.prior_scale_)
    assert fixed.prior_scale_ == model.prior_scale_
    np.testing.assert_array_equal(fixed.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("n_rows", [2, 12, 100])
def test_the_scale_follows_the_units(n_rows):
    X = from_the_model(1, 2)[0][:n_rows]
    y = X[:, 0] > np.median(X[:, 0])
    scale = fit(X, y).prior_scale_
    assert fit(sp.csr_array(X / 1000), y).prior_scale_ == pytest.approx(1000 * scale)


def test_small_columns_count_beside_large_ones():
    X, y = load_wine(return_X_y=True)
    assert fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_equal_rows_give_the_frequencies():
    model = fit(np.full((40, 3), 0.1), np.arange(40) < 10)
    assert model.predict_proba([[0.1] * 3])[0, 1] == pytest.approx(0.25, abs=0.02)


def test_a_few_categories_get_their_own_rates():
    ones = np.array([2, 8, 14, 17])
    X, y = np.eye(4).repeat(20, axis=0), (np.arange(20) < ones[:, None]).ravel()
    found = fit(X, y).predict_proba(np.eye(4))[:, 1]
    np.testing.assert_allclose(found, ones / 20, atol=0.07)


def test_copies_are_no_further_evidence_for_the_scale():
    X, y = from_the_model(0.5, 2)
    copied = BBVILogisticRegression(random_state=0).fit(X, y, np.full(500, 10_000))
    assert 100 * copied.prior_scale_ == pytest.approx(fit(X, y).prior_scale_)


def test_many_classes_are_not_timid():
    rng = np.random.default_rng(0)
    y = np.arange(900) % 30
    X = rng.normal(size=(30, 40))[y] + 1.2 * rng.normal(size=(900, 40))
    errors = [
        expected_calibration_error(y[150:], model.predict_proba(X[150:]))
        for scale in ("auto", 1.0)
        for model in [fit(X[:150], y[:150], prior_scale=scale, covariance="diagonal")]
    ]
    assert errors[0] < 0.6 * errors[1]


def drawn_and_reported(model):
    """Return the deviations of each coefficient less its mean over the classes."""
    n_classes, n_features = model.coef_.shape
    logits = np.log(model.predict_proba_samples(np.eye(n_features + 1)[:, 1:], 4000))
    logits -= logits.mean(axis=2, keepdims=True)
    drawn = (logits[:, 1:] - logits[:, :1]).std(axis=0).T
    variances = model.coef_std_**2
    if model.covariance == "diagonal":
        return drawn, np.sqrt(
            variances + (variances.mean(0) - 2 * variances) / n_classes
        )
    # A column of zeros keeps its prior, and so does the mean over the classes.
    return drawn, np.sqrt(variances - variances[:, -1:] / n_classes)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("n_classes", [10, 11, 16, 25])
def test_the_deviations_reported_are_those_drawn(n_classes, covariance):
    X, y = from_the_model(0.4, n_classes)
    X = X[:200, :4] * [1, 1, 1, 0]
    drawn, reported = drawn_and_reported(fit(X, y[:200], covariance=covariance))
    np.testing.assert_allclose(drawn, reported, rtol=0.07)


def test_one_more_class_hardly_changes_the_narrowing():
    rng, ratios = np.random.default_rng(0), []
    for n_classes in (9, 10, 11, 12, 20, 21):
        X, y = rng.normal(size=(100, 2)), np.arange(100) % n_classes
        auto = fit(X, y)
        plain = fit(X, y, prior_scale=auto.prior_scale_)
        ratios.append(np.mean(auto.coef_std_ / plain.coef_std_))
    assert ratios == pytest.approx([1, 1, 0.97, 0.94, 0.7, 0.7])


def test_another_word_is_refused():
    with pytest.raises(ValueError, match="unless 'auto'"):
        fit([[0], [1]], [0, 1], prior_scale="cv")


def test_a_pickle_from_the_first_release_reports_its_scale():
    file = Path(__file__).parents[1] / "promises/stored/1-logistic-full-sigmoid.pkl.gz"
    assert pickle.loads(gzip.decompress(file.read_bytes()))[0].prior_scale_ == 1
