"""Several tags a row, several numeric targets, and weights on rows."""

import pickle

import numpy as np
import pytest
import sklearn
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from skorch.dataset import Dataset, ValidSplit
from torch import nn

from skbayes_al import BNNRegressor
from skbayes_al.strategies import auto_sampling, bald_sampling, variance_sampling

pytestmark = pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
CHAINS = {
    "hmc": {"posterior__n_draws": 16, "posterior__n_steps": 1},
    "sgmcmc": {"posterior__n_draws": 4},
}
OTHERS = ["map", "dropout", "concrete", "mean_field", "mnf", "laplace", "ensemble"]
EXACT = {"max_epochs": 200, "lr": 0.1, "batch_size": -1, "posterior__length_scale": 1}


def regressor(module=None, **settings):
    defaults = {"max_epochs": 2, "n_samples": 10, "random_state": 0, "device": "cpu"}
    return BNNRegressor(module, **defaults | settings)


@pytest.fixture
def tags():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    return X, (rng.random((80, 3)) < expit(X @ [[2, 0, -1], [0, 3, 1]] - 1)).astype(int)


@pytest.fixture
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, X * [1, 500] + [0, 9000] + rng.normal(size=(200, 2)) * [0.2, 400]


@pytest.mark.parametrize("end", [nn.Identity, nn.Sigmoid])
def test_each_tag_is_a_weighted_logistic_regression(make, tags, end):
    (X, y), weight = tags, np.arange(80) % 4 / 2
    model = make(nn.Sequential(nn.Linear(2, 3), end()), posterior="laplace", **EXACT)
    model.fit(X, y, sample_weight=weight)
    assert model.multilabel_
    assert model.n_samples_fit_ == 60
    assert_array_equal(model.classes_, [0, 1, 2])
    design, peer = np.c_[X, np.ones(80)], LogisticRegression()
    logits = torch.logit(torch.tensor(model.predict_proba_samples(X[:5], 1000)))
    for tag in range(3):
        p = peer.fit(X, y[:, tag], sample_weight=weight).predict_proba(X)[:, 1]
        assert_allclose(model.predict_proba_point(X)[:, tag], p, atol=2e-3)
        covariance = np.linalg.inv(design.T * weight * p * (1 - p) @ design + np.eye(3))
        spread = np.sqrt((design[:5] @ covariance * design[:5]).sum(1))
        assert_allclose(logits[..., tag].std(0), spread, rtol=0.08)


@pytest.mark.parametrize("posterior", [*OTHERS, *CHAINS])
def test_every_posterior_takes_tags(make, tags, posterior):
    X, y = tags
    model = make(nn.Sequential(nn.Linear(2, 3), nn.Dropout(0.1)), posterior=posterior)
    model.set_params(max_epochs=9, lr=0.2, **CHAINS.get(posterior, {})).fit(X, y > 0)
    draws = pickle.loads(pickle.dumps(model)).predict_proba_samples(X)
    assert draws.shape == (10, 80, 3)
    assert_array_equal(model.predict(X), draws.mean(0) > 0.5)
    assert np.mean(model.predict(X) == y) > 0.7


def test_class_weight_multiplies_a_tags_odds(make):
    X, y = np.zeros((100, 1)), np.arange(100)[:, None] < [4, 50, 0]
    for weight, rates in [({0: 6}, [0.2, 0.5, 0]), ("balanced", [0.5, 0.5, 0])]:
        model = make(nn.Linear(1, 3), posterior="map", class_weight=weight, **EXACT)
        model.fit(X, y)
        assert_allclose(model.predict_proba(X[:1])[0], rates, atol=0.01)


def test_tags_are_calibrated_and_queried_from_a_dict(make):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(260, 30)), rng.random((260, 3)) < [0.1, 0.5, 0]
    model = make(max_epochs=15, lr=0.02, calibration="auto")
    learner = ActiveLearner(model, bald_sampling, {"x": X[:50]}, y[:50])
    for learner.query_strategy in (bald_sampling, auto_sampling):
        positions, rows = learner.query({"x": X[60:]}, n_instances=3)
        learner.teach(rows, y[60:][positions])
    assert model.temperature_ > 1  # the tags are noise
    proba = model.predict_proba(X[60:])
    assert np.abs(proba - [0.1, 0.5, 0]).mean() < 0.12
    assert model.partial_fit(X[50:60], y[50:60]).predict(X).shape == (260, 3)


def test_what_does_not_fit_tags_is_refused(make, tags):
    X, y = tags
    for module, message in [
        (nn.Linear(2, 2), "3 logits a row"),
        (nn.Sequential(nn.Linear(2, 3), nn.Softmax(1)), "ends in a softmax"),
        (nn.Sequential(nn.Linear(2, 3), nn.LogSoftmax(1)), "ends in a softmax"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(module, posterior="map").fit(X, y)
    for first, second in [(y, y[:, 0]), (y, y[:, :2]), (y[:, 0], y)]:
        with pytest.raises(ValueError, match="fitted on"):
            make(max_epochs=1).fit(X, first).partial_fit(X, second)


def test_each_target_has_its_own_exact_posterior(numbers):
    (X, y), weight = numbers, np.arange(200) % 3 + 0.5
    model = regressor(nn.Linear(2, 2), posterior="laplace", noise=[0.2, 400])
    model.set_params(posterior__length_scale=2, n_samples=1000).fit(X, y, weight)
    assert_allclose(model.y_mean_, np.average(y, axis=0, weights=weight))
    design, z = np.c_[X, np.ones(200)], (y - model.y_mean_) / model.y_scale_
    epistemic, aleatoric = model.predict_variance(X[:5])
    for k, scale in enumerate(model.y_scale_):
        weighted = design.T * weight * (scale / model.noise[k]) ** 2
        covariance = np.linalg.inv(weighted @ design + 4 * np.eye(3))
        mean = design @ covariance @ weighted @ z[:, k]
        assert_allclose(model.forward(X)[:, k], mean, atol=2e-3)
        variance = (design[:5] @ covariance * design[:5]).sum(1) * scale**2
        assert_allclose(epistemic[:, k], variance, rtol=0.15)
        assert_allclose(aleatoric[:, k], model.noise[k] ** 2, rtol=1e-5)
    logs = norm.logpdf(y[:5], model.predict_samples(X[:5]), model.noise).sum(2)
    expected = logsumexp(logs, axis=0) - np.log(1000)
    assert_allclose(model.predict_log_density(X[:5], y[:5]), expected, atol=1e-4)


@pytest.mark.parametrize("posterior", ["map", "laplace", "ensemble"])
def test_each_targets_noise_is_learnt_from_the_rows_that_weigh(numbers, posterior):
    X, y = numbers
    weight = np.where(np.arange(200) < 40, 1e-6, 1)
    spoilt = y + (weight < 1)[:, None] * [5, 0]
    model = regressor(nn.Linear(2, 2), posterior=posterior, max_epochs=40, lr=0.1)
    model.set_params(batch_size=-1).fit(X, spoilt, weight)
    assert_allclose(np.sqrt(model.predict_variance(X)[1][0]), [0.2, 400], rtol=0.3)
    assert model.score(X, y) > 0.7
    if posterior == "map":
        model.partial_fit(X + 1e-3, spoilt + 1e-3, sample_weight=weight)
        assert_allclose(np.sqrt(model.predict_variance(X)[1][0]), [0.2, 400], rtol=0.3)


def test_an_adopted_net_gives_several_targets_in_their_own_units(numbers):
    module = nn.Linear(2, 2)
    module.weight.data, module.bias.data = (
        torch.tensor([[1.0, 0], [0, 500]]),
        torch.tensor([0, 9000.0]),
    )
    model = regressor(module, posterior="laplace", max_epochs=0).fit(*numbers)
    mean, std = model.predict(np.zeros((1, 2)), return_std=True)
    assert_allclose(mean[0] / [1, 9000], [0, 1], atol=0.03)
    assert_allclose(std[0], [0.2, 400], rtol=0.15)


@pytest.mark.parametrize("posterior", OTHERS)
def test_several_targets_may_have_noises_that_vary(numbers, posterior):
    X, y = numbers
    model = regressor(posterior=posterior, noise="heteroscedastic", max_epochs=1)
    model.set_params(module__hidden_sizes=(8,)).fit(X[:40], y[:40], np.arange(40.0))
    draws, (epistemic, aleatoric) = model.predict_samples(X), model.predict_variance(X)
    assert draws.shape == (10, 200, 2)
    assert_allclose(epistemic, draws.var(0), atol=1e-12)
    assert aleatoric.std(0).min() > 0
    if posterior != "map":
        assert len(set(variance_sampling(model, X, n_instances=4))) == 4


@pytest.mark.parametrize("posterior", CHAINS)
def test_a_chain_refuses_by_name(numbers, posterior):
    X, y = numbers
    with pytest.raises(ValueError, match=f"'{posterior}' does not take several"):
        regressor(posterior=posterior).fit(X, y)
    with pytest.raises(ValueError, match=f"'{posterior}' does not take sample_weight"):
        regressor(posterior=posterior).fit(X, y[:, 0], np.full(200, 2))


def test_a_weight_counts_as_that_many_rows(make, blobs):
    (X, y), counts = blobs, np.arange(60) % 4
    settings = EXACT | {
        "posterior": "map",
        "max_epochs": 20,
        "class_weight": "balanced",
    }
    model = make(nn.Linear(4, 3), **settings)
    rows = np.random.default_rng(0).permutation(np.arange(60).repeat(counts))
    expected = model.fit(X[rows], y[rows]).predict_proba(X)
    for given in (X, {"x": X}):
        assert_allclose(
            model.fit(given, y, counts).predict_proba(X), expected, atol=1e-4
        )


def test_one_copy_in_a_small_set_fits_as_a_weight_does(make, blobs):
    X, y = (values[:20] for values in blobs)
    rows, model = np.r_[:20, 4], make(max_epochs=2)
    expected = model.fit(X, y, np.bincount(rows)).predict_proba(X)
    assert_array_equal(model.fit(X[rows], y[rows]).predict_proba(X), expected)


def test_weights_of_zero_and_one_only_choose_rows(make, blobs, tmp_path):
    X, y = blobs
    weight = np.arange(60) >= 7
    np.save(tmp_path / "X.npy", X)
    model = make(max_epochs=1, calibration="auto")
    expected = model.fit(X[7:], y[7:]).predict_proba(X)
    for given in (X, np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_array_equal(model.fit(given, y, weight).predict_proba(X), expected)
    X[41] = np.nan
    for weights in (weight, weight * 2.0):
        with pytest.raises(ValueError, match="Row 41 of X"):
            model.fit(X, y, weights)


def test_weights_follow_a_split_and_a_pipeline(make, blobs):
    (X, y), weight = blobs, np.linspace(1, 9, 60)
    model = make(nn.Linear(4, 3), posterior="map", train_split=ValidSplit(3))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(model.set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=weight)
    assert model.n_samples_fit_ == pytest.approx(weight[20:].sum())
    losses = -np.log(model.predict_proba(X[:20])[np.arange(20), y[:20]])
    expected = np.average(losses, weights=weight[:20])
    assert model.history[-1, "valid_loss"] == pytest.approx(expected, rel=1e-4)
    model.set_params(train_split=lambda data, y: (Dataset(data.X, y), None))
    with pytest.raises(ValueError, match="lacks the rows' weights"):
        model.fit(X, y, weight)
