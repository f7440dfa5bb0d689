import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from scipy.special import log_expit, logit, softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from torch import nn
from torch.nn import functional as F

from skbayes_al import BNNClassifier, BNNRegressor
from skbayes_al.posteriors import HMC, SGMCMC, _hmc
from skbayes_al.posteriors._mcmc import mixing

SETTINGS = {"random_state": 0, "device": "cpu"}
# Long enough for a few weights. SGMCMC sees a third or a half of the rows at a time.
LONG = {
    "hmc": {"posterior": HMC(n_draws=600, n_steps=4), "max_epochs": 20},
    "sgmcmc": {"posterior": SGMCMC(n_draws=600), "max_epochs": 450, "batch_size": 10},
}
SHORT = {"hmc": HMC(n_draws=16, n_steps=1), "sgmcmc": SGMCMC(n_draws=16)}

both = pytest.mark.parametrize("name", ["hmc", "sgmcmc"])
unmixed = pytest.mark.filterwarnings("ignore:The chain has mixed poorly")


def short(name, module=None, **params):
    settings = SETTINGS | {"posterior": SHORT[name], "max_epochs": 3, "n_samples": 16}
    return BNNClassifier(module, **settings | params)


def assert_gaussian_moments(draws, mean, covariance):
    """Compare in the posterior's own units, allowing for some 200 effective draws."""
    white = (draws - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
    np.testing.assert_allclose(white.mean(0), 0, atol=0.25)
    np.testing.assert_allclose(np.cov(white.T), np.eye(len(mean)), atol=0.3)


def line(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2)) @ [[1, 0.6], [0, 0.6]] + 0.3
    y = X @ [1, -1] + 0.5 * rng.normal(size=n_rows)
    return X, (y - y.mean()) / y.std(), np.c_[X, np.ones(n_rows)]


class AlwaysDrops(nn.Linear):
    def forward(self, x):
        return super().forward(F.dropout(x, 0.3, training=True))


@pytest.mark.parametrize(
    ("name", "params"), [("hmc", {}), ("sgmcmc", {}), ("sgmcmc", {"batch_size": -1})]
)
def test_a_linear_gaussian_model_gets_its_closed_form(name, params):
    X, y, design = line(25)
    model = BNNRegressor(AlwaysDrops(2, 1), noise=0.6, **SETTINGS | LONG[name])
    model.set_params(posterior__length_scale=4.0, **params).fit(X, y)
    covariance = np.linalg.inv(design.T @ design / 0.36 + np.diag([16, 16, 1]))
    draws = model.predict_samples(np.r_[np.eye(2), np.zeros((1, 2))], 600)
    draws[:, :2] -= draws[:, 2:]
    assert_gaussian_moments(draws, covariance @ design.T @ y / 0.36, covariance)


@both
def test_a_weighted_logistic_model_matches_quadrature(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    y = (x + 0.5 * rng.normal(size=20) > 0.3).astype(int)
    model = BNNClassifier(nn.Linear(1, 1), class_weight={1: 4}, **SETTINGS | LONG[name])
    model.set_params(posterior__length_scale=0.5).fit(x[:, None], y)

    grid = np.mgrid[-6:10:0.05, -5:5:0.05].reshape(2, -1).T  # slope and bias
    margins = (grid[:, :1] * x + grid[:, 1:]) * (2 * y - 1)
    weights = (1 + 3 * y) / np.mean(1 + 3 * y)
    mass = softmax(log_expit(margins) @ weights - grid**2 @ [0.25, 1] / 2)
    logits = logit(model.predict_proba_samples([[1], [0]], 600)[..., 1].astype(float))
    draws = np.c_[logits[:, 0] - logits[:, 1], logits[:, 1]]
    assert_gaussian_moments(draws, mass @ grid, np.cov(grid.T, aweights=mass))


@both
def test_a_learnt_noise_matches_quadrature(name):
    X, y, design = line(15)
    model = BNNRegressor(nn.Linear(2, 1), **SETTINGS | LONG[name]).fit(X, y)
    variances = np.geomspace(0.01, 4, 200)
    logs = [
        multivariate_normal(cov=design @ design.T + v * np.eye(15)).logpdf(y) - 0.01 / v
        for v in variances
    ]
    expected = softmax(logs) @ variances
    assert model.predict_variance(X)[1] == pytest.approx(expected, rel=0.1)


def test_hmc_mixes_on_a_small_table_by_default():
    X, y = load_iris(return_X_y=True)
    model = BNNClassifier(posterior="hmc", calibration=None, **SETTINGS)
    model.fit(X[::5], y[::5])
    assert model.score(X, y) > 0.85
    assert 0.5 < model.posterior_.acceptance_rate_ < 0.97
    assert model.posterior_.r_hat_ < 1.1
    assert 10 < model.posterior_.effective_sample_size_ <= 100


@pytest.mark.filterwarnings("ignore:.*far from unit scale")
@pytest.mark.parametrize("seed", range(4))
def test_hmc_warns_when_its_steps_are_too_few(seed):
    X, y, _ = line(40)
    model = BNNRegressor(nn.Linear(2, 1), posterior=HMC(n_steps=1), noise=0.5)
    model.set_params(max_epochs=1, **SETTINGS).set_params(random_state=seed)
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        model.fit(X * [1, 300], y)
    assert model.posterior_.effective_sample_size_ < 10


@pytest.mark.filterwarnings("ignore:.*far from unit scale")
@pytest.mark.filterwarnings("ignore:The net has learnt nothing")  # with one step
def test_hmc_takes_more_steps_by_itself(monkeypatch):
    monkeypatch.setattr(_hmc, "_AUTO_STEPS", [1, 25])
    X, y, _ = line(40)
    model = BNNRegressor(nn.Linear(2, 1), posterior="hmc", noise=0.5, **SETTINGS)
    assert model.fit(X * [1, 20], y).posterior_.effective_sample_size_ > 20
    with pytest.warns(ConvergenceWarning):
        model.set_params(posterior__n_steps=1).fit(X * [1, 20], y)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_mixing_matches_an_autoregression(correlation):
    noise = np.random.default_rng(0).normal(size=(4000, 50))
    trace = lfilter([1], [1, -correlation], noise, axis=0)
    r_hat, size = mixing(np.exp(trace))  # ranks undo the exponential
    expected = 4000 * (1 - correlation) / (1 + correlation)
    assert np.median(size) == pytest.approx(expected, rel=0.1)
    assert np.median(r_hat) < 1.02
    trace[2000:] += 2 * trace.std()
    assert mixing(trace)[0].min() > 1.2


@both
@unmixed
def test_convolutions_vary_and_frozen_layers_do_not(name, images, device):
    X, y = images
    module = nn.Sequential(
        *(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout2d()),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(8, 3)),
    )
    module[6].requires_grad_(False)
    model = short(name, module, device=device).fit(X, y)
    assert model.posterior_.deterministic_ == ["6"]
    states = model.posterior_._states

    def varies(key):
        return any(not torch.equal(state[key], states[0][key]) for state in states)

    assert varies("0.weight") and "6.weight" not in states[0]
    assert varies("1.running_mean") == (name == "sgmcmc")

    # Each draw is the module in evaluation mode, loaded with one state.
    before = copy.deepcopy(model.module_.state_dict())
    draws = model.predict_proba_samples(X, 20)
    torch.testing.assert_close(model.module_.state_dict(), before, atol=0, rtol=0)
    assert model.posterior_._vectorized
    x = torch.tensor(X).permute(0, 3, 1, 2) / 255
    for draw in (0, 5, 19):
        module.load_state_dict(states[draw % 16], strict=False)
        expected = module.eval()(x).softmax(1).detach()
        np.testing.assert_allclose(draws[draw], expected, atol=2e-3)
    restored = pickle.loads(pickle.dumps(model))
    some = restored.predict_proba_samples(X[3:4], 2)
    np.testing.assert_allclose(some, draws[:2, 3:4], atol=2e-3)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(3, 4), nn.Linear(4, 3)
        self.rnn = nn.LSTM(4, 4, 2, batch_first=True, dropout=0.5)
        self.out.weight = self.words.weight

    def forward(self, x):
        return self.out(self.rnn(self.words(x))[0][:, -1])


@both
@unmixed
def test_tied_weights_and_recurrent_layers(name, device):
    X = np.random.default_rng(0).integers(3, size=(12, 2))
    model = short(name, Recurrent, device=device).fit(X, X[:, -1])
    assert model.posterior_.deterministic_ == []
    draws = model.predict_proba_samples(X)
    assert draws.std(0).min() > 0
    module = copy.deepcopy(model.module_).cpu()
    module.load_state_dict(model.posterior_._states[3], strict=False)
    expected = module(torch.tensor(X)).softmax(1).detach()
    np.testing.assert_allclose(draws[3], expected, atol=2e-3)


@both
@unmixed
def test_a_predicted_noise_follows_the_input(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(120, 1))
    y = X[:, 0] + np.exp(1.5 * X[:, 0]) * rng.normal(size=120)
    model = BNNRegressor(nn.Linear(1, 2), noise="heteroscedastic", max_epochs=40)
    model.set_params(posterior=name, posterior__n_draws=30, **SETTINGS).fit(X, y)
    noise = model.predict_variance([[-0.8], [0.8]])[1]
    np.testing.assert_allclose(np.log(noise), [-2.4, 2.4], atol=0.7)


@pytest.mark.filterwarnings("ignore:The net has learnt nothing")  # of the plain rows
def test_sgmcmc_samples_on_augmented_rows(blobs):
    X, y = blobs
    model = short("sgmcmc", nn.Linear(4, 3), augment=torch.neg, max_epochs=60).fit(X, y)
    assert model.score(-X, y) > 0.95


def test_a_chain_that_blows_up_raises(blobs):
    calls = []

    def spoil(x):  # only once training is over
        calls.append(1)
        return x * torch.nan if len(calls) > 3 else x

    with pytest.raises(ValueError, match="diverged: the chain's gradient"):
        short("sgmcmc", augment=spoil).fit(*blobs)


@both
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"module": nn.Linear(4, 3).requires_grad_(False)}, "has none"),
        ({"posterior__length_scale": None}, "proper prior"),
        ({"posterior__length_scale": {"*": 0}}, "proper prior"),
        ({"posterior__n_draws": 0}, "n_draws must be"),
        ({"max_epochs": 0}, "must train"),
    ],
)
def test_bad_settings_are_refused(name, params, message, blobs):
    with pytest.raises(ValueError, match=message):
        short(name, **params).fit(*blobs)


@pytest.mark.parametrize(
    ("params", "n_rows", "message"),
    [
        ({"module__hidden_sizes": (400, 400)}, 60, "100,000 trainable weights"),
        ({"module__hidden_sizes": (300, 300)}, 1200, r"is 1,0\d\d rows; got 1,200"),
        ({"augment": torch.neg}, 60, "cannot use augment"),
    ],
)
def test_hmc_refuses_before_it_trains(params, n_rows, message):
    model = short("hmc", max_epochs=10**6, **params)
    with pytest.raises(ValueError, match=message):
        model.fit(np.ones((n_rows, 4)), np.arange(n_rows) % 3)


def test_states_run_one_by_one_where_vmap_refuses_a_batch(blobs, monkeypatch):
    X, y = blobs
    model = short("sgmcmc", nn.Linear(4, 3), device="cpu").fit(X, y)
    expected, errors = model.predict_proba_samples(X), []

    def refuse(*args, **kwargs):
        raise RuntimeError(errors.pop())

    monkeypatch.setattr(torch, "vmap", refuse)
    errors.append("NYI: querying is_contiguous inside of vmap")
    np.testing.assert_allclose(model.predict_proba_samples(X), expected, atol=1e-6)
    assert not errors
    errors.append("CUDA error: no kernel image is available")
    with pytest.raises(RuntimeError, match="no kernel image"):
        model.predict_proba_samples(X)
