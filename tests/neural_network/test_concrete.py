"""Concrete Dropout: its penalty, its masks and the rates that it learns."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import bernoulli
from torch import nn

from skbayes_al import BNNRegressor
from skbayes_al.posteriors import ConcreteDropout


def test_the_penalty_matches_a_monte_carlo_estimate(make, images):
    module = nn.Sequential(
        nn.Conv2d(3, 6, 3, stride=2, groups=3), nn.Flatten(), nn.Linear(120, 3)
    )
    model = make(module, posterior=ConcreteDropout(length_scale=4), lr=0.03)
    rates, rng, kl = model.fit(*images).posterior_.rates_, np.random.default_rng(0), 0
    for name, n_inputs in [("0", 3), ("2", 120)]:
        squares = model.module_.get_submodule(name).weight.detach().numpy() ** 2
        if name == "0":  # each channel feeds its own two filters
            squares = squares.reshape(3, -1).T
        keep = 1 - rates[name]
        kept = rng.random((20_000, n_inputs)) < keep
        log_prior = -16 * (kept / keep) ** 2 @ squares.sum(0) / 2
        kl += np.mean(bernoulli.logpmf(kept, keep).sum(1) - log_prior)
    penalty = model.posterior_.penalty(model.module_, 30).item()
    assert penalty == pytest.approx(kl / 30, abs=0.01)


@pytest.mark.parametrize(
    ("layer", "temperature"), [(nn.Linear, 0.1), (lambda *n: nn.Conv1d(*n, 1), 2 / 3)]
)
def test_a_draw_scales_each_input_by_a_concrete_variable(layer, temperature):
    module = nn.Sequential(layer(40, 1), nn.Flatten())
    X = np.vstack([np.zeros(40), np.eye(40)]).reshape(41, *module[0].weight.shape[1:])
    model = BNNRegressor(module, posterior="concrete", max_epochs=1, random_state=0)
    draws = (
        model.set_params(input_format="raw").fit(X, np.arange(41)).predict_samples(X)
    )
    weights = model.module_[0].weight.numpy(force=True).ravel() * model.y_scale_
    rate = model.posterior_.rates_["0"]
    kept = (draws[:, 1:] - draws[:, :1]) / weights * (1 - rate)
    for level in (0.1, 0.5, 0.9):
        expected = expit(logit(rate) + temperature * logit(level))
        assert np.mean(kept < level) == pytest.approx(expected, abs=0.025)


def test_the_rate_of_a_useless_input_goes_to_a_half_and_a_needed_one_falls():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.needed, self.useless = nn.Linear(30, 1), nn.Linear(30, 1)

        def forward(self, x):
            return self.needed(x) + self.useless(torch.zeros_like(x))

    X = np.random.default_rng(0).normal(size=(200, 30))
    model = BNNRegressor(Two, posterior="concrete", noise=0.5, random_state=0)
    model.set_params(posterior__length_scale=None).fit(X, X.sum(1))
    assert model.posterior_.rates_["useless"] == pytest.approx(0.5, abs=0.02)
    assert model.posterior_.rates_["needed"] < 0.03


def test_more_rows_lower_the_rate_and_the_doubt_but_leave_the_noise():
    rng, rates, doubts = np.random.default_rng(0), [], []
    X = rng.normal(size=(1000, 1))
    y = 2 * X[:, 0] + 8 + rng.normal(size=1000)
    model = BNNRegressor(posterior="concrete", module__hidden_sizes=(32,))
    for n_rows in (30, 1000):
        model.set_params(random_state=0).fit(X[:n_rows], y[:n_rows])
        epistemic, aleatoric = model.predict_variance(X)
        rates.append(model.posterior_.rates_["head.3"])
        doubts.append(epistemic.mean())
    assert rates[1] < rates[0] / 2
    assert doubts[1] < doubts[0] / 2
    assert_allclose(aleatoric, 1, rtol=0.15)
