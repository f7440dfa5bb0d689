"""Checks on a pretended GPU. test_device.py runs them in a process of their own."""

import copy
import pickle

import numpy as np
import pretend_gpu
import pytest
import torch
from numpy.testing import assert_allclose
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback
from skorch.exceptions import DeviceWarning
from torch import nn
from torch.utils.data import TensorDataset

from skbayes_al import BNNRegressor, predict_proba_samples
from skbayes_al.neural_network import _base, _skorch
from skbayes_al.posteriors import Posterior
from skbayes_al.strategies import (
    badge_sampling,
    bald_sampling,
    variation_ratios_sampling,
)
from skbayes_al.uncertainty import score_maps

GPU = pretend_gpu.NAME
SHORT = {
    "hmc": {"posterior__n_draws": 16, "posterior__n_steps": 1},
    "sgmcmc": {"posterior__n_draws": 9},
    "ensemble": {"posterior__n_members": 2},
}


@pytest.fixture(autouse=True)
def _auto_takes_the_gpu(monkeypatch):
    for user in (_base, _skorch):
        monkeypatch.setattr(user, "resolve_device", {"auto": GPU, "cpu": "cpu"}.get)


def reload(model, device):
    return pickle.loads(pickle.dumps(model.set_params(device=device)))


def test_the_device_keeps_a_gpus_rules():
    x = torch.ones(2, device=GPU)
    assert (x + x).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2)
    with pytest.raises(TypeError, match="float64"):
        x.double()


@pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("posterior", Posterior._by_name)
def test_draws_are_the_same_on_each_device(make, images, blobs, posterior, regression):
    settings = {"posterior": posterior, "max_epochs": 1, "module__hidden_sizes": (8,)}
    settings |= {"device": "auto", "n_samples": 9, **SHORT.get(posterior, {})}
    X, y = blobs if regression or posterior == "hmc" else images
    if regression:
        model, method = BNNRegressor(random_state=0, **settings), "predict_samples"
    else:
        augment = {"map": "affine", "laplace": "flip_crop"}.get(posterior)
        settings["calibration"] = "auto" if posterior == "dropout" else None
        model, method = make(augment=augment, **settings), "predict_proba_samples"
    expected = getattr(model.fit(X, y), method)(X)
    assert model.embed(X).shape == (len(X), 8)
    for device, name in [("cpu", "cpu"), ("auto", GPU)]:
        model = reload(model, device)
        assert next(model.module_.parameters()).device.type == name
        assert_allclose(getattr(model, method)(X), expected, atol=1e-5)
    if hasattr(model, "partial_fit"):
        assert model.partial_fit(X, y).n_samples_fit_ == 2 * len(X)


@pytest.mark.parametrize(
    "settings",
    [{"posterior__sampler": "plain"}, {}, {"posterior": "mean_field"}],
    ids=["plain", "fast", "mean_field"],
)
def test_a_chunks_round_trips_do_not_grow_with_the_draws(make, blobs, settings):
    X, y = blobs
    model = make(device="auto", max_epochs=1, module__hidden_sizes=(8, 8), **settings)
    model.fit(X, y).set_params(iterator_valid__batch_size=20)

    def trips(n_chunks):
        before = pretend_gpu.trips.total()
        bald_sampling(model, X[: 20 * n_chunks], n_samples=40)
        return pretend_gpu.trips.total() - before

    assert 0 < (trips(3) - trips(1)) / 2 < 8


def test_calibration_makes_no_round_trip_for_each_row_of_a_dataset(make, blobs):
    def trips(n_copies):
        X = torch.randn(60 * n_copies, 4)
        model = make(device="auto", max_epochs=1, batch_size=-1, calibration="auto")
        before = pretend_gpu.trips.total()
        model.fit(TensorDataset(X), np.tile(blobs[1], n_copies))
        return pretend_gpu.trips.total() - before

    assert trips(5) - trips(1) < 60


def test_a_recurrent_net_stays_in_float32(make, blobs):
    class Recurrent(nn.GRU):
        def forward(self, x):
            return super().forward(x[:, None])[0][:, 0]

    module = Recurrent(4, 3, batch_first=True)
    model = make(module, posterior="map", precision="bfloat16").fit(*blobs)
    assert model.precision_ == "bfloat16"
    model.device_ = GPU
    assert model.precision_ == "float32"


@pytest.mark.parametrize("kind", ["pixels", "tokens"])
def test_maps_are_the_same_on_each_device(make, images, kind):
    if kind == "pixels":
        X, y = images[0][:6], (images[0][:6, ..., 0] > 99).astype(int)
        layers = nn.Conv2d(3, 4, 1), nn.Dropout2d(), nn.Conv2d(4, 2, 1)
        settings = {"augment": "flip_crop", "class_weight": "balanced"}
    else:
        X = {"ids": [np.arange(1, n) for n in range(3, 9)]}
        y = [ids % 3 for ids in X["ids"]]
        layers = nn.Embedding(9, 4, 0), nn.Dropout(), nn.Linear(4, 3)
        settings = {"criterion": nn.CrossEntropyLoss, "calibration": "cv"}
    model = make(nn.Sequential(*layers), device="auto", max_epochs=1, **settings)
    maps, features = score_maps(model.fit(X, y), X), model.embed(X)
    assert len(variation_ratios_sampling(model, X, 2, votes=True)) == 2
    model = reload(model, "cpu")
    assert_allclose(model.embed(X), features, atol=1e-5)
    for name, expected in score_maps(model, X).items():
        assert_allclose(maps[name], expected, atol=1e-5)


class Shifted(nn.Sequential):
    """Holds a tensor that is neither a parameter nor a buffer."""

    def __init__(self):
        super().__init__(nn.Dropout(), nn.Linear(4, 3))
        self.shift = torch.arange(4.0)

    def forward(self, x):
        return super().forward(x - self.shift)


def test_a_modules_plain_tensors_follow_it(make, blobs):
    X, y = blobs
    model = make(Shifted, device="auto").fit(X, y)
    expected = model.predict_proba(X)
    assert_allclose(copy.deepcopy(model).predict_proba(X), expected)
    model.set_params(device="cpu").partial_fit(X, y)
    assert model.module_.shift.is_cpu


def test_a_module_that_makes_cpu_tensors_is_told_what_to_do(make, blobs):
    class Making(Shifted):
        def forward(self, x):
            return super().forward(x + torch.zeros(4))

    with pytest.raises(ValueError, match="device='cpu'"):
        make(Making, device="auto").fit(*blobs)


class Interrupt(Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_an_optimisers_step_counts_stay_on_the_host(make, blobs):
    # On the GPU, reading each one would stall every step.
    model = make(optimizer=torch.optim.RMSprop).fit(*blobs)
    model = reload(model, "auto").set_params(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(*blobs)
    states = [model.optimizer_.state[w] for w in model.module_.parameters()]
    assert all(s["step"].is_cpu and not s["square_avg"].is_cpu for s in states)


def test_members_still_share_frozen_layers_after_a_move(make, blobs):
    module = nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 3))
    model = reload(make(module, posterior="ensemble").fit(*blobs), "auto")
    assert model.posterior_._others[0][0].weight is model.module_[0].weight


def test_a_float64_pickle_loads_where_the_gpu_has_no_float64(make, blobs):
    X, y = blobs
    model = make(nn.Sequential(nn.Dropout(), nn.Linear(4, 3)).double()).fit(X, y)
    with pytest.warns(DeviceWarning, match="on the CPU"):
        loaded = reload(model, "auto")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_stock_net_draws_on_its_own_device(blobs):
    X, _ = blobs  # float64, which this device lacks
    module = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 3))
    net = NeuralNetClassifier(module, criterion=nn.CrossEntropyLoss)
    expected = predict_proba_samples(net.initialize(), X, 5)
    net.set_params(device=GPU).initialize()
    assert_allclose(predict_proba_samples(net, X, 5), expected, atol=1e-5)
    assert len(set(badge_sampling(net, X, 3, n_samples=5))) == 3
    assert {w.device.type for w in module.parameters()} == {GPU}


def test_a_criterion_and_fine_tuning_keep_to_the_device(make, blobs):
    (X, y), norm = blobs, nn.LayerNorm(1024)
    norm.bias.data += torch.linspace(0, 0.2, 1024)  # as if it were pretrained
    layers = nn.Linear(4, 1024), nn.Linear(1024, 1024), norm, nn.Linear(1024, 3)
    model = make(nn.Sequential(*layers), posterior="map", classes=[2, 0, 1])
    model.set_params(device="auto", max_epochs="auto", class_weight={0: 2})
    model.set_params(criterion=nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3])))
    assert model.fit(X, y).device_ == GPU
    assert len(model.history) < 60
    assert reload(model, "cpu").score(X, y) == 1
