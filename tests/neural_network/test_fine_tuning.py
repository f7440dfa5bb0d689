"""Frozen backbones, and fits that learn nothing."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Callback, Freezer, Unfreezer
from skorch.dataset import ValidSplit
from torch import nn
from torch.utils.data import Dataset

from skbayes_al import BNNRegressor
from skbayes_al.posteriors import Posterior

pytestmark = pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
SHORT = {
    "hmc": {"posterior__n_draws": 16, "posterior__n_steps": 1},
    "sgmcmc": {"posterior__n_draws": 4},
    "ensemble": {"posterior__n_members": 2},
}


def backbone(rate=0.5):
    layers = [nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True)]
    body = nn.Sequential(*layers, nn.Dropout(rate), nn.Linear(8, 8))
    body(torch.randn(20, 4))
    return body.requires_grad_(False).eval()


def head(n_outputs=3):
    return nn.Sequential(nn.Dropout(0.2), nn.Linear(8, n_outputs))


def counted(layer):
    rows = []
    layer.register_forward_hook(lambda _, args, output: rows.append(len(output)))
    return rows


def same_state(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("posterior", Posterior._by_name)
def test_a_frozen_backbone_is_unchanged_and_runs_once_a_row(make, blobs, posterior):
    body, totals = backbone(), []
    rows = counted(body[0])
    for n_epochs in (2, 8):
        rows.clear()
        model = make(nn.Sequential(body, head()), posterior=posterior, lr=0.1)
        model.set_params(max_epochs=n_epochs, batch_size=25, **SHORT.get(posterior, {}))
        assert same_state(model.fit(*blobs).module_[0], body)
        totals.append(sum(rows))
    assert totals[0] == totals[1]
    assert not any("_call_impl" in vars(layer) for layer in model.module_.modules())


class Residual(nn.Module):
    """The first layer's output is used twice, so it cannot be put off."""

    def __init__(self, body, rest):
        super().__init__()
        self.first, self.second, self.rest = body, nn.Linear(8, 8), rest
        self.second.requires_grad_(False)

    def features(self, x):
        x = self.first(x)
        return self.second(x) + x

    def forward(self, x):
        return self.rest(self.features(x))


@pytest.mark.parametrize("form", ["nested", "flat", "all_eval", "residual"])
def test_it_trains_as_a_head_on_its_features_does(make, blobs, form):
    (X, y), body, rest = blobs, backbone(), head()
    module = {
        "nested": nn.Sequential(body, rest),
        "flat": nn.Sequential(*body, *rest),
        "all_eval": copy.deepcopy(nn.Sequential(body, rest)).eval(),
        "residual": Residual(body, rest),
    }[form]
    features = getattr(module, "features", body)(torch.tensor(X).float())
    rows = counted(next(m for m in module.modules() if isinstance(m, nn.Linear)))
    settings = {"max_epochs": 9, "lr": 0.05, "train_split": ValidSplit(3)}
    model = make(module, **settings).fit(X, y)
    assert sum(rows) < 2 * len(X)
    expected = make(rest, **settings).fit(features, y).predict_proba_point(features)
    assert_allclose(model.predict_proba_point(X), expected, atol=1e-4)
    assert len([site for site in model.posterior_._sites.values() if site]) == 1
    pickled = pickle.loads(
        pickle.dumps(make(nn.Sequential(backbone(), rest)).fit(X, y))
    )
    before = copy.deepcopy(pickled.module_[0])
    assert same_state(pickled.partial_fit(X + 1, y).module_[0], before)


def test_dropout_stays_on_in_a_frozen_part_left_in_training_mode(make, blobs):
    body, masks = backbone().train(), []
    body[3].register_forward_hook(lambda *call: masks.append(call[2].sum().item()))
    model = make(nn.Sequential(body, head()), iterator_train__shuffle=False)
    assert same_state(model.fit(*blobs).module_[0], body)
    assert len(set(masks[-6:-1])) == 5
    assert len([site for site in model.posterior_._sites.values() if site]) == 2


@pytest.mark.parametrize("idle", [nn.Identity(), nn.Dropout(0)])
def test_a_frozen_parts_dropout_is_sampled_if_there_is_no_other(make, blobs, idle):
    model = make(nn.Sequential(backbone(), idle, nn.Linear(8, 3))).fit(*blobs)
    assert model.predict_proba_samples(blobs[0]).std(0).mean() > 1e-3


@pytest.mark.filterwarnings("ignore:The net has learnt nothing")
def test_nothing_stale_is_recalled(make, blobs, monkeypatch):
    X, y = blobs

    class Jittered(Dataset):
        def __len__(self):
            return len(X)

        def __getitem__(self, row):
            return torch.tensor(X[row]) + torch.randn(4)

    class Rescale(Callback):
        def on_epoch_end(self, net, **kwargs):
            net.module_[0][0].weight.mul_(1.5)

    def fresh():  # each member draws its own frozen weights
        return nn.Sequential(backbone(0), head())

    cases = [
        {"callbacks": [Unfreezer("0.0.*", at=3), Freezer("0.0.*", at=5)]},
        {"callbacks": [Rescale()]},
        {"posterior": "ensemble", "posterior__n_members": 2},
    ]

    def draws():
        fits = [make(fresh, max_epochs=7, **case).fit(X, y) for case in cases]
        return [model.predict_proba_samples(X) for model in fits]

    recalled = draws()
    rows = counted((module := fresh())[0][0])
    make(module).fit(Jittered(), y)
    assert sum(rows) > 5 * len(X)
    monkeypatch.setattr(
        "skbayes_al.neural_network._training.backbone_cache", lambda *_: None
    )
    assert_allclose(recalled, draws(), atol=1e-4)


def test_a_frozen_resnet_of_transformers_runs_once_a_row(make, images):
    hf = pytest.importorskip("transformers")
    sizes = {"embedding_size": 4, "hidden_sizes": [8], "depths": [1], "num_labels": 3}
    net = hf.ResNetForImageClassification(hf.ResNetConfig(**sizes)).eval()
    net.resnet.requires_grad_(False)
    rows, totals = counted(net.resnet.embedder), []
    for n_epochs in (1, 9):
        rows.clear()
        model = make(net, posterior="laplace", max_epochs=n_epochs).fit(*images)
        totals.append(sum(rows))
    assert totals[0] == totals[1]
    assert same_state(model.module_.resnet, net.resnet)


def deep(n_outputs=3):
    layers = [nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1), nn.Hardtanh(0, 1e-3)]
    return nn.Sequential(*layers, nn.Dropout(0.1), nn.Linear(1, n_outputs))


def test_a_fit_that_learns_nothing_says_what_to_try(make, blobs):
    X, y = blobs
    with pytest.warns(UserWarning, match="learnt nothing: after 30 steps.*lower lr"):
        make(deep, max_epochs=30).fit(X, y)
    with pytest.warns(UserWarning, match="learnt nothing"):
        BNNRegressor(deep(1), max_epochs=30, random_state=0).fit(X, X[:, 0])
    wide = nn.Sequential(nn.Linear(4, 2**17), nn.Linear(2**17, 4), deep())
    with pytest.warns(UserWarning, match="try lr=5e-5"):
        make(wide, max_epochs=1, posterior="map").fit(X[:9], y[:9])


def test_a_timid_net_a_weak_signal_and_a_tiny_seed_do_not_warn(make, blobs):
    X, y = blobs
    timid = nn.Linear(4, 3)
    nn.init.zeros_(timid.weight), nn.init.zeros_(timid.bias)
    model = make(timid, posterior="map", lr=1e-5, max_epochs=10).fit(X, y)
    assert model.predict_proba(X).max() < 0.34
    rng = np.random.default_rng(0)
    noisy = rng.normal(size=(1000, 4))
    rare = noisy[:, 0] + 3 * rng.normal(size=1000) > 4
    model = make(nn.Linear(4, 2), posterior="map", lr=0.03, max_epochs=10)
    assert not model.fit(noisy, rare).predict(noisy).any()
    model.set_params(classes=[0, 1]).fit(noisy[:9], [0] * 9).fit(noisy[:2], [0, 1])
