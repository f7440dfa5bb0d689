import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import LRScheduler
from torch import nn

from skbayes_al import BNNRegressor


def net():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))


@pytest.mark.parametrize("as_instance", [False, True])
def test_members_start_apart_and_the_first_is_the_map_net(make, blobs, as_instance):
    X, y = blobs
    module = net() if as_instance else net
    draws = make(module, posterior="ensemble").fit(X, y).predict_proba_samples(X, 6)
    single = make(module, posterior="map").fit(X, y).predict_proba(X)
    assert_allclose(draws[[0, 5]], [single] * 2, atol=1e-6)
    assert all(abs(draws[i] - draws[j]).max() > 0.1 for i in range(5) for j in range(i))


def test_each_member_follows_a_schedule_from_its_start(make, blobs):
    schedule = LRScheduler("StepLR", step_size=1, gamma=0.5)
    model = make(net, posterior="ensemble", callbacks=[schedule], lr=0.1).fit(*blobs)
    assert_allclose(model.history[:, "event_lr"], 0.1 * 0.5 ** np.arange(5))


def test_frozen_layers_are_shared_and_listed(make, blobs):
    module = net()
    module[0].requires_grad_(False)
    model = make(module, posterior="ensemble").fit(*blobs)
    assert model.posterior_.deterministic_ == ["0"]
    assert torch.equal(model.module_[0].weight, module[0].weight)


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(4, 3))

    def forward(self, x):
        return x @ self.weight


def test_members_that_cannot_differ_are_refused(make, blobs):
    with pytest.raises(ValueError, match="reset_parameters"):
        make(Bare, posterior="ensemble").fit(*blobs)


def test_each_row_is_left_out_of_one_regressor(blobs):
    seen = []
    X = np.arange(20.0)[:, None] / 16
    model = BNNRegressor(nn.Linear(1, 1), posterior="ensemble", max_epochs=1)
    model.set_params(augment=lambda x: seen.append(x.cpu()) or x).fit(X, X[:, 0])
    assert [len(rows) for rows in seen] == [16] * 5
    assert (16 * torch.cat(seen)).long().flatten().bincount().tolist() == [4] * 20
