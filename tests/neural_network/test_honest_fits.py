"""Modules, callbacks and ways to continue that could make error bars wrong unseen."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Checkpoint, Freezer, LoadInitState
from skorch.dataset import ValidSplit
from torch import nn

from skbayes_al import BNNRegressor
from skbayes_al.neural_network import _skorch

SHORT_HMC = {"posterior": "hmc", "posterior__n_draws": 16, "posterior__n_steps": 1}
pytestmark = pytest.mark.filterwarnings("ignore:The chain has mixed poorly")


def quick(module, **params):
    defaults = {"posterior": "map", "max_epochs": 3, "lr": 0.02, "n_samples": 10}
    return BNNRegressor(module, **defaults | params, random_state=0, device="cpu")


def net(n_outputs=1, *end, n_inputs=4):
    return nn.Sequential(
        nn.Linear(n_inputs, 32), nn.ReLU(), nn.Linear(32, n_outputs), *end
    )


def curve(n_rows, n_features=4, seed=0):
    """Targets around zero, with a noise variance of 9."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, 10 * X[:, 0] + 5 * (X[:, 1] ** 2 - 1) + 3 * rng.normal(size=n_rows)


def error_over_variance(model):
    """Return what is 1 for honest error bars on new rows."""
    X, y = curve(1000, model.n_features_in_, seed=1)
    mean, std = model.predict(X, return_std=True)
    return np.mean((y - mean) ** 2) / np.mean(std**2)


def test_partial_fit_on_a_few_rows_keeps_the_noise():
    X, y = curve(304)
    model = quick(net(), max_epochs=15).fit(X[:300], y[:300])
    before = model.predict_variance(X[:1])[1]
    model.set_params(max_epochs=60, lr=0.003)
    for rows in (slice(300, 302), slice(302, 304)):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.predict_variance(X[:1])[1], before, rtol=0.3)


@pytest.mark.parametrize("noise", ["homoscedastic", "heteroscedastic"])
def test_warm_starts_outgrow_the_noise_of_a_small_seed(noise):
    X, y = curve(320)
    module = net(2 if noise == "heteroscedastic" else 1)
    model = quick(module, noise=noise, warm_start=True, max_epochs=15)
    for n_rows in (20, 40, 80, 160, 240, 320):
        model.fit(X[:n_rows][::-1], y[:n_rows][::-1])
    assert 0.5 < error_over_variance(model) < 1.5


@pytest.mark.parametrize("noise", ["homoscedastic", "heteroscedastic"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_seen_rows_do_not_pass_for_a_test(method, noise):
    X, y = curve(40, 30)
    module = net(2 if noise == "heteroscedastic" else 1, n_inputs=30)
    model = quick(module, noise=noise, warm_start=True, max_epochs=40)
    model.set_params(posterior__length_scale=None).fit(X, y)
    for _ in range(3):
        getattr(model, method)(X, y)
    seen_error = np.mean((model.predict(X) - y) ** 2)
    assert model.predict_variance(X)[1].mean() > 10 * seen_error


class RandomFeatures(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.out, values = nn.Linear(32, 1), torch.randn(4, 32) / 3
        self.frequencies = nn.Parameter(values, False) if kind == "frozen" else values

    def forward(self, x):
        return self.out((x @ self.frequencies + 1).sin())


@pytest.mark.parametrize("kind", ["frozen", "attribute"])
def test_members_keep_what_they_drew_but_did_not_train(kind):
    X, y = curve(60)
    params = {"module__kind": kind, "noise": 3.0, "max_epochs": 10}
    single = quick(RandomFeatures, **params).fit(X, y)
    model = quick(RandomFeatures, posterior="ensemble", **params).fit(X, y)
    assert_allclose(model.predict_samples(X)[0], single.predict(X), atol=1e-4)
    assert model.posterior_.deterministic_ == []


@pytest.mark.parametrize(
    "params", [{"posterior": "ensemble"}, {"posterior": "sgmcmc"}, SHORT_HMC]
)
def test_a_layer_that_a_callback_freezes_keeps_its_weights(params):
    X, y = curve(30)
    module = net().double()  # a chain magnifies float32's rounding
    model = quick(module, callbacks=[Freezer("0.*")], **params).fit(X, y)
    assert model.posterior_.deterministic_ == ["0"]
    expected = quick(module, **params)
    module[0].requires_grad_(False)
    assert torch.equal(model.module_[0].weight, module[0].weight)
    if (
        params["posterior"] != "ensemble"
    ):  # which draws the layer anew, then restores it
        assert_allclose(model.predict(X), expected.fit(X, y).predict(X), atol=1e-6)


def test_members_store_a_frozen_layer_once():
    module = nn.Sequential(nn.Linear(4, 20_000), nn.AdaptiveAvgPool1d(4), net())
    module[0].requires_grad_(False)
    model = quick(module, posterior="ensemble", max_epochs=1).fit(*curve(10))
    assert len(pickle.dumps(model.posterior_)) < 1.5 * len(pickle.dumps(module))


class Remembers(nn.Linear):
    def forward(self, x):
        self.last_output = super().forward(x)
        return self.last_output


@pytest.mark.parametrize("posterior", ["map", "ensemble", "sgmcmc"])
def test_a_module_may_hold_on_to_its_activations(make, blobs, posterior):
    X, y = blobs
    model = make(Remembers(4, 3), posterior=posterior).fit(X, y)
    assert_allclose(copy.deepcopy(model).predict_proba(X), model.predict_proba(X))


class Clamped(nn.Module):
    def __init__(self, column):
        super().__init__()
        self.column = column

    def forward(self, x):
        columns = list(x.unbind(1))
        columns[self.column] = columns[self.column].clamp(min=0)
        return torch.stack(columns, 1)


@pytest.mark.parametrize(
    ("n_outputs", "end", "message"),
    [
        (1, nn.ReLU(), "never falls below 0,"),
        (1, nn.Softplus(), "never falls below 0,"),
        (1, nn.Tanh(), "never passes 1,"),
        (2, Clamped(0), "targets are standardised"),
        (2, Clamped(1), "is a log variance"),
    ],
)
def test_a_module_that_cannot_reach_the_targets_is_named(n_outputs, end, message):
    noise = "heteroscedastic" if n_outputs == 2 else "homoscedastic"
    model = quick(net(n_outputs, end), noise=noise)
    if "log variance" not in message:
        with pytest.raises(ValueError, match=message):
            model.fit(*curve(20))
        return
    with pytest.warns(UserWarning, match=message) as caught:
        model.fit(*curve(20))
    assert len(caught) == 1


def test_a_bound_that_the_targets_keep_to_only_warns():
    X, y = curve(20)
    with pytest.warns(UserWarning, match="never passes 1,"):
        quick(net(1, nn.Tanh())).fit(X, 1.0 * (y > np.median(y)))


def test_a_fit_that_unscaled_features_spoil_is_named():
    X, y = curve(40)
    with pytest.warns(UserWarning, match="StandardScaler"):
        quick(net(), lr=0.001).fit(1000 + 100 * X, y)
    with pytest.raises(ValueError, match="StandardScaler"):
        quick(net(), lr="auto", max_epochs="auto").fit(1e6 * X, y)


def test_adopting_another_regressors_module_is_refused_for_its_units():
    X, y = curve(100)
    trained = quick(net(), max_epochs=10).fit(X, y)
    with pytest.raises(ValueError, match="standardised targets"):
        quick(trained.module_, max_epochs=0).fit(X, y)


@pytest.mark.parametrize("noise", ["homoscedastic", "heteroscedastic"])
def test_a_learnt_noise_does_not_hide_divergence(noise):
    module = net(2 if noise == "heteroscedastic" else 1)
    model = quick(module, noise=noise, lr=100, max_epochs=50)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(posterior__length_scale=None).fit(*curve(100))


@pytest.mark.parametrize("posterior", ["map", "ensemble"])
def test_nets_of_one_fit_cannot_start_from_each_other(posterior, tmp_path):
    saver = Checkpoint(monitor=None, dirname=tmp_path)
    model = quick(net(), posterior=posterior, callbacks=[saver, LoadInitState(saver)])
    with pytest.raises(ValueError, match="LoadInitState"):
        model.fit(*curve(20))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("posterior", ["regressor", "ensemble", "laplace", "sgmcmc"])
def test_weights_alone_load_only_during_a_fit(make, blobs, posterior, tmp_path):
    if posterior == "regressor":
        model = quick(net())
    else:
        model = make(net(3), posterior=posterior, max_epochs=2)
    saver = Checkpoint(dirname=tmp_path, load_best=True)
    model.set_params(callbacks=[saver], train_split=ValidSplit(3)).fit(*blobs)
    with pytest.raises(ValueError, match="Pickle the whole model"):
        model.load_params(checkpoint=saver)


def test_a_regressor_does_not_pass_for_a_classifier():
    assert not hasattr(BNNRegressor(), "predict_proba")


def test_a_pickle_moves_every_mention_of_an_instance_off_the_gpu(monkeypatch):
    X, y = curve(20)
    model = quick(net()).fit(X, y)
    monkeypatch.setattr(_skorch, "_is_off_cpu", lambda module: True)
    state = model.__getstate__()
    assert state["_structure"]["module"] is state["module"] is not model.module
    assert pickle.loads(pickle.dumps(model)).partial_fit(X, y).n_samples_fit_ == 40
