"""How the posteriors with learned noise convert, train and draw a user's module."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from skorch.callbacks import Freezer
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from skbayes_al.nn._noisy import NoisySampler, _sampler, start_noisy_training
from skbayes_al.nn._running import frozen

every_kind = pytest.mark.parametrize("posterior", ["concrete", "mean_field", "mnf"])


class Squashed(nn.Linear):
    def forward(self, x):
        return F.linear(x.to(self.weight), weight=self.weight, bias=self.bias).tanh()


class Doubled(nn.Linear):
    def forward(self, x):
        return F.linear(x, 2 * self.weight, self.bias)


class Zoo(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.decode = nn.Embedding(6, 4), nn.Linear(4, 6)
        self.decode.weight = self.embed.weight
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.first, self.twin = nn.Linear(4, 4), nn.Linear(4, 4)
        self.twin.weight = self.first.weight
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.squashed, self.doubled = Squashed(4, 4), Doubled(4, 4)
        self.normed, self.unused = weight_norm(nn.Linear(4, 4)), nn.Linear(4, 4)
        self.out = nn.Linear(6, 3)

    def forward(self, x):
        x = self.block(self.lstm(self.embed(x))[0]).mean(1)
        x = self.squashed(self.frozen(self.twin(self.first(x))))
        return self.out(self.decode(self.normed(self.doubled(x))))


@every_kind
def test_layers_that_cannot_be_treated_are_listed(make, posterior):
    X = np.random.default_rng(0).integers(0, 6, (12, 5))
    model = make(Zoo, posterior=posterior, max_epochs=2).fit(X, np.arange(12) % 3)
    assert set(model.posterior_.deterministic_) == {
        *("embed", "decode", "lstm", "frozen", "doubled", "unused"),
        *("normed", "normed.parametrizations.weight", "block.norm1", "block.norm2"),
        *("block.self_attn", "block.self_attn.out_proj"),
    }
    draws = model.predict_proba_samples(X)
    assert_allclose(model.predict_proba_samples(X[5:6]), draws[:, 5:6], atol=1e-5)
    if posterior == "concrete":
        treated = {"block.linear1", "block.linear2", "first", "twin", "squashed", "out"}
        assert set(model.posterior_.rates_) == treated


@every_kind
def test_a_module_with_nothing_to_treat_is_refused(make, blobs, posterior):
    with pytest.raises(ValueError, match=r"needs a trainable nn.Linear.*\['Doubled'\]"):
        make(Doubled(4, 3), posterior=posterior).fit(*blobs)


class Pooled(nn.Module):
    """Sums one layer's output over positions, where independent noise would cancel."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.layer = nn.Linear(4, 3)
        if kind == "convolution":
            self.layer = nn.Conv1d(4, 6, 3, padding=1, groups=2, padding_mode="reflect")

    def forward(self, x):
        x = F.dropout(x, 0.5, training=True)
        if self.kind == "once":
            return self.layer(x)
        if self.kind == "reused":
            return sum(self.layer(x) for _ in range(5))
        steps = x.expand(5, *x.shape)
        if self.kind == "sequence":
            return self.layer(steps).sum(0)
        return self.layer(steps.permute(1, 2, 0)).sum(2)[:, 1:4]


@every_kind
@pytest.mark.parametrize("kind", ["once", "reused", "sequence", "convolution"])
def test_training_sees_the_distribution_that_is_drawn_from(
    make, blobs, posterior, kind
):
    model = make(Pooled(kind), posterior=posterior, max_epochs=1).fit(*blobs)
    module, x = model.module_, torch.tensor([[1.0, -2, 0.5, 1]])
    with frozen(module):
        if posterior == "concrete":
            module.layer.posterior_noise.log_odds.offset += 0.3
        elif posterior == "mnf":
            module.layer.posterior_noise.log_scale.offset += 0.3
        drawn = NoisySampler(module, 0, range(500))(x)[:, 0]
        start_noisy_training(module.train())
        trained = torch.cat([module(x.expand(10, 4)) for _ in range(150)])
    assert len(trained[:10].unique(dim=0)) > 2  # rows have their own noise
    assert_allclose((trained.mean(0) - drawn.mean(0)) / drawn.std(0), 0, atol=0.25)
    assert_allclose(trained.std(0), drawn.std(0), rtol=0.2)


@every_kind
def test_the_module_keeps_its_class_and_names(make, blobs, posterior):
    module = nn.Sequential(nn.Linear(4, 5), nn.Dropout(), nn.Linear(5, 3))
    model = make(module, posterior=posterior, callbacks=[Freezer("0.weight")])
    X, y = blobs
    fitted = model.fit(X, y).module_
    assert_array_equal(fitted[0].weight, module[0].weight.detach())
    assert fitted.forward.__func__ is nn.Sequential.forward
    own = fitted(torch.tensor(X).float()).softmax(1).detach()
    assert_allclose(model.predict_proba_point(X), own, atol=1e-6)
    again = make(fitted, posterior="mean_field").fit(X, y)
    assert again.posterior_.deterministic_ == ["0"]


@every_kind
def test_copies_threads_and_a_full_cache_give_the_same_draws(
    make, blobs, posterior, monkeypatch
):
    X, y = blobs
    model = make(nn.Linear(4, 3).double(), posterior=posterior).fit(X, y)
    draws = model.predict_proba_samples(X)
    assert_array_equal(copy.deepcopy(model).predict_proba_samples(X), draws)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(model.predict_proba_samples, [X] * 8)), [draws] * 8
        )
    monkeypatch.setattr(_sampler, "_MAX_HELD_VALUES", 30)
    assert_array_equal(model.predict_proba_samples(X), draws)


class Backbone(nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.habit = habit
        self.body, self.head = nn.Linear(4, 3).requires_grad_(False), nn.Linear(3, 3)

    def forward(self, x):
        x[:, 0] *= 2
        features = self.body(x).relu_()
        if self.habit == "numpy":
            features = torch.from_numpy(features.numpy().copy())
            features.mul_(2)
        if self.habit == "writes":
            return features.add_(self.head(features.clone()))
        return features + self.head(features)


@pytest.mark.parametrize(("habit", "n_runs"), [("", 1), ("writes", 10), ("numpy", 10)])
def test_a_frozen_start_runs_once_where_that_is_safe(make, blobs, habit, n_runs):
    X, y = blobs
    model = make(Backbone(habit), posterior="mean_field").fit(X, y)
    with torch.inference_mode():  # this shares nothing
        expected = model.predict_proba_samples(X)
    results = set()
    model.module_.body.register_forward_hook(lambda *args: results.add(args[2]))
    assert_array_equal(model.predict_proba_samples(X), expected)
    assert len(results) == n_runs


@every_kind
def test_twenty_labels_are_enough_to_learn_from(make, posterior):
    X, y = load_digits(return_X_y=True)
    model = make(posterior=posterior, max_epochs="auto", n_samples=30)
    probabilities = model.fit(X[:20], y[:20]).predict_proba(X)
    assert np.mean(probabilities.argmax(1) == y) > 0.65
    assert probabilities.max(1).mean() > 0.5
