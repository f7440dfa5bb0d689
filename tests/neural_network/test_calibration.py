"""Calibration: its formulas against independent ones, and its promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from skorch.callbacks import Callback, Checkpoint
from torch import nn

from skbayes_al import BNNClassifier
from skbayes_al._base import stratified_folds
from skbayes_al.neural_network._auto_prior import noise_share
from skbayes_al.neural_network._temperature import HeldOutScores, get_map
from skbayes_al.neural_network._training import NetTraining
from skbayes_al.nn._builtin import CNN
from skbayes_al.posteriors import MCDropout


def noisy(n_rows, seed=0):
    """Twenty features, of which one tells a little."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 20))
    return X, (X[:, 0] + rng.logistic(size=n_rows) > 0.5).astype(int)


@pytest.mark.parametrize("seed", range(3))
def test_the_noise_share_is_the_dense_posterior_mean(seed):
    X, y = noisy(25, seed)
    X = X[:, : seed + 1]
    kernel = rbf_kernel(X, gamma=1 / (4 * X.var(0).sum()))
    basis = null_space(np.ones((1, 25)))  # integrates the mean out
    kernel, z = basis.T @ kernel @ basis, basis.T @ y
    kernel *= 25 / kernel.trace()
    shares, logs = np.linspace(0.02, 0.98, 49), []
    for share in shares:
        covariance = (1 - share) * kernel + share * np.eye(24)
        size = z @ np.linalg.solve(covariance, z) / 24
        logs.append(multivariate_normal(cov=size * covariance).logpdf(z))
    assert noise_share(X, np.eye(2)[y]) == pytest.approx(softmax(logs) @ shares)


@pytest.mark.parametrize("temperature", [0.5, 1, 4])
def test_a_planted_temperature_is_recovered(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(3000, 4)) * 2
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    counts, module = np.bincount(codes), nn.Linear(1, 1)
    scores = HeldOutScores(counts, counts, np.empty(0), 0)
    scores.add(temperature * logits[None], codes, np.ones(3000))
    scores.store(module)
    assert 1 / get_map(module)[0, 0] == pytest.approx(temperature, rel=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_copies_together_and_every_class_in_training(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(40, size=60)
    codes = np.where(keys == keys[0], 7, keys % 7)
    held = stratified_folds(keys, codes, rng)
    alone = [c for c in set(codes) if len(set(keys[codes == c])) == 1]
    assert_array_equal(np.sort(np.hstack(held)), np.flatnonzero(~np.isin(codes, alone)))
    for rows in held:
        assert not set(keys[rows]) & set(np.delete(keys, rows))
        assert set(np.delete(codes, rows)) == set(codes)


@pytest.mark.parametrize(("n_cells", "merged"), [(4, False), (4, True), (24, False)])
def test_a_table_of_a_few_categories_is_believed(n_cells, merged):
    cells, rates = np.arange(10 * n_cells) % n_cells, np.resize([0.2, 0.8], n_cells)
    y, weight = np.arange(len(cells)) // n_cells < 10 * rates[cells], None
    if merged:
        (cells, y), weight = np.unique([cells, y], axis=1, return_counts=True)
    X = np.eye(n_cells)
    model = BNNClassifier(max_epochs=40, n_samples=20, random_state=0)
    proba = model.fit(X[cells], y, sample_weight=weight).predict_proba(X)
    assert np.abs(proba[:, 1] - rates).mean() < 0.15  # the frequencies give 0.3


def test_a_large_set_needs_one_fold():
    held = stratified_folds(
        np.arange(10_000), np.arange(10_000) % 2, np.random.default_rng(0)
    )
    assert [len(rows) for rows in held] == [500]


def test_the_default_is_honest_on_noise_where_the_bare_net_is_not():
    (X, y), (X_test, y_test) = noisy(80), noisy(1000, 1)
    model = BNNClassifier(random_state=0).fit(X, y)
    bare = BNNClassifier(calibration=None, random_state=0).fit(X, y)
    frequencies = log_loss(y_test, np.full(1000, y.mean()))
    assert log_loss(y_test, model.predict_proba(X_test)) < frequencies + 0.03
    assert log_loss(y_test, bare.predict_proba(X_test)) > frequencies + 0.2
    assert model.n_samples_fit_ == 80
    assert bare.temperature_ == 1
    draws = model.predict_proba_samples(X_test)
    assert_allclose(draws.sum(2), 1, atol=1e-6)
    assert_allclose(model.predict_proba(X_test), draws.mean(0), atol=1e-6)


def test_the_prior_leaves_a_clean_curved_boundary_to_be_learnt():
    X, y = make_moons(560, noise=0.1, random_state=0)
    model = BNNClassifier(random_state=0).fit(X[:60], y[:60])
    assert log_loss(y[60:], model.predict_proba(X[60:])) < 0.15


def test_a_users_module_is_calibrated_only_on_request_and_trains_alike(make):
    X, y = noisy(60)
    module = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Dropout(), nn.Linear(64, 2))
    auto, none, cv = (
        make(module, calibration=setting, max_epochs=60, lr=0.03).fit(X, y)
        for setting in ("auto", None, "cv")
    )
    assert_array_equal(auto.predict_proba(X), none.predict_proba(X))
    assert torch.equal(cv.forward(X), none.forward(X))
    assert cv.temperature_ > 2
    adopted = make(cv.module_, max_epochs=0).fit(X, y)
    assert_array_equal(adopted.predict_proba_point(X), none.predict_proba_point(X))


@pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
@pytest.mark.parametrize("posterior", ["dropout", "laplace", "ensemble", "mean_field"])
def test_two_labels_and_an_absent_class(make, posterior):
    model = make(calibration="auto", posterior=posterior, classes=["a", "b", "c"])
    X = [[0.0, 1.0], [1.0, 0.0]]
    proba = model.set_params(max_epochs=40).fit(X, ["a", "b"]).predict_proba(X)
    assert model.predict(X).tolist() == ["a", "b"]
    assert proba.min() > 0.08
    assert proba[:, 2].min() >= 1 / 5 - 1e-6  # Laplace's rule of succession
    assert model.fit(X, ["a", "a"]).predict(X).tolist() == ["a", "a"]


def test_copies_of_a_row_do_not_pass_for_held_out_rows(make):
    X, y = noisy(40)
    model = make(calibration="auto", max_epochs=30, posterior__length_scale=None)
    assert model.fit(X.repeat(4, 0), y.repeat(4)).temperature_ > 2


@pytest.mark.parametrize("how", ["new rows", "the same rows", "warm_start"])
def test_a_fit_that_continues_stays_honest(make, how):
    (X, y), (X_test, y_test) = noisy(120), noisy(1000, 1)
    X, X_test = (pd.DataFrame(rows).add_prefix("x") for rows in (X, X_test))
    losses = []
    for calibration in ("auto", None):
        model = make(calibration=calibration, max_epochs=80, lr=0.02)
        for stop in (30, 60, 90, 120):
            if how == "warm_start":  # rescaled, as by a Pipeline
                model.set_params(warm_start=True).fit(X[:stop] + 1 / stop, y[:stop])
            else:
                rows = slice(stop - 30, stop) if how == "new rows" else slice(60)
                model.partial_fit(X[rows], y[rows])
        losses.append(log_loss(y_test, model.predict_proba(X_test)))
    assert losses[0] < min(0.8, losses[1] - 0.2)


def test_callbacks_see_only_the_net_itself(make, blobs):
    class Counter(Callback):
        def on_epoch_end(self, net, **kwargs):
            seen.append(net)

    seen = []
    model = make(calibration="cv", callbacks=[Counter()]).fit(*blobs)
    assert seen == [model] * 5


def test_saved_weights_bring_their_calibration_and_a_checkpoint_loses_none(
    make, tmp_path
):
    X, y = noisy(40)
    checkpoint = Checkpoint(monitor=None, dirname=tmp_path)
    model = make(calibration="auto", callbacks=[checkpoint]).fit(X, y)
    expected = model.predict_proba(X)
    model.save_params(f_params=tmp_path / "weights.pt")
    for epochs in (0, 2):
        other = make(calibration="auto", max_epochs=epochs).fit(X, y)
        other.load_params(f_params=tmp_path / "weights.pt")
        assert_array_equal(other.predict_proba(X), expected)
    model.load_params(checkpoint=checkpoint)
    assert_array_equal(model.predict_proba(X), expected)
    assert pickle.loads(pickle.dumps(model)).temperature_ == model.temperature_ != 1


def test_a_wrong_or_changed_setting_is_refused(make, blobs):
    with pytest.raises(ValueError, match="calibration must be 'auto', 'cv' or None"):
        make(calibration="sigmoid").fit(*blobs)
    model = make(calibration="cv").fit(*blobs).set_params(calibration=None)
    with pytest.raises(ValueError, match="calibration changed"):
        model.partial_fit(*blobs)


def test_a_cnns_temperature_allows_for_the_size_of_its_folds_logits(monkeypatch):
    digits = load_digits()
    X, y = digits.images[:90] / 16, digits.target[:90]
    X = X.repeat(2, axis=1).repeat(2, axis=2)
    model = BNNClassifier(max_epochs=10, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert isinstance(model.module_, CNN)
    logits = BNNClassifier._draw_logits

    def timid_folds(net, *args):
        return logits(net, *args) / (1 if net is model else 3)

    monkeypatch.setattr(BNNClassifier, "_draw_logits", timid_folds)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=0.01)


@pytest.mark.parametrize(
    ("n_classes", "settings", "epochs"),
    [(3, {}, 20), (11, {}, 50), (3, {"lr": 1e-4}, 50)],
)
def test_a_cnns_folds_are_short_only_where_that_does_no_harm(
    n_classes, settings, epochs, monkeypatch
):
    X = np.random.default_rng(0).random((22, 8, 8))
    planned, loop = [], NetTraining._loop
    monkeypatch.setattr(MCDropout, "_min_steps", 100)
    monkeypatch.setattr(
        NetTraining, "_loop", lambda t: planned.append(t.n_epochs) or loop(t)
    )
    BNNClassifier(random_state=0, **settings).fit(X, np.arange(22) % n_classes)
    assert planned == [100, epochs, epochs, epochs]
