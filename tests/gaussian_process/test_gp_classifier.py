"""GPClassifier as users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner
from sklearn.datasets import load_wine, make_blobs, make_moons
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes_al import GPClassifier, strategies
from skbayes_al.gaussian_process import _process

X, Y = make_blobs(200, 5, centers=4, cluster_std=3, random_state=0)
close = np.testing.assert_allclose


def fit(X=X[:60], y=Y[:60], sample_weight=None, **settings):
    return GPClassifier(**{"random_state": 0} | settings).fit(X, y, sample_weight)


@parametrize_with_checks([GPClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [Y, Y % 2, X[:, :3] > 0], ids=["four", "two", "tags"])
def test_a_draw_is_one_function(y):
    model = fit(y=y[:60])
    pool = np.vstack([X, X])
    draws = model.predict_proba_samples(pool, 130)
    close(draws[:, :200], draws[:, 200:], atol=1e-6)
    close(model.predict_proba_samples(pool[[7]], 3), draws[:3, [7]], atol=1e-6)
    close(model.predict_proba(pool), draws[:100].mean(axis=0))
    other = model.predict_proba_samples(pool, 130, random_state=1)
    assert np.abs(other - draws).max() > 0.1
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(stored.predict_proba_samples(pool, 130), draws)


@pytest.mark.parametrize("y", [Y, Y % 2, X[:, :3] > 0], ids=["four", "two", "tags"])
def test_the_mean_for_many_rows_is_the_draws_up_to_rounding(y):
    model = fit(y=y[:60])
    found = model.predict_proba(np.tile(X, (_process._MANY_ROWS // len(X) + 1, 1)))
    wanted = model.predict_proba_samples(X).mean(axis=0)
    assert np.abs(found.reshape(-1, *wanted.shape) - wanted).max() < 2e-7


def test_weights_repeats_order_and_sparsity_change_nothing():
    counts = np.arange(60) % 3
    rows = np.random.default_rng(0).permutation(np.arange(60).repeat(counts))
    Z = np.maximum(X, 0)
    wanted = fit(Z[:60], sample_weight=counts).predict_proba(Z)
    for given in (np.asarray, sp.csr_matrix, sp.coo_array):
        model = fit(given(Z[rows]), Y[rows])
        close(model.predict_proba(Z), wanted, atol=1e-4)
        close(model.predict_proba(sp.csr_array(Z)), wanted, atol=1e-4)
        assert sp.issparse(model.embed(sp.csr_array(Z)))


@pytest.mark.parametrize(
    "form", [np.uint8, np.float32, np.ndarray.tolist, pd.DataFrame]
)
def test_containers_and_dtypes_agree(form):
    Z = np.round(5 * X + 120)
    model = fit(form(Z[:60]), np.array(["a", "b", "c", "d"])[Y[:60]])
    close(model.predict_proba(form(Z)), fit(Z[:60]).predict_proba(Z), atol=1e-6)


def test_units_and_offsets_hardly_matter():
    Z, y = load_wine(return_X_y=True)
    odd = Z * 10.0 ** np.arange(-6, 7) + np.eye(13)[9] * 1e12
    for table in (Z, odd):
        assert fit(table[::3], y[::3]).score(table[1::3], y[1::3]) > 0.93


def test_one_relevant_column_is_found_among_many():
    Z = np.random.default_rng(0).normal(size=(600, 60))
    assert fit(Z[:80], Z[:80, 0] > 0).score(Z[80:], Z[80:, 0] > 0) > 0.9


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("width", [5, 1000])
def test_noise_is_not_believed(width, copies):
    # Any learner pays for chance patterns: by maximum likelihood, 5 columns on 100
    # rows cost 5 / 200 on average. So this bounds both the mean and the worst sample.
    rng, excess = np.random.default_rng(0), []
    for _ in range(8):
        Z, y = rng.normal(size=(300, width)), rng.random(300) < 0.3
        model = fit(Z[:100], y[:100], np.full(100, copies), n_samples=20)
        proba, frequencies = model.predict_proba(Z[100:]), np.full(200, y[:100].mean())
        excess.append(log_loss(y[100:], proba) - log_loss(y[100:], frequencies))
    assert np.mean(excess) < 0.02
    assert max(excess) < 0.08


@pytest.mark.parametrize("tags", [False, True])
def test_a_few_categories_get_their_own_rates(tags):
    ones = np.array([2, 8, 14, 17])
    Z, y = np.eye(4).repeat(20, axis=0), (np.arange(20) < ones[:, None]).ravel()
    model = fit(Z, np.c_[~y, y] if tags else y)
    close(model.predict_proba(np.eye(4))[:, 1], ones / 20, atol=0.06)
    # A row's own label is missing from its held-out prediction.
    held_out = model._loo_proba[:, 1].reshape(4, 20)
    assert (held_out[:, 0] < held_out[:, -1]).all()


def test_a_vanishing_weight_is_no_weight():
    weight = np.r_[1e-320, np.ones(59)]
    close(
        fit(sample_weight=weight).predict_proba(X),
        fit(X[1:60], Y[1:60]).predict_proba(X),
    )


def test_a_few_rows_seen_often_are_believed():
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    proba = fit(corners, [0, 1, 1, 0], np.full(4, 30)).predict_proba(corners)
    close(proba[:, 1], [0, 1, 1, 0], atol=0.1)


@pytest.mark.parametrize("n_classes", [2, 77, 1000])
def test_one_label_a_class_is_enough(n_classes):
    rng = np.random.default_rng(0)
    names = rng.normal(size=(n_classes, 64))
    model = fit(names, np.arange(n_classes))
    proba = model.predict_proba((names + rng.normal(size=names.shape) / 2)[:20])
    assert proba.argmax(axis=1).tolist() == list(range(len(proba)))
    assert proba.max(axis=1).mean() > 0.7


@pytest.mark.parametrize("n_rows", [1, 5])
def test_a_seed_of_one_class_leaves_the_others_possible(n_rows):
    model = fit(X[Y == 2][:n_rows], [2] * n_rows, classes=range(4))
    assert set(model.predict(X)) == {2}
    assert model.predict_proba(X).min() > 0.01
    assert model.predict_proba_samples(X).std(axis=0).min() > 0


def test_balancing_finds_a_class_with_one_label():
    rows = np.append(np.flatnonzero(Y == 0)[:32], np.flatnonzero(Y == 1)[0])
    recalls = [
        fit(X[rows], Y[rows], class_weight=weight).score(X[Y == 1], Y[Y == 1])
        for weight in (None, "balanced")
    ]
    assert recalls[1] > max(recalls[0] + 0.1, 0.8)


def test_tags_are_learnt_each_by_itself():
    tags = np.column_stack([X[:, 0] > 0, X[:, 1] > 5, np.zeros(200)])
    model = fit(X[:100], tags[:100])
    assert model.multilabel_ and model.classes_.tolist() == [0, 1, 2]
    assert (model.predict(X[100:]) == tags[100:]).mean(axis=0).min() > 0.88
    assert 0 < model.predict_proba(X)[:, 2].max() < 0.1
    assert not model.fit(X, Y).multilabel_


@pytest.mark.parametrize("n_centres", [2000, 60])
def test_held_out_probabilities_expose_wrong_labels(n_centres, monkeypatch):
    monkeypatch.setattr(_process, "MAX_CENTRES", n_centres)
    Z, y = make_moons(300, noise=0.1, random_state=0)
    y[:10] = 1 - y[:10]
    model = fit(Z, y, np.arange(300) != 3)
    assert set(model._loo_proba[np.arange(300), y].argsort()[:10]) == set(range(10))
    assert model.score(*make_moons(300, noise=0.1, random_state=1)) > 0.98


def test_memory_is_linear_in_the_labels_and_flat_in_the_pool(monkeypatch, peak_of):
    monkeypatch.setattr(_process, "MAX_CENTRES", 100)
    Z, y = make_moons(10_000, noise=0.2, random_state=0)
    model = GPClassifier()
    assert peak_of(model.fit, Z, y) < 20e6  # a kernel matrix would take 800e6
    assert peak_of(model.predict_proba, Z) < 8e6  # the draws would take 16e6


@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_a_bad_row_is_named_and_a_failed_fit_changes_nothing(value):
    model, pool = fit(), np.vstack([X, X])
    before = model.predict_proba(X)
    pool[300, 1] = value
    with pytest.raises(ValueError, match="Row 300"):
        model.predict_proba(pool)
    with pytest.raises(ValueError, match=r"Row 300|Column 1"):
        model.fit(pool, np.arange(400) % 2)
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    "name", ["auto", "bald", "batchbald", "epig", "badge", "coverage", "power_bald"]
)
def test_a_learner_meets_new_classes_with_any_strategy(name):
    seed = np.flatnonzero(Y < 2)[:6]
    strategy = getattr(strategies, f"{name}_sampling")
    model = GPClassifier(random_state=0)
    learner = ActiveLearner(model, strategy, X_training=X[seed], y_training=Y[seed])
    for _ in range(3):
        picks, rows = learner.query(X, n_instances=10, exclude=seed, random_state=0)
        learner.teach(rows, Y[picks])
        seed = np.append(seed, picks)
    assert len(set(seed)) == 36
    assert learner.score(X, Y) > 0.85


def test_picks_by_uncertainty_follow_a_subclasss_own_draws():
    class Reversed(GPClassifier):
        def predict_proba_samples(self, X, *args, **kwargs):
            return super().predict_proba_samples(-X, *args, **kwargs)

    X = np.random.default_rng(0).normal(size=(80, 3))
    y = X.argmax(axis=1)
    plain, own = (kind(random_state=0).fit(X, y) for kind in (GPClassifier, Reversed))
    picks = strategies.margin_sampling(own, X, 5).tolist()
    assert picks == strategies.margin_sampling(plain, -X, 5).tolist()
    assert picks != strategies.margin_sampling(plain, X, 5).tolist()
